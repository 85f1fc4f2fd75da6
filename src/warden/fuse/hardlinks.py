"""A file with several names is written in place only if the program may write under every one of them."""

import _thread
import contextlib
import errno
import os
import stat
import time
from functools import partial

from warden.base import files
from warden.fuse.drafts import follow
from warden.fuse.guards import Guards
from warden.fuse.nodes import Folder, Node, Tree, stale
from warden.fuse.pacing import Pace
from warden.fuse.server import Server, Wait
from warden.fuse.watcher import Watcher

_CLOCK_TICK = 10_000_000  # Files are stamped from a clock that may lag by this many nanoseconds.
_QUICK = 1 << 20  # A copy of this much is not worth a thread.
_MOST_COPIES = 4


class _Copy:
    """A file's bytes under a temporary name, until `land` gives them its own, or until `discard`."""

    def __init__(self, folder: int, name: str, status: os.stat_result) -> None:
        self.is_ready = False
        self._name, self._status = name, status
        self._unfinished = contextlib.ExitStack()
        self._folder = os.dup(folder)  # The serving thread may close its own at any time.
        self._unfinished.callback(os.close, self._folder)
        self.error: OSError | None = None

    def make(self) -> "_Copy":
        import shutil

        folder, name, status = self._folder, self._name, self._status
        mode, times = status.st_mode & 0o777, (status.st_atime_ns, status.st_mtime_ns)
        try:
            with open(os.open(name, os.O_RDONLY | files.NO_SURPRISES, dir_fd=folder), "rb") as original:
                if not os.path.samestat(os.fstat(original.fileno()), status):
                    raise stale()
                copy = self._unfinished.enter_context(files.replacing_at(folder, name, mode, times))
                shutil.copyfileobj(original, copy, _QUICK)
            if status.st_size > _QUICK:  # So that landing has nothing left to wait for.
                copy.flush()
                os.fsync(copy)
            self.is_ready = True
        except OSError as error:
            self.error = error
        return self

    def is_of(self, name: str, folder: int, status: os.stat_result) -> bool:
        return (
            self.is_ready
            and (name, *files.signature(status)[:4]) == (self._name, *files.signature(self._status)[:4])
            and os.path.sameopenfile(folder, self._folder)
        )

    def land(self) -> None:
        if self.error:
            raise self.error
        self._unfinished.close()

    def discard(self) -> None:
        self.is_ready = False
        with contextlib.suppress(OSError), self._unfinished:
            raise stale()  # On an error, `replacing_at` deletes its file.


class HardLinks:
    def __init__(self, project: str, server: Server, tree: Tree, guards: Guards, watcher: Watcher) -> None:
        self._project = project
        self._server = server
        self._tree = tree
        self._guards = guards
        self._watcher = watcher
        self._names: dict[int, set[str]] = {}
        self._added: dict[int, set[str]] = {}  # During a search, which may have passed their folders.
        self._sought: set[tuple[int, int, frozenset[str]]] = set()
        self._searched = 0  # When, in nanoseconds.
        self._searching = _thread.allocate_lock()

    def add(self, inode: int, *paths: str) -> None:
        self._names.setdefault(inode, set()).update(paths)
        if self._searching.locked():
            self._added.setdefault(inode, set()).update(paths)

    def names(self, status: os.stat_result) -> list[str]:
        """The paths in the project that a file has. It may wait for a search, once for each new shortfall."""
        known = self._known(status)
        shortfall = status.st_ino, status.st_nlink, frozenset(known)
        if 1 < status.st_nlink > len(known) and shortfall not in self._sought:
            self._sought.add(shortfall)
            raise Wait("names", partial(self._search, time.time_ns()))
        return known

    def separate(self, node: Node) -> None:
        """Give the node a copy of its own if a link leads where the program may not write."""
        if node.parent is None or isinstance(node, Folder):
            return
        folder = self._tree.locate_for_change(node.parent, node.name)
        status = os.stat(node.name, dir_fd=folder, follow_symlinks=False)  # A link may have gone since.
        if status.st_ino != node.signature[1]:
            raise stale()
        if status.st_nlink == 1 or not stat.S_ISREG(status.st_mode):
            return
        if self._all_free(status):
            if status.st_ino not in self._tree.shared:
                self._tree.shared.add(status.st_ino)
                raise Wait("shared", lambda: self._watcher.doubt_inode(status.st_ino))
            return
        self._copy(folder, node.name, status)
        follow(node, folder)

    def _copy(self, folder: int, name: str, status: os.stat_result) -> None:
        if status.st_size <= _QUICK:
            copy = _Copy(folder, name, status)
            try:
                copy.make().land()
            finally:
                copy.discard()
            return
        for attempt in range(_MOST_COPIES):
            key = "separate", attempt
            if (made := self._server.results.get(key)) is None:
                copy = _Copy(folder, name, status)
                raise Wait(key, copy.make, then=copy.discard)
            if made.error or made.is_of(name, folder, status):
                made.land()
                return
        raise OSError(errno.EBUSY, "it keeps changing under another name")

    def _all_free(self, status: os.stat_result) -> bool:
        outdated = (
            status.st_ctime_ns > self._searched or len(self._names.get(status.st_ino, ())) >= status.st_nlink
        )
        known = self._known(status)
        if outdated and len(known) < status.st_nlink and "links" not in self._server.results:
            raise Wait("links", partial(self._search, time.time_ns()))
        return len(known) >= status.st_nlink and all(map(self._guards.is_free, known))

    def _known(self, status: os.stat_result) -> list[str]:
        known = []
        for path in self._names.get(status.st_ino, ()):
            with contextlib.suppress(OSError):
                # With a link on the way, one name could be counted twice.
                if os.path.samestat(os.lstat(path), status) and os.path.realpath(path) == path:
                    known.append(path)
        return known

    def _search(self, asked: int) -> None:
        """Nothing but a walk tells where a file's other names are. Runs off the serving thread."""
        with self._searching:
            if self._searched + _CLOCK_TICK > asked:  # Another request's search has begun since.
                return
            with self._server.lock:
                self._added = {}
            began, pace = time.time_ns() - _CLOCK_TICK, Pace(self._server)
            found: dict[int, set[str]] = {}
            for path, _, names, folder in os.fwalk(self._project):
                pace()
                for name in names:
                    pace()
                    with contextlib.suppress(OSError):
                        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                        if status.st_nlink > 1:
                            found.setdefault(status.st_ino, set()).add(f"{path}/{name}")
            with self._server.lock:
                for inode, paths in self._added.items():
                    found.setdefault(inode, set()).update(paths)
                self._names, self._searched = found, began
