"""Making and removing names."""

import errno
import os
import stat
from functools import partial

from warden.base.folders import tilde
from warden.fuse import protocol as wire
from warden.fuse.discards import Discards
from warden.fuse.guards import UNWRITTEN, Guards
from warden.fuse.hardlinks import HardLinks
from warden.fuse.lookups import Lookups
from warden.fuse.moves import Moves
from warden.fuse.nodes import MAX_DEPTH, Folder, Tree, stale
from warden.fuse.server import Server
from warden.redact.model import Refused
from warden.writes.model import Entry, FileChange, Source

_FOLDER = Entry(kind="folder")
_EMPTY = Entry(kind="file", read=bytes)
_SPECIAL = Entry(kind="special")


def _umask() -> int:
    with open("/proc/self/status", "rb") as status:  # Setting it to read it would race with other threads.
        return next(int(line[6:], 8) for line in status if line.startswith(b"Umask:"))


def _has_entries(above: int, name: str) -> bool:
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    finally:
        os.close(folder)


class Names:
    def __init__(
        self,
        server: Server,
        tree: Tree,
        guards: Guards,
        lookups: Lookups,
        links: HardLinks,
        moves: Moves,
        discards: Discards,
    ) -> None:
        self._moves = moves
        self._discards = discards
        self._tree = tree
        self._guards = guards
        self._lookups = lookups
        self._links = links
        self.umask = _umask()  # The kernel has applied the program's; Warden's own is not to count.
        server.handlers |= {
            wire.MKDIR: self._mkdir,
            wire.MKNOD: self._mknod,
            wire.SYMLINK: self._symlink,
            wire.LINK: self._link,
            wire.UNLINK: self._unlink,
            wire.RMDIR: self._rmdir,
            wire.FSYNCDIR: self._fsync,
        }

    def prepare_file(self, parent: Folder, name: str) -> tuple[int, bool]:
        """All that comes before a new file: gives its folder, and whether its content is yet to be judged."""
        path = parent.prefix + name
        change = FileChange(path=path, before=None, after=UNWRITTEN, place=self._guards.place_of_file(path))
        verdict = self._guards.permit_change(change)
        self._guards.admit("create", parent, name)
        return self._locate_new(parent, name), verdict.pending

    def _prepare(self, parent: Folder, name: str, entry: Entry) -> int:
        """All that comes before any other new name. Gives its folder."""
        path = parent.prefix + name
        place = "ordinary" if entry is _FOLDER else self._guards.place_of(path)
        self._guards.permit_change(FileChange(path=path, before=None, after=entry, place=place))
        return self._locate_new(parent, name)

    def _locate_new(self, parent: Folder, name: str) -> int:
        descriptor = self._tree.locate_for_change(parent, name)
        if recorder := self._guards.recorder_for(parent, name):
            self._guards.record(partial(recorder.before_write, parent.prefix + name))
        return descriptor

    def _made(self, parent: Folder, name: str) -> bytes:
        node, described = self._lookups.entry(parent, name)
        node.own = node.signature
        self._guards.done(parent, name)
        return described

    def _set_mode(self, folder: int, name: str, mode: int) -> None:
        if mode & self.umask:
            descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISLNK(status.st_mode) and (
                    stat.S_ISDIR(status.st_mode) or status.st_nlink == 1
                ):
                    os.chmod(f"/proc/self/fd/{descriptor}", stat.S_IMODE(status.st_mode) | mode & 0o777)
            finally:
                os.close(descriptor)

    def _mkdir(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        (mode,) = wire.MKDIR_IN.unpack_from(request, wire.BODY)
        (name,) = wire.names(request, wire.BODY + wire.MKDIR_IN.size)
        if parent.prefix.count("/") > MAX_DEPTH:
            raise OSError(errno.ENAMETOOLONG, "nested too deep")
        folder = self._prepare(parent, name, _FOLDER)
        os.mkdir(name, mode, dir_fd=folder)
        self._set_mode(folder, name, mode)
        return self._made(parent, name)

    def _mknod(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        (mode,) = wire.MKNOD_IN.unpack_from(request, wire.BODY)
        (name,) = wire.names(request, wire.BODY + wire.MKNOD_IN.size)
        if stat.S_IFMT(mode) not in (stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK):
            raise OSError(errno.EPERM, "no devices")
        if stat.S_ISFIFO(mode) and self._guards.vault.redactor.rule(parent.prefix + name):
            raise Refused(f"{tilde(parent.prefix + name)} is a protected name, so it cannot be a named pipe")
        folder = self._prepare(parent, name, _EMPTY if stat.S_ISREG(mode) else _SPECIAL)
        os.mknod(name, stat.S_IFMT(mode) | mode & 0o777, dir_fd=folder)
        self._set_mode(folder, name, mode)
        return self._made(parent, name)

    def _symlink(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        name, target = wire.names(request, wire.BODY)
        folder = self._prepare(parent, name, Entry(kind="link", target=target))
        os.symlink(target, name, dir_fd=folder)
        return self._made(parent, name)

    def _link(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        node = self._tree.nodes[wire.U64.unpack_from(request, wire.BODY)[0]]
        (name,) = wire.names(request, wire.BODY + 8)
        path = parent.prefix + name
        if node.parent is None:
            raise stale()
        source = self._tree.locate_for_change(node.parent, node.name)
        entry = self._guards.entry(source, node.name, node.path, self._lookups.status(node))
        place = self._guards.place_of(path)
        change = FileChange(
            path=path, before=None, after=entry, source=Source(node.path, entry, "linked"), place=place
        )
        # Programs that link to save a copy take EPERM as a file system with no links, and copy or rename.
        if node.draft is not None or self._guards.permit_change(change).fresh:
            raise OSError(errno.EPERM, "a guarded file cannot have two names")
        self._guards.admit("leave", node.parent, node.name)
        self._guards.admit("arrive", parent, name, self._tree.real_path(node.parent, node.name))
        folder = self._locate_new(parent, name)
        with self._guards.origins.linking(node.path, path):
            os.link(node.name, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
        self._links.add(node.signature[1], node.path, path)
        if node.handles:
            self._tree.shared.add(node.signature[1])
        return self._made(parent, name)

    def _unlink(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        (name,) = wire.names(request, wire.BODY)
        path = parent.prefix + name
        folder = self._tree.locate_for_change(parent, name)
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        entry = self._guards.entry(folder, name, path, status)
        verdict = self._guards.permit_change(FileChange(path=path, before=entry, after=None))
        self._guards.admit("leave", parent, name)
        self._record_removal(parent, name)
        copies = self._guards.preserve(verdict)
        with self._discards.removing(path, entry), self._moves.deleting(verdict.losses, copies):
            self._remove(parent, name, folder, status)
        return b""

    def _rmdir(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        (name,) = wire.names(request, wire.BODY)
        verdict = self._guards.check(FileChange(path=parent.prefix + name, before=_FOLDER, after=None))
        # Git prunes folders by trying each parent in turn, and what cannot succeed is not worth a question.
        if verdict.objections and _has_entries(*self._tree.locate(parent, name)):
            raise OSError(errno.ENOTEMPTY, "not empty")
        self._guards.settle(verdict)
        self._guards.admit("leave", parent, name)
        self._record_removal(parent, name)
        self._remove(parent, name, self._tree.locate_for_change(parent, name), None)
        return b""

    def _record_removal(self, parent: Folder, name: str) -> None:
        if recorder := self._guards.recorder_for(parent, name):
            self._guards.record(partial(recorder.before_delete, parent.prefix + name))

    def _remove(self, parent: Folder, name: str, folder: int, file: os.stat_result | None) -> None:
        (os.unlink if file else os.rmdir)(name, dir_fd=folder)
        if node := parent.children.get(name):
            self._tree.detach(node)
        self._guards.done(parent, name)

    def _fsync(self, number: int, request: memoryview) -> bytes:
        folder = self._tree.descriptor(self._tree.folder(number))
        self._guards.sync(lambda: os.open(".", os.O_RDONLY, dir_fd=folder))
        return b""
