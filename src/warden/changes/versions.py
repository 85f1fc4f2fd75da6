"""A file as undo would leave it, put together from what is in the project and what the session has kept."""

import contextlib
import glob
import os
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from warden.base import state
from warden.changes import store
from warden.changes.change import Node
from warden.changes.spans import MERGEABLE, Ranges, outside
from warden.changes.store import Record
from warden.changes.tree import Tree, copy_range, digest_of, open_file

RETIMED = "retimed.json"


class Part(Struct, frozen=True, gc=False):
    """The bytes at the same offsets of a source: bytes, a path in the project, or an absolute path."""

    source: str | bytes
    start: int
    end: int


class Version(Struct, frozen=True, gc=False):
    node: Node
    parts: tuple[Part, ...] = ()
    real: str = ""  # The file in the project that already has these bytes, if there is one.
    inode: int = 0  # Versions with the same inode and content are hard links of each other.

    @property
    def kept_file(self) -> str:
        """The stored file that is all of it, if there is one."""
        source = self.parts[0].source if len(self.parts) == 1 else ""
        is_whole = isinstance(source, str) and source.startswith("/") and not self.parts[0].start
        return source if is_whole and isinstance(source, str) else ""


class SameFile(Struct, frozen=True):
    """A hard link to what another step puts at this path or, if `is_there`, to the file that is there."""

    path: str
    is_there: bool


class Retimed(Struct):
    """The files that an undo or a redo gave the present time: each one's size, new time and old time."""

    version: int = 1
    files: list[tuple[int, int, int]] = []


def whole(node: Node, source: str | bytes, inode: int = 0) -> Version:
    return Version(node, (Part(source, 0, node.size),), inode=inode)


def holding(data: bytes, like: Version) -> Version:
    return whole(replace(like.node, size=len(data), digest=digest_of(data)), data, like.inode)


def patched(later: Version, node: Node, pieces: str, kept: Ranges, inode: int) -> Version:
    """The file that differs from `later` in its size and in the `kept` ranges."""
    parts = [Part(pieces, start, end) for start, end in kept]
    for part in later.parts:
        parts += (Part(part.source, *each) for each in outside(kept, part.start, min(part.end, node.size)))
    return Version(node, tuple(parts), inode=inode)


@contextlib.contextmanager
def _opened(tree: Tree, source: str) -> Iterator[BinaryIO]:
    with open_file(source) if source.startswith("/") else tree.open(source) as file:
        yield file


def write(tree: Tree, version: Version, descriptor: int) -> None:
    os.ftruncate(descriptor, version.node.size)
    for part in version.parts:
        if isinstance(part.source, bytes):
            with open(descriptor, "wb", closefd=False) as target:
                target.seek(part.start)
                target.write(part.source[part.start : part.end])
        else:
            with _opened(tree, part.source) as file:
                copy_range(file.fileno(), descriptor, part.start, part.end)


class Contents:
    """Reads versions, and tells them apart."""

    def __init__(self, tree: Tree, record: Record) -> None:
        self._tree = tree
        self._earlier: dict[tuple[int, int], int] = {}
        for path in glob.glob(f"{glob.escape(store.sessions_folder(record.project))}/*/*do-*/{RETIMED}"):
            self._earlier |= {(size, new): old for size, new, old in state.read_cache(path, Retimed).files}

    def read(self, version: Version) -> bytes | None:
        """None if it is too large to merge, or no longer to be had."""
        if version.node.kind != "file" or version.node.size > MERGEABLE:
            return None
        data = bytearray(version.node.size)
        for part in version.parts:
            if isinstance(part.source, bytes):
                piece = part.source[part.start : part.end]
            else:
                try:
                    with _opened(self._tree, part.source) as file:
                        piece = os.pread(file.fileno(), part.end - part.start, part.start)
                except OSError:
                    return None
            data[part.start : part.start + len(piece)] = piece
        return bytes(data)

    def is_like(self, version: Version | None, node: Node | None) -> bool:
        """Whether it has the node's kind and content. Its mode does not count."""
        if version is None or node is None:
            return version is None and node is None
        is_untold = node.digest and not version.node.digest and node.size == version.node.size
        if is_untold and (data := self.read(version)) is not None:
            return digest_of(data) == node.digest
        return self.are_alike(version.node, node)

    def are_alike(self, one: Node, other: Node) -> bool:
        if (one.kind, one.size, one.target) != (other.kind, other.size, other.target):
            return False
        if one.digest and other.digest:
            return one.digest == other.digest
        return one.mode >= 0 <= other.mode and self._first_time(one) == self._first_time(other)

    def are_equal(self, one: Version, other: Version) -> bool:
        """Whether two files are known to have the same bytes."""
        if one.node.size != other.node.size or (data := self.read(one)) is None:
            return False
        return data == self.read(other)

    def _first_time(self, node: Node) -> int:
        time, seen = node.mtime, set()
        while time not in seen:
            seen.add(time)
            time = self._earlier.get((node.size, time), time)
        return time
