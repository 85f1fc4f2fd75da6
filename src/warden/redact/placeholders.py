"""What is shown in place of a secret, and how it is recognised."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from msgspec.structs import replace

from warden.base.digests import blake2b, shake_128
from warden.redact import likeness, marks, pem, utf16
from warden.redact.marks import FORM as FORM
from warden.redact.model import Secret, Span

SHORTEST = 16  # A value of this length is taken to be beyond guessing.
LEAST = 4  # A stand-in of a given length needs this much room.
OVERLAP = 128  # Enough of a text read in pieces to recognise a mark that the last piece cut.
PASSWORD = r"(?i)(?:pass(?:word|wd|phrase|code)?|pwd?)[^a-z]*\Z"
MINIMUMS = (32, 64, 128)  # Apps demand such lengths of a secret. A stand-in shows only which one is met.


def _opaque(seed: bytes, length: int) -> bytes:
    if length < LEAST:
        return b"_" * length
    if length < SHORTEST:
        return marks.short(seed, length)
    return (marks.WORD + b"_" + shake_128(seed).hexdigest(length // 2).encode())[:length]


def _long_enough(named: bytes, length: int, is_password: bool) -> bytes:
    if length < MINIMUMS[0]:
        return named
    if length == MINIMUMS[0] < len(named) and not is_password:  # It may be an AES key, used as it is.
        name, _, tag = named.rpartition(b"_")
        named = name[: length - len(tag) - 1].rstrip(b"_") + b"_" + tag
    return named.ljust(next((least for least in MINIMUMS if length <= least), MINIMUMS[-1]), marks.HEX_FILLER)


class Mint:
    def __init__(self, key: bytes) -> None:
        self._key = blake2b(key).digest()

    def digest(self, data: bytes) -> bytes:
        return blake2b(data, key=self._key, digest_size=12, person=b"digest").digest()

    def _of_place(self, path: str, field: str, nth: int, size: int) -> bytes:
        """The value is no input: if it were, a program could write a guess and compare placeholders."""
        place = f"{path}\0{field}\0{nth}".encode(errors="surrogatepass")
        return blake2b(place, key=self._key, digest_size=size, person=b"place").digest()

    def for_place(self, path: str, field: str, nth: int = 0) -> bytes:
        words = re.findall("[A-Za-z0-9]+", field.rpartition("/")[2][:40])
        tag = self._of_place(path, field, nth, 6).hex()
        return marks.WORD + "_".join(["", *map(str.upper, words), tag]).encode()

    def stand_in(self, value: bytes, path: str, field: str, nth: int = 0, *, same_length: bool) -> bytes:
        """What is shown for `value` at this place. It tells nothing of the value but its shape."""
        seed = self._of_place(path, field, nth, 64)
        is_password = re.search(PASSWORD, field) is not None
        plain = value if same_length else value.replace(b"\\/", b"/")
        if shaped := likeness.of(plain, seed, is_password=is_password, same_length=same_length):
            return shaped
        if same_length:
            return _opaque(seed, len(value))
        named = self.for_place(path, field, nth)
        if url := re.match(likeness.SCHEME, plain):
            return url[0] + likeness.NOWHERE + named
        return _long_enough(named, len(value), is_password)

    def seed(self, content: bytes) -> bytes:
        return blake2b(content, key=self._key, person=b"content").digest()

    def for_content(self, content: bytes) -> bytes:
        """As long as `content`. Only for long random text: of any other, it would confirm a guess."""
        if len(content) < SHORTEST:
            return b"_" * len(content)
        seed = self.seed(content)
        return likeness.of(content, seed, is_password=False, same_length=True) or _opaque(seed, len(content))


def distinct(secrets: list[Secret]) -> list[Secret]:
    """The secrets of one file, with other tags for short stand-ins that came out alike."""
    taken = {secret.placeholder for secret in secrets}
    if len(taken) == len(secrets):
        return secrets
    seen: set[bytes] = set()
    result = []
    for secret in secrets:
        first = text = secret.placeholder
        if text in seen and LEAST <= len(text) < SHORTEST:
            for attempt in count():
                text = marks.short(blake2b(b"%s %d %d" % (first, len(seen), attempt)).digest(), len(first))
                if text not in taken or attempt == 500:  # Four bytes have room for only 62 tags.
                    break
            taken.add(text)
        seen.add(text)
        result.append(secret if text == first else replace(secret, placeholder=text))
    return result


def placeholders_in(data: bytes) -> set[bytes]:
    """The mark of each stand-in in `data`."""
    return {found[0] for found in marks.find(utf16.narrow(data))}


def holds_placeholder(data: bytes) -> bool:
    return any(marks.find(utf16.narrow(data)))


def count_marks(data: bytes) -> int:
    """How many stand-ins `data` may hold, altered ones too."""
    data = utf16.narrow(data)
    return data.count(marks.WORD) + sum(not mark[0].startswith(marks.WORD) for mark in marks.find(data))


def masked_lines(data: bytes) -> set[bytes]:
    """The lines that hold a stand-in or a part of one, without their line ends."""
    lines = {line for line in data.splitlines() if holds_placeholder(line)}
    for start, end in pem.stand_ins(data):
        after = data.find(b"\n", end)
        lines.update(data[data.rfind(b"\n", 0, start) + 1 : after if after >= 0 else None].splitlines())
    return lines


def first_placeholder(text: bytes) -> Span | None:
    """Where the first stand-in of a short text is, with its prefix and its padding."""
    mark = next(marks.find(text), None)
    if mark is None:
        return None
    end = mark.end() + len(re.findall(b"\\A" + likeness.AFTER, text[mark.end() :])[0])
    starts = range(max(mark.start() - 1024, 0), mark.start() + 1)
    return next((start for start in starts if is_placeholder(text[start:end])), mark.start()), end


def is_placeholder(value: bytes) -> bool:
    return likeness.is_stand_in(value)


def _opening(mark: bytes) -> bytes:
    """As much of a mark as is sure to be its own, and not the text after it."""
    if not mark.startswith(marks.WORD + b"_"):
        return mark[:16]
    name, _, tag = mark.rpartition(b"_")
    return name + tag[:7]


class Index:
    """Some placeholders, to be found by their marks in one pass over a text."""

    def __init__(self, placeholders: Iterable[bytes]) -> None:
        self._by_mark: dict[bytes, list[tuple[int, bytes]]] = {}
        for text in sorted(placeholders, key=len, reverse=True):
            for mark in marks.candidates(text)[:1]:
                self._by_mark.setdefault(_opening(mark[0]), []).append((mark.start(), text))

    def whole(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Where each of them stands in `data`, in order."""
        position = 0
        for mark in marks.candidates(data):
            for lead, text in self._by_mark.get(_opening(mark[0]), ()):
                start = mark.start() - lead
                if start >= position and data.startswith(text, start):
                    yield start, text
                    position = start + len(text)
                    break

    def replace(self, data: bytes, by: Mapping[bytes, bytes]) -> bytes:
        pieces, position = [], 0
        for start, text in self.whole(data):
            pieces += [data[position:start], by[text]]
            position = start + len(text)
        return b"".join([*pieces, data[position:]])


def splice(data: bytes, secrets: Iterable[Secret]) -> bytes:
    """`data` with a placeholder over each of `secrets`, which are in order and do not overlap."""
    pieces, position = [], 0
    for secret in secrets:
        quote = b'"' if secret.holder and secret.holder.typed else b""
        pieces += [
            data[position : secret.start],
            utf16.encoded_like(data, quote + secret.placeholder + quote),
        ]
        position = secret.end
    return b"".join([*pieces, data[position:]]) if pieces else data
