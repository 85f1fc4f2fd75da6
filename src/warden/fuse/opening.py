"""Opening, creating and closing files."""

import contextlib
import errno
import math
import os
import stat

from warden.base.errors import WardenError
from warden.base.files import NO_SURPRISES, signature
from warden.base.folders import tilde
from warden.fuse import callers
from warden.fuse import protocol as wire
from warden.fuse.binaries import OpenBinaries
from warden.fuse.drafts import Drafts
from warden.fuse.guards import Guards
from warden.fuse.hardlinks import HardLinks
from warden.fuse.locks import Locks
from warden.fuse.lookups import Lookups
from warden.fuse.moves import Moves
from warden.fuse.names import Names
from warden.fuse.nodes import Draft, Handle, Node, Tree, stale
from warden.fuse.overwrites import Overwrites
from warden.fuse.reading import Reading
from warden.fuse.server import Server, Wait
from warden.fuse.shared_memory import SharedMemory
from warden.fuse.writing import Writing
from warden.policy.action import Action
from warden.secrets.binaries import pipe_refusal

_SENT_ALONG = 128 << 10


class Opening:
    def __init__(
        self,
        server: Server,
        handles: dict[int, Handle],
        tree: Tree,
        guards: Guards,
        lookups: Lookups,
        names: Names,
        reading: Reading,
        writing: Writing,
        drafts: Drafts,
        links: HardLinks,
        locks: Locks,
        overwrites: Overwrites,
        moves: Moves,
        binaries: OpenBinaries,
        shared: SharedMemory,
    ) -> None:
        self._shared = shared
        self._binaries = binaries
        self._overwrites = overwrites
        self._moves = moves
        self._server = server
        self._reading = reading
        self._handles = handles
        self._tree = tree
        self._guards = guards
        self._redactor = guards.vault.redactor
        self._lookups = lookups
        self._names = names
        self._writing = writing
        self._drafts = drafts
        self._links = links
        self._locks = locks
        self._retrying: set[int] = set()  # Threads that were told ESTALE, which the kernel forgives once.
        self._rewriters: dict[int, int] = {}  # By handle: the process that is rewriting a protected file.
        self._unclosed: set[int] = set()  # Those of its handles that no process has closed yet.
        self.opened: set[str] = set()
        server.handlers |= {
            wire.OPEN: self._open,
            wire.CREATE: self._create,
            wire.FLUSH: self._flush,
            wire.FSYNC: self._fsync,
            wire.RELEASE: self._release,
        }

    def _require_spare_descriptors(self) -> None:
        """Folders may take a quarter of them. The last eighth is for saves, the log and the courier."""
        if 2 * len(self._handles) >= 5 * self._tree.most_open:
            raise OSError(errno.ENFILE, "too many open files")

    def _open(self, number: int, request: memoryview) -> bytes:
        self._require_spare_descriptors()
        node = self._tree.node(number)
        (flags,) = wire.U32.unpack_from(request, wire.BODY)
        # After a wait, the caller may already have had its one retry.
        caller = 0 if self._server.results else self._server.caller()
        if flags & os.O_ACCMODE != os.O_WRONLY:
            self._guards.permit(Action("view", "read", (node.path,)))
        data = None
        if flags & (os.O_ACCMODE | os.O_TRUNC):
            self._shared.admit_writer(node, flags)
            handle = self.open_for_writing(node, 0 if flags & os.O_TRUNC else None, caller)
            self._note_rewriter(handle, flags)
        else:
            self._guards.admit("open", node.parent, node.name)
            handle, data = self._open_for_reading(node, caller)
        served = self._lookups.served
        if served is not None and node.path not in self.opened:
            self.opened.add(node.path)
            served[node.path] = node.signature
        first = not node.opened
        node.opened = True
        caching = self._caching(node, flags)
        # Whoever opens a small file reads it, so send it along and spare the request.
        if first and not handle.writing and not node.special and 0 < node.signature[2] <= _SENT_ALONG:
            try:
                data = data or self._reading.read(handle, 0, node.signature[2])
            except (OSError, WardenError):
                data = b""
            if len(data) == node.signature[2] and self._server.store(node.id, data):
                caching |= wire.KEEP_CACHE
        return wire.OPEN_OUT.pack(handle.descriptor, caching)

    def _caching(self, node: Node, flags: int) -> int:
        if node.special or node.draft is not None:
            return wire.DIRECT_IO
        version = node.signature, self._redactor.generation
        keep = wire.KEEP_CACHE if node.cached == version else 0
        node.cached = version
        # A close is worth a request only where it can fail, or where it may have to end a write lock.
        return keep if flags & os.O_ACCMODE == os.O_RDWR else keep | wire.NO_FLUSH

    def _descriptor(self, node: Node, access: int, caller: int) -> tuple[int, os.stat_result]:
        """Open the real file, and see that the kernel knows it as it is now, ahead of any event."""
        if stat.S_ISFIFO(node.signature[0]):  # Not even opened: that would wake its writer.
            raise pipe_refusal(node.path)
        if node.parent is None and node.handles:  # Deleted, and opened again through /proc.
            descriptor = os.open(f"/proc/self/fd/{node.handles[0].descriptor}", access)
            return descriptor, os.fstat(descriptor)
        folder, name = self._tree.locate_node(node)
        try:
            descriptor = os.open(name, access | NO_SURPRISES, dir_fd=folder)
        except OSError as error:
            raise stale() if error.errno in (errno.ENOENT, errno.ELOOP, errno.EISDIR) else error from None
        status = os.fstat(descriptor)
        seen = signature(status)
        if seen != node.signature:
            replaced = seen[1] != node.signature[1]
            if (
                not stat.S_ISREG(seen[0])
                or (replaced and node.handles)
                or (caller and caller not in self._retrying)
            ):
                self._retrying.add(caller)
                os.close(descriptor)
                raise stale()
            node.signature, node.own = seen, None
        if self._retrying:
            self._retrying.discard(caller)
        return descriptor, status

    def _adopt(self, node: Node, descriptor: int, writing: bool) -> Handle:
        handle = self._handles[descriptor] = Handle(node, descriptor, writing)
        node.handles += (handle,)
        return handle

    def _open_for_reading(self, node: Node, caller: int) -> tuple[Handle, bytes | None]:
        """With the file's bytes, if they are at hand and hide nothing."""
        self._redactor.finish_learning()
        descriptor, status = self._descriptor(node, os.O_RDONLY, caller)
        if node.generation != self._redactor.generation:  # A link may since have lent it a protected name.
            node.generation = self._redactor.generation
            was_special, node.special = node.special, self._guards.vault.is_special(node.path)
            if node.special != was_special:  # Its size has changed with that.
                self._server.forget_attributes(node.id)
        try:
            self._shared.admit_reader(node, descriptor, status)
            if node.special and node.draft is None:
                self._lookups.shown(node, descriptor)
            elif not node.opened and node.draft is None and 0 < status.st_size <= _SENT_ALONG:
                data = os.pread(descriptor, status.st_size + 1, 0)
                if len(data) == status.st_size and self._redactor.is_plain(node.path, data):
                    return self._adopt(node, descriptor, False), data
            self._binaries.admit(node, descriptor, status, writing=False)
        except (OSError, WardenError, Wait):
            os.close(descriptor)
            raise
        return self._adopt(node, descriptor, False), None

    def open_for_writing(self, node: Node, size: int | None, caller: int = 0) -> Handle:
        """With a size, the file is cut to it."""
        try:  # Writing safely takes reading what is there.
            descriptor, status = self._descriptor(node, os.O_RDWR, caller)
        except PermissionError:
            descriptor, status = self._descriptor(node, os.O_WRONLY, caller)
        try:
            if size == 0:  # What is emptied shows nothing.
                self._binaries.classify(node, descriptor, status)
            else:
                self._binaries.admit(node, descriptor, status, writing=True)
        except (OSError, WardenError, Wait):
            os.close(descriptor)
            raise
        handle = self._adopt(node, descriptor, True)
        try:
            judged = self._guards.permit_writing(node.path)
            self._guards.admit("open", node.parent, node.name)
            self._guards.fix_origin(node)
            node.special = self._guards.vault.is_special(node.path)
            if judged or node.special:
                self._drafts.begin(node, descriptor)
            if node.parent is not None:
                self._tree.locate_for_change(node.parent, node.name)
            if status.st_nlink > 1 and node.draft is None:
                self._writing.recording.release(status)
                self._links.separate(node)
            if size is not None:
                self._writing.resize(handle, size)
        except Exception:
            self.discard(handle)
            raise
        return handle

    def _create(self, number: int, request: memoryview) -> bytes:
        self._require_spare_descriptors()
        parent = self._tree.folder(number)
        flags, mode = wire.CREATE_IN.unpack_from(request, wire.BODY)
        (name,) = wire.names(request, wire.BODY + wire.CREATE_IN.size)
        folder, judged = self._names.prepare_file(parent, name)
        try:
            descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode & 0o777, dir_fd=folder)
        except FileExistsError:
            if flags & os.O_EXCL:
                raise
            raise stale() from None
        try:
            if mode & self._names.umask:
                os.fchmod(descriptor, mode & 0o777)
            node, described = self._lookups.entry(parent, name)
        except OSError:
            os.close(descriptor)
            raise
        if recorder := self._guards.recorder_for(parent, name):
            recorder.after(node.path)
        handle = self._adopt(node, descriptor, True)
        node.own, node.opened = node.signature, True
        if judged or node.special:
            node.draft = Draft(b"", created=True)
            self._note_rewriter(handle, flags)
        elif not node.signature[2]:
            handle.safe = node.signature, 0, math.inf
            if self._guards.vault.remembers(node.path):
                self._overwrites.created(node)
        return described + wire.OPEN_OUT.pack(descriptor, self._caching(node, flags))

    def _flush(self, number: int, request: memoryview) -> bytes:
        descriptor, owner = wire.FLUSH_IN.unpack_from(request, wire.BODY)
        handle = self._handles[descriptor]
        self._locks.drop(handle.node, owner)
        if descriptor in self._rewriters:
            self._unclosed.discard(descriptor)
            self._require_not_killed(handle)
        # A shell closes a copy of the descriptor before it has written anything.
        if handle.writing and handle.node.draft is not None and handle.node.draft.data:
            judged = self._drafts.judge(handle.node)
            # The save itself comes at the last close, whose failure the kernel passes on to nobody.
            if judged and judged.data != judged.before and not _has_room(descriptor, len(judged.data)):
                raise OSError(errno.ENOSPC, "no room for the new version")
        return b""

    def _note_rewriter(self, handle: Handle, flags: int) -> None:
        if handle.node.special and flags & (os.O_APPEND | os.O_TRUNC) != os.O_APPEND:
            self._rewriters[handle.descriptor] = callers.process_of(self._server.caller())
            self._unclosed.add(handle.descriptor)

    def _require_not_killed(self, handle: Handle) -> None:
        """A process that dies closes its files too, but what it has written by then is only a part."""
        draft, caller = handle.node.draft, self._server.caller()
        if (
            draft is not None
            and draft.dirty
            and callers.was_killed(caller)
            and callers.process_of(caller) == self._rewriters[handle.descriptor]
        ):
            draft.refused = True
            raise WardenError(f"{tilde(handle.node.path)} is as it was: its writer was killed half way")

    def _fsync(self, number: int, request: memoryview) -> bytes:
        handle = self._handles[wire.U64.unpack_from(request, wire.BODY)[0]]
        self._drafts.commit(handle.node)
        self._overwrites.restore(handle.node)
        self._guards.sync(lambda: os.dup(handle.descriptor))
        return b""

    def _release(self, number: int, request: memoryview) -> bytes:
        self.close(self._handles[wire.U64.unpack_from(request, wire.BODY)[0]])
        return b""

    def close(self, handle: Handle) -> None:
        node = handle.node
        if handle.descriptor in self._unclosed and node.draft is not None:
            node.draft.refused = True  # Killed within open(), when the draft had already been emptied.
        if handle.writing and sum(other.writing for other in node.handles) == 1:
            try:
                if node.draft is not None:
                    self._drafts.finish(node)
                self._overwrites.restore(node)
                self._drafts.expire_bytecode(node)
                self._moves.written(node)
                self._writing.closed(handle)
            except (OSError, WardenError) as error:
                self.discard(handle)
                self._guards.done(node.parent, node.name, closed=True)
                if isinstance(error, OSError) and not isinstance(error, PermissionError):
                    raise WardenError(f"could not save {tilde(node.path)}: {error.strerror}") from None
                raise
        self.discard(handle)
        if handle.writing:
            self._guards.done(node.parent, node.name, closed=True)

    def discard(self, handle: Handle) -> None:
        node = handle.node
        node.handles = tuple([other for other in node.handles if other is not handle])
        if handle.writing and not any(other.writing for other in node.handles):
            node.draft = None
            self._overwrites.forget(node)
        if not node.handles and not node.special:
            node.shown = None
        if self._locks.held:
            self._locks.release(handle)
        del self._handles[handle.descriptor]
        self._rewriters.pop(handle.descriptor, None)
        self._unclosed.discard(handle.descriptor)
        with contextlib.suppress(OSError):
            os.close(handle.descriptor)


def _has_room(descriptor: int, size: int) -> bool:
    usage = os.fstatvfs(descriptor)  # Some file systems give no figures. Root may use the reserve.
    return not usage.f_blocks or (usage.f_bavail if os.geteuid() else usage.f_bfree) * usage.f_frsize >= size
