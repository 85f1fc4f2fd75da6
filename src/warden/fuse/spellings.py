"""Gives each name in a request the spelling that its folder stores, before any rule sees it."""

import os

from warden.base import stored_names
from warden.base.errors import WardenError
from warden.base.files import signature
from warden.base.folders import tilde
from warden.base.messages import printable
from warden.base.spelling import is_plain, loses_its_ending, may_be_short_name
from warden.fuse import protocol as wire
from warden.fuse.nodes import Folder, Tree
from warden.fuse.server import Server

# Where the names start in each request that adds, removes or moves one.
NAMES_AT = {
    wire.UNLINK: wire.BODY,
    wire.RMDIR: wire.BODY,
    wire.SYMLINK: wire.BODY,
    wire.LINK: wire.BODY + 8,
    wire.MKDIR: wire.BODY + wire.MKDIR_IN.size,
    wire.MKNOD: wire.BODY + wire.MKNOD_IN.size,
    wire.CREATE: wire.BODY + wire.CREATE_IN.size,
    wire.RENAME: wire.BODY + 8,
    wire.RENAME2: wire.BODY + wire.RENAME2_IN.size,
}


class Spellings:
    def __init__(self, server: Server, tree: Tree) -> None:
        self._tree = tree
        server.rewriters |= dict.fromkeys(NAMES_AT, self._rewrite)

    def _rewrite(self, opcode: int, number: int, request: memoryview) -> memoryview:
        parents = [self._tree.folder(number)]
        if opcode in (wire.RENAME, wire.RENAME2):
            parents.append(self._tree.folder(*wire.U64.unpack_from(request, wire.BODY)))
        if parents[0].exact and parents[-1].exact:
            return request
        names = wire.names(request, NAMES_AT[opcode])
        for index, parent in enumerate(parents):  # A symlink's second name is its target, which is only text.
            names[index] = self._for_change(parent, names[index])
        return memoryview(bytes(request[: NAMES_AT[opcode]]) + os.fsencode("\0".join(names)) + b"\0")

    def _for_change(self, parent: Folder, name: str) -> str:
        try:
            return stored_name(self._tree, parent, name)
        except FileNotFoundError:
            if parent.comparison == "loose" and loses_its_ending(name):
                raise WardenError(
                    f"{printable(tilde(parent.prefix + name))} ends in a dot or a space, "
                    "which this file system may drop",
                    "choose another name",
                ) from None
            return name
        finally:
            parent.listing = None  # The folder's times may be too coarse to show the change.


def stored_name(tree: Tree, parent: Folder, name: str) -> str:
    """The folder's own spelling of a name. If that takes a look and nothing is there, FileNotFoundError."""
    if parent.prefix + name in tree.pinned:  # A mount point must keep the name by which it was mounted.
        return name
    comparison = tree.comparison(parent)
    if comparison == "exact" or (comparison == "cased" and is_plain(name)):
        return name
    folder, _ = tree.locate(parent, name)
    inode = os.lstat(name, dir_fd=folder).st_ino
    node = parent.children.get(name)
    if node is not None and node.signature[1] == inode and not may_be_short_name(name):
        return node.name
    version = signature(os.fstat(folder))
    if parent.listing is not None and parent.listing[0] == version:
        try:
            return parent.listing[1].stored(name, folder)
        except PermissionError:
            pass  # It may be newer than the listing.
    try:
        parent.listing = version, stored_names.listing(folder)
    except PermissionError:
        if may_be_short_name(name) or stored_names.answers_to_others(name, folder):
            raise
        return name
    return parent.listing[1].stored(name, folder)
