"""Lets a slow rename wait at a point where Linux holds no lock.

Linux keeps both parents locked while a RENAME is unanswered. On ESTALE it unlocks them, looks up each folder
that the two paths name, locks again, and sends the RENAME a second time, but never a third. So the first is
answered with ESTALE, and the caller waits in one of those look-ups. `mv a b` names no folder, and FUSE hears
nothing of it before the locks are back, so there the second RENAME has to wait.
"""

import contextlib
import threading
import time
from collections.abc import Callable

from warden.base.spelling import fold
from warden.fuse import protocol as wire
from warden.fuse.holds import Hold, Holds
from warden.fuse.nodes import Folder
from warden.fuse.server import Held, Server

# Seconds for which a hold is kept for a caller that is not parked. Its next request never comes if it was
# killed just then, if its paths have changed, or if it waits for a lock that `_locks` does not know of.
_PATIENCE = 1
_RENAMES = (wire.RENAME, wire.RENAME2)
_RENAME_MUTEX = 0  # Linux has one for each file system. No node has this number.


class Retry:
    """A rename between its two attempts. If the second comes once the job is done, it takes over the hold."""

    def __init__(self, server: Server, holds: Holds, hold: Hold, old: Folder, name: str, new: Folder) -> None:
        self.hold = hold
        self._server = server
        self._holds = holds
        self._thread = server.caller()
        self._source = old.id, fold(name)
        self._needed = _locks(old.id, new.id)
        if old is not new and (moved := old.children.get(name)):  # Its `..` changes.
            self._needed.add(moved.id)
        self._parked: Held | None = None
        self._park_by = time.monotonic() + _PATIENCE
        self._is_ready = False
        self._over = threading.Event()

    @property
    def is_abandoned(self) -> bool:
        """Whether the caller has died, has gone on, or will wait under the locks after all."""
        if self._parked.is_abandoned if self._parked else time.monotonic() > self._park_by:
            self._over.set()
        return self._over.is_set()

    def start(self, job: Callable[[], object], then: Callable[[], None]) -> None:
        """`job` runs in a thread. `then` follows under the server's lock, however the rename has fared."""
        self.hold.listener = self
        threading.Thread(target=self._run, args=(job, then), daemon=True).start()

    def _run(self, job: Callable[[], object], then: Callable[[], None]) -> None:
        with contextlib.suppress(Exception):  # The second attempt does the job anew, and reports the bug.
            job()
            with self._server.lock:
                self._is_ready = True
                self._server.serve_held()
            if not self.is_abandoned:
                self._over.wait(_PATIENCE)
        with self._server.lock:
            self._server.afterwards.append(then)
            self._server.catch_up()

    def arrived(self, opcode: int, number: int, request: memoryview) -> None:
        if self._server.caller() != self._thread or self.is_abandoned:
            return
        if opcode != wire.LOOKUP:
            is_rename = opcode in _RENAMES
            if self._is_ready and is_rename and self._holds.named(opcode, number, request) == self.hold.trees:
                self.hold.owner = self._server.unique()
            self._over.set()
        elif self._is_ready:
            return
        elif (number, fold(wire.names(request, wire.BODY)[0])) == self._source:  # It has the locks again.
            self._over.set()
        else:
            self._parked = Held()
            raise self._parked

    def held(self, opcode: int, number: int, request: memoryview) -> None:
        """A request that has a lock which the second attempt needs must be let through first."""
        other = wire.U64.unpack_from(request, wire.BODY)[0] if opcode in _RENAMES else number
        if not self._needed.isdisjoint(_locks(number, other)):
            self._over.set()


def _locks(node: int, other: int) -> set[int]:
    """What Linux locks for a change to a node, or for a rename from one folder to another."""
    return {node} if node == other else {node, other, _RENAME_MUTEX}


class Attempts:
    """Knows which requests Linux would send again. An ESTALE for any other would reach the program."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._last: dict[int, int] = {}  # By thread: its latest request that may be a second attempt.

    def is_first(self) -> bool:
        """Whether the request that is being served is sure to be a first attempt."""
        thread, unique = self._server.caller(), self._server.unique()
        if thread in self._server.told_stale:
            self._server.told_stale.remove(thread)
            self._last[thread] = unique
        return thread != 0 and self._last.get(thread) != unique  # 0 is any thread in a namespace above ours.
