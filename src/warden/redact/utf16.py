"""UTF-16 with a byte order mark, as PowerShell writes it. It is searched and edited as UTF-8.

Any bytes survive the way there and back: a lone surrogate passes, and so does half a character at the end.
"""

from msgspec.structs import replace

from warden.redact.forms import UTF16_MARKS
from warden.redact.model import Secret

_CODECS = dict(zip(UTF16_MARKS, ("utf-16-le", "utf-16-be"), strict=True))


def is_marked(data: bytes) -> bool:
    return data.startswith(UTF16_MARKS)


def mark_of(data: bytes) -> bytes:
    return data[:2] if is_marked(data) else b""


def _narrowed(units: bytes, codec: str) -> bytes:
    return units.decode(codec, "surrogatepass").encode("utf-8", "surrogatepass")


def narrow(data: bytes) -> bytes:
    """The text in UTF-8, with UTF-8's mark. Data with no UTF-16 mark is returned as it is."""
    return _narrowed(data[: len(data) & ~1], _CODECS[data[:2]]) if is_marked(data) else data


def encoded_like(data: bytes, text: bytes) -> bytes:
    """The UTF-8 `text` in the encoding of `data`."""
    if not is_marked(data):
        return text
    try:
        characters = text.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # A value from a file in some other encoding.
        characters = text.decode("latin-1")
    return characters.encode(_CODECS[data[:2]], "surrogatepass")


def widen(data: bytes, text: bytes) -> bytes:
    """The reverse of `narrow(data)`, for an edit of its result."""
    return encoded_like(data, text) + data[len(data) & ~1 :] if is_marked(data) else text


def as_window(mark: bytes, window: bytes) -> bytes:
    """A part of a file, from an even offset, with the file's mark over its first character."""
    return mark + window[len(mark) :] if mark and len(window) >= len(mark) else window


def low_bytes(data: bytes) -> bytes:
    """One byte for each character, in which ASCII reads as itself. Data with no mark is left as it is."""
    return data[UTF16_MARKS.index(data[:2]) :: 2] if is_marked(data) else data


def in_text(secrets: list[Secret], data: bytes) -> list[Secret]:
    """The secrets of `data`, with the spans that they have in `narrow(data)`."""
    if not is_marked(data):
        return secrets
    moved, position, length = [], 0, 0
    for secret in secrets:
        start = length + len(_narrowed(data[position : secret.start], _CODECS[data[:2]]))
        length = start + len(_narrowed(data[secret.start : secret.end & ~1], _CODECS[data[:2]]))
        moved.append(replace(secret, start=start, end=length))
        position = secret.end
    return moved


def in_data(secrets: list[Secret], text: bytes) -> list[Secret]:
    """The reverse of `in_text`. A span that ends within a character takes all of it."""
    moved, position, length = [], 0, 0
    for secret in secrets:
        start = length + _width(text[position : secret.start])
        length = start + _width(text[secret.start : secret.end])
        moved.append(replace(secret, start=start, end=length))
        position = secret.end
    return moved


def _width(text: bytes) -> int:
    """Two bytes for each first byte of a UTF-8 character, and four where it needs a surrogate pair."""
    firsts = text.translate(None, bytes(range(0x80, 0xC0)))
    return 2 * (2 * len(firsts) - len(firsts.translate(None, bytes(range(0xF0, 0xF8)))))
