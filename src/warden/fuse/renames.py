"""Renaming. Rules go by path, so a rename must not carry anything out of their sight, or in unseen."""

import contextlib
import errno
import os
import stat
from functools import partial

from warden.base import files
from warden.fuse import protocol as wire
from warden.fuse.discards import Discards
from warden.fuse.drafts import Drafts, follow, patch_at
from warden.fuse.folder_moves import End, FolderMoves
from warden.fuse.guards import Guards
from warden.fuse.moves import Moves
from warden.fuse.nodes import Folder, Handle, Node, Tree, stale
from warden.fuse.overwrites import Overwrites
from warden.fuse.server import Server, Wait
from warden.redact.model import MAX_PARSED
from warden.secrets.windows import Patch
from warden.writes.links import after_rename
from warden.writes.model import Entry, FileChange, Source


class Renames:
    def __init__(
        self,
        server: Server,
        handles: dict[int, Handle],
        tree: Tree,
        guards: Guards,
        drafts: Drafts,
        overwrites: Overwrites,
        moves: Moves,
        discards: Discards,
    ) -> None:
        self._handles = handles
        self._overwrites = overwrites
        self._moves = moves
        self._discards = discards
        self._tree = tree
        self._guards = guards
        self._vault = guards.vault
        self._drafts = drafts
        self._folders = FolderMoves(server, tree, guards, drafts.turn)
        server.handlers |= {wire.RENAME: self._rename, wire.RENAME2: self._rename_with_flags}

    def _rename(self, number: int, request: memoryview) -> bytes:
        (target,) = wire.U64.unpack_from(request, wire.BODY)
        return self._move(number, target, wire.names(request, wire.BODY + 8), replace=True)

    def _rename_with_flags(self, number: int, request: memoryview) -> bytes:
        target, flags = wire.RENAME2_IN.unpack_from(request, wire.BODY)
        if flags & ~wire.RENAME_NOREPLACE:
            raise OSError(errno.EINVAL, "no exchange and no whiteout")
        return self._move(
            number, target, wire.names(request, wire.BODY + wire.RENAME2_IN.size), replace=False
        )

    def _move(self, source: int, target: int, names: list[str], *, replace: bool) -> bytes:
        parents = self._tree.folder(source), self._tree.folder(target)
        node = parents[0].children.get(names[0])
        if node is not None:
            self._drafts.commit(node)
            self._overwrites.restore(node)
            self._drafts.expire_bytecode(node)
        with self._drafts.turn:
            old, new = End(self._tree, parents[0], names[0]), End(self._tree, parents[1], names[1])
            return self._move_judged(node, old, new, replace=replace)

    def _move_judged(self, node: Node | None, old: End, new: End, *, replace: bool) -> bytes:
        if old.status is None:
            raise FileNotFoundError(errno.ENOENT, "gone")
        if new.status is not None and not replace:
            raise FileExistsError(errno.EEXIST, "in the way")
        if new.status is not None and os.path.samestat(old.status, new.status):
            # Two names of one file: nothing is to happen, but the kernel would drop the old name.
            self._guards.permit_writing(new.path)
            return b""
        if node is not None:
            self._release_replaced(node)
        self._guards.admit("leave", old.parent, old.name)
        self._guards.admit("arrive", new.parent, new.name, self._tree.real_path(old.parent, old.name))
        recorder = self._guards.recorder_for(old.parent, old.name)
        if (
            recorder
            and self._guards.recorder_for(new.parent, new.name)
            and not stat.S_ISDIR(old.status.st_mode)
        ):
            self._guards.record(partial(recorder.before_rename, old.path, new.path))  # It can still wait.
        content: bytes | None = None
        patches: list[Patch] = []
        if stat.S_ISDIR(old.status.st_mode):
            self._folders.prepare(old, new, self._change(old, new, old.status))
        else:
            content, patches = self._judge_file(old, new, old.status)
        origins = self._guards.origins
        with (
            self._discards.removing(new.path, self._entry(new, new.status) if new.status else None),
            origins.renaming(old.path, new.path, restored=content is not None or bool(patches)),
        ):
            if patches:
                origins.before_patching(old.path, patches)
                origins.before_patching(new.path, patches)
                if recorder:
                    recorder.before_write(old.path)
                patch_at(old.folder, old.name, old.status.st_ino, patches)
                if recorder:
                    recorder.after(old.path)
            self._carry_out(old, new, content)
        self._guards.done(new.parent, new.name)
        self._guards.done(old.parent, old.name)
        if replaced := new.parent.children.get(new.name):
            self._tree.detach(replaced)
        if node is not None:
            for moved in self._tree.move(node, new.parent, new.name):
                moved.special = stat.S_ISREG(moved.signature[0]) and self._vault.is_special(moved.path)
            if stat.S_ISREG(old.status.st_mode):
                if content is not None or patches:
                    follow(node, new.folder)
                elif node.signature == files.signature(old.status):
                    now = os.stat(new.name, dir_fd=new.folder, follow_symlinks=False)
                    if files.signature(now)[:4] == node.signature[:4]:
                        node.signature = node.own = files.signature(now)
                if not any(handle.writing for handle in node.handles):
                    with contextlib.suppress(Wait):  # A large copy was looked into when it was closed.
                        self._moves.written(node)
        return b""

    def _release_replaced(self, top: Node) -> None:
        """An open file that was replaced outside just now is not the one judged: it keeps its rules."""
        for node in self._open_in(top):
            with contextlib.suppress(OSError):
                folder, name = self._tree.locate_node(node)
                there = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if os.path.samestat(there, os.fstat(node.handles[0].descriptor)):
                    continue
            self._tree.detach(node)
        if top.parent is None:
            raise stale()

    def _open_in(self, top: Node) -> list[Node]:
        if not isinstance(top, Folder):
            return [top] if top.handles else []
        nodes = {handle.node for handle in self._handles.values()}
        return [node for node in nodes if node.parent is not None and node.path.startswith(top.prefix)]

    def _carry_out(self, old: End, new: End, content: bytes | None) -> None:
        assert old.status is not None
        leaving = self._guards.recorder_for(old.parent, old.name)
        arriving = self._guards.recorder_for(new.parent, new.name)
        if leaving and arriving:
            leaving.before_rename(old.path, new.path)
        elif (leaving or arriving) and stat.S_ISDIR(old.status.st_mode):
            raise OSError(errno.EXDEV, "a folder moves between a route and the real tree by copying")
        else:
            if leaving:
                leaving.before_remove(old.path)
            if arriving:
                (arriving.before_remove if new.status else arriving.before_write)(new.path)
        if content is None:
            os.rename(old.name, new.name, src_dir_fd=old.folder, dst_dir_fd=new.folder)
        else:
            times = old.status.st_atime_ns, old.status.st_mtime_ns
            with files.replacing_at(new.folder, new.name, stat.S_IMODE(old.status.st_mode), times) as file:
                file.write(content)
            os.unlink(old.name, dir_fd=old.folder)

    def _entry(self, end: End, status: os.stat_result) -> Entry:
        return self._guards.entry(end.folder, end.name, end.path, status)

    def _change(self, old: End, new: End, status: os.stat_result) -> FileChange:
        entry = self._entry(old, status)
        return FileChange(
            path=new.path,
            before=self._entry(new, new.status) if new.status else None,
            after=entry,
            source=Source(old.path, entry, "moved"),
            place=(self._guards.place_of_file if entry.kind == "file" else self._guards.place_of)(new.path),
        )

    def _judge_file(self, old: End, new: End, status: os.stat_result) -> tuple[bytes | None, list[Patch]]:
        """The bytes to write at the new path, or None and the patches with which the inode moves there."""
        guards = self._guards
        verdict = guards.settle(
            guards.check(self._change(old, new, status), after_rename(old.path, new.path))
        )
        guards.preserve(verdict)
        crosses = os.fstat(old.folder).st_dev != os.fstat(new.folder).st_dev and bool(
            self._tree.source(old.parent, old.name) or self._tree.source(new.parent, new.name)
        )
        if verdict.data is None:
            if crosses and (verdict.patches or status.st_size > MAX_PARSED):
                raise OSError(errno.EXDEV, "a large file moves to another file system by copying")
            return guards.read_whole(old.folder, old.name, old.path) if crosses else None, verdict.patches
        if verdict.fresh or crosses or verdict.data != guards.read_whole(old.folder, old.name, old.path):
            return verdict.data, []
        return None, []
