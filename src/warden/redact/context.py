"""Secrets that are known by what stands around them, in any text and whatever the file's name.

Large files are read through windows, so no rule but that for tables looks farther than REACH.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from warden.redact import argv, assignments, colours, columns, literals, logins, names, shapes, utf16
from warden.redact.columns import Above, Table
from warden.redact.finding import Finding
from warden.redact.model import Secret, Span
from warden.redact.names import Strength
from warden.redact.placeholders import Mint
from warden.redact.sieve import Sieve

NEAR = 256  # Bytes on each side of a finding that must be text.
LONGEST_HINT = 420
STRIDE = 16
LONGEST_TOKEN = 2048
TOKEN_FILE = rb"\A(?:\xef\xbb\xbf)?([!-~]{6,})\r?\n?\r?\n?$"


def hints() -> list[bytes]:
    """Patterns for RE2, one of which matches wherever a rule could find something.

    The rules bound each repeat so that `re` takes linear time. RE2 needs no bounds, and is slowed by them.
    """
    return _for_re2([*assignments.HINTS, logins.HINT, columns.HINT, argv.HINT, colours.HINT])


def _unnamed(pattern: bytes) -> bytes:
    return re.sub(rb"\(\?P<\w+>", b"(?:", pattern)


def _for_re2(patterns: list[bytes]) -> list[bytes]:
    return [re.sub(rb"\{(\d+),[1-9]\d+\}", rb"{\1,}", _unnamed(pattern)) for pattern in patterns]


_headings = Sieve(lambda: _for_re2([columns.HINT]))


def tables_at(window: bytes, above: Above, offset: int, sieve: Sieve = _headings) -> tuple[Table, ...]:
    """The tables that are open at an offset of a window, which must have its context after it.

    Any `sieve` will do that has the `hints`. One that has just searched the window still has its answer.
    """
    text, point = utf16.narrow(window), offset
    if utf16.is_marked(window):
        point = len(utf16.narrow(window[:offset]))
    hinted = _starts(text, sieve.spans(text), columns.HINT)
    return columns.open_at(text, columns.places(text, hinted), above, point)


def is_one_word(data: bytes) -> bool:
    """Whether the file may be nothing but a token, for which there is no hint."""
    return len(data) <= LONGEST_TOKEN and b" " not in data and re.match(TOKEN_FILE, data) is not None


def _token_file(data: bytes, path: str) -> Iterator[Finding]:
    """A file that is one word. Its name is that word's key, as it is for Docker's and Kubernetes' secrets.

    Without a secret's name, hex digits are a commit or a checksum, and a short random word is a build's id.
    Cargo names its checksums after crates, such as jsonwebtoken.
    """
    found = re.match(TOKEN_FILE, data)
    if not found or "/.git/" in path or "/.fingerprint/" in path or re.search(rb"=[^=]|://", found[1]):
        return
    folder, name = path.split("/")[-2:] if "/" in path else ("", path)
    strength = max(names.strength(name.removesuffix(".txt")), min(names.strength(folder), Strength.TOKEN))
    if not strength and re.fullmatch(rb"(?!(?:\w+[:-])?[0-9a-fA-F-]+$)[\w+/.:~-]{22,}=*", found[1]):
        strength = Strength.WEAK
    is_token = literals.is_generated(found[1]) or not re.search(rb"[;(<{]", found[1])
    if is_token and literals.is_secret(found[1], strength):
        yield Finding(*found.span(1), "token")


def _starts(data: bytes, spans: list[Span], hint: bytes) -> Iterator[int]:
    """Each offset in the spans at which `hint` matches."""
    # A search would run on past a short span, through all that a hint may need.
    nearby = re.compile(rb"(?s:.{0,%d}?)(?=%s)" % (STRIDE - 1, hint)).match
    for start, end in spans:
        while start < end:
            if not (found := nearby(data, start, start + STRIDE + LONGEST_HINT)):
                start += STRIDE
            elif (start := found.end() + 1) <= end:
                yield start - 1


def _words(data: bytes, spans: list[Span]) -> Iterator[int]:
    """Each offset in the spans at which there is a word that a secret's name can hold."""
    words = re.compile(rb"(?:%s)[\w.-]{0,60}" % assignments.WORDS)
    for start, end in spans:
        for word in words.finditer(data[start : end + 16].lower()):
            yield start + word.start()


def _in_command(line: bytes) -> Iterator[Finding]:
    whole = [(0, len(line))]
    return _read(line, _words(line, whole), _starts(line, whole, logins.HINT), ())


def _read(
    data: bytes, words: Iterable[int], places: Iterable[int], lists: Iterable[int]
) -> Iterator[Finding]:
    for at in words:
        yield from assignments.read(data, at)
    for at in places:
        yield from logins.read(data, at)
    for at in lists:
        yield from argv.read(data, at, _in_command)


def _findings(data: bytes, spans: list[Span], above: Above) -> Iterator[Finding]:
    places, lists = list(_starts(data, spans, logins.HINT)), list(_starts(data, spans, argv.HINT))
    if not colours.are_in(data):
        yield from _read(data, _words(data, spans), places, lists)
    else:
        words = list(_starts(data, spans, b"|".join(map(_unnamed, [*assignments.HINTS, colours.HINT]))))
        for at in _words(data, spans):
            for found in assignments.read(data, at):
                if re.compile(colours.CODE).search(data, found.start, found.end):
                    words.append(at)
                else:
                    yield found
        if words or places or lists:
            plain = colours.Uncoloured(data)
            starts = (map(plain.offset, offsets) for offsets in (words, places, lists))
            yield from map(plain.in_data, _read(plain.text, *starts))
    yield from columns.read(data, columns.places(data, _starts(data, spans, columns.HINT)), above)


def _is_documentation(data: bytes, finding: Finding) -> bool:
    """Whether it is a password that someone made up for a doc comment or a doctest."""
    line = data[max(finding.start - NEAR, 0) : finding.start].rpartition(b"\n")[2]
    is_comment = re.match(rb"\s+\* |\*  |\s*(?:///|//!|>>>) ", line) is not None
    return is_comment and not literals.is_generated(data[finding.start : finding.end])


def find(data: bytes, hinted: list[Span], mint: Mint, path: str, above: Above = None) -> list[Secret]:
    """In order and disjoint. No match of `hints` starts outside the spans `hinted`."""
    found = [*_findings(data, hinted, above)] if hinted or above else []
    if is_one_word(data):
        found += _token_file(data, path)
    if not found:
        return []
    spans: list[Finding] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end)):
        if re.search(rb"[\x00-\x06]", data[max(one.start - NEAR, 0) : one.end + NEAR]):
            continue
        if shapes.is_firebase_key(data, one.start):
            continue
        if not spans or spans[-1].end <= one.start:
            spans.append(one)
        elif spans[-1].end < one.end:
            spans[-1] = Finding(spans[-1].start, one.end, spans[-1].name)
    secrets = []
    seen: Counter[str] = Counter()
    for one in spans:
        value, name = data[one.start : one.end], literals.spelled(one.name.strip("-."))
        stand_in = mint.stand_in(value, path, name, seen[name], same_length=True)
        example = one.example or literals.is_example(value) or _is_documentation(data, one)
        secrets.append(
            Secret(one.start, one.end, "value", name, "its context", stand_in, value, example=example)
        )
        seen[name] += 1
    return secrets
