"""File access for trees that a hostile program shapes: no link is followed, no write is seen half done."""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import BinaryIO

from warden.base import folders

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
    with _removed_after_a_crash(folder, temporary) as is_noted:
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
            if is_noted:  # Or the note could be gone from the disk while the temporary name is not.
                with contextlib.suppress(OSError):
                    _flush_folder(f"/proc/self/fd/{folder}")
        except BaseException:
            os.unlink(temporary, dir_fd=folder)
            raise


@contextlib.contextmanager
def _removed_after_a_crash(folder: int, temporary: str) -> Iterator[bool]:
    """It may hold real secrets under a name that no ignore rule covers, so symlinks tell where it is.

    One is for the janitor, after a kill. The other is for `remove_leftovers`, after a power cut. Gives
    whether there is such a one.
    """
    notes, is_noted = [], False
    with contextlib.suppress(OSError):
        path = f"{os.readlink(f'/proc/self/fd/{folder}')}/{temporary}"
        for session in janitors[-1:]:
            with contextlib.suppress(OSError):
                notes.append(f"{session}/{temporary}")
                os.symlink(path, notes[-1])
        if not folders.under(path, (folders.state(), *janitors)):
            is_first = not os.path.isdir(_notes_folder())
            notes.append(f"{folders.private(_notes_folder())}/{boot_id()}{temporary}")
            os.symlink(path, notes[-1])
            for changed in (_notes_folder(), folders.state()) if is_first else (_notes_folder(),):
                _flush_folder(changed)
            is_noted = True
    try:
        yield is_noted
    finally:
        for note in notes:
            with contextlib.suppress(OSError):
                os.unlink(note)


def _notes_folder() -> str:
    return f"{folders.state()}/temporary"


def _flush_folder(path: str) -> None:
    with folder_beneath(path, "") as folder:
        os.fsync(folder)


@cache
def boot_id() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            return file.read().strip().decode()
    except OSError:
        return "unknown"


def remove_leftovers() -> None:
    """The temporary files that were being written when the machine stopped."""
    for name in os.listdir(_notes_folder()) if os.path.isdir(_notes_folder()) else ():
        if not name.startswith(boot_id()):
            with contextlib.suppress(OSError):  # Its disk may not be mounted yet, and then the note stays.
                parent, temporary = os.path.split(os.readlink(f"{_notes_folder()}/{name}"))
                with folder_beneath(parent, "") as folder:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(temporary, dir_fd=folder)
                    os.fsync(folder)
                os.unlink(f"{_notes_folder()}/{name}")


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
