"""What a tunnel's first bytes say about where they are meant to go. No I/O."""

import re

HANDSHAKE = 0x16
LONGEST = 1 << 16


class Incomplete(Exception):
    """More bytes are needed."""


def is_tls(data: bytes) -> bool:
    """Any kind of record counts: some servers skip an alert that comes before the hello."""
    return bool(re.match(rb"\x16|[\x14\x15\x17](?:\x03|\Z)", data))


def is_http(data: bytes) -> bool:
    return bool(re.match(rb"[\r\n]*[A-Za-z-]+ +(?:/|\*|[a-zA-Z]+://)", data))


def _vector(data: bytes, width: int) -> tuple[bytes, bytes]:
    """A field that starts with its length in `width` bytes, and what follows it."""
    end = width + int.from_bytes(data[:width])
    if len(data) < end:
        raise ValueError("a field runs past its end")
    return data[width:end], data[end:]


def _first_message(data: bytes) -> bytes:
    """A hello may be cut into any number of records, which hides the name from simpler readers."""
    message = bytearray()
    at = 0
    while len(message) < 4 + int.from_bytes(message[1:4]):
        end = at + 5 + int.from_bytes(data[at + 3 : at + 5])
        if end > LONGEST or data[at : at + 1] not in (b"", bytes([HANDSHAKE])):
            raise ValueError("not a TLS handshake")
        if end > len(data):
            raise Incomplete
        message += data[at + 5 : end]
        at = end
    return bytes(message)


def server_names(data: bytes) -> list[str]:
    """Every name in a TLS ClientHello (RFC 8446, 4.1.2). ValueError if it is none."""
    message = _first_message(data)
    if message[0] != 1:
        raise ValueError("not a ClientHello")
    rest = _vector(message[1:], 3)[0][34:]  # Past the version and the random bytes.
    for width in (1, 2, 1):  # The session, the ciphers, the compression methods.
        rest = _vector(rest, width)[1]
    extensions = _vector(rest, 2)[0] if rest else b""
    names = []
    while extensions:
        kind = extensions[:2]
        content, extensions = _vector(extensions[2:], 2)
        entries = _vector(content, 2)[0] if kind == b"\0\0" else b""
        while entries:
            name, entries = _vector(entries[1:], 2)
            names.append(name.decode("ascii").lower().removesuffix("."))
    return names
