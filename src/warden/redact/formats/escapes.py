"""Backslash escapes, as the union of what JSON, TOML, YAML and dotenv define."""

import re

ESCAPE = (
    rb"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})"  # A surrogate pair.
    rb"|\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|[ \t]*\r?\n\s*|(.))"
)
LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f", b"e": b"\x1b", b"0": b"\0"}


def _decode(found: re.Match[bytes]) -> bytes:
    if found[1]:
        return bytes.fromhex((found[1] + found[2]).decode()).decode("utf-16-be").encode()
    if digits := found[3] or found[4] or found[5]:
        return chr(min(int(digits, 16), 0x10FFFF)).encode(errors="replace")
    return LETTERS.get(found[6], found[6] or b"")


def unescape(text: bytes) -> bytes:
    return re.sub(ESCAPE, _decode, text) if b"\\" in text else text
