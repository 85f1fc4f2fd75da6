"""Makes a sandbox's overlays forget the names that they have cached. Runs as a process of its own.

An overlay never asks its lower layer again about a name that was absent, and cannot follow one that has
changed. Reconfiguring it, with no new setting, drops every name that is not in use. That must be done in the
sandbox's mount namespace, which a process with threads cannot enter.

Descriptor 3 is that namespace. Each byte on standard input is a request, and is acknowledged with one.
"""

import ctypes
import fcntl
import os

_NAMESPACE = 3
_GET_OWNER = 0xB701  # NS_GET_USERNS
_FSCONFIG, _FSPICK = 431, 433
_HERE, _NO_FOLLOW, _RECONFIGURE = -100, 2, 7


def main(*targets: str) -> None:
    libc = ctypes.CDLL(None)
    paths = [os.fsencode(target) for target in targets]
    # From here on paths are the sandbox's, so nothing may be imported.
    if libc.setns(fcntl.ioctl(_NAMESPACE, _GET_OWNER), 0) or libc.setns(_NAMESPACE, 0):
        return
    while os.read(0, 1):
        for path in paths:
            if (overlay := libc.syscall(_FSPICK, _HERE, path, _NO_FOLLOW)) >= 0:
                libc.syscall(_FSCONFIG, overlay, _RECONFIGURE, None, None, 0)
                os.close(overlay)
        os.write(1, b".")
