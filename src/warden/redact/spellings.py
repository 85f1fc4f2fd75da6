"""The ways in which one value is written down."""

import re
from binascii import b2a_base64

import msgspec.json

from warden.redact import marks

URLSAFE = bytes.maketrans(b"+/", b"-_")


def _percent(value: bytes, safe: bytes, form: bytes = b"%%%02X") -> bytes:
    return re.sub(rb"[^\w.~%s-]" % safe, lambda found: form % found[0][0], value)


def _json(value: bytes) -> bytes:
    return msgspec.json.encode(value.decode(errors="replace"))[1:-1]


def _ascii(found: re.Match[bytes]) -> bytes:
    return b"\\u" + found[0].decode().encode("utf-16-be").hex(" ", 2).replace(" ", "\\u").encode()


def escaped(value: bytes) -> set[bytes]:
    """The value as it is, and as common writers of JSON and of URLs escape it."""
    if re.fullmatch(rb"[\w.-]*", value):
        return {value}
    quoted = _json(value)
    return {
        value,
        quoted,
        _json(quoted),  # A tool's arguments are JSON inside JSON.
        quoted.replace(b"/", b"\\/"),
        re.sub(rb"[\x80-\xff]+", _ascii, quoted),
        re.sub(rb"[<>&]", _ascii, quoted),
        value.replace(b"$", b"$$"),  # As Compose prints it.
        _percent(value, b""),
        _percent(value, b"", b"%%%02x"),
        _percent(value, b"/"),
        _percent(value, b"!'()*"),
        _percent(value, b" ").replace(b" ", b"+"),
    }


def base64_core(value: bytes, offset: int) -> bytes:
    """The base64 characters that `value` alone decides, `offset` bytes into a group of three."""
    encoded = b2a_base64(bytes(offset) + value, newline=False)
    return encoded[(offset * 8 + 5) // 6 : (offset + len(value)) * 8 // 6]


def replacements(value: bytes, placeholder: bytes) -> dict[bytes, bytes]:
    """Each spelling of the value, with what takes its place. Base64 stays base64, of the placeholder."""
    if re.search(rb"[\s\\]", placeholder):  # The lines of a throwaway key would break a JSON string.
        placeholder = next((mark[0] for mark in marks.find(placeholder)), marks.WORD)
    found = dict.fromkeys(escaped(value), placeholder)
    padded = placeholder + b"_" * ((len(value) - len(placeholder)) % 3)
    for offset in range(3 if len(value) >= 6 else 0):
        core, other = base64_core(value, offset), base64_core(padded, offset)
        found[core.replace(b"/", b"\\/")] = other
        found[_percent(core, b"")] = _percent(other, b"")
        found[core.translate(URLSAFE)] = other.translate(URLSAFE)
        found[core] = other
    return found
