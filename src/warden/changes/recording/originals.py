"""The bytes that undo needs, in the folder `kept` of a live session.

A file that only loses its name is kept by a hard link. One that is changed in place is copied, and of a large
one only the blocks that are about to be overwritten, each at its own offset in a file with holes.
"""

import contextlib
import os
from typing import BinaryIO

from msgspec.structs import replace

from warden.changes.change import Node
from warden.changes.spans import MERGEABLE, Ranges, Span, joined, outside
from warden.changes.tree import copy_range, digest_of, flush, open_file
from warden.redact.model import MAX_PARSED

SMALL = 256 << 10
_SMALLEST_BLOCK = 64 << 10
_MOST_BLOCKS = 1024


def source_of(span: Span) -> str:
    return f"kept/{span.id}"


def missing(span: Span, start: int, end: int, *, is_first: bool) -> Ranges:
    """What must be copied before this range of the span's file is overwritten or cut off.

    The first original of a file that `warden diff` can show is kept whole.
    """
    if span.kept is None or span.before is None or start == end:
        return []
    size = span.before.size
    if size <= (MAX_PARSED if is_first else SMALL):
        start, end = 0, size
    elif start < size:
        block = max(_SMALLEST_BLOCK, 1 << (size // _MOST_BLOCKS).bit_length())
        start, end = start - start % block, end + -end % block
    return outside(span.kept, start, min(end, size))


class Originals:
    def __init__(self, session: str) -> None:
        self._session = session
        os.makedirs(f"{session}/kept", 0o700, exist_ok=True)

    def path(self, source: str) -> str:
        return f"{self._session}/{source}"

    def link(self, span: Span, folder: int, name: str) -> bool:
        """Keep the span's whole original by a hard link, if the file system allows it."""
        assert span.before
        try:
            os.link(name, self.path(source_of(span)), src_dir_fd=folder, follow_symlinks=False)
        except OSError:
            return False
        span.before, span.kept = replace(span.before, source=source_of(span)), None
        return True

    def copy(
        self, span: Span, file: BinaryIO, ranges: Ranges, *, durable: bool
    ) -> tuple[Node, Ranges | None]:
        """Gives the span's new `before` and `kept`. It changes nothing that another thread reads."""
        assert span.before and span.kept is not None
        before, kept = replace(span.before, source=source_of(span)), joined(span.kept + ranges)
        is_whole = not outside(kept, 0, before.size)
        with open(os.open(self.path(before.source), os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as copy:
            try:
                copy.truncate(before.size)
                for start, end in ranges:
                    copy_range(file.fileno(), copy.fileno(), start, end)
                if durable:
                    os.fsync(copy.fileno())
            except OSError:
                if not span.kept:  # Half a copy would only take up room.
                    os.unlink(self.path(before.source))
                raise
            if is_whole and before.size <= MERGEABLE:
                before = replace(before, digest=digest_of(os.pread(copy.fileno(), before.size, 0)))
        return before, None if is_whole else kept

    def unshare(self, source: str) -> None:
        """Give an original that is kept by a hard link bytes of its own."""
        path = self.path(source)
        try:
            with open_file(path) as file, open(f"{path}.new", "wb", 0) as copy:
                size = os.fstat(file.fileno()).st_size
                copy.truncate(size)
                copy_range(file.fileno(), copy.fileno(), 0, size)
                os.fsync(copy.fileno())
        except FileNotFoundError:  # An undo has put it back.
            return
        except OSError:
            self.drop(f"{source}.new")
            raise
        os.rename(f"{path}.new", path)
        flush([os.path.dirname(path)])  # Bytes that are overwritten can reach the disk before any name does.

    def keep_result(self, span: Span, data: bytes) -> str:
        """It is checked against its digest before use, so it is neither written atomically nor flushed."""
        source = f"{source_of(span)}.result"
        with open(self.path(source), "wb") as file:
            file.write(data)
        return source

    def drop(self, source: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.path(source))
