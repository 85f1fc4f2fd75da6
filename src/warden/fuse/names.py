"""Making and removing names."""

import errno
import os
import stat

from warden.base import folders
from warden.base.files import TEMPORARY_PREFIX
from warden.fuse import protocol as wire
from warden.fuse.guards import Guards
from warden.fuse.hardlinks import HardLinks
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import MAX_DEPTH, Folder, Tree, stale
from warden.fuse.server import Server
from warden.policy.action import Action
from warden.redact.model import Refused, Unreadable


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
        self, server: Server, tree: Tree, guards: Guards, lookups: Lookups, links: HardLinks
    ) -> None:
        self._tree = tree
        self._guards = guards
        self._vault = guards.vault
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

    def prepare(
        self, parent: Folder, name: str, *, folder: bool = False, content: bool = False
    ) -> tuple[int, bool]:
        """All that comes before a new name: gives its folder, and whether its content is yet to be judged."""
        path = parent.prefix + name
        judged = self._guards.permit_change("write", path, folder=folder, content=content)
        if not folder:
            self.require_visible(path)
        if content:
            self._guards.admit("create", parent, name)
        descriptor = self._tree.locate_for_change(parent, name)
        if keeper := self._guards.keeper_for(parent, name):
            keeper.before_write(path)
        return descriptor, judged

    def require_visible(self, path: str) -> None:
        if self._vault.is_absent(path) or path.rpartition("/")[2].startswith(TEMPORARY_PREFIX):
            raise Refused(
                f"{folders.tilde(path)} is a kind of file that is hidden whole, so it cannot be written",
                "to exempt it, list it under agent.redaction.reveal",
            )

    def require_safe_link(self, path: str, target: str) -> None:
        """The user's next edit of a protected name would go wherever a link by that name leads."""
        redactor = self._vault.redactor
        if (rule := redactor.rule(path)) is None:
            return
        named = os.path.join(os.path.dirname(path), target)
        # A link on the way that has no such name could be turned elsewhere later.
        for step in map(redactor.rule, (os.path.normpath(named), os.path.realpath(named))):
            if step is None or step.format != rule.format:
                raise Refused(f"{folders.tilde(path)} cannot be a link to a file whose values are not hidden")

    def require_no_lender(self, path: str, folder: int, name: str) -> None:
        """A link that lends its protected name to another file is all that hides that file's values."""
        try:
            target = os.readlink(name, dir_fd=folder)
        except OSError:
            return
        leads_to = os.path.realpath(os.path.join(os.path.dirname(path), target))
        same_name = os.path.basename(leads_to) == name or leads_to.endswith(".env") or "/.env." in leads_to
        if self._vault.redactor.rule(path) is not None and os.path.isfile(leads_to) and not same_name:
            raise Refused(
                f"{folders.tilde(path)} is the link that keeps {folders.tilde(leads_to)} hidden",
                "make this change outside Warden",
            )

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
        folder, _ = self.prepare(parent, name, folder=True)
        os.mkdir(name, mode, dir_fd=folder)
        self._set_mode(folder, name, mode)
        return self._made(parent, name)

    def _mknod(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        (mode,) = wire.MKNOD_IN.unpack_from(request, wire.BODY)
        (name,) = wire.names(request, wire.BODY + wire.MKNOD_IN.size)
        if stat.S_IFMT(mode) not in (stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK):
            raise OSError(errno.EPERM, "no devices")
        if not stat.S_ISREG(mode):
            self._guards.require_linkable(parent.prefix + name)
        folder, _ = self.prepare(parent, name)
        os.mknod(name, stat.S_IFMT(mode) | mode & 0o777, dir_fd=folder)
        self._set_mode(folder, name, mode)
        return self._made(parent, name)

    def _symlink(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        name, target = wire.names(request, wire.BODY)
        self.require_safe_link(parent.prefix + name, target)
        self._guards.require_linkable(parent.prefix + name)
        folder, _ = self.prepare(parent, name)
        os.symlink(target, name, dir_fd=folder)
        return self._made(parent, name)

    def _link(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        node = self._tree.nodes[wire.U64.unpack_from(request, wire.BODY)[0]]
        (name,) = wire.names(request, wire.BODY + 8)
        path = parent.prefix + name
        if node.parent is None:
            raise stale()
        # A second name is a second way to read and write, so neither may have rules of its own. Programs
        # that link to save a copy take EPERM as a file system with no links, and copy or rename instead.
        redactor = self._vault.redactor
        readable = self._guards.is_readable(node.path) and redactor.exempt(path) <= redactor.exempt(node.path)
        if node.draft is not None or not (
            readable and self._guards.is_free(node.path) and self._guards.is_free(path)
        ):
            raise OSError(errno.EPERM, "a guarded file cannot have two names")
        if self._vault.remembers(path):
            raise OSError(errno.EPERM, "placeholders would take the values' place")
        self._guards.admit("leave", node.parent, node.name)
        self._guards.admit("arrive", parent, name, self._tree.real_path(node.parent, node.name))
        source = self._tree.locate_for_change(node.parent, node.name)
        self._guards.require_not_shared(path)
        if not stat.S_ISREG(node.signature[0]):
            self._guards.require_not_gits(path)
        folder, _ = self.prepare(parent, name)
        os.link(node.name, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
        self._links.add(node.signature[1], node.path, path)
        if node.handles:
            self._tree.shared.add(node.signature[1])
        return self._made(parent, name)

    def _unlink(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        (name,) = wire.names(request, wire.BODY)
        path = parent.prefix + name
        judged = self._guards.permit_change("delete", path, content=True)
        self._guards.admit("leave", parent, name)
        folder = self._tree.locate_for_change(parent, name)
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISLNK(status.st_mode):
            self.require_no_lender(path, folder, name)
        real = self._guards.read_if_secret(folder, name, path, status)
        if real is not None:
            self._guards.require_unfiltered(path, real)
        if judged:
            self._guards.permit_content(path, self._guards.read_whole(folder, name, path), None)
        if real is not None:
            try:
                self._vault.drop(path, real)
            except Unreadable:
                self._vault.save(path, real)
        self._remove(parent, name, folder, status)
        return b""

    def _rmdir(self, number: int, request: memoryview) -> bytes:
        parent = self._tree.folder(number)
        (name,) = wire.names(request, wire.BODY)
        # Git prunes folders by trying each parent in turn, and what cannot succeed is not worth a question.
        path = parent.prefix + name
        allowed = self._guards.gate.decide(Action("view", "delete", (path,), True)).verdict == "allow"
        if not allowed and _has_entries(*self._tree.locate(parent, name)):
            raise OSError(errno.ENOTEMPTY, "not empty")
        self._guards.permit_change("delete", path, folder=True)
        self._guards.admit("leave", parent, name)
        self._remove(parent, name, self._tree.locate_for_change(parent, name), None)
        return b""

    def _remove(self, parent: Folder, name: str, folder: int, file: os.stat_result | None) -> None:
        if keeper := self._guards.keeper_for(parent, name):
            keeper.before_remove(parent.prefix + name)
        (os.unlink if file else os.rmdir)(name, dir_fd=folder)
        if node := parent.children.get(name):
            self._tree.detach(node)
        self._guards.done(parent, name)

    def _fsync(self, number: int, request: memoryview) -> bytes:
        folder = self._tree.descriptor(self._tree.folder(number))
        descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        return b""
