"""Tells file watchers inside of an edit made outside. Runs as a process of its own, like the courier.

FUSE raises no inotify event by itself. Setting a file's time through the mount raises one, and the view
answers that request from this process without changing anything.

Standard input is a stream of paths below the mount point, each ended by NUL.
"""

import contextlib
import ctypes
import os
import sys

from warden.base.files import folder_beneath

_OMIT, _NOW, _NO_FOLLOW = (1 << 30) - 2, (1 << 30) - 1, 0x100


def main(mountpoint: str) -> None:
    libc = ctypes.CDLL(None)
    times = (ctypes.c_long * 4)(0, _OMIT, 0, _NOW)  # With both times set, the event would be IN_ATTRIB.
    rest = b""
    while data := sys.stdin.buffer.read1():  # type: ignore[union-attr]
        *paths, rest = (rest + data).split(b"\0")
        for parent, name in map(os.path.split, paths):
            with contextlib.suppress(OSError), folder_beneath(mountpoint, os.fsdecode(parent)) as folder:
                libc.utimensat(folder, name, times, _NO_FOLLOW)
