"""The words that stand in for secrets."""

import re
from collections.abc import Iterable
from hashlib import blake2b, shake_128

from warden.redact.model import Secret

MARK = b"REDACTED_"
SHORTEST = 16  # A placeholder of a given length needs this much room to be told from others.
FORM = rb"REDACTED_(?:[A-Z0-9]{1,40}_){0,20}[0-9a-f]{7,}"


class Mint:
    def __init__(self, key: bytes) -> None:
        self._key = blake2b(key).digest()

    def digest(self, data: bytes) -> bytes:
        return blake2b(data, key=self._key, digest_size=12, person=b"digest").digest()

    def for_place(self, path: str, field: str, nth: int = 0) -> bytes:
        """The value is no input: if it were, a program could write a guess and compare placeholders."""
        place = f"{path}\0{field}\0{nth}".encode(errors="surrogatepass")
        tag = blake2b(place, key=self._key, digest_size=6, person=b"place").hexdigest()
        words = re.findall("[A-Za-z0-9]+", field.rpartition("/")[2][:40])
        return MARK + "_".join([*map(str.upper, words), tag]).encode()

    def stand_in(self, value: bytes, path: str, field: str, nth: int = 0, *, same_length: bool) -> bytes:
        """What is shown for `value` at this place. It tells nothing of the value but its shape."""
        if not same_length:
            return self.for_place(path, field, nth)
        return self.for_content(self.for_place(path, field, nth)[::-1].ljust(len(value))[: len(value)])

    def for_content(self, content: bytes) -> bytes:
        """As long as `content`. Guessing is no risk here, since only long random text is found by content."""
        if len(content) < SHORTEST:
            return b"_" * len(content)
        seed = blake2b(content, key=self._key, person=b"content").digest()
        return (MARK + shake_128(seed).hexdigest(len(content) // 2).encode())[: len(content)]


def placeholders_in(data: bytes) -> set[bytes]:
    return set(re.findall(FORM, data)) if MARK in data else set()


def holds_placeholder(data: bytes) -> bool:
    return MARK in data and re.search(FORM, data) is not None


def is_placeholder(value: bytes) -> bool:
    return value.startswith(MARK) and re.fullmatch(FORM, value) is not None


def splice(data: bytes, secrets: Iterable[Secret]) -> bytes:
    """`data` with a placeholder over each of `secrets`, which are in order and do not overlap."""
    pieces, position = [], 0
    for secret in secrets:
        quote = b'"' if secret.holder and secret.holder.typed else b""
        pieces += [data[position : secret.start], quote, secret.placeholder, quote]
        position = secret.end
    return b"".join([*pieces, data[position:]]) if pieces else data
