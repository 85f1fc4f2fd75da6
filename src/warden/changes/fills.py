"""Bytes that are written into a file of the project in place, for want of room for a second copy.

That cannot be taken back, so the journal does it after its point of no return. It is idempotent.
"""

import contextlib
import os

from msgspec import Struct

from warden.base.files import NO_SURPRISES
from warden.changes.change import Node, same
from warden.changes.tree import CHUNK, Tree, open_file


class Fill(Struct, array_like=True):
    path: str
    inode: int
    before: Node  # A file that is no longer so is left alone.
    after: Node
    pieces: list[tuple[str, int, int]]  # A file below the session's folder, and a range that comes from it.


def carry_out(root: str, session: str, fills: list[Fill], notes: str) -> list[str]:
    """`notes` begins the names of the files that tell how far this has come. Gives the paths left alone."""
    left = []
    with Tree(root) as tree:
        for number, fill in enumerate(fills):
            begun, ended = f"{notes}-{number}-begun", f"{notes}-{number}-ended"
            if os.path.exists(ended):
                continue
            status = tree.status(fill.path)
            is_expected = os.path.exists(begun) or same(tree.look(fill.path), fill.before)
            if not (status and status.st_ino == fill.inode and is_expected):
                left.append(fill.path)
                continue
            _note(begun)
            _write(tree, session, fill)
            os.rename(begun, ended)
    return left


def _note(path: str) -> None:
    with open(path, "wb") as note:
        os.fsync(note.fileno())


def hollow(tree: Tree, fills: list[Fill], notes: str) -> None:
    """Free the ends of files, which these fills can write again. Each keeps its size and time."""
    for number, fill in enumerate(fills):
        _note(begun := f"{notes}-{number}-begun")
        with open(_open(tree, fill.path, fill.after.mode), "r+b", 0) as file:
            file.truncate(fill.pieces[0][1])
            file.truncate(fill.after.size)
            _finish(file.fileno(), fill.after)
        os.unlink(begun)


def _open(tree: Tree, path: str, mode: int) -> int:
    """The caller gives the file its mode again."""
    folder, name = tree.at(path)
    if not mode & 0o200 or not mode & 0o400:
        os.chmod(name, mode | 0o600, dir_fd=folder, follow_symlinks=False)
    return os.open(name, os.O_RDWR | NO_SURPRISES, dir_fd=folder)


def _finish(descriptor: int, node: Node) -> None:
    with contextlib.suppress(PermissionError):
        os.fchmod(descriptor, node.mode)
        os.utime(descriptor, ns=(node.mtime, node.mtime))
    os.fsync(descriptor)


def _write(tree: Tree, session: str, fill: Fill) -> None:
    mode = (tree.look(fill.path) or fill.after).mode
    with open(_open(tree, fill.path, mode), "r+b", 0) as file:
        file.truncate(fill.after.size)
        for source, start, end in fill.pieces:
            with open_file(f"{session}/{source}") as piece:
                for offset in range(start, end, CHUNK):
                    size = min(CHUNK, end - offset)
                    data = os.pread(piece.fileno(), size, offset).ljust(size, b"\0")
                    _write_changed(file.fileno(), offset, data)
        _finish(file.fileno(), fill.after)


def _write_changed(descriptor: int, offset: int, data: bytes) -> None:
    """A block that is right already is not written, so a hole stays one."""
    there, block = os.pread(descriptor, len(data), offset), 4096
    for start in range(0, len(data), block) if there != data else ():
        end = min(start + block, len(data))
        while start < end and data[start:end] != there[start:end]:
            start += os.pwrite(descriptor, data[start:end], offset + start)
