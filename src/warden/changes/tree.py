"""Whole files and folders: reach, copy, remove and flush them without following a link."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO

from msgspec.structs import replace

from warden.base.files import NO_SURPRISES, folder_beneath
from warden.changes.change import Node, node_of

CHUNK = 1 << 20
UNREACHABLE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
Stamp = tuple[int, int, int, int]


def stamp_of(status: os.stat_result) -> Stamp:
    """What differs once someone has changed it. A folder's entries do not count, nor does a new hard link."""
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, status.st_ino, 0, 0
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns


class Tree:
    """The paths below one folder. The last parent stays open, since sorted paths mostly share it."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._stack = contextlib.ExitStack()
        self._parent: str | None = None
        self._descriptor = -1

    def __enter__(self) -> "Tree":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def forget(self) -> None:
        """A folder may have been moved."""
        self._parent = None

    def at(self, path: str) -> tuple[int, str]:
        """The parent's descriptor, valid until the next call, and the name in it."""
        parent, _, name = path.rpartition("/")
        if parent != self._parent:
            self._parent = None
            self._stack.close()
            self._descriptor = self._stack.enter_context(folder_beneath(self.root, parent))
            self._parent = parent
        return self._descriptor, name

    def status(self, path: str) -> os.stat_result | None:
        try:
            folder, name = self.at(path)
            return os.lstat(name, dir_fd=folder)
        except OSError as error:
            if error.errno in UNREACHABLE:
                return None
            raise

    def look(self, path: str) -> Node | None:
        status = self.status(path)
        try:
            return status and node_of(status, path.rpartition("/")[2], self._descriptor)
        except FileNotFoundError:
            return None

    def names(self, path: str) -> list[str]:
        with folder_beneath(self.root, path) as folder:
            return os.listdir(folder)

    def open(self, path: str) -> BinaryIO:
        folder, name = self.at(path)
        return open_file(name, folder)

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()


def open_file(name: str, folder: int | None = None) -> BinaryIO:
    descriptor = os.open(name, os.O_RDONLY | NO_SURPRISES, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", name)
    return open(descriptor, "rb", buffering=0)


def chunks(file: BinaryIO) -> Iterator[bytes]:
    while chunk := file.read(CHUNK):
        yield chunk


def digest(file: BinaryIO) -> str:
    from hashlib import blake2b

    state = blake2b(digest_size=16)
    for chunk in chunks(file):
        state.update(chunk)
    return state.hexdigest()


def digest_of(data: bytes) -> str:
    from hashlib import blake2b

    return blake2b(data, digest_size=16).hexdigest()


def with_attributes(node: Node, path: str) -> Node:
    """With those of the extended attributes at `path` that can be read."""
    found = []
    if sys.platform == "linux" and node.kind != "link":
        with contextlib.suppress(OSError):
            for name in os.listxattr(path, follow_symlinks=False):
                if name != "security.selinux":
                    found.append((name, os.getxattr(path, name, follow_symlinks=False)))
    return replace(node, attributes=tuple(found)) if found else node


def set_attributes(node: Node, path: str) -> None:
    """Only a file that its owner may write to takes them. Some only root may set."""
    if node.attributes and sys.platform == "linux":
        mode = stat.S_IMODE(os.lstat(path).st_mode)
        with contextlib.suppress(OSError):
            os.chmod(path, mode | 0o200)
            for name, value in node.attributes:
                with contextlib.suppress(OSError):
                    os.setxattr(path, name, value, follow_symlinks=False)
            os.chmod(path, mode)


@contextlib.contextmanager
def new_file(path: str, like: Node) -> Iterator[BinaryIO]:
    """A file to fill, which then gets the mode and time of `like`."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        yield file
        file.flush()
        os.fchmod(file.fileno(), like.mode)
        os.utime(file.fileno(), ns=(like.mtime, like.mtime))


def clone(source: BinaryIO, path: str, like: Node) -> None:
    """Copy a file, sharing its blocks where the file system can."""
    if sys.platform == "darwin" and _libc_call("fclonefileat", source.fileno(), -2, os.fsencode(path), 0):
        os.chmod(path, like.mode)
        os.utime(path, ns=(like.mtime, like.mtime))
        return
    with new_file(path, like) as file:
        size = os.fstat(source.fileno()).st_size
        copy_range(source.fileno(), file.fileno(), 0, size)
        os.ftruncate(file.fileno(), size)


def copy_range(source: int, target: int, start: int, end: int) -> None:
    """Copy bytes to the same offsets of a file that has none there. Holes stay holes."""
    while start < end:
        try:
            start = os.lseek(source, start, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        stop = min(end, os.lseek(source, start, os.SEEK_HOLE))
        while start < stop:
            if not (count := _copy_piece(source, target, start, min(stop - start, 8 * CHUNK))):
                return
            start += count


def _copy_piece(source: int, target: int, offset: int, size: int) -> int:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # It clones on Btrfs and XFS, and fails across file systems.
            return os.copy_file_range(source, target, size, offset, offset)
    return os.pwrite(target, os.pread(source, size, offset), offset)


def _libc_call(name: str, *arguments: int | bytes) -> bool:
    import ctypes

    return bool(getattr(ctypes.CDLL(None), name)(*arguments) == 0)


def flush(paths: list[str]) -> None:
    """Make these files and folders durable. For many, one pass over their file system costs far less."""
    if len(paths) > 64 and sys.platform == "linux":
        with folder_beneath(os.path.dirname(paths[0]), "") as folder:
            if not _libc_call("syncfs", folder):
                raise OSError(errno.EIO, "the disk did not take what was written")
        return
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY | NO_SURPRISES)
        except OSError as error:
            if error.errno in (*UNREACHABLE, errno.EACCES):
                continue  # A link, say: it is flushed with its folder.
            raise
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_tree(top: str) -> None:
    """Remove a folder of Warden's own that a program filled, whatever its modes and depth."""
    if not os.path.lexists(top):
        return
    folders = [top]
    for folder in folders:
        os.chmod(folder, 0o700)
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
            elif len(entry.path) < len(top) + 256:
                folders.append(entry.path)
            else:  # Hoisted, so that no path outgrows PATH_MAX.
                os.chmod(entry.path, 0o700)
                folders.append(os.path.join(top, os.urandom(8).hex()))
                os.rename(entry.path, folders[-1])
    for folder in reversed(folders):
        os.rmdir(folder)
