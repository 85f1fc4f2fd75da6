"""Warden holds a descriptor for each folder, file and connection of the program, so it needs many."""

import contextlib
import fcntl
import os
import resource

_WANTED = 1 << 15


def raise_limit() -> int:
    """Call it once the program has started, so that it keeps the user's own limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _WANTED)), hard))
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _WANTED)


def reserve() -> None:
    """Grow the kernel's table now. Once there are threads, each doubling stalls for milliseconds."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError):
        os.close(fcntl.fcntl(2, fcntl.F_DUPFD_CLOEXEC, raise_limit() // 3))
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
