"""Masking a file of any size, one window at a time.

Every stand-in for a finding by content is as long as its value, so masking a file and restoring it are both
a list of patches, and nothing moves.
"""

import contextlib
import io
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from warden.redact import utf16
from warden.redact.columns import Above
from warden.redact.forms import HEAD
from warden.redact.model import REACH, Secret
from warden.redact.placeholders import placeholders_in
from warden.redact.redactor import Redactor
from warden.secrets.headings import Headings

STEP = 2 << 20
_LEAD = 48

Patch = tuple[int, bytes]  # An offset, and the bytes that are written there.


class Hidden(Struct, frozen=True, gc=False):
    """A secret at its offset in the file, with all that it takes to put it back once the file is gone."""

    secret: Secret
    real: bytes
    lead: bytes  # The visible text just before it, which tells equal stand-ins apart.
    lasting: bool  # A session that knows no value finds it too.
    mark: bytes  # Of its file, if that is UTF-16.


def read(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def head_of(descriptor: int) -> bytes:
    """A file's first bytes, past the hole that the rotation of an open log leaves."""
    head = os.pread(descriptor, HEAD, 0)
    if head.startswith(b"\0") and head.count(0) == HEAD:
        with contextlib.suppress(OSError):
            position, start = os.lseek(descriptor, 0, os.SEEK_CUR), os.lseek(descriptor, 0, os.SEEK_DATA)
            os.lseek(descriptor, position, os.SEEK_SET)
            return b"\0" + os.pread(descriptor, HEAD, start)
    return head


def mark_of(file: BinaryIO) -> bytes:
    return utf16.mark_of(read(file, 0, 2))


def windows(file: BinaryIO, start: int = 0) -> Iterator[tuple[int, bytes, range]]:
    """Each window's offset and bytes, and the part of it that has its full context."""
    mark = mark_of(file)
    if mark:
        start &= ~1
    while True:
        lead = min(start, 2 * REACH if mark else REACH)
        window = utf16.as_window(mark, read(file, start - lead, lead + STEP + 2 * REACH))
        if len(window) <= lead:
            return
        yield start - lead, window, range(lead, lead + STEP)
        start += STEP


def tables_in(redactor: Redactor, path: str, file: BinaryIO) -> Callable[[int], Above]:
    """What the window at an offset must be told, for as long as the file does not change."""
    return partial(Headings().above, redactor, path, lambda size, start: read(file, start, size))


def scan(redactor: Redactor, path: str, window: bytes, above: Above, *, memory: bool = True) -> list[Secret]:
    return [] if redactor.exempt(path) else redactor.scan(window, memory=memory, path=path, above=above)


def lead_of(data: bytes, start: int, previous_end: int) -> bytes:
    return data[max(start - _LEAD, previous_end, 0) : start].rpartition(b"\n")[2]


def described(
    redactor: Redactor, path: str, data: bytes, secrets: list[Secret], at: int = 0, above: Above = None
) -> list[Hidden]:
    """The secrets of `data`, which is at the offset `at` of its file."""
    has_copies = any(secret.kind == "copy" for secret in secrets)
    lasting = {
        (s.start, s.end) for s in (scan(redactor, path, data, above, memory=False) if has_copies else secrets)
    }
    return [
        Hidden(
            replace(secret, start=secret.start + at, end=secret.end + at),
            data[secret.start : secret.end],
            lead_of(data, secret.start, secrets[index - 1].end if index else 0),
            (secret.start, secret.end) in lasting,
            utf16.mark_of(data),
        )
        for index, secret in enumerate(secrets)
    ]


def hidden(redactor: Redactor, path: str, file: BinaryIO, start: int = 0) -> Iterator[Hidden]:
    """What a large file hides from an offset on, in order. Nothing is hidden inside one that is not text."""
    if redactor.is_binary(path, file.getvalue() if isinstance(file, io.BytesIO) else head_of(file.fileno())):
        return
    above = tables_in(redactor, path, file)
    for at, window, own in windows(file, start):
        secrets = redactor.by_offset(path, scan(redactor, path, window, above(at)), at)
        found = described(redactor, path, window, secrets, at, above(at))
        yield from (each for each in found if each.secret.start - at in own)


def masks(found: list[Hidden]) -> list[Patch]:
    return [(each.secret.start, utf16.encoded_like(each.mark, each.secret.placeholder)) for each in found]


def patch(data: bytes, at: int, patches: list[Patch]) -> bytes:
    """A part of a file, with those of the ordered patches that fall in it."""
    first = bisect_left(patches, at + 1, key=lambda each: each[0] + len(each[1]))
    last = bisect_left(patches, at + len(data), key=lambda each: each[0])
    if first >= last:
        return data
    result = bytearray(data)
    for offset, text in patches[first:last]:
        low, high = max(offset, at), min(offset + len(text), at + len(data))
        result[low - at : high - at] = text[low - offset : high - offset]
    return bytes(result)


def patched(file: BinaryIO, patches: list[Patch]) -> Iterator[bytes]:
    at = 0
    while piece := read(file, at, STEP):
        yield patch(piece, at, patches)
        at += len(piece)


def marks_in(file: BinaryIO) -> set[bytes]:
    """The mark of each stand-in. One that a window's end cuts short is listed in both forms."""
    return {mark for _, window, _ in windows(file) for mark in placeholders_in(window)}
