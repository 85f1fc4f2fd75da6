"""A file with several names is written in place only if the program may write under every one of them."""

import contextlib
import os
import stat
import time

from warden.base import files
from warden.fuse.drafts import follow
from warden.fuse.guards import Guards
from warden.fuse.nodes import Folder, Node, Tree, stale
from warden.fuse.server import Wait
from warden.fuse.watcher import Watcher

_CLOCK_TICK = 10_000_000  # Files are stamped from a clock that may lag by this many nanoseconds.


class HardLinks:
    def __init__(self, project: str, tree: Tree, guards: Guards, watcher: Watcher) -> None:
        self._project = project
        self._tree = tree
        self._guards = guards
        self._watcher = watcher
        self._names: dict[int, set[str]] = {}
        self._searched = 0  # When, in nanoseconds.

    def add(self, inode: int, *paths: str) -> None:
        self._names.setdefault(inode, set()).update(paths)

    def names(self, status: os.stat_result) -> list[str]:
        """The paths in the project that a file is known to have."""
        return self._known(status)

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
        import shutil

        mode, times = status.st_mode & 0o777, (status.st_atime_ns, status.st_mtime_ns)
        with open(os.open(node.name, os.O_RDONLY | files.NO_SURPRISES, dir_fd=folder), "rb") as original:
            if not os.path.samestat(os.fstat(original.fileno()), status):
                raise stale()
            with files.replacing_at(folder, node.name, mode, times) as copy:
                shutil.copyfileobj(original, copy)
        follow(node, folder)

    def _all_free(self, status: os.stat_result) -> bool:
        outdated = (
            status.st_ctime_ns > self._searched or len(self._names.get(status.st_ino, ())) >= status.st_nlink
        )
        if outdated and len(self._known(status)) < status.st_nlink:
            self._search()
        known = self._known(status)
        return len(known) >= status.st_nlink and all(map(self._guards.is_free, known))

    def _known(self, status: os.stat_result) -> list[str]:
        known = []
        for path in self._names.get(status.st_ino, ()):
            with contextlib.suppress(OSError):
                # With a link on the way, one name could be counted twice.
                if os.path.samestat(os.lstat(path), status) and os.path.realpath(path) == path:
                    known.append(path)
        return known

    def _search(self) -> None:
        """Nothing but a walk tells where a file's other names are. Few sessions need it."""
        self._searched = time.time_ns() - _CLOCK_TICK
        self._names = {}
        for path, _, names, folder in os.fwalk(self._project):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    if status.st_nlink > 1:
                        self.add(status.st_ino, f"{path}/{name}")
