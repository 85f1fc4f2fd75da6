"""Edits of files that are masked or judged as a whole. The real file changes once, at fsync or last close."""

import errno
import os
import stat
from typing import NamedTuple

from warden.base import files
from warden.base.errors import WardenError
from warden.fuse.guards import Guards
from warden.fuse.nodes import Draft, Node, Tree, stale
from warden.fuse.rename_lock import Turn
from warden.fuse.server import Server
from warden.redact.model import MAX_PARSED
from warden.redact.placeholders import count_marks
from warden.secrets import bytecode
from warden.secrets.vault import too_large
from warden.secrets.windows import Patch
from warden.writes.check import preserve
from warden.writes.content import require_unfiltered
from warden.writes.model import Entry, FileChange, Verdict


class Judged(NamedTuple):
    """A draft that every guard has passed."""

    before: bytes | None  # The real file's bytes, if there is one.
    data: bytes  # What they become.
    verdict: Verdict


class Drafts:
    def __init__(self, server: Server, tree: Tree, guards: Guards, turn: Turn) -> None:
        self._server = server
        self.turn = turn
        self._tree = tree
        self._guards = guards
        self._vault = guards.vault

    def begin(self, node: Node, descriptor: int) -> Draft:
        if node.draft is None:
            size = os.fstat(descriptor).st_size
            if size > MAX_PARSED:
                raise too_large(node.path)
            real = os.pread(descriptor, size, 0) if size else b""
            require_unfiltered(node.path, real, self._vault)  # Now, since few programs heed a failed close.
            node.draft = Draft(self._vault.show(node.path, real))
            node.cached = None
        return node.draft

    def write(self, node: Node, offset: int | None, data: memoryview) -> None:
        """With no offset, append."""
        draft = node.draft
        assert draft is not None
        start = len(draft.data) if offset is None else offset
        self.resize(node, max(len(draft.data), start + len(data)))
        draft.data[start : start + len(data)] = data
        if offset is None and draft.data.endswith(b"\n") and node.special and node.parent is not None:
            # Shells ignore an error from close(), so tell `echo ... >> .env` now, if the fault is the line's.
            try:
                self._vault.restored(node.path, self._before(node), bytes(draft.data))
            except WardenError:
                if count_marks(bytes(data)):
                    del draft.data[start:]
                    raise

    def resize(self, node: Node, size: int) -> None:
        draft = node.draft
        assert draft is not None
        if size > MAX_PARSED:
            draft.refused = True  # What has been written so far is only part of what was meant.
            raise too_large(node.path)
        del draft.data[size:]
        draft.data += bytes(size - len(draft.data))
        draft.dirty, draft.times = True, None

    def _before(self, node: Node) -> bytes | None:
        """The real bytes that the draft would replace. The empty file that came with a new name is none."""
        assert node.draft is not None
        real = self._guards.read_whole(*self._tree.locate_node(node), node.path)
        return None if node.draft.created and not real else real

    def judge(self, node: Node) -> Judged | None:
        """None if there is nothing to save."""
        draft = node.draft
        if draft is None or not draft.dirty or node.parent is None:
            return None
        if draft.refused:
            raise OSError(errno.EPERM, "refused earlier")
        before, edited = self._before(node), bytes(draft.data)
        verdict = self._guards.check(
            FileChange(
                path=node.path,
                before=None if before is None else _holding(before),
                after=_holding(edited),
                place=self._guards.place_of_file(node.path),
            )
        )
        data = edited if verdict.data is None else verdict.data
        try:
            for objection in verdict.objections:
                # Any other question was answered when the file was opened.
                about_content = objection.action.after is not None
                news = data != before and draft.accepted != (node.path, before, data)
                if (about_content and news) or (objection.decision.verdict == "deny" and not about_content):
                    self._guards.permit(objection.action, objection.decision)
        except (PermissionError, WardenError):
            draft.refused = True  # So that the person is not asked again at the last close.
            raise
        draft.accepted = node.path, before, data
        return Judged(before, data, verdict)

    def commit(self, node: Node) -> None:
        draft, judged = node.draft, self.judge(node)
        if draft is None or judged is None:
            return
        preserve(judged.verdict, self._vault)
        # A right guess in a placeholder's place changes no real byte. The inode must not tell.
        if (
            judged.data != (judged.before or b"")
            or draft.data != self._vault.mask(node.path, judged.data).text
        ):
            self.replace(node, judged.data)
        times = {"ns": draft.times} if draft.times else {}
        with self._guards.recording(node, "time"):
            os.utime(node.handles[0].descriptor, **times)  # type: ignore[arg-type]
        draft.dirty = draft.created = False

    def finish(self, node: Node) -> None:
        """The last writer has closed the file."""
        try:
            self.commit(node)
        except (OSError, WardenError):
            self._abandon(node)  # It may have to wait, and then the draft is needed again.
            node.draft = node.cached = None
            raise
        node.draft = node.cached = None

    def _abandon(self, node: Node) -> None:
        draft, parent = node.draft, node.parent
        if draft is None or not draft.created or parent is None:
            return
        if os.fstat(node.handles[0].descriptor).st_size:
            return
        earlier = self._vault.last_version(node.path)
        if earlier is not None:  # It was deleted only to be written anew, and that has failed.
            self.replace(node, earlier, as_judged=False)
        else:
            with self._guards.recording(node, "inode"):
                os.unlink(node.name, dir_fd=self._tree.locate_for_change(parent, node.name))

    def replace(self, node: Node, data: bytes, *, keep_times: bool = False, as_judged: bool = True) -> None:
        """Give a file its real bytes, all at once. `as_judged` says that the vault restored them last."""
        assert node.parent is not None
        with self.turn:
            folder = self._tree.locate_for_change(node.parent, node.name)
            if node.handles:
                status = os.fstat(node.handles[0].descriptor)
            else:
                status = os.stat(node.name, dir_fd=folder, follow_symlinks=False)
            times = (status.st_atime_ns, status.st_mtime_ns) if keep_times else None
            with (
                self._guards.recording(node, "inode"),
                files.replacing_at(folder, node.name, stat.S_IMODE(status.st_mode), times) as file,
            ):
                file.write(data)
            self._guards.origins.saved(node.path, as_judged=as_judged)
            self.follow(node, folder)

    def patch(self, node: Node, patches: list[Patch]) -> None:
        """Write values over their stand-ins, in a file that may be too large to copy."""
        assert node.parent is not None
        folder = self._tree.locate_for_change(node.parent, node.name)
        self._guards.origins.before_patching(node.path, patches)
        with self._guards.recording(node, "content"):
            patch_at(folder, node.name, node.signature[1], patches)
        self.follow(node, folder)

    def follow(self, node: Node, folder: int) -> None:
        """Warden has changed the real file unknown to the kernel, which would keep the old times."""
        follow(node, folder)
        self._server.forget_attributes(node.id)

    def expire_bytecode(self, node: Node) -> None:
        """Keep Python outside from running what was compiled from a masked source."""
        if not (self._vault.hidden and node.parent is not None and bytecode.source_of(node.path)):
            return
        for handle in node.handles:
            if handle.writing:
                size = min(os.fstat(handle.descriptor).st_size, MAX_PARSED)
                if bytecode.is_from_masked(node.path, os.pread(handle.descriptor, size, 0), self._vault):
                    with self._guards.recording(node, "content"):
                        files.patch(handle.descriptor, [bytecode.OUT_OF_DATE])
                    node.signature = node.own = files.signature(os.fstat(handle.descriptor))
                    node.cached = None
                return


def _holding(data: bytes) -> Entry:
    return Entry(kind="file", size=len(data), read=lambda: data)


def patch_at(folder: int, name: str, inode: int, patches: list[Patch]) -> None:
    """A read-only file is patched too: its owner could have replaced it."""
    found = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        status, path = os.fstat(found), f"/proc/self/fd/{found}"
        if status.st_ino != inode or not stat.S_ISREG(status.st_mode):
            raise stale()
        locked = not status.st_mode & stat.S_IWUSR
        if locked:
            os.chmod(path, status.st_mode | stat.S_IWUSR)
        with open(path, "r+b") as file:
            if locked:
                os.chmod(path, status.st_mode)
            files.patch(file.fileno(), patches)
    finally:
        os.close(found)


def follow(node: Node, folder: int) -> None:
    """Point a node and its open handles at the new inode that has taken its name."""
    for handle in node.handles:
        access = os.O_RDWR if handle.writing and os.access(node.name, os.W_OK, dir_fd=folder) else os.O_RDONLY
        descriptor = os.open(node.name, access | files.NO_SURPRISES, dir_fd=folder)
        os.dup2(descriptor, handle.descriptor, inheritable=False)
        os.close(descriptor)
        handle.safe = None
    node.signature = files.signature(os.stat(node.name, dir_fd=folder, follow_symlinks=False))
    node.own = node.signature
    node.cached = node.shown = None
