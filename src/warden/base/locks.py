"""Advisory locks between Wardens. The kernel frees them when their holder ends, however it ends.

Releases that run side by side exclude each other only while they lock the same file or folder.
"""

import contextlib
import os
from collections.abc import Iterator


def acquire(folder: str, *, wait: bool = True, shared: bool = False) -> int:
    """A descriptor of `folder` that holds its lock until closed. BlockingIOError if taken and not `wait`."""
    return _lock(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), wait=wait, shared=shared)


def is_held(folder: str, *, or_shared: bool = False) -> bool:
    """Whether someone holds the folder's exclusive lock. Nobody holds a missing folder's."""
    try:
        os.close(acquire(folder, wait=False, shared=not or_shared))
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextlib.contextmanager
def on_folder(folder: str) -> Iterator[None]:
    """Hold the folder's exclusive lock. Not re-entrant."""
    descriptor = acquire(folder)
    try:
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def on_file(path: str) -> Iterator[None]:
    """Hold the exclusive lock of a lock file, which is made if it is missing. Not re-entrant."""
    descriptor = _lock(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), wait=True, shared=False)
    try:
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int, *, wait: bool, shared: bool) -> int:
    import fcntl  # Windows has none, and reads state all the same.

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
