"""Room on a disk, and the reserve: a file in the state folder that is given up when undo finds none."""

import contextlib
import errno
import os
import time
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

from warden.base import folders
from warden.base.errors import WardenError
from warden.changes.layout import reserve_file

_LEAST = 1 << 20
_FOR_A_CHANGE = 2 << 10  # In the change set, the journal and the audit log, for an undo and a redo.
_LEFT_FREE = 32 << 10
_OUTDATED = 30 * 24 * 3600  # Seconds, after which the session that needed a large reserve is gone.
P = ParamSpec("P")
T = TypeVar("T")


def is_lacking(error: BaseException | None) -> bool:
    """Whether it is a full disk or a used-up quota that the error comes from."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error is not None and error.errno in (errno.ENOSPC, errno.EDQUOT)


def free(path: str) -> int:
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize


def much(path: str) -> int:
    """A file of this size matters on that disk, and with less than this free the disk counts as full."""
    disk = os.statvfs(path)
    return min(16 << 20, disk.f_blocks * disk.f_frsize // 16)


def is_full(path: str) -> bool:
    try:
        return free(path) < much(path)
    except OSError:
        return False


def reserve(changes: int) -> None:
    """Set aside room to undo so many changes, or what can be had of it."""
    _set_aside(_LEAST + changes * _FOR_A_CHANGE)


def _set_aside(wanted: int) -> None:
    with (
        contextlib.suppress(OSError),
        open(os.open(reserve_file(), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file,
    ):
        status, disk = os.fstat(file.fileno()), os.fstatvfs(file.fileno())
        most = status.st_size + disk.f_bavail * disk.f_frsize - _LEFT_FREE
        wanted = min(wanted, disk.f_blocks * disk.f_frsize // 8)
        if (size := min(wanted, most)) <= status.st_size:
            if wanted < status.st_size and time.time() - status.st_mtime > _OUTDATED:
                file.truncate(wanted)
        elif hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.seek(status.st_size)
            file.write(bytes(size - status.st_size))


def reserved() -> int:
    try:
        return os.stat(reserve_file()).st_size
    except OSError:
        return 0


def release(size: int | None = None) -> None:
    """Give up that much of the reserve, or all."""
    with contextlib.suppress(OSError), open(reserve_file(), "r+b") as file:
        file.truncate(0 if size is None else max(0, reserved() - size))
        os.fsync(file.fileno())  # Some file systems reuse no block before that.


@contextlib.contextmanager
def drawing_on_reserve() -> Iterator[None]:
    """On a full disk, half of it serves the block from the start. What is free afterwards goes back to it."""
    size = reserved()
    if is_full(folders.state()):
        release(size // 2)
    try:
        yield
    finally:
        _set_aside(max(size, _LEAST))


def with_reserve(write: Callable[P, T]) -> Callable[P, T]:
    """If the disk is full, `write` is called again with the reserve given up."""

    def call(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            return write(*arguments, **named)
        except (OSError, WardenError) as error:
            if not (is_lacking(error) and reserved()):
                raise
        release()
        return write(*arguments, **named)

    return call
