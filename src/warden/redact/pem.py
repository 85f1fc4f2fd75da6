"""Private keys, found by their BEGIN line: in a key file, a JSON string, YAML or source code."""

import binascii
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from warden.base.digests import shake_128
from warden.redact import marks
from warden.redact.model import REACH, Span

ANCHOR = b"PRIVATE KEY"
BEGIN = rb"-----BEGIN (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?-----"
# Line ends may be escaped, and so may a slash. A placeholder is matched so that it can be passed over.
RUN = rb"\\+[nrt]|&#x?\w{1,4};|REDACTED_\w*|((?>(?:[A-Za-z0-9+/=]++|\\/|\\u00(?:2[bB]|3[dD]))+))"
ARMOR = rb"(?>(?:(?>(?:\s|\\+[nr])*)(?:Proc-Type|DEK-Info|Version|Comment|Charset|Hash): [^\r\n\\]*+)*)"
CLEAN = rb"(?>(?:[A-Za-z0-9+/=\r\n]|\\+[nr/]|\\u00(?:2[bB]|3[dD])|(?<=[\r\n])[ \t]++)*)"
LEAD = 200  # How far the body may start from the BEGIN line, and how far apart its lines may be.
GAP = rb"(?:\s|\\+[nr])*+"
ALONE = GAP + BEGIN + ARMOR + rb"(?:[A-Za-z0-9+/=\s]|\\+[nr/u])*+-----END [A-Z0-9 ]{1,60}-----" + GAP


def _is_encoded(run: bytes) -> bool:
    """Whether it is a full line of base64 rather than a long identifier."""
    return len(run) >= 40 and run != run.lower() and re.search(rb"[0-9]|AAAA", run) is not None


def _body(data: bytes, start: int, stop: int, closed: bool) -> list[Span]:
    runs = [found.span(1) for found in re.compile(RUN).finditer(data, start, stop) if found[1]]
    long = [index for index, (first, last) in enumerate(runs) if last - first >= marks.IN_LETTERS]
    if not long:
        return []
    if closed and re.compile(CLEAN).fullmatch(data, start, stop):
        return runs
    encoded = [index for index in long if _is_encoded(data[slice(*runs[index])])]
    if not encoded or runs[encoded[0]][0] - start > LEAD:
        return []
    body = [runs[long[0]]]
    for first, last in runs[long[0] + 1 :]:
        run, gap = data[first:last], data[body[-1][1] : first]
        if len(gap) > LEAD:
            break
        is_next_line = re.fullmatch(rb"(?:\\+[nr]|\W){1,40}", gap) is not None
        ends_body = len(run) % 4 == 0 and (run.endswith(b"=") or (closed and is_next_line))
        if _is_encoded(run) or ends_body or (len(run) >= marks.IN_LETTERS and (closed or is_next_line)):
            body.append((first, last))
        elif not closed and len(run) > 2:
            break
    return body


def _bodies(data: bytes) -> Iterator[list[Span]]:
    if ANCHOR not in data:
        return
    for begin in re.finditer(BEGIN + ARMOR, data):
        # Counted from the BEGIN line, headers included: a read of one part of the file sees no farther back.
        limit = min(len(data), begin.start() + REACH - 1024)
        after = re.compile(rb"-----(?:(END)|BEGIN) ").search(data, begin.end(), limit)
        if body := _body(data, begin.end(), after.start() if after else limit, bool(after and after[1])):
            yield body


def _is_marked(data: bytes, runs: list[Span]) -> bool:
    return any(marks.find(data[runs[0][0] : runs[-1][1]].replace(marks.WORD + b"_", b"")))


def find(data: bytes) -> Iterator[list[Span]]:
    """For each key, the runs of base64 in its body. What lies between them stays, so the file stays valid."""
    return (runs for runs in _bodies(data) if not _is_marked(data, runs))


def stand_ins(data: bytes) -> Iterator[Span]:
    """The body of each key that stands in for another."""
    return ((runs[0][0], runs[-1][1]) for runs in _bodies(data) if _is_marked(data, runs))


def is_alone(value: bytes) -> bool:
    """Whether it is one key and nothing else."""
    return ANCHOR in value and re.fullmatch(ALONE, value) is not None


def _unescaped(run: bytes) -> bytes:
    return re.sub(rb"\\u00(..)", lambda found: bytes.fromhex(found[1].decode()), run.replace(b"\\/", b"/"))


def _cut(text: bytes, widths: list[int]) -> list[bytes]:
    """Lines no wider than `widths`. None is left empty, since a blank line would end a header."""
    lines, position = [], 0
    for index, width in enumerate(widths):
        width = min(width, len(text) - position - (len(widths) - index - 1))
        lines.append(text[position : position + width])
        position += width
    return lines


def _throwaway(lines: list[bytes], widths: list[int], seed: bytes) -> list[bytes] | None:
    from warden.redact import throwaway

    try:
        real = binascii.a2b_base64(b"".join(lines))
    except binascii.Error:
        return None
    make = throwaway.like(real, seed, room=sum(widths) // 4 * 3)
    if make is None:
        return None
    mark = marks.in_letters(seed, marks.IN_LETTERS)
    inner, around = binascii.a2b_base64(mark), shake_128(seed).digest(throwaway.FREE)
    # The mark shows only where it starts on a letter of the base64, and no line ends inside it.
    for at in range(throwaway.FREE - len(inner) + 1):
        text = binascii.b2a_base64(make(around[:at] + inner + around[at + len(inner) :]), newline=False)
        if len(text) <= sum(widths) and any(mark in line for line in _cut(text, widths)):
            return _cut(text, widths)
    return None


def _filler(line: bytes, seed: bytes) -> bytes:
    letters = line.rstrip(b"=")
    if len(letters) < marks.IN_LETTERS:
        return marks.FILLER * len(letters) + line[len(letters) :]
    return marks.in_letters(seed, len(letters)) + line[len(letters) :]


@lru_cache(maxsize=256)
def _lines(runs: tuple[bytes, ...], seed: bytes) -> list[bytes]:
    from warden.redact.throwaway import SSH_MAGIC

    lines = list(map(_unescaped, runs))
    widths = list(map(len, lines))
    if lines[0].startswith(binascii.b2a_base64(SSH_MAGIC, newline=False)) and len(lines) > 1:
        # All OpenSSH keys of a type start alike. With another first line, no line of the real key is shown.
        widths[:2] = widths[0] - 4, widths[1] + 4
    made = _throwaway(lines, widths, seed)
    if made is None:
        made, widths = [_filler(line, seed) for line in lines], list(map(len, lines))
    rooms = (width + len(run) - len(line) for width, run, line in zip(widths, runs, lines, strict=True))
    return list(map(bytes.ljust, made, rooms))


def stand_in(data: bytes, runs: list[Span], seed: bytes) -> bytes:
    """What is shown from the first run to the last: a throwaway key, or else marks that are valid base64.

    Where the real key takes more room, lines end in spaces.
    """
    lines = _lines(tuple(data[first:last] for first, last in runs), seed)
    gaps = [data[before[1] : after[0]] for before, after in pairwise(runs)]
    return b"".join(line + gap for line, gap in zip(lines, [*gaps, b""], strict=True))
