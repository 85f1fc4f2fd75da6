"""Whether anyone else has a file open. Linux tells by refusing a lease, whoever that is."""

import ctypes
import errno
import fcntl
import signal
import sys
from functools import cache
from typing import Any

from warden.base.stored_names import kind_of_file_system

_IGNORED = int(signal.SIGURG)
_NETWORK = (
    0x6969,
    0xFF534D42,
    0xFE534D42,
)  # NFS and SMB also refuse a lease that the server has not granted.


@cache
def _fcntl() -> Any:
    """It keeps the interpreter's lock, so that a lease lasts microseconds."""
    return ctypes.PyDLL(None, use_errno=True).fcntl


def is_open_elsewhere(descriptor: int, *, for_writing: bool) -> bool | None:
    """None if there is no telling, as for another user's file. A mapping counts as an open.

    For as long as the lease lasts, somebody else's open waits, or with O_NONBLOCK fails.
    """
    if sys.platform != "linux":
        return None
    control = _fcntl()
    # If somebody opens the file meanwhile the kernel sends a signal, and the usual SIGIO would end Warden.
    control(descriptor, fcntl.F_SETSIG, _IGNORED)
    if not control(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK if for_writing else fcntl.F_WRLCK):
        control(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        return False
    is_refused = ctypes.get_errno() == errno.EAGAIN
    return True if is_refused and kind_of_file_system(descriptor) not in _NETWORK else None
