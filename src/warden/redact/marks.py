"""The marks by which every stand-in is recognised, with no key and at the cost of a few substring searches.

    REDACTED_API_KEY_5b6c4ff22ab8    an opaque value
    REDACTED4C7AF2B6E3D5A274         among letters and digits: base64, base32, a vendor's key, a private key
    7edac7ed91c04b5e83fa21d6         in hex or a UUID, where it ends in a checksum
    REDACTED~k3, R~~k3               where a short password must keep its length

A mark holds a tag, which tells one stand-in from another.
"""

import re
from collections.abc import Iterator
from zlib import crc32

WORD = b"REDACTED"
HEX_WORD = b"7edac7ed"
SHORT_WORD = b"R~~"
WORDS = (WORD, HEX_WORD, HEX_WORD.upper(), SHORT_WORD)
IN_HEX, IN_LETTERS = 24, 16  # The least room that a mark needs.
TAG_LETTERS = b"234567ACDEF"  # In base32, bech32 and both kinds of base64.
FILLER = b"Q"  # Not a tag's letter, and its low bits are zero, as those of a last letter in base64 must be.
HEX_FILLER = b"f"  # After zeros, `sed s/3000/4000/` would alter one stand-in in sixteen.

OPAQUE = rb"REDACTED_(?:[A-Z0-9]{1,40}_){0,20}[0-9a-f]{7,}"
FORM = rb"(?:%s)" % b"|".join(
    (
        OPAQUE,
        rb"REDACTED[2-7AC-F]{8,16}",
        rb"REDACTED~[0-9a-z]{2,6}",
        rb"R~~[0-9A-Za-z]{1,7}",
        rb"7edac7ed(?:[0-9a-f]{16}|(?:-[0-9a-f]{4}){4})",
        rb"7EDAC7ED(?:[0-9A-F]{16}|(?:-[0-9A-F]{4}){4})",
    )
)


def _checksum(digits: bytes) -> bytes:
    return b"%04x" % (crc32(digits) & 0xFFFF)


def in_hex(seed: bytes, length: int, version: bytes = b"4", variant: bytes = b"8") -> bytes:
    """Hex digits, with a UUID's version and variant where a UUID has them."""
    tag = seed.hex().encode()
    digits = HEX_WORD + tag[:4] + version + tag[4:7] + variant + tag[7:10]
    return (digits + _checksum(digits)).ljust(length, HEX_FILLER)


def in_letters(seed: bytes, length: int) -> bytes:
    """Capitals and digits."""
    tag = bytes(TAG_LETTERS[byte % len(TAG_LETTERS)] for byte in seed[:16])
    return (WORD + tag).ljust(length, FILLER)[:length]


def short(seed: bytes, length: int) -> bytes:
    """For 4 to 15 bytes. A tilde inside a word needs no escape in a URL, a shell or any kind of quotes."""
    letters = b"0123456789abcdefghijklmnopqrstuvwxyz"
    word = WORD + b"~"
    if length < len(word) + 2:
        word, letters = SHORT_WORD, letters + letters[10:].upper()
    return (word + bytes(letters[byte % len(letters)] for byte in seed[:length]))[:length]


def _is_chance(data: bytes, found: re.Match[bytes]) -> bool:
    if found[0].startswith(WORD):
        return False
    if found[0].startswith(SHORT_WORD):  # These three bytes are in any large binary, and in much base85.
        around = data[max(found.start() - 48, 0) : found.end() + 48]
        is_base85 = len(set(around) & set(b"#$*^`|!{}")) >= 3 and not set(around) & set(b" \"',/:")
        return is_base85 or re.search(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]", around) is not None
    digits = found[0].lower().replace(b"-", b"")
    return _checksum(digits[:-4]) != digits[-4:]


def candidates(data: bytes) -> list[re.Match[bytes]]:
    """All that has the form of a mark, in order."""
    found = []
    for word in WORDS:
        position = 0
        while (position := data.find(word, position)) >= 0:
            if match := re.compile(FORM).match(data, position):
                found.append(match)
            position += len(word)
    return sorted(found, key=re.Match.start)


def find(data: bytes) -> Iterator[re.Match[bytes]]:
    return (found for found in candidates(data) if not _is_chance(data, found))
