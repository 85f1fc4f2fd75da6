"""File access for trees that a hostile program shapes: no link is followed, no write is seen half done."""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator
from typing import BinaryIO

# O_NONBLOCK, because a FIFO put in a file's place would otherwise hold the open for ever.
NO_SURPRISES = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
TEMPORARY_PREFIX = ".warden-tmp-"
janitors: list[str] = []  # The folders of this process's sessions, each cleared up even after a kill.


@contextlib.contextmanager
def folder_beneath(root: str, relative: str, *, create: bool = False) -> Iterator[int]:
    """A descriptor of `root/relative`. Only `root` is trusted: a link below it is an OSError."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in filter(None, relative.split("/")):
            if name == "..":
                raise OSError(errno.EXDEV, "the path leaves its folder", relative)
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            child = os.open(name, os.O_RDONLY | os.O_DIRECTORY | NO_SURPRISES, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = child
        yield descriptor
    finally:
        os.close(descriptor)


def read_at(folder: int, name: str, limit: int) -> bytes:
    """The bytes of a regular file. EFBIG past `limit`, EINVAL for any other kind of file."""
    descriptor = os.open(name, os.O_RDONLY | NO_SURPRISES, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", name)
        if status.st_size > limit:
            raise OSError(errno.EFBIG, f"larger than {limit} bytes", name)
        return os.pread(descriptor, status.st_size, 0)
    finally:
        os.close(descriptor)


def read_beneath(root: str, relative: str, limit: int) -> bytes:
    parent, name = os.path.split(relative)
    with folder_beneath(root, parent) as folder:
        return read_at(folder, name, limit)


def replace_at(folder: int, name: str, data: bytes, mode: int = 0o600) -> None:
    """Put `data` under `name`, durably and all at once."""
    with replacing_at(folder, name, mode) as file:
        file.write(data)


@contextlib.contextmanager
def replacing_at(
    folder: int, name: str, mode: int, times: tuple[int, int] | None = None
) -> Iterator[BinaryIO]:
    """A new file to fill, which then takes the name, durably and all at once. `times` are in nanoseconds."""
    temporary = TEMPORARY_PREFIX + os.urandom(8).hex()
    with _removed_after_a_kill(folder, temporary):
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fchmod(descriptor, mode)
                if times is not None:
                    os.utime(descriptor, ns=times)
                os.fsync(descriptor)
            os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(temporary, dir_fd=folder)
            raise


@contextlib.contextmanager
def _removed_after_a_kill(folder: int, temporary: str) -> Iterator[None]:
    """It may hold real secrets under a name that no ignore rule covers, so a link shows it to the janitor."""
    notes = [f"{session}/{temporary}" for session in janitors[-1:]]
    for note in notes:
        with contextlib.suppress(OSError):
            os.symlink(f"{os.readlink(f'/proc/self/fd/{folder}')}/{temporary}", note)
    try:
        yield
    finally:
        for note in notes:
            with contextlib.suppress(OSError):
                os.unlink(note)


def patch(descriptor: int, patches: Iterable[tuple[int, bytes]]) -> None:
    """Write each piece at its offset. The file's time shows the change, however soon after the last it is."""
    before = os.fstat(descriptor).st_mtime_ns
    for offset, data in patches:
        os.pwrite(descriptor, data, offset)
    while os.fstat(descriptor).st_mtime_ns == before:
        time.sleep(0.001)
        os.utime(descriptor)


def replace(path: str, data: bytes, mode: int = 0o600) -> None:
    """`replace_at`, for a path whose folder is trusted."""
    parent, name = os.path.split(os.path.abspath(path))
    with folder_beneath(parent, "") as folder:
        replace_at(folder, name, data, mode)


Signature = tuple[int, int, int, int, int]


def signature(status: os.stat_result) -> Signature:
    """What differs once a file has been changed or replaced."""
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
