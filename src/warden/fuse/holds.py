"""Keeps a tree as it is while it is judged off the serving thread: each request that could change it waits.

Reading goes on, and so do changes elsewhere.
"""

import os
from collections.abc import Sequence
from typing import Protocol

from warden.base.folders import within
from warden.fuse import protocol as wire
from warden.fuse.nodes import Node, Tree
from warden.fuse.server import Held, Server
from warden.fuse.spellings import NAMES_AT
from warden.git.paths import is_below_git_folder
from warden.history.head_moves import git_folders_decided_by

_CHANGES = (wire.SETATTR, wire.WRITE, wire.FALLOCATE)
_SAVES = (wire.FSYNC, wire.RELEASE)  # These land a draft, or put values back.


class Listener(Protocol):
    def arrived(self, opcode: int, number: int, request: memoryview) -> None:
        """Before any request is screened. May raise Held."""

    def held(self, opcode: int, number: int, request: memoryview) -> None:
        """The request has to wait for a hold."""


class Hold:
    __slots__ = ("covers_git", "listener", "owner", "trees")

    def __init__(self, owner: int, trees: tuple[str, ...]) -> None:
        self.owner = owner  # The request that it is for, which alone may pass.
        self.trees = trees  # Real paths. The folders above them are held too, but not what else is in those.
        self.covers_git = False  # Set under the server's lock, once a verdict depends on what is committed.
        self.listener: Listener | None = None

    def covers(self, real: str) -> bool:
        if any(within(real, tree) or within(tree, real) for tree in self.trees):
            return True
        return self.covers_git and (is_below_git_folder(f"{real}/") or bool(git_folders_decided_by(real)))


class Holds:
    """Use it under the server's lock."""

    def __init__(self, server: Server, tree: Tree) -> None:
        self._server = server
        self._tree = tree
        self._holds: list[Hold] = []

    def take(self, *trees: str) -> Hold:
        """For the request that is being served."""
        self._holds.append(Hold(self._server.unique(), trees))
        self._server.screen = self._screen
        return self._holds[-1]

    def release(self, hold: Hold) -> None:
        self._holds.remove(hold)
        if not self._holds:
            self._server.screen = None
        self._server.serve_held()

    def require_free(self, node: Node) -> None:
        """For a request that is about to change a file which it does not name."""
        if self._holds:
            self._require_free([self._real(node)])

    def _require_free(self, paths: Sequence[str]) -> None:
        for hold in self._holds:
            if hold.owner != self._server.unique() and any(map(hold.covers, paths)):
                raise Held

    def _screen(self, opcode: int, number: int, request: memoryview) -> None:
        listeners = [hold.listener for hold in self._holds if hold.listener]
        for listener in listeners:
            listener.arrived(opcode, number, request)
        try:
            if opcode in NAMES_AT:
                self._require_free(self.named(opcode, number, request))
            elif self._changes_node(opcode, number, request):
                self.require_free(self._tree.nodes[number])
        except Held:
            for listener in listeners:
                listener.held(opcode, number, request)
            raise

    def _changes_node(self, opcode: int, number: int, request: memoryview) -> bool:
        if opcode == wire.OPEN:
            return bool(wire.U32.unpack_from(request, wire.BODY)[0] & (os.O_ACCMODE | os.O_TRUNC))
        if opcode in _SAVES:
            return any(handle.writing for handle in self._tree.nodes[number].handles)
        return opcode in _CHANGES

    def named(self, opcode: int, number: int, request: memoryview) -> tuple[str, ...]:
        """The real paths that a request adds, removes or moves."""
        tree, names = self._tree, wire.names(request, NAMES_AT[opcode])
        paths = [tree.real_path(tree.folder(number), names[0])]
        if opcode in (wire.RENAME, wire.RENAME2):
            paths.append(tree.real_path(tree.folder(*wire.U64.unpack_from(request, wire.BODY)), names[1]))
        elif opcode == wire.LINK:
            paths.append(self._real(tree.node(*wire.U64.unpack_from(request, wire.BODY))))
        return tuple(paths)

    def _real(self, node: Node) -> str:
        return node.path if node.parent is None else self._tree.real_path(node.parent, node.name)
