"""Prepares the files that an apply, an undo or a redo is to put in place. The project stays as it is."""

import contextlib
import os
import sys
import time
from collections.abc import Mapping

from msgspec.structs import replace

from warden.base import state
from warden.changes import versions, whole
from warden.changes.change import Node, is_a, look, same
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.spans import MERGEABLE
from warden.changes.steps import Step
from warden.changes.tree import Tree, clone, digest_of, new_file, open_file, set_attributes, with_attributes
from warden.changes.versions import RETIMED, Retimed, SameFile, Version
from warden.git.paths import git_folder_of
from warden.secrets.windows import Patch, patched

# ELF, a static library, Mach-O, a Java class and WebAssembly.
_COMPILED = (b"\x7fELF", b"!<arch>\n", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
Content = bytes | list[Patch] | Version | SameFile


class NewFiles:
    """Step N's file becomes `scratch/new-N`. What it displaces is kept in the session's folder `kept`."""

    def __init__(self, tree: Tree, session: str, kept: str, scratch: str, steps: list[Step]) -> None:
        self._tree, self._session, self._kept, self._scratch, self._steps = (
            tree,
            session,
            kept,
            scratch,
            steps,
        )
        self._numbers = {step.path: number for number, step in enumerate(steps) if step.do == "put"}
        self._retimed = Retimed()
        files = [(step.path, step.after) for step in steps if step.do in ("put", "touch")]
        files += (each for step in steps for each in step.inside)
        times = sorted({node.mtime for path, node in files if node and self._is_work(path, node)})
        # They keep their order, so that what was out of date among them still is.
        self._times = {old: new for new, old in enumerate(times, time.time_ns() - len(times))}

    def _is_work(self, path: str, node: Node | None) -> bool:
        """A tool's own files keep their times, by which it tells what to make again."""
        is_a_tools = git_folder_of(path) is not None or rebuildable_folder_of(self._tree.root, path)
        return is_a(node, "file") and not is_a_tools

    def _timed(self, path: str, node: Node, source: str = "") -> Node:
        if not self._is_work(path, node) or (source and _is_compiled(source)):
            return node
        self._retimed.files.append((node.size, self._times[node.mtime], node.mtime))
        return replace(node, mtime=self._times[node.mtime])

    def prepare(self, number: int, contents: Mapping[str, Content]) -> None:
        step = self._steps[number]
        if step.do in ("take", "put", "rmdir") and step.before:
            self._note_original(number, step, step.before)
        if step.do == "touch" and step.after:
            step.after = self._timed(step.path, step.after)
        elif step.do == "move":
            step.inside = [(path, self._staged(path, node)) for path, node in step.inside]
        elif step.do == "put" and step.after:
            new = f"{self._scratch}/new-{number}"
            if step.after.kind == "link":
                self._make_link(step, step.after, new, contents.get(step.path))
            else:
                self._make(step, step.after, new, contents.get(step.path))
            if is_a(step.before, "file"):
                self._keep_owner(step.path, new)
            step.after = self._described(number, step, new)

    def finish(self) -> None:
        """By these times, an earlier session still knows its own results."""
        with contextlib.suppress(OSError):
            if self._retimed.files:
                state.write(f"{self._session}/{self._kept}/{RETIMED}", self._retimed)

    def _note_original(self, number: int, step: Step, before: Node) -> None:
        is_moved = self._scratch.startswith(self._session)
        if before.kind == "folder" or not is_moved or self._is_work(step.path, before):
            step.before = with_attributes(before, f"{self._tree.root}/{step.path}")
        if before.kind == "file" and not is_moved:
            status = self._tree.status(step.path)
            step.inode = status.st_ino if status else 0
            with self._tree.open(step.path) as file:
                clone(file, f"{self._session}/{self._kept}/{number}", before)

    def _staged(self, path: str, node: Node) -> Node:
        source = f"{self._session}/{node.source}"
        if (timed := self._timed(path, node, source)) is node:
            return node
        os.utime(source, ns=(timed.mtime, timed.mtime), follow_symlinks=False)
        return replace(timed, mtime=os.lstat(source).st_mtime_ns)

    def _make_link(self, step: Step, node: Node, new: str, content: Content | None) -> None:
        if isinstance(content, Version) and content.kept_file:
            with contextlib.suppress(OSError):
                os.link(content.kept_file, new, follow_symlinks=False)
                step.lent = os.path.relpath(content.kept_file, self._session)
                return
        os.symlink(node.target, new)

    def _make(self, step: Step, wanted: Node, new: str, content: Content | None) -> None:
        source = content.kept_file if isinstance(content, Version) else f"{self._session}/{wanted.source}"
        node = self._timed(step.path, wanted, source)
        if isinstance(content, SameFile):
            if content.is_there:
                folder, name = self._tree.at(content.path)
                os.link(name, new, src_dir_fd=folder, follow_symlinks=False)
            else:
                os.link(f"{self._scratch}/new-{self._numbers[content.path]}", new)
            return
        if isinstance(content, Version):
            if content.kept_file and _link(content.kept_file, new, node):
                step.lent = os.path.relpath(content.kept_file, self._session)
            else:
                with new_file(new, node) as file:
                    versions.write(self._tree, content, file.fileno())
            set_attributes(node, new)
        elif isinstance(content, bytes):
            with new_file(new, node) as file:
                file.write(content)
        elif content is not None:
            with open_file(_readable(source)) as staged, new_file(new, node) as file:
                file.writelines(patched(staged, content))
        elif not (_is_as_reviewed(source, wanted) and _link(source, new, node)):
            with open_file(_readable(source)) as file:
                clone(file, new, node)

    def _keep_owner(self, path: str, new: str) -> None:
        owner, status = self._tree.status(path), os.lstat(new)
        if owner and (owner.st_uid, owner.st_gid) != (status.st_uid, status.st_gid):
            with contextlib.suppress(PermissionError):
                os.chown(new, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def _described(self, number: int, step: Step, new: str) -> Node | None:
        """With a digest and, if it may have to be merged, a copy, as `results` gives a live change."""
        node = look(new)
        if node and step.before:
            node = with_attributes(node, new)
        if node and node.size <= MERGEABLE and self._is_work(step.path, node):
            with contextlib.suppress(OSError), open_file(new) as file:
                data = file.read()
                node, source = replace(node, digest=digest_of(data)), f"{self._kept}/{number}.result"
                if step.before and b"\0" not in data:
                    with open(f"{self._session}/{source}", "wb") as copy:
                        copy.write(data)
                    return replace(node, source=source)
        return node


def _is_compiled(path: str) -> bool:
    """With the present time, an old program would look as if it had been built from today's sources."""
    with contextlib.suppress(OSError), open_file(path) as file:
        return file.read(8).startswith(_COMPILED)
    return False


def _is_as_reviewed(source: str, node: Node) -> bool:
    try:
        return sys.platform == "linux" and same(look(source), node) and whole.is_bare(source)
    except OSError:
        return False


def _link(source: str, new: str, wanted: Node) -> bool:
    """A link takes no room. A file that has yet another name keeps its mode and time."""
    try:
        os.link(source, new)
    except OSError:
        return False
    if os.lstat(new).st_nlink == 2:
        with contextlib.suppress(PermissionError):
            os.chmod(new, wanted.mode)
            os.utime(new, ns=(wanted.mtime, wanted.mtime))
    return True


def _readable(source: str) -> str:
    if not os.access(source, os.R_OK):
        os.chmod(source, 0o600)
    return source
