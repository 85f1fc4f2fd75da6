"""Renaming. Rules go by path, so a rename must not carry anything out of their sight, or in unseen."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from warden.base import files, folders
from warden.fuse import protocol as wire
from warden.fuse.drafts import Drafts, follow
from warden.fuse.guards import Guards
from warden.fuse.names import Names
from warden.fuse.nodes import MAX_DEPTH, Folder, Node, Tree, family, stale
from warden.fuse.server import Server
from warden.policy.action import Action
from warden.policy.projectfiles import kind_below
from warden.redact.model import Refused


class _End:
    """One side of a rename."""

    def __init__(self, tree: Tree, parent: Folder, name: str) -> None:
        self.parent = parent
        self.name = name
        self.path = parent.prefix + name
        self.folder = tree.locate_for_change(parent, name)
        self.status: os.stat_result | None
        try:
            self.status = os.stat(name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            self.status = None


class Renames:
    def __init__(self, server: Server, tree: Tree, guards: Guards, names: Names, drafts: Drafts) -> None:
        self._tree = tree
        self._guards = guards
        self._vault = guards.vault
        self._names = names
        self._drafts = drafts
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
        with self._drafts.turn:
            old, new = _End(self._tree, parents[0], names[0]), _End(self._tree, parents[1], names[1])
            return self._move_judged(node, old, new, replace=replace)

    def _move_judged(self, node: Node | None, old: _End, new: _End, *, replace: bool) -> bytes:
        if old.status is None:
            raise FileNotFoundError(errno.ENOENT, "gone")
        if new.status is not None and not replace:
            raise FileExistsError(errno.EEXIST, "in the way")
        if new.status is not None and os.path.samestat(old.status, new.status):
            # Two names of one file: nothing is to happen, but the kernel would drop the old name.
            self._guards.permit_change("write", new.path)
            return b""
        if node is not None:
            self._release_replaced(node)
        self._guards.admit("leave", old.parent, old.name)
        self._guards.admit("arrive", new.parent, new.name, self._tree.real_path(old.parent, old.name))
        content = None
        if stat.S_ISDIR(old.status.st_mode):
            self._judge_folder(old, new)
        else:
            content = self._judge_file(old, new, old.status)
        self._carry_out(old, new, content)
        if replaced := new.parent.children.get(new.name):
            self._tree.detach(replaced)
        if node is not None:
            self._tree.move(node, new.parent, new.name)
            for moved in family(node):
                moved.special = stat.S_ISREG(moved.signature[0]) and self._vault.is_special(moved.path)
            if stat.S_ISREG(old.status.st_mode):
                if content is not None:
                    follow(node, new.folder)
                elif node.signature == files.signature(old.status):
                    now = os.stat(new.name, dir_fd=new.folder, follow_symlinks=False)
                    if files.signature(now)[:4] == node.signature[:4]:
                        node.signature = node.own = files.signature(now)
        self._guards.done(old.parent, old.name)
        self._guards.done(new.parent, new.name)
        return b""

    def _release_replaced(self, top: Node) -> None:
        """An open file that was replaced outside just now is not the one judged: it keeps its rules."""
        for node in [each for each in family(top) if each.handles]:
            with contextlib.suppress(OSError):
                folder, name = self._tree.locate_node(node)
                there = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if os.path.samestat(there, os.fstat(node.handles[0].descriptor)):
                    continue
            self._tree.detach(node)
        if top.parent is None:
            raise stale()

    def _carry_out(self, old: _End, new: _End, content: bytes | None) -> None:
        assert old.status is not None
        leaving = self._guards.keeper_for(old.parent, old.name)
        arriving = self._guards.keeper_for(new.parent, new.name)
        if leaving and arriving and content is None:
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
            files.replace_at(new.folder, new.name, content, stat.S_IMODE(old.status.st_mode))
            times = old.status.st_atime_ns, old.status.st_mtime_ns
            os.utime(new.name, ns=times, dir_fd=new.folder, follow_symlinks=False)
            os.unlink(old.name, dir_fd=old.folder)

    def _judge_file(self, old: _End, new: _End, status: os.stat_result) -> bytes | None:
        """The bytes to write at the new path, or None if the inode itself may move there."""
        guards, vault = self._guards, self._vault
        regular = stat.S_ISREG(status.st_mode)
        judged_old = guards.permit_change("delete", old.path, content=regular)
        judged_new = guards.permit_change("write", new.path, content=regular)
        self._names.require_visible(new.path)
        guards.require_readable(old.path, new.path)
        if new.status is not None and stat.S_ISLNK(new.status.st_mode):
            self._names.require_no_lender(new.path, new.folder, new.name)
        replaced = guards.read_if_secret(new.folder, new.name, new.path, new.status) if new.status else None
        if replaced is not None:
            guards.require_unfiltered(new.path, replaced)
        if not regular:
            guards.require_linkable(new.path)
            if stat.S_ISLNK(status.st_mode):
                self._judge_link(old.path, new.path, old.folder, old.name)
            if replaced is not None:
                vault.drop(new.path, replaced)
            return None

        redactor = vault.redactor
        secret = guards.read_if_secret(old.folder, old.name, old.path, status)
        guarded = not guards.is_free(new.path)
        crosses = os.fstat(old.folder).st_dev != os.fstat(new.folder).st_dev and bool(
            self._tree.source(old.parent, old.name) or self._tree.source(new.parent, new.name)
        )
        exposes = redactor.exempt(new.path) > redactor.exempt(old.path)
        plain = secret is None and replaced is None and not vault.remembers(new.path)
        if plain and not (guarded or judged_old or crosses or exposes):
            return None
        real = guards.read_whole(old.folder, old.name, old.path) if secret is None else secret
        if real is None:
            raise FileNotFoundError(errno.ENOENT, "gone")
        guards.require_unfiltered(old.path, real)
        before = guards.read_whole(new.folder, new.name, new.path) if judged_new else replaced
        result = vault.restored(new.path, before, real, source=old.path)
        if judged_old:
            guards.permit_content(old.path, real, None)
        if judged_new:
            guards.permit_content(new.path, before, result.data)
        vault.keep(new.path, before or b"", result.dropped)
        if secret is not None:
            vault.move_away(old.path, real)
        # A fresh inode has no other name and no other writer, so it holds what was judged.
        # Nor has it a reader, who would see unmasked what the user puts in later.
        masked_anew = vault.is_special(new.path) and not vault.is_special(old.path)
        fresh = judged_new or masked_anew or crosses or (guarded and status.st_nlink > 1)
        return result.data if fresh or result.data != real else None

    def _judge_link(self, old: str, new: str, folder: int, name: str) -> None:
        self._names.require_no_lender(old, folder, name)
        self._names.require_safe_link(new, os.readlink(name, dir_fd=folder))

    def _judge_folder(self, old: _End, new: _End) -> None:
        guards = self._guards
        guards.permit_change("delete", old.path, folder=True)
        guards.permit_change("write", new.path, folder=True)
        guards.require_not_gits(new.path)
        if kind_below(new.path) and not kind_below(old.path):  # Another session may be adding to it.
            raise _by_copying()
        for relative, folder, name, status in _walk(old.folder, old.name, ""):
            before, after = old.path + relative, new.path + relative
            is_folder, regular = stat.S_ISDIR(status.st_mode), stat.S_ISREG(status.st_mode)
            judged_old = guards.permit_change("delete", before, folder=is_folder, content=regular)
            judged_new = guards.permit_change("write", after, folder=is_folder, content=regular)
            if not (is_folder or regular):
                guards.require_linkable(after)
            if stat.S_ISLNK(status.st_mode):
                self._judge_link(before, after, folder, name)
            if not regular:
                continue
            guards.require_readable(before, after)
            if status.st_nlink > 1 and not guards.is_free(after):
                raise OSError(errno.EXDEV, "a guarded file cannot have two names")
            redactor = self._vault.redactor
            special = self._vault.is_special(before)
            by_name = special or redactor.exempt(after) > redactor.exempt(before)
            if judged_old or judged_new or by_name:
                real = guards.read_whole(folder, name, before) or b""
                guards.require_unfiltered(before, real)
                if by_name and not redactor.stays_hidden(before, after, real):
                    raise Refused(
                        f"moving {folders.tilde(old.path)} would show what {folders.tilde(before)} hides",
                        "move it outside Warden, or declare the new path under agent.redaction.files",
                    )
                if by_name:
                    self._vault.move_away(before, real)
                if judged_old:
                    guards.permit_content(before, real, None)
                if judged_new:
                    guards.permit_content(after, None, real)
            if (judged_new and not self._is_judged(before)) or (
                self._vault.is_special(after) and not special
            ):
                raise _by_copying()

    def _is_judged(self, path: str) -> bool:
        return self._guards.gate.decide(Action("view", "write", (path,))).by_content


def _by_copying() -> OSError:
    """A file that nobody judged so far may be open for writing, here or in another session. `mv` copies."""
    return OSError(errno.EXDEV, "files come under a guard by copying")


def _walk(above: int, name: str, relative: str) -> Iterator[tuple[str, int, str, os.stat_result]]:
    """Everything below a folder. Unlike os.fwalk, it fails on a folder that it cannot read."""
    if relative.count("/") > MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, "nested too deep")
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
    try:
        for child in os.listdir(folder):
            status = os.stat(child, dir_fd=folder, follow_symlinks=False)
            yield f"{relative}/{child}", folder, child, status
            if stat.S_ISDIR(status.st_mode):
                yield from _walk(folder, child, f"{relative}/{child}")
    finally:
        os.close(folder)
