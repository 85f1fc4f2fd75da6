"""Secrets that are known by what stands around them, in any text and whatever the file's name.

Large files are read through windows, so no rule looks farther than REACH from what it finds.
"""

import re
from collections import Counter
from collections.abc import Iterator

from warden.redact import assignments, literals, logins
from warden.redact.finding import Finding
from warden.redact.model import Secret
from warden.redact.names import Strength
from warden.redact.placeholders import Mint
from warden.redact.sieve import Sieve

NEAR = 256  # Bytes on each side of a finding that must be text.
TOKEN_FILE = rb"\A(?:\xef\xbb\xbf)?([\w+/.:~-]{20,}={0,2})\r?\n?\r?\n?$"


def hints() -> list[bytes]:
    """Patterns for RE2, one of which matches wherever a rule could find something.

    The rules bound each repeat so that `re` takes linear time. RE2 needs no bounds, and is slowed by them.
    """
    patterns = [*assignments.HINTS, *logins.HINTS, TOKEN_FILE]
    unnamed = (re.sub(rb"\(\?P<\w+>", b"(?:", pattern) for pattern in patterns)
    return [re.sub(rb"\{(\d+),[1-9]\d+\}", rb"{\1,}", pattern) for pattern in unnamed]


_sieve = Sieve(hints)


def _token_file(data: bytes) -> Iterator[Finding]:
    found = re.match(TOKEN_FILE, data) if len(data) <= 4096 else None
    if not found or re.fullmatch(rb"[0-9a-f]{40}|[0-9a-f-]{36}|[\w-]{1,12}[:-][0-9a-f]{40,}", found[1]):
        return  # A commit, an id or a labelled digest.
    if literals.is_secret(found[1], Strength.WEAK):
        yield Finding(*found.span(1), "token")


def _findings(data: bytes) -> Iterator[Finding]:
    named = re.compile(rb"(?:%s|%s)[\w.-]{0,60}" % (assignments.STRONG, assignments.WEAK))
    placed = re.compile(rb"(?=%s)" % logins.TRIGGERS)
    for start, end in _sieve.spans(data):
        text = data[start : end + 256].lower()
        for word in named.finditer(text):
            if start + word.start() >= end:
                break
            yield from assignments.read(data, start + word.start())
        for word in placed.finditer(text):
            if start + word.start() >= end:
                break
            yield from logins.read(data, start + word.start())


def find(data: bytes, mint: Mint, path: str) -> list[Secret]:
    """In order and disjoint."""
    found = [*_findings(data), *_token_file(data)]
    spans: list[Finding] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end)):
        if re.search(rb"[\x00-\x06]", data[max(one.start - NEAR, 0) : one.end + NEAR]):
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
        example = one.example or literals.is_example(value)
        secrets.append(
            Secret(one.start, one.end, "value", name, "its context", stand_in, value, example=example)
        )
        seen[name] += 1
    return secrets
