"""Stand-ins for values that a parser checks. Each has the value's shape and nothing else of it."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator

from warden.redact import marks, pem, shapes
from warden.redact.marks import FILLER

UUID = rb"(?i)[0-9a-f]{8}-[0-9a-f]{4}-([0-9a-f])[0-9a-f]{3}-([0-9a-f])[0-9a-f]{3}-[0-9a-f]{12}"
JWT = rb"(eyJ[\w-]{7,})\.[\w-]{2,}\.([\w-]*)"
ALGORITHM = rb'"alg"\s*:\s*"((?:HS|RS|ES|PS)(?:256|384|512)|EdDSA)"'
CLAIMS = b'{"sub":"REDACTED"}'
SCHEME = rb"[a-z][a-z0-9+.:-]{0,40}://"
NOWHERE = b"hidden.invalid/"  # The host of a URL that is hidden whole.
# All that a stand-in may have beside its mark, once a vendor's prefix is off.
BEFORE = (
    rb"(?:eyJhbGciOi[\w-]{10,30}\.eyJzdWIiOiJSRURBQ1RFRCJ9[ICAg]*\."
    rb"|%s%s|0x|[a-z]{3,6}\d\d-|[Q0TB_./-]*)" % (SCHEME, re.escape(NOWHERE))
)
AFTER = rb"[Q0fF_./=-]*"


def _encoded(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")


def _uuid(value: bytes, seed: bytes) -> bytes | None:
    found = re.fullmatch(UUID, value)
    if not found:
        return None
    is_standard = found[1] in b"12345678" and found[2] in b"89abAB"
    digits = marks.in_hex(seed, 32, version=found[1] if is_standard else b"4")
    text = b"-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
    return text.upper() if value.isupper() else text


def _jwt(value: bytes, seed: bytes, same_length: bool) -> bytes | None:
    found = re.fullmatch(JWT, value)
    if not found or len(found[1]) % 4 == 1:
        return None
    named = re.search(ALGORITHM, urlsafe_b64decode(found[1] + b"=="))
    algorithm = named[1] if named else b"HS256"
    header = _encoded(b'{"alg":"%s","typ":"JWT"}' % algorithm)
    signature = max(len(found[2]), 43)
    claims = CLAIMS
    if same_length:
        if len(value) < len(header) + len(_encoded(CLAIMS)) + 2 + 20:
            header = _encoded(b'{"alg":"%s"}' % algorithm)
        room = len(value) - len(header) - 2
        claims = CLAIMS.ljust((room - signature) * 3 // 4)
        if (room - len(_encoded(claims))) % 4 == 1:  # No base64 has such a length.
            claims += b" "
        signature = room - len(_encoded(claims))
        if signature < marks.IN_LETTERS:
            return None
    return b".".join((header, _encoded(claims), marks.in_letters(seed, signature)))


def _blanks(rest: bytes, pattern: re.Pattern[bytes], keep: int) -> Iterator[bytes]:
    """Ways to fill `rest` after `keep`. The last and slowest keeps the bytes that the pattern fixes."""
    for filler in (FILLER, b"0"):
        yield rest[:keep].ljust(len(rest), filler)
    for index in range(keep, len(rest)):
        for filler in (FILLER, b"0"):
            if pattern.fullmatch(blank := rest[:index] + filler + rest[index + 1 :]):
                rest = blank
                break
    yield rest


def _marked(blank: bytes, seed: bytes) -> bytes | None:
    """`blank` with a mark at the start of its longest run of filler."""
    run = max(re.finditer(rb"Q+|0+|\Z", blank), key=lambda found: len(found[0]))
    if run[0].startswith(FILLER * marks.IN_LETTERS):
        mark = marks.in_letters(seed, len(run[0]))
    elif run[0].startswith(b"0" * marks.IN_HEX):
        mark = marks.in_hex(seed, len(run[0]))
    else:
        return None
    return blank[: run.start()] + mark + blank[run.end() :]


def _vendors_key(value: bytes, seed: bytes) -> bytes | None:
    if not value.startswith(shapes.STARTS):
        return None
    rows = [(prefix, re.compile(rest)) for prefix, rest, _ in shapes.PREFIXES if value.startswith(prefix)]
    for prefix, pattern in rows:
        rest = value[len(prefix) :]
        if len(rest) <= 1024 and pattern.fullmatch(rest):
            # Clients read Anthropic's kind of key (api03, oat01), and count the numbers in Slack's.
            kind = re.match(rb"[a-z]{3,6}\d\d-" if prefix == b"sk-ant-" else rb"(?:\d+-)*", rest)
            lead = kind[0] if kind else b""
            if lead[:1].isdigit():
                rest = re.sub(rb"\d", b"0", lead) + rest[len(lead) :]
            for blank in _blanks(rest, pattern, len(lead)):
                text = _marked(blank, seed)
                if text and pattern.fullmatch(text) and is_stand_in(prefix + text):
                    return prefix + text
    for prefix, _ in sorted(rows, key=lambda row: -len(row[0])):
        # A vendor changes its keys more often than their prefix.
        if prefix.endswith((b"_", b"-")) and re.fullmatch(rb"[\w+/=.-]{16,}", value[len(prefix) :]):
            return prefix + marks.in_letters(seed, len(value) - len(prefix))
    return None


def _hex(value: bytes, seed: bytes) -> bytes | None:
    found = re.fullmatch(rb"(0x)?([0-9a-fA-F]{%d,})" % marks.IN_HEX, value)
    if not found or value.isdigit():
        return None
    digits = marks.in_hex(seed, len(found[2]))
    return (found[1] or b"") + (digits.upper() if found[2].isupper() else digits)


def _is_made_by_hand(letters: bytes) -> bool:
    """Whether it is mostly words and numbers, as random letters seldom are."""
    words = re.findall(rb"[A-Z]?[a-z]{3,}|[0-9]{4,}", letters)
    return sum(map(len, words)) > 0.8 * len(letters)


def _base64(value: bytes, seed: bytes, is_password: bool) -> bytes | None:
    """Also base64url and base32, since the stand-in's letters are common to them all."""
    found = re.fullmatch(rb"(base64:)?([A-Za-z0-9+/]{16,}|[\w-]{16,})(={0,6})", value)
    if not found:
        return None
    prefix, letters, padding = found[1] or b"", found[2], found[3]
    if padding or prefix:
        fits = bool(prefix) or len(letters + padding) % 4 == 0
    elif is_password or _is_made_by_hand(letters):
        fits = False
    else:
        last = {0: letters[-1:], 1: b"", 2: b"AQgw", 3: b"AEIMQUYcgkosw048"}[len(letters) % 4]
        fits = letters[-1:] in last and (len(letters) >= 32 or len(letters) in (22, 27))
    if not fits:
        return None
    text = marks.in_letters(seed, len(letters))
    if len(letters) % 4:
        text = text[:-1] + FILLER
    return prefix + text + padding if is_stand_in(text) else None


def _private_key(value: bytes, seed: bytes) -> bytes | None:
    runs = next(pem.find(value), None) if pem.is_alone(value) else None
    if runs is None:
        return None
    before, after = value[: runs[0][0]], value[runs[-1][1] :]
    return (
        before + pem.stand_in(value, runs, seed) + after if re.match(pem.GAP + b"-----END", after) else None
    )


def of(value: bytes, seed: bytes, *, is_password: bool, same_length: bool) -> bytes | None:
    """A stand-in of the shape of `value`, if it has one. Only a JWT's differs in length from its value.

    Nothing decodes a password, so one that merely could be hex or base64 has no shape.
    """
    return (
        _private_key(value, seed)
        or _vendors_key(value, seed)
        or _uuid(value, seed)
        or _jwt(value, seed, same_length)
        or (None if is_password else _hex(value, seed))
        or _base64(value, seed, is_password)
    )


def is_stand_in(value: bytes) -> bool:
    """Whether it is one mark, with nothing around it that could be a secret."""
    if pem.is_alone(value):
        return any(pem.stand_ins(value))
    mark = next(marks.find(value), None)
    if mark is None or not re.fullmatch(AFTER, value[mark.end() :]):
        return False
    before = value[: mark.start()].removeprefix(b"base64:")
    prefixes = [b"", *(prefix for prefix, _, _ in shapes.PREFIXES if before.startswith(prefix))]
    return any(re.fullmatch(BEFORE, before[len(prefix) :]) for prefix in prefixes)
