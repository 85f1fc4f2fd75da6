"""Tells the undo recorder of a change in place, under each of the names that the file has."""

import os
from functools import partial

from warden.fuse.guards import Guards
from warden.fuse.hardlinks import HardLinks
from warden.fuse.nodes import Folder, Node, path_of


class Recording:
    def __init__(self, guards: Guards, links: HardLinks) -> None:
        self._guards = guards
        self._links = links

    def before(self, node: Node, status: os.stat_result, start: int, end: int) -> list[str]:
        """The bytes in this range are about to change, or with none the file's mode or time. It may wait.

        Gives the paths for `after`.
        """
        recorder = self._guards.recorder
        if recorder is None:
            return []
        paths = [node.path] if self._guards.recorder_for(node.parent, node.name) else []
        if node.handles and (paths or node.parent is None):  # It may have been moved outside while open.
            real = path_of(node.handles[0].descriptor)
            if real != node.path or not paths:
                paths = [path for path in (*paths, real) if _leads_to(path, status)][:1]
        if status.st_nlink > len(paths) and not isinstance(node, Folder):
            paths += (path for path in self._links.names(status) if path not in paths)
        for path in paths or ("",):
            self._guards.record(partial(recorder.before_write, path, start, end, status))
        return paths

    def after(self, paths: list[str], status: os.stat_result) -> None:
        if recorder := self._guards.recorder:
            for path in paths:
                recorder.after(path, status)

    def release(self, status: os.stat_result) -> None:
        """Have the recorder give up its own hard links to a file, which would count among its names."""
        if recorder := self._guards.recorder:
            self._guards.record(partial(recorder.before_write, "", 0, 0, status))


def _leads_to(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(path), status)
    except OSError:
        return False
