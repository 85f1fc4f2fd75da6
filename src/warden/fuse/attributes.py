"""Changing a file's size, mode, owner and times."""

import errno
import os
import stat

from warden.fuse import protocol as wire
from warden.fuse.binaries import OpenBinaries
from warden.fuse.guards import Guards
from warden.fuse.hardlinks import HardLinks
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import Folder, Handle, Node, Tree, stale
from warden.fuse.opening import Opening
from warden.fuse.server import Server, Wait
from warden.fuse.watcher import Watcher
from warden.fuse.writing import Writing
from warden.writes.check import landing_mode
from warden.writes.model import Entry, FileChange, kind_of

_TIMES = wire.SET_ATIME | wire.SET_MTIME
_OWNER = wire.SET_UID | wire.SET_GID


class Attributes:
    def __init__(
        self,
        server: Server,
        handles: dict[int, Handle],
        tree: Tree,
        guards: Guards,
        lookups: Lookups,
        opening: Opening,
        writing: Writing,
        links: HardLinks,
        watcher: Watcher,
        binaries: OpenBinaries,
    ) -> None:
        self._binaries = binaries
        self._handles = handles
        self._tree = tree
        self._guards = guards
        self._lookups = lookups
        self._opening = opening
        self._writing = writing
        self._links = links
        self._server = server
        self._watcher = watcher
        server.handlers[wire.SETATTR] = self._setattr

    def _setattr(self, number: int, request: memoryview) -> bytes:
        node = self._tree.node(number)
        if self._watcher.is_bell(self._server.caller()):
            return self._lookups.attributes(node)
        valid, descriptor, size, *times, mode, uid, gid = wire.SETATTR_IN.unpack_from(request, wire.BODY)
        if valid & wire.SET_SIZE:
            self._resize(node, self._handles[descriptor] if valid & wire.SET_HANDLE else None, size)
        elif valid & (wire.SET_MODE | _OWNER | _TIMES):
            status = self._lookups.status(node)
            owner = (
                uid if valid & wire.SET_UID else status.st_uid,
                gid if valid & wire.SET_GID else status.st_gid,
            )
            mode = landing_mode(mode, folder=isinstance(node, Folder))
            if mode == stat.S_IMODE(status.st_mode):
                valid &= ~wire.SET_MODE
            if owner == (status.st_uid, status.st_gid):
                valid &= ~_OWNER
            if valid & (wire.SET_MODE | _OWNER | _TIMES):
                self._guards.fix_origin(node)
                self._change(node, status, valid, mode, owner, _times(valid, status, *times))
                self._guards.origins.written.note(status, self._lookups.status(node))
        answer = self._lookups.attributes(node)
        node.own = node.signature
        return answer

    def _resize(self, node: Node, handle: Handle | None, size: int) -> None:
        if handle is not None:
            self._writing.resize(handle, size)
            return
        handle = self._opening.open_for_writing(node, size)
        try:
            self._opening.close(handle)
        except Wait:
            self._opening.discard(handle)
            raise

    def _change(
        self,
        node: Node,
        status: os.stat_result,
        valid: int,
        mode: int,
        owner: tuple[int, int],
        times: tuple[int, int],
    ) -> None:
        writer = next(
            (handle for handle in node.handles if handle.writing and handle.judged is node.path), None
        )
        if writer is None or (node.draft is not None and not node.draft.created):
            kind, old = kind_of(status.st_mode), stat.S_IMODE(status.st_mode)
            before = Entry(kind=kind, mode=old, owner=(status.st_uid, status.st_gid))
            after = Entry(kind=kind, mode=mode if valid & wire.SET_MODE else old, owner=owner)
            self._guards.permit_change(
                FileChange(path=node.path, before=before, after=after, attributes=True)
            )
        if valid & wire.SET_MODE:  # A file that Warden cannot read is as good as gone to a guard.
            self._guards.admit("leave", node.parent, node.name)
        if writer is None or node.draft is not None:
            if node.parent is None and status.st_nlink:
                raise stale()
            if status.st_nlink > 1 and node.parent is not None:
                self._writing.recording.release(status)
                self._links.separate(node)
                status = self._lookups.status(node)
        recorded = self._writing.recording.before(node, status, 0, 0)
        descriptor = self._reach(node)
        try:
            # By way of /proc an O_PATH descriptor names its own inode, even that of a link.
            target = f"/proc/self/fd/{descriptor}"
            if valid & _OWNER:
                os.chown(target, *owner)
            if valid & wire.SET_MODE:
                if stat.S_ISLNK(status.st_mode):
                    raise OSError(errno.EOPNOTSUPP, "a link has no mode")
                os.chmod(target, mode)
            if valid & _TIMES:
                os.utime(target, ns=times)
                self._binaries.changed(node, status, os.fstat(descriptor))
                if node.draft is not None:
                    node.draft.times = times
        finally:
            self._writing.recording.after(recorded, os.fstat(descriptor))
            os.close(descriptor)
        if writer is None:
            self._guards.done(node.parent, node.name)

    def _reach(self, node: Node) -> int:
        if node.handles:
            return os.dup(node.handles[0].descriptor)
        folder, name = self._tree.locate_node(node)
        if name == ".":
            return os.dup(folder)
        descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        if os.fstat(descriptor).st_ino != node.signature[1]:
            os.close(descriptor)
            raise stale()
        return descriptor


def _times(valid: int, status: os.stat_result, accessed: int, modified: int, *parts: int) -> tuple[int, int]:
    """For "now" too the kernel sends a time, from the clock that it stamps files with."""
    return (
        accessed * 1_000_000_000 + parts[0] if valid & wire.SET_ATIME else status.st_atime_ns,
        modified * 1_000_000_000 + parts[1] if valid & wire.SET_MTIME else status.st_mtime_ns,
    )
