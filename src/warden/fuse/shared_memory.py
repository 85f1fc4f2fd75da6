"""Keeps the program from a file that a process outside has mapped for writing.

What is mapped through the view is a copy in the kernel's cache, so each side would overwrite the other's
pages. A search of /proc tells who has mapped what. It is made only for a file that somebody else has open.
"""

import _thread
import os
import stat
import time
from functools import partial

from warden.base.errors import WardenError
from warden.base.files import NO_SURPRISES
from warden.base.folders import tilde
from warden.base.leases import is_open_elsewhere
from warden.base.messages import say
from warden.fuse import callers, mapped_files
from warden.fuse.locks import Locks, in_use_outside, is_lock_table, is_locked
from warden.fuse.nodes import Handle, Node, Tree
from warden.fuse.server import MAX_WAITING, Server, Wait
from warden.sandbox import console

_READER_SECONDS = 5  # For how long a search clears a file for those who cannot map it for writing.
_WRITE_BACK_SECONDS = 1
_TICK_NS = 20_000_000  # A file's times may lag behind the clock by this much.
_MOST_CLEARED = 1000


class SharedMemory:
    def __init__(self, server: Server, tree: Tree, locks: Locks) -> None:
        self._server = server
        self._tree = tree
        self._locks = locks
        self._searching = _thread.allocate_lock()
        self._last: tuple[int, dict[int, list[mapped_files.Mapping]]] = 0, {}  # Its start, and what it found.
        self._cleared: dict[int, float] = {}  # By inode, when it was last found to be unmapped.
        self._told: set[str] = set()

    def admit_reader(self, node: Node, descriptor: int, status: os.stat_result) -> None:
        """Return only if the file may be opened. `descriptor` is read-only."""
        if node.cached and node.cached[0] == node.signature and not is_lock_table(node):
            return  # Nothing has been written to it since it was last admitted.
        if _may_be_shared(descriptor, for_writing=True):
            self._admit(node, descriptor, status, may_map=False)

    def admit_writer(self, node: Node, flags: int) -> None:
        """The same, before the real file is opened for writing, which would hide that others have done so."""
        if not stat.S_ISREG(node.signature[0]):
            return
        try:
            folder, name = self._tree.locate_node(node)
            descriptor = os.open(name, os.O_RDONLY | NO_SURPRISES, dir_fd=folder)
        except OSError:  # It is gone, or cannot be read and so cannot be mapped.
            return
        try:
            if _may_be_shared(descriptor, for_writing=True):
                self._admit(node, descriptor, os.fstat(descriptor), may_map=flags & os.O_ACCMODE == os.O_RDWR)
        finally:
            os.close(descriptor)

    def admit_write_back(self, handle: Handle) -> None:
        """The program has mapped the file. A process outside may have mapped it since."""
        node = handle.node
        if self._locks.is_claimed(node) or not _may_be_shared(handle.descriptor, for_writing=False):
            return
        status = os.fstat(handle.descriptor)
        # Pages come in floods, and one that could not wait would be lost.
        may_wait = len(self._server.waiting) < MAX_WAITING // 2 or status.st_ino in self._last[1]
        if not may_wait or self._is_cleared(status, _WRITE_BACK_SECONDS):
            return
        if user := self._user(node, status):
            raise WardenError(
                f"refused the program's changes to {tilde(node.path)}: {user} has since mapped it outside",
                "mapped memory is not shared with the sandbox, so they would have overwritten that process's",
            )

    def _admit(self, node: Node, descriptor: int, status: os.stat_result, *, may_map: bool) -> None:
        user = ""
        if is_lock_table(node) and not self._locks.is_claimed(node) and is_locked(descriptor):
            user = "a process"  # This also finds one that belongs to another user, as in a container.
        elif not status.st_size or any(handle.writing for handle in node.handles):
            return
        elif may_map or not (self._is_cleared(status, _READER_SECONDS) or self._is_unchanged(status)):
            user = self._user(node, status)
        if user:
            refusal = in_use_outside(node, user)
            if may_map:
                self._tell(refusal)
            raise refusal

    def _is_cleared(self, status: os.stat_result, seconds: float) -> bool:
        return time.monotonic() - self._cleared.get(status.st_ino, -seconds) < seconds

    def _is_unchanged(self, status: os.stat_result) -> bool:
        """Whether the last search did not find it, and nothing has been written to it since."""
        began, found = self._last
        return status.st_ctime_ns < began - _TICK_NS and status.st_ino not in found

    def _user(self, node: Node, status: os.stat_result) -> str:
        """The process outside that has it mapped, if any."""
        key = "mapped", status.st_ino
        if key not in self._server.results:
            raise Wait(key, partial(self._search, status, node.name, time.time_ns()))
        user: str = self._server.results[key]
        if not user:
            if len(self._cleared) > _MOST_CLEARED:
                self._cleared.clear()
            self._cleared[status.st_ino] = time.monotonic()
        return user

    def _search(self, status: os.stat_result, name: str, asked: int) -> str:
        with self._searching:
            if not asked <= self._last[0] <= time.time_ns():
                self._last = time.time_ns(), mapped_files.outside()
            mappings = self._last[1].get(status.st_ino, ())
        for mapping in mappings:
            # The device differs on Btrfs, and for a program behind another session's view.
            if mapping.device == status.st_dev or mapping.name == name:
                command = os.fsdecode(callers.read(mapping.process, "comm")).strip()
                return f"{command} (process {mapping.process})"
        return ""

    def _tell(self, refusal: WardenError) -> None:
        """The program gets a bare error number, so the reason does not wait for the summary."""
        if refusal.message not in self._told and not any(guest.screen.alternate for guest in console.GUESTS):
            self._told.add(refusal.message)
            _thread.start_new_thread(say, (refusal.message, refusal.hint))  # Standard error may be blocked.


def _may_be_shared(descriptor: int, *, for_writing: bool) -> bool:
    return is_open_elsewhere(descriptor, for_writing=for_writing) is not False
