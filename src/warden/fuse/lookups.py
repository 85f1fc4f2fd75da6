"""Answers about names and attributes: what is there, and what it looks like."""

import contextlib
import errno
import os
import stat
from bisect import bisect_right
from functools import partial
from zlib import crc32

from warden.base.errors import WardenError
from warden.base.files import NO_SURPRISES, TEMPORARY_PREFIX, Signature, signature
from warden.base.spelling import is_plain
from warden.base.stored_names import IGNORING_CASE, real_path
from warden.fuse import protocol as wire
from warden.fuse.nodes import Folder, Node, Tree, stale
from warden.fuse.permits import permit
from warden.fuse.server import Server
from warden.fuse.spellings import Spellings, stored_name
from warden.policy.action import Action, Gate
from warden.redact.model import MAX_PARSED
from warden.secrets.vault import Vault, too_large

_NO_NODE = bytes(wire.ENTRY_OUT.size)
_LISTINGS_KEPT = 32
_BEYOND_TUPLE = ("st_atime_ns", "st_mtime_ns", "st_ctime_ns", "st_blocks", "st_blksize")


class Lookups:
    def __init__(self, server: Server, tree: Tree, gate: Gate, vault: Vault) -> None:
        self._tree = tree
        self._permit = partial(permit, gate, server)
        self._vault = vault
        self._decide = gate.decide
        self._listings: dict[int, list[tuple[int, str]]] = {}
        self._early_sizes: dict[str, tuple[tuple[Signature, int], int]] = {}
        self.served: dict[str, Signature] | None = None
        Spellings(server, tree)
        server.handlers |= {
            wire.LOOKUP: self._lookup,
            wire.GETATTR: self._getattr,
            wire.READDIRPLUS: self._list,
            wire.READLINK: self._readlink,
            wire.ACCESS: self._access,
            wire.STATFS: self._statfs,
            wire.FORGET: self._forget,
            wire.BATCH_FORGET: self._forget_many,
        }

    def _lookup(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        name = str(request[wire.BODY : -1], wire.ENCODING, "surrogateescape")
        try:
            if parent.exact:
                return self.entry(parent, name)[1]
            return self.entry(parent, stored_name(self._tree, parent, name), asked=name)[1]
        except FileNotFoundError:
            if not parent.exact and _has_spellings(parent, name):  # It may be made under another of them.
                return wire.NO_ENTRY_OUT.pack(*wire.NEVER)
            watched = parent.watch >= 0 and self._tree.source(parent, name) is None
            return wire.NO_ENTRY_OUT.pack(*(wire.LONG if watched else wire.SHORT))

    def entry(self, parent: Folder, name: str, asked: str = "") -> tuple[Node, bytes]:
        """The node for a stored name, and its description. The kernel now holds one more reference to it.

        Each spelling that is `asked` for gets the same node, and so the same cache, locks and draft. Only
        an overlay gets a node for each, since it cannot bear a folder with two names.
        """
        key = asked if asked and self.served is not None else name
        tree = self._tree
        folder, real_name = tree.locate(parent, name)
        status = os.stat(real_name, dir_fd=folder, follow_symlinks=False)
        node = parent.children.get(key)
        seen = signature(status)
        if node is not None and (node.signature[1] != seen[1] or (node.signature[0] ^ seen[0]) >> 12):
            tree.detach(node)
            node = None
        if node is None:
            node = self._meet(parent, name, seen, key)
            if isinstance(node, Folder):  # Only what is read after the watch is set may be cached.
                status = os.fstat(tree.descriptor(node))
                seen = signature(status)
        node.signature = seen
        node.lookups += 1
        routed = parent.path in tree.routes and tree.source(parent, name) is not None
        lifetime = wire.LONG if parent.watch >= 0 and not routed else wire.SHORT
        size, size_lifetime = self._size(node, status, lifetime)
        if not parent.exact and not self._name_holds(parent, node, asked or name):
            lifetime = wire.NEVER
        if stat.S_ISFIFO(seen[0]):
            status = self._pipe_as_shown(node, status)
        return node, wire.entry_out(node.id, lifetime, status, size, size_lifetime)

    def _name_holds(self, parent: Folder, node: Node, asked: str) -> bool:
        """Whether the kernel may cache a name. When a file is moved or removed under one spelling, the kernel
        keeps the others, and cannot be told in time. Of a folder it keeps only one."""
        if parent.prefix + asked in self._tree.pinned:
            return True
        self._tree.comparison(parent)
        return asked == node.name and (isinstance(node, Folder) or not _has_spellings(parent, asked))

    def _meet(self, parent: Folder, name: str, seen: Signature, key: str) -> Node:
        path = parent.prefix + name
        is_folder = stat.S_ISDIR(seen[0])
        special = not is_folder and self._vault.is_special(path)
        if path not in self._tree.pinned and (
            self._decide(Action("view", "read", (path,), is_folder, True)).absent
            or (special and self._vault.is_absent(path))
            or name.startswith(TEMPORARY_PREFIX)
        ):
            raise FileNotFoundError(errno.ENOENT, "absent")
        node = self._tree.add(parent, name, path, seen, key)
        node.special = special and stat.S_ISREG(seen[0])
        node.generation = self._vault.redactor.generation
        if special and stat.S_ISLNK(seen[0]):
            self._vault.redactor.alias(real_path(self._tree.real_path(parent, name)), path)
        if self.served is not None:
            self.served.setdefault(path, seen)
        return node

    def _pipe_as_shown(self, node: Node, status: os.stat_result) -> os.stat_result:
        """A pipe with a protected name passes for a file, whose open can be refused.

        The kernel opens a pipe without asking, as one of its own that no writer outside can reach.
        """
        if self._vault.redactor.rule(node.path) is None:
            return status
        rest = {name: getattr(status, name) for name in _BEYOND_TUPLE}
        return os.stat_result((stat.S_IFREG | stat.S_IMODE(status.st_mode), *status[1:]), rest)

    def _size(self, node: Node, status: os.stat_result, lifetime: wire.Lifetime) -> tuple[int, wire.Lifetime]:
        """The size that the program sees, and for how long the attributes hold."""
        if node.draft is not None:
            return len(node.draft.data), wire.NEVER
        if node.special:
            return self._shown_size(node, status), wire.NEVER
        if isinstance(node, Folder):
            return status.st_size, wire.SHORT if node.watch < 0 else lifetime
        if status.st_nlink > 1:  # A change by way of another name raises no event in this folder.
            return status.st_size, wire.NEVER if status.st_ino in self._tree.shared else wire.SHORT
        return status.st_size, lifetime

    def _shown_size(self, node: Node, status: os.stat_result) -> int:
        if node.shown is not None and node.shown[0] == (signature(status), self._vault.redactor.generation):
            return len(node.shown[1])
        with contextlib.suppress(OSError, WardenError):  # Opening the file will fail too, and say why.
            if node.parent is None:
                return len(self.shown(node, node.handles[0].descriptor))
            folder, name = self._tree.locate_node(node)
            descriptor = os.open(name, os.O_RDONLY | NO_SURPRISES, dir_fd=folder)
            try:
                size = self._early_size(node.path, descriptor)
                return len(self.shown(node, descriptor)) if size is None else size
            finally:
                os.close(descriptor)
        return status.st_size

    def _early_size(self, path: str, descriptor: int) -> int | None:
        """Bubblewrap looks up the files that it binds, and is not to wait for a search of the project."""
        redactor = self._vault.redactor
        if not redactor.has_yet_to_learn or (status := os.fstat(descriptor)).st_size > MAX_PARSED:
            return None
        version, size = self._early_sizes.get(path, (None, 0))
        if version != (signature(status), redactor.generation):
            size = self._vault.size(path, os.pread(descriptor, status.st_size, 0))
            self._early_sizes[path] = (signature(status), redactor.generation), size
        return size

    def expect(self, path: str) -> None:
        """Work out now the size that a look-up of this path will need."""
        real = self._tree.routed(path) or path
        if os.path.isfile(real) and self._vault.is_special(path):
            with contextlib.suppress(OSError, WardenError):
                descriptor = os.open(real, os.O_RDONLY | NO_SURPRISES)
                try:
                    self._early_size(path, descriptor)
                finally:
                    os.close(descriptor)

    def shown(self, node: Node, descriptor: int) -> bytes:
        """The whole of a file as the program sees it."""
        status = os.fstat(descriptor)
        version = signature(status), self._vault.redactor.generation
        if node.shown is None or node.shown[0] != version:
            if status.st_size > MAX_PARSED:
                raise too_large(node.path)
            node.shown = version, self._vault.show(node.path, os.pread(descriptor, status.st_size, 0))
        return node.shown[1]

    def status(self, node: Node) -> os.stat_result:
        if node.handles:
            return os.fstat(node.handles[0].descriptor)
        folder, name = self._tree.locate_node(node)
        try:
            status = os.fstat(folder) if name == "." else os.stat(name, dir_fd=folder, follow_symlinks=False)
        except FileNotFoundError:
            raise stale() from None
        if status.st_ino != node.signature[1] or (status.st_mode ^ node.signature[0]) >> 12:
            raise stale()
        return status

    def attributes(self, node: Node) -> bytes:
        status = self.status(node)
        node.signature = signature(status)
        parent = node.parent
        watched = isinstance(node, Folder) or (
            parent is not None and parent.watch >= 0 and self._tree.source(parent, node.name) is None
        )
        size, lifetime = self._size(node, status, wire.LONG if watched else wire.SHORT)
        if stat.S_ISFIFO(status.st_mode):
            status = self._pipe_as_shown(node, status)
        return wire.attr_out(status, size, lifetime)

    def _getattr(self, number: int, request: memoryview) -> bytes:
        return self.attributes(self._tree.node(number))

    def _list(self, number: int, request: memoryview) -> bytes:
        folder = self._tree.folder(number)
        # No sandbox has the root, so whoever lists it has come upon the mount point outside, as `find /tmp`
        # or a cleaner does. Whatever it did further in would pass for the program's work, on the real files.
        if folder is self._tree.root:
            return b""
        _, offset, room = wire.READ_IN.unpack_from(request, wire.BODY)
        if not offset or number not in self._listings:
            self._permit(Action("view", "read", (folder.path,), True))
            if len(self._listings) >= _LISTINGS_KEPT:
                del self._listings[next(iter(self._listings))]
            self._listings[number] = self._listing(folder)
        listing = self._listings[number]
        if offset == listing[-1][0]:
            del self._listings[number]
            return b""
        records: list[bytes] = []
        known = folder.children if folder.watch >= 0 and folder.path not in self._tree.routes else {}
        for index in range(bisect_right(listing, (offset + 1,)), len(listing)):
            position, name = listing[index]
            raw = name.encode(wire.ENCODING, "surrogateescape")
            padded = (len(raw) + 7) & ~7
            needed = wire.ENTRY_OUT.size + wire.DIRENT.size + padded
            if needed > room:
                break
            try:
                if position <= 2:
                    described, inode, kind = _NO_NODE, folder.signature[1], 0
                elif (node := known.get(name)) is not None:  # The kernel has all that it could be told.
                    described, inode, kind = _NO_NODE, node.signature[1], node.signature[0] >> 12
                else:
                    node, described = self.entry(folder, name)
                    inode, kind = node.signature[1], node.signature[0] >> 12
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ESTALE):
                    continue
                described, inode, kind = _NO_NODE, folder.signature[1], 0  # A look-up will give the error.
            room -= needed
            records += (
                described,
                wire.DIRENT.pack(inode, position, len(raw), kind),
                raw.ljust(padded, b"\0"),
            )
        return b"".join(records)

    def _listing(self, folder: Folder) -> list[tuple[int, str]]:
        """Each name's position depends on the name alone, so a reader that deletes as it goes skips none."""
        names = _names_in(".", self._tree.descriptor(folder))
        if folder.path in self._tree.routes or folder.path in self._tree.pinned:
            for source in {route.source for route in self._tree.routes.get(folder.path, ())}:
                with contextlib.suppress(FileNotFoundError):
                    names += _names_in(source, None)
            pinned = [os.path.split(path) for path in self._tree.pinned]
            names = list({*names, *(name for above, name in pinned if above == folder.path)})
        encoding = wire.ENCODING
        listing = [
            ((crc32(name.encode(encoding, "surrogateescape")) + 1) << 30 | hash(name) & 0x3FFFFFFF, name)
            for name in names
        ]
        listing += (1, "."), (2, "..")
        listing.sort()
        return listing

    def _readlink(self, number: int, request: memoryview) -> bytes:
        node = self._tree.node(number)
        folder, name = self._tree.locate_node(node)
        return os.fsencode(os.readlink(name, dir_fd=folder))

    def _access(self, number: int, request: memoryview) -> bytes:
        node = self._tree.node(number)
        (wanted,) = wire.U32.unpack_from(request, wire.BODY)
        folder, name = self._tree.locate_node(node)
        to_write = wanted & os.W_OK and not isinstance(node, Folder)
        if to_write and self._decide(Action("view", "write", (node.path,))).verdict == "deny":
            raise OSError(errno.EACCES, "read-only")
        if not os.access(name, wanted, dir_fd=folder, follow_symlinks=False):
            raise OSError(errno.EACCES, "no access")
        return b""

    def _statfs(self, number: int, request: memoryview) -> bytes:
        node = self._tree.node(number)
        usage = os.statvfs(node.handles[0].descriptor if node.handles else self._tree.locate_node(node)[0])
        return wire.STATFS_OUT.pack(
            *(usage.f_blocks, usage.f_bfree, usage.f_bavail, usage.f_files, usage.f_ffree),
            *(usage.f_bsize, usage.f_namemax, usage.f_frsize),
        )

    def _forget(self, number: int, request: memoryview) -> None:
        self._tree.forget(number, *wire.U64.unpack_from(request, wire.BODY))

    def _forget_many(self, number: int, request: memoryview) -> None:
        for forgotten, lookups in wire.FORGET_ONE.iter_unpack(request[wire.BODY + 8 :]):
            self._tree.forget(forgotten, lookups)


def _has_spellings(folder: Folder, name: str) -> bool:
    return folder.comparison in IGNORING_CASE or (folder.comparison == "cased" and not is_plain(name))


def _names_in(path: str, folder: int | None) -> list[str]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
    try:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)
