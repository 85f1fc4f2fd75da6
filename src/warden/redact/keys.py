"""Private keys, found by their BEGIN line: in a key file, a JSON string, YAML or source code."""

import re
from collections.abc import Iterator

from warden.redact.model import REACH, Secret, Span
from warden.redact.placeholders import SHORTEST, Mint

ANCHOR = b"PRIVATE KEY"
BEGIN = rb"-----BEGIN (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?-----"
# Line ends may be escaped, and so may a slash. A placeholder is matched so that it can be passed over.
RUN = rb"\\+[nrt]|&#x?\w{1,4};|REDACTED_\w*|((?>(?:[A-Za-z0-9+/=]++|\\/|\\u00(?:2[bB]|3[dD]))+))"
ARMOR = rb"(?>(?:(?>(?:\s|\\+[nr])*)(?:Proc-Type|DEK-Info|Version|Comment|Charset|Hash): [^\r\n\\]*+)*)"
CLEAN = rb"(?>(?:[A-Za-z0-9+/=\r\n]|\\+[nr/]|(?<=[\r\n])[ \t]++)*)"
LEAD = 200  # How far the body may start from the BEGIN line, and how far apart its lines may be.


def _is_encoded(run: bytes) -> bool:
    """Whether it is a full line of base64 rather than a long identifier."""
    return len(run) >= 40 and run != run.lower() and re.search(rb"[0-9]|AAAA", run) is not None


def _body(data: bytes, start: int, stop: int, closed: bool) -> list[Span]:
    runs = [found.span(1) for found in re.compile(RUN).finditer(data, start, stop) if found[1]]
    long = [index for index, (first, last) in enumerate(runs) if last - first >= SHORTEST]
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
        if _is_encoded(run) or ends_body or (len(run) >= SHORTEST and (closed or is_next_line)):
            body.append((first, last))
        elif not closed and len(run) > 2:
            break
    return body


def find(data: bytes) -> Iterator[list[Span]]:
    """For each key, the runs of base64 in its body. What lies between them stays, so the file stays valid."""
    if ANCHOR not in data:
        return
    for begin in re.finditer(BEGIN + ARMOR, data):
        # Counted from the BEGIN line, headers included: a read of one part of the file sees no farther back.
        limit = min(len(data), begin.start() + REACH - 1024)
        after = re.compile(rb"-----(?:(END)|BEGIN) ").search(data, begin.end(), limit)
        if body := _body(data, begin.end(), after.start() if after else limit, bool(after and after[1])):
            yield body


def secret(data: bytes, runs: list[Span], mint: Mint, path: str) -> Secret:
    start, end = runs[0][0], runs[-1][1]
    # All lines take their placeholder from the whole key, since a first line is often the same in every key.
    filler = mint.for_content(data[start:end])
    masked = bytearray(data[start:end])
    for first, last in runs:
        line = mint.for_content((b"%d " % (first - start) + filler[9:]).ljust(last - first)[: last - first])
        masked[first - start : last - start] = line
    return Secret(start, end, "key", "private key", "private key", bytes(masked), data[start:end])
