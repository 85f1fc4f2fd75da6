"""File locks, taken on the real file so that they hold across the boundary."""

import contextlib
import fcntl
import os
import time
from functools import partial
from struct import Struct

from warden.base.errors import WardenError
from warden.base.folders import tilde
from warden.fuse import mapped_files
from warden.fuse import protocol as wire
from warden.fuse.nodes import Handle, Node
from warden.fuse.server import Server, Wait
from warden.fuse.watcher import Watcher
from warden.sandbox.bubblewrap import memory_file

_FLOCK = Struct("@hhqqi4x")
_WHOLE_FILE = {fcntl.F_RDLCK: fcntl.LOCK_SH, fcntl.F_WRLCK: fcntl.LOCK_EX, fcntl.F_UNLCK: fcntl.LOCK_UN}
_KINDS = {"READ": fcntl.F_RDLCK, "WRITE": fcntl.F_WRLCK}
_RETRY_SECONDS = 0.01


class _Held:
    """The record locks on one file. Each owner inside gets an open file description of its own."""

    def __init__(self) -> None:
        self.owners: dict[int, tuple[int, Handle]] = {}
        self.claim = -1  # If the program has it mapped: the real file, locked whole,
        self.arena = -1  # and a stand-in on which the owners inside lock each other out.
        self.unmapped: dict[Handle, set[int]] = {}  # The kinds of lock at which it was not mapped.


class Locks:
    def __init__(self, server: Server, handles: dict[int, Handle], watcher: Watcher) -> None:
        self._server = server
        self._handles = handles
        self._watcher = watcher
        self.held: dict[Node, _Held] = {}
        server.handlers |= {wire.GETLK: self._test, wire.SETLK: self._try, wire.SETLKW: self._wait}

    def is_claimed(self, node: Node) -> bool:
        return node in self.held and self.held[node].claim >= 0

    def _descriptor(self, handle: Handle, owner: int) -> int:
        held = self.held.setdefault(handle.node, _Held())
        if owner not in held.owners:
            if is_lock_table(handle.node) and held.claim < 0:
                try:
                    _claim(held, handle)
                except BlockingIOError:  # Told that it is locked, SQLite would try again for ten seconds.
                    raise in_use_outside(handle.node, "a process") from None
            held.owners[owner] = _reopen(handle.descriptor if held.arena < 0 else held.arena), handle
        return held.owners[owner][0]

    def _test(self, number: int, request: memoryview) -> bytes:
        descriptor, owner, first, last, kind, _ = wire.LOCK_IN.unpack_from(request, wire.BODY)
        descriptor = self._descriptor(self._handles[descriptor], owner)
        kind, _, first, length, _ = _FLOCK.unpack(
            fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _range(kind, first, last))
        )
        return wire.LOCK_OUT.pack(first, first + length - 1 if length else wire.END_OF_FILE, kind, 0)

    def _try(self, number: int, request: memoryview) -> bytes:
        descriptor, owner, first, last, kind, flags = wire.LOCK_IN.unpack_from(request, wire.BODY)
        if flags & wire.LOCK_IS_FLOCK:
            fcntl.flock(descriptor, _WHOLE_FILE[kind] | fcntl.LOCK_NB)
        else:
            handle = self._handles[descriptor]
            descriptor = self._descriptor(handle, owner)
            if handle.writing and kind != fcntl.F_UNLCK:
                self._claim_if_mapped(handle, kind)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _range(kind, first, last))
        # Whoever takes a lock must see what its last holder wrote, and events may still be on their way.
        if kind != fcntl.F_UNLCK and "caught up" not in self._server.results and self._watcher.is_behind():
            raise Wait("caught up", self._watcher.catch_up)
        return b""

    def _claim_if_mapped(self, handle: Handle, kind: int) -> None:
        """FUSE does not tell of a mapping, so look at the first lock of each kind: a store that is set up
        under a write lock is mapped by the time that lock is changed to a read lock."""
        held, (_, inode, size, _, _) = self.held[handle.node], handle.node.signature
        if held.claim >= 0 or not size or kind in held.unmapped.get(handle, ()):
            return
        if "mapped" not in self._server.results:
            raise Wait("mapped", partial(_has_mapped, self._server.caller(), inode))
        if self._server.results["mapped"]:
            _claim(held, handle)
        else:
            held.unmapped.setdefault(handle, set()).add(kind)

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
        held.unmapped.pop(handle, None)
        for owner in [owner for owner, (_, through) in held.owners.items() if through is handle]:
            self.drop(handle.node, owner)
        if not handle.node.handles:
            del self.held[handle.node]
            if held.claim >= 0:
                os.close(held.claim)
                os.close(held.arena)


def is_lock_table(node: Node) -> bool:
    """SQLite and LMDB lock these before they map them, and hold a lock for as long as they use them."""
    return node.name.endswith("-shm") or node.name == "lock.mdb"


def is_locked(descriptor: int) -> bool:
    """Whether anybody else holds a record lock on the file."""
    answer = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _range(fcntl.F_WRLCK, 0, wire.END_OF_FILE))
    return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)


def in_use_outside(node: Node, user: str) -> WardenError:
    return WardenError(
        f"refused to open {tilde(node.path)}: {user} outside this session has it mapped for writing",
        "mapped memory is not shared with the sandbox, and data would be lost:"
        " stop that process, or run it in this session",
    )


def _claim(held: _Held, handle: Handle) -> None:
    """Lock the whole file against all outside. Raises BlockingIOError if one of them holds a lock.

    Memory mapped through the view is not shared with the real file, so taking turns would still lose data.
    """
    locks = {owner: _locks_of(descriptor) for owner, (descriptor, _) in held.owners.items()}
    holders = [held.owners[owner][0] for owner in locks if locks[owner]]
    if len(holders) > 1:  # Their locks would stand in each other's way.
        return
    with contextlib.ExitStack() as cleanup:
        claim = os.dup(holders[0]) if holders else _reopen(handle.descriptor)
        cleanup.callback(os.close, claim)
        arena = memory_file(b"")
        cleanup.callback(os.close, arena)
        fcntl.fcntl(claim, fcntl.F_OFD_SETLK, _range(fcntl.F_WRLCK, 0, wire.END_OF_FILE))
        cleanup.pop_all()
    held.claim, held.arena = claim, arena
    for owner, (descriptor, _) in held.owners.items():
        moved = _reopen(arena)
        os.dup2(moved, descriptor, inheritable=False)
        os.close(moved)
        for lock in locks[owner]:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)


def _locks_of(descriptor: int) -> list[bytes]:
    with open(f"/proc/self/fdinfo/{descriptor}") as info:
        lines = [line.split() for line in info if line.startswith("lock:")]
    return [
        _range(_KINDS[kind], int(first), wire.END_OF_FILE if last == "EOF" else int(last))
        for *_, kind, _, _, first, last in lines
    ]


def _has_mapped(process: int, inode: int) -> bool:
    return any(mapping.inode == inode for mapping in mapped_files.of_process(process))


def _reopen(descriptor: int) -> int:
    try:
        return os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR)
    except OSError:
        return os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)


def _range(kind: int, first: int, last: int) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, first, 0 if last == wire.END_OF_FILE else last - first + 1, 0)
