"""Prepares the files of an undo or a redo on a disk that has no room for them. See `fills.py`."""

import contextlib
import errno
import os
from collections.abc import Mapping

from msgspec.structs import replace

from warden.changes import disk_use, room, store
from warden.changes.change import Node, is_a, look
from warden.changes.fills import Fill
from warden.changes.new_files import Content, NewFiles
from warden.changes.record import Record
from warden.changes.spans import Ranges, joined
from warden.changes.steps import Step
from warden.changes.tree import Tree, copy_range, flush, new_file, open_file, set_attributes
from warden.changes.versions import SameFile, Version

_FOR_A_STEP = 8 << 10  # A new folder's block, and one for the folder around it.


class TightFiles(NewFiles):
    """What does not fit is left to a `Fill`, and what a redo would need is kept only if it fits."""

    def __init__(self, tree: Tree, session: str, kept: str, scratch: str, steps: list[Step]) -> None:
        super().__init__(tree, session, kept, scratch, steps)
        self.fills: list[Fill] = []
        self._borrowed: list[Fill] = []
        self._growth = 0  # Of the project, by the fills.
        self._is_apart = not scratch.startswith(session)
        self._crowding = _crowding(tree, steps)

    def keep_ends(self) -> list[Fill]:
        """The reserve is of no use on the project's own disk, so room comes from files that are about to go.

        Gives the fills with which a roll-back writes their ends again.
        """
        wanted = _FOR_A_STEP * (len(self._steps) + 16) - room.free(self._tree.root)
        going = [(step.path, step.before) for step in self._steps if step.do == "take" and step.before]
        for path, node in sorted(going, key=lambda each: each[1].size, reverse=True):
            if wanted > 0 and node.size and (status := self._tree.status(path)) and status.st_nlink == 1:
                start, source = max(0, node.size - wanted), f"{self._kept}/{len(self._borrowed)}.end"
                if self._saved(path, source, node, [(start, node.size)]):
                    self._borrowed.append(Fill(path, status.st_ino, node, node, [(source, start, node.size)]))
                    wanted -= node.size - start
        flush([f"{self._session}/{fill.pieces[0][0]}" for fill in self._borrowed])
        return self._borrowed

    def prepare(self, number: int, contents: Mapping[str, Content]) -> None:
        step, new = self._steps[number], f"{self._scratch}/new-{number}"
        content = contents.get(step.path) if step.do == "put" else None
        can_wait = isinstance(content, Version) and content.node.kind == "file"
        if not (can_wait and self._borrowed):
            try:
                super().prepare(number, contents)
                if isinstance(content, SameFile) and step.after:  # Its bytes may be yet to come.
                    step.after = replace(step.after, source="", digest="")
                return
            except OSError as error:
                if not (can_wait and room.is_lacking(error)):
                    raise
            with contextlib.suppress(FileNotFoundError):
                os.unlink(new)
        elif step.before:
            self._note_original(number, step, step.before)
        assert isinstance(content, Version) and step.after
        node = replace(self._timed(step.path, step.after), source="", digest="")
        status = self._tree.status(step.path)
        in_project = {p.source for p in content.parts if isinstance(p.source, str) and p.source[0] != "/"}
        if not in_project:
            self._fill_later(number, step, content, node, new)
        elif in_project == {step.path} and step.before and status and status.st_nlink == 1:
            if SameFile(step.path, False) in contents.values():
                raise _no_room()
            self._patch_later(number, step, content, node, status)
        else:
            raise _no_room()

    def finish(self) -> None:
        room.release()  # The rest of it is for the records.
        super().finish()

    def unkept(self, *, frees: bool) -> list[int]:
        """The steps whose file found no room and, if this `frees` room, those whose file fills the disk."""
        found = []
        for number, step in enumerate(self._steps):
            if step.do in ("take", "put", "patch") and is_a(step.before, "file"):
                is_copied = self._is_apart or step.do == "patch"
                is_lost = is_copied and not os.path.exists(f"{self._session}/{self._kept}/{number}")
                if is_lost or (frees and not self._is_apart and step.path in self._crowding):
                    found.append(number)
        return found

    def require_room(self, unkept: list[int]) -> None:
        """A fill must not fail. The files that leave the project's disk do so before the first one."""
        leaving = self._steps if self._is_apart else (self._steps[number] for number in unkept)
        statuses = filter(None, (self._tree.status(s.path) for s in leaving if s.do in ("take", "put")))
        gain = sum(disk_use.of_file(status) for status in statuses if status.st_nlink == 1)
        if self._growth > room.free(self._tree.root) + gain:
            raise _no_room()

    def _note_original(self, number: int, step: Step, before: Node) -> None:
        copy = f"{self._session}/{self._kept}/{number}"
        try:
            super()._note_original(number, step, before)
            for source, start, end in (p for f in self._borrowed if f.path == step.path for p in f.pieces):
                os.chmod(copy, 0o600)
                with open_file(f"{self._session}/{source}") as piece, open(copy, "r+b", 0) as file:
                    copy_range(piece.fileno(), file.fileno(), start, end)
        except OSError as error:
            if not room.is_lacking(error):
                raise
            with contextlib.suppress(FileNotFoundError):
                os.unlink(copy)

    def _fill_later(self, number: int, step: Step, version: Version, node: Node, new: str) -> None:
        """A file that is all hole takes its place first."""
        with new_file(new, node) as file:
            file.truncate(node.size)
        set_attributes(node, new)
        if step.before:
            self._keep_owner(step.path, new)
        pieces = self._pieces(number, version)
        self._growth += sum(
            disk_use.of_tree(f"{self._session}/{source}") for source in {p[0] for p in pieces}
        )
        step.after = replace(look(new) or node, attributes=node.attributes)
        self.fills.append(Fill(step.path, os.lstat(new).st_ino, step.after, step.after, pieces))

    def _patch_later(
        self, number: int, step: Step, version: Version, node: Node, now: os.stat_result
    ) -> None:
        assert step.before
        pieces, size = self._pieces(number, version), step.before.size
        self._growth += sum(max(0, end - max(start, size)) for _, start, end in pieces)
        self._growth -= max(0, now.st_blocks * 512 - node.size - _FOR_A_STEP)
        if not os.path.exists(f"{self._session}/{self._kept}/{number}"):
            step.kept = joined([(start, min(end, size)) for _, start, end in pieces] + [(node.size, size)])
            self._saved(step.path, f"{self._kept}/{number}", step.before, step.kept)
        step.do, step.after = "patch", node
        self.fills.insert(0, Fill(step.path, now.st_ino, step.before, node, pieces))  # It may free room.

    def _pieces(self, number: int, version: Version) -> list[tuple[str, int, int]]:
        pieces: list[tuple[str, int, int]] = []
        for part in version.parts:
            if isinstance(part.source, bytes):
                pieces.append((f"{self._kept}/{number}.{len(pieces)}", part.start, part.end))
                with open(f"{self._session}/{pieces[-1][0]}", "wb") as file:
                    file.write(part.source)
            elif part.source.startswith("/"):
                pieces.append((os.path.relpath(part.source, self._session), part.start, part.end))
        return pieces

    def _saved(self, path: str, source: str, node: Node, ranges: Ranges) -> bool:
        """Whether there was room to keep these ranges of the file."""
        try:
            with self._tree.open(path) as file, new_file(f"{self._session}/{source}", node) as copy:
                copy.truncate(node.size)
                for start, end in ranges:
                    copy_range(file.fileno(), copy.fileno(), start, end)
        except OSError as error:
            if not room.is_lacking(error):
                raise
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._session}/{source}")
            return False
        return True


def _crowding(tree: Tree, steps: list[Step]) -> dict[str, int]:
    """By path: the room that a step would free on a full disk, if that is much."""
    found = {}
    for step in steps if room.is_full(tree.root) else ():
        if step.do in ("take", "put") and (status := tree.status(step.path)) and status.st_nlink == 1:
            gain = disk_use.of_file(status) - (step.after.size if step.after else 0)
            if is_a(step.before, "file") and gain >= room.much(tree.root):
                found[step.path] = gain
    return found


def at_risk(record: Record, steps: list[Step]) -> dict[str, int]:
    """By path: the size of each large file that an undo is unlikely to keep for a redo."""
    session = store.folder_of(record)
    if os.stat(session).st_dev == os.stat(record.root).st_dev:
        with Tree(record.root) as tree:
            return _crowding(tree, steps)
    least = max(room.free(session), room.much(session))
    going = ((step.path, step.before) for step in steps if step.do in ("take", "put"))
    return {path: node.size for path, node in going if node and node.size > least}


def _no_room() -> OSError:
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
