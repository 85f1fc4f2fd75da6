"""Lets the project change outside while an overlay lies on the view of it.

An overlay holds on to each node that it has looked up. If the name then gives another node, or none, it
answers ESTALE from then on. So a name keeps its node for as long as the kernel knows that node. What replaces
a file or folder takes its node over. Until it can, the node lingers: as an empty folder, as the file that the
program still has open, or as one that cannot be opened. Meanwhile the overlays are made to let go of it.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable

from warden.fuse import protocol as wire
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import Folder, Node, Tree
from warden.fuse.server import Server

_NO_ENTRY = wire.NO_ENTRY_OUT.pack(*wire.NEVER)
_LONGEST_PAUSE_MS = 250  # Nothing announces that the program has left a folder that lingers.


class LowerLayer:
    """Making it puts it in front of the handlers of `lookups`."""

    def __init__(self, project: str, server: Server, tree: Tree, lookups: Lookups) -> None:
        self.overlays: list[Callable[[], None]] = []  # Each makes a sandbox's overlays forget their names.
        self._prefix = project + "/"
        self._server = server
        self._tree = tree
        self._lookups = lookups
        self._lingering: dict[tuple[int, str], Node] = {}  # By the parent's number, and the name.
        self._places: dict[int, tuple[int, str, str]] = {}  # For each of those: parent, name and key.
        self._found_gone: set[int] = set()  # Those that a look-up has given since they lost their name.
        self._absent: set[tuple[int, str]] = set()  # Names looked for in them, whose entries hold them.
        self._has_changed = False
        self.pause_ms = _LONGEST_PAUSE_MS  # Until the next sweep, if one is due then.
        self._usual = dict(server.handlers)
        server.handlers |= {
            wire.LOOKUP: self._lookup,
            wire.GETATTR: self._getattr,
            wire.READDIRPLUS: self._list,
            wire.ACCESS: self._access,
        }
        server.rewriters |= dict.fromkeys((wire.OPEN, wire.READLINK), self._require_content)

    def covers(self, path: str) -> bool:
        return path.startswith(self._prefix)

    def keep(self, node: Node) -> None:
        """The node is about to lose its name."""
        assert node.parent is not None
        self._lingering[node.parent.id, node.key] = node
        self._places[node.id] = node.parent.id, node.name, node.key

    def drop(self, node: Node) -> None:
        if place := self._places.pop(node.id, None):
            del self._lingering[place[0], place[2]]
            self._found_gone.discard(node.id)

    def take_over(self, parent: Folder, key: str, mode: int) -> Node | None:
        """The node that a name must have, if any. OSError while that cannot stand for what is there now."""
        node = self._lingering.get((parent.id, key))
        if node is not None:
            if node.handles or stat.S_IFMT(mode) != stat.S_IFMT(node.signature[0]):
                raise OSError(errno.EBUSY, "the name's old node is still in use")
            self.drop(node)
        return node

    def note_change(self, folder: Folder) -> None:
        """A name or a mode in the folder has changed. An overlay caches both, and absence too."""
        self._has_changed |= self.covers(folder.prefix)

    def due(self) -> set[tuple[int, str]] | None:
        """None, or else the entries to invalidate before `sweep`, so that nothing else holds their nodes."""
        entries = {entry for entry, node in self._lingering.items() if not node.handles}
        entries |= self._absent
        is_due = self._has_changed or entries
        self.pause_ms = 5 if self._has_changed else min(2 * self.pause_ms, _LONGEST_PAUSE_MS)
        self._absent, self._has_changed = set(), False
        return entries if is_due else None

    def sweep(self) -> None:
        for forget_names in tuple(self.overlays):
            forget_names()

    def _is_there(self, number: int) -> bool:
        """Gives a lingering folder its name back if it can: the kernel never looks up a working folder."""
        if number not in self._places:
            return True
        nodes = self._tree.nodes
        above, name, key = self._places[number]
        if isinstance(nodes[number], Folder) and above in nodes and self._is_there(above):
            with contextlib.suppress(OSError):
                self._lookups.entry(self._tree.folder(above), name, asked=key)[0].lookups -= 1
                self._server.forget_attributes(number)
        return number not in self._places

    def _lookup(self, number: int, request: memoryview) -> bytes:
        (key,) = wire.names(request, wire.BODY)
        try:
            answer = self._usual[wire.LOOKUP](number, request) if self._is_there(number) else _NO_ENTRY
        except OSError:
            if (number, key) not in self._lingering:
                raise
            answer = _NO_ENTRY
        assert answer is not None
        known = None if any(answer[:8]) else self._tree.folder(number).children.get(key)
        if known and self.covers(known.path):
            self._tree.detach(known)
        node = self._lingering.get((number, key))
        if node is None:
            if number in self._places:
                self._absent.add((number, key))
            return answer
        answer = wire.entry_of(node.id, self._last_attributes(node))
        node.lookups += 1
        self._found_gone.add(node.id)
        self._has_changed |= not node.handles
        return answer

    def _last_attributes(self, node: Node) -> bytes:
        """An error would not do: the overlay also asks for these on behalf of the program's own copy."""
        if node.handles:
            return self._lookups.attributes(node)
        mode, inode, _, modified, changed = node.signature
        times = {"st_atime_ns": modified, "st_mtime_ns": modified, "st_ctime_ns": changed}
        seconds = [time // 10**9 for time in times.values()]
        status = os.stat_result(
            (mode, inode, 0, 1, os.getuid(), os.getgid(), 0, *seconds),
            {**times, "st_blocks": 0, "st_blksize": 0},
        )
        return wire.attr_out(status, 0, wire.NEVER)

    def _getattr(self, number: int, request: memoryview) -> bytes | None:
        node = self._tree.node(number)
        if self._is_there(number) or not (isinstance(node, Folder) or number in self._found_gone):
            return self._usual[wire.GETATTR](number, request)
        return self._last_attributes(node)

    def _list(self, number: int, request: memoryview) -> bytes | None:
        return self._usual[wire.READDIRPLUS](number, request) if self._is_there(number) else b""

    def _access(self, number: int, request: memoryview) -> bytes | None:
        return self._usual[wire.ACCESS](number, request) if self._is_there(number) else b""

    def _require_content(self, opcode: int, number: int, request: memoryview) -> memoryview:
        """The kernel forgives one ESTALE in a call, which is best kept for a file that has been replaced."""
        node = self._tree.node(number)
        if not node.handles and (number in self._found_gone or self._is_deleted(node)):
            raise FileNotFoundError(errno.ENOENT, "deleted outside")
        return request

    def _is_deleted(self, node: Node) -> bool:
        if node.id in self._places:
            above, name, _ = self._places[node.id]
        elif node.parent is not None and self.covers(node.path):
            above, name = node.parent.id, node.name
        else:
            return False
        if above not in self._tree.nodes or not self._is_there(above):
            return True
        folder, name = self._tree.locate(self._tree.folder(above), name)
        try:
            os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            return True
        return False
