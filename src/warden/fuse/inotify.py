"""The kernel's reports of changes in folders."""

import os
from collections.abc import Iterator
from struct import Struct

from warden.base import libc
from warden.base.programs import close_elsewhere

NAMES = 0x40 | 0x80 | 0x100 | 0x200  # Moved from, moved to, created, deleted.
ATTRIBUTES = 0x4
_CHANGES = 0x2 | ATTRIBUTES | 0x8 | NAMES  # Modified, attributes changed, closed after writing.
_ONLY_FOLDERS, _NOT_UNLINKED = 0x0100_0000, 0x0400_0000
OVERFLOW = 0x4000
GONE = 0x8000
_EVENT = Struct("=iI4xI")


class Inotify:
    def __init__(self) -> None:
        self.descriptor = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)  # -1 if none is left.

    def watch(self, folder: int) -> int:
        """The watch's number, or -1 for a folder that cannot be watched."""
        mask = _CHANGES | _ONLY_FOLDERS | _NOT_UNLINKED
        return libc.call("inotify_add_watch", self.descriptor, b"/proc/self/fd/%d" % folder, mask)

    def unwatch(self, watch: int) -> None:
        libc.call("inotify_rm_watch", self.descriptor, watch)

    def events(self) -> Iterator[tuple[int, int, bytes]]:
        """Watch, kind and name of each event that is waiting."""
        while self.descriptor >= 0:
            try:
                data = os.read(self.descriptor, 1 << 16)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                watch, kind, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                yield watch, kind, data[offset - length : offset].rstrip(b"\0")

    def close(self) -> None:
        if self.descriptor >= 0:
            close_elsewhere(self.descriptor)
