"""Which tables are open at an offset of a large file, since a heading names every row below it."""

import os
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from warden.base.files import Signature, signature
from warden.redact import context, utf16
from warden.redact.columns import Above, Table
from warden.redact.model import REACH
from warden.redact.redactor import Redactor

_STEP = 2 << 20
_MOST_FILES = 256
_SAMPLE = 4096

Read = Callable[[int, int], bytes]  # Takes a size and an offset, like `os.pread`.


class Headings:
    """Of one file. Each answer is kept and built on, so a pass over the file searches it once."""

    def __init__(self) -> None:
        self._offsets = [0]
        self._open: list[Above] = [None]

    def above(self, redactor: Redactor, path: str, read: Read, offset: int) -> Above:
        """For the window that starts at `offset`."""
        if not offset or redactor.is_installed(path) or redactor.exempt(path):
            return None
        index, mark = bisect_right(self._offsets, offset) - 1, utf16.mark_of(read(2, 0))
        while (start := self._offsets[index]) < offset:
            step = min(offset - start, _STEP)
            window = utf16.as_window(mark, read(step + (2 * REACH if mark else REACH), start))
            tables = context.tables_at(window, self._open[index], step)
            index += 1
            self._offsets.insert(index, start + step)
            self._open.insert(index, tables)
        return self._open[index]

    def forget(self, start: int, end: int) -> None:
        """Drop the answers that were read from the bytes of this range."""
        span = slice(*(bisect_right(self._offsets, max(at, 0)) for at in (start - 2 * REACH, end + REACH)))
        del self._offsets[span], self._open[span]


class _File:
    def __init__(self) -> None:
        self.headings = Headings()
        self.version: Signature | None = None
        self.size = 0
        self.sample: int | None = None


class OpenHeadings:
    """Of the files that the view has served, by inode. Only the serving thread may use it."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._files: dict[tuple[int, int], _File] = {}

    def above(self, path: str, descriptor: int, offset: int) -> Above:
        if not offset:
            return None
        status = os.fstat(descriptor)
        key = status.st_dev, status.st_ino
        file = self._files.pop(key, None) or _File()
        if file.version != signature(status):
            # A log that has only grown is not searched again from its start.
            has_grown = file.size < status.st_size and file.sample == _sample(descriptor, file.size)
            file.headings.forget(file.size if has_grown else 0, max(file.size, status.st_size))
            file.version, file.size = signature(status), status.st_size
            file.sample = _sample(descriptor, file.size)
        if len(self._files) >= _MOST_FILES:
            del self._files[next(iter(self._files))]
        self._files[key] = file
        return file.headings.above(self._redactor, path, partial(os.pread, descriptor), offset)

    def below(self, path: str, window: bytes, above: Above) -> set[Table]:
        """The tables that are open near the end of a window."""
        if self._redactor.is_installed(path) or self._redactor.exempt(path):
            return set()
        tables = context.tables_at(window, above, (len(window) - REACH // 2) & ~1)
        return {replace(table, brackets=0) for table in tables}

    def written(self, before: os.stat_result, after: os.stat_result, start: int, end: int) -> None:
        """A range has changed in place, in a way that ends no table."""
        file = self._files.get((before.st_dev, before.st_ino))
        if file is not None and file.version == signature(before):
            file.headings.forget(start, end)
            file.version, file.size, file.sample = signature(after), after.st_size, None


def _sample(descriptor: int, size: int) -> int:
    return hash(
        (
            os.pread(descriptor, min(size, _SAMPLE), 0),
            os.pread(descriptor, min(size, _SAMPLE), max(size - _SAMPLE, 0)),
        )
    )
