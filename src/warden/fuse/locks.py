"""File locks, taken on the real file so that they hold across the boundary."""

import errno
import fcntl
import os
import time
from struct import Struct

from warden.fuse import protocol as wire
from warden.fuse.nodes import Handle, Node
from warden.fuse.server import Server, Wait
from warden.fuse.watcher import Watcher
from warden.sandbox.bubblewrap import memory_file

_FLOCK = Struct("@hhqqi4x")
_WHOLE_FILE = {fcntl.F_RDLCK: fcntl.LOCK_SH, fcntl.F_WRLCK: fcntl.LOCK_EX, fcntl.F_UNLCK: fcntl.LOCK_UN}
_RETRY_SECONDS = 0.01


class _Held:
    """The record locks on one file. Each owner inside gets an open file description of its own."""

    def __init__(self) -> None:
        self.owners: dict[int, tuple[int, Handle]] = {}
        self.claim = -1  # For SQLite's shared memory: the real file, locked whole,
        self.arena = -1  # and a stand-in on which the owners inside lock each other out.


class Locks:
    def __init__(self, server: Server, handles: dict[int, Handle], watcher: Watcher) -> None:
        self._server = server
        self._handles = handles
        self._watcher = watcher
        self.held: dict[Node, _Held] = {}
        server.handlers |= {wire.GETLK: self._test, wire.SETLK: self._try, wire.SETLKW: self._wait}

    def _descriptor(self, handle: Handle, owner: int) -> int:
        held = self.held.setdefault(handle.node, _Held())
        if owner not in held.owners:
            if handle.node.name.endswith("-shm") and held.claim < 0:
                _claim(held, handle)
            held.owners[owner] = _reopen(handle.descriptor if held.arena < 0 else held.arena), handle
        return held.owners[owner][0]

    def _test(self, number: int, request: memoryview) -> bytes:
        descriptor, owner, first, last, kind, _ = wire.LOCK_IN.unpack_from(request, wire.BODY)
        try:
            descriptor = self._descriptor(self._handles[descriptor], owner)
        except BlockingIOError:
            return wire.LOCK_OUT.pack(first, last, fcntl.F_WRLCK, 0)
        kind, _, first, length, _ = _FLOCK.unpack(
            fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _range(kind, first, last))
        )
        return wire.LOCK_OUT.pack(first, first + length - 1 if length else wire.END_OF_FILE, kind, 0)

    def _try(self, number: int, request: memoryview) -> bytes:
        descriptor, owner, first, last, kind, flags = wire.LOCK_IN.unpack_from(request, wire.BODY)
        if flags & wire.LOCK_IS_FLOCK:
            fcntl.flock(descriptor, _WHOLE_FILE[kind] | fcntl.LOCK_NB)
        else:
            descriptor = self._descriptor(self._handles[descriptor], owner)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _range(kind, first, last))
        # Whoever takes a lock must see what its last holder wrote, and events may still be on their way.
        if kind != fcntl.F_UNLCK and "caught up" not in self._server.results and self._watcher.is_behind():
            raise Wait("caught up", self._watcher.catch_up)
        return b""

    def _wait(self, number: int, request: memoryview) -> bytes:
        try:
            return self._try(number, request)
        except (
            BlockingIOError
        ):  # A thread asleep in the kernel could not be called off if the program gave up.
            raise Wait("retry", lambda: time.sleep(_RETRY_SECONDS), interruptible=True) from None

    def drop(self, node: Node, owner: int) -> None:
        """Closing any descriptor of a file ends its owner's record locks."""
        held = self.held.get(node)
        if held is not None and owner in held.owners:
            os.close(held.owners.pop(owner)[0])

    def release(self, handle: Handle) -> None:
        held = self.held.get(handle.node)
        if held is None:
            return
        for owner in [owner for owner, (_, through) in held.owners.items() if through is handle]:
            self.drop(handle.node, owner)
        if not handle.node.handles:
            del self.held[handle.node]
            if held.claim >= 0:
                os.close(held.claim)
                os.close(held.arena)


def _claim(held: _Held, handle: Handle) -> None:
    """Memory mapped through the view is not shared with the real file, and a write-ahead log that was used
    from both sides would lose rows. So whichever side comes second finds the database locked."""
    claim = _reopen(handle.descriptor)
    try:
        fcntl.fcntl(claim, fcntl.F_OFD_SETLK, _range(fcntl.F_WRLCK, 0, wire.END_OF_FILE))
    except OSError:
        os.close(claim)
        raise BlockingIOError(errno.EAGAIN, "in use outside") from None
    held.claim, held.arena = claim, memory_file(b"")


def _reopen(descriptor: int) -> int:
    try:
        return os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR)
    except OSError:
        return os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)


def _range(kind: int, first: int, last: int) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, first, 0 if last == wire.END_OF_FILE else last - first + 1, 0)
