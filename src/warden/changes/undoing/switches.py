"""Which branch a change to a file belongs to, once someone else has used git too.

Undo must not leave one branch checked out with the files of another, nor drop a branch that has the only
copy of the user's work.
"""

import contextlib
import os

from warden import git
from warden.changes.change import Node, is_a, parents
from warden.changes.ref_moves import BRANCH
from warden.changes.spans import Span
from warden.changes.tree import chunks, open_file
from warden.changes.undoing.rewind import Course, Rewind
from warden.git import GitError, Repository, objects, trees

_SWEPT = "it has work that was not committed before; to take it back, switch to it and undo again"


class Switches:
    """`spans` are those of the work tree's files."""

    def __init__(
        self, root: str, session: str, checkout: Repository, rewind: Rewind, spans: list[Span]
    ) -> None:
        self._session, self._checkout, self._rewind, self._spans = session, checkout, rewind, spans
        self._prefix = (checkout.top + "/")[len(root) + 1 :]
        self._trees: dict[str, dict[str, str]] = {"": {}}
        self._first = {span.path: span for span in reversed(spans) if not span.moved_from}

    def came_with_a_switch(self) -> set[int]:
        """The spans of a switch that stays. An edit that it discarded still comes back."""
        head, found = self._rewind.courses.get((self._checkout.folder, "HEAD")), set[int]()
        starts = {c.moves[0].old for c in self._rewind.courses.values() if c.name.startswith(BRANCH)}
        for move in head.moves[: head.staying] if head else ():
            if move.old_tip and move.tip:
                with contextlib.suppress(GitError, OSError):
                    paths = self._differing(move.old_tip, move.tip)
                    safe = {path for path in paths if self._was_committed(path, {move.old_tip, *starts})}
                    found |= self._spans_of(safe, move.last_span)
        return found

    def leave_other_branches(self) -> set[int]:
        """The spans that the program committed to a branch from which someone else has switched away.

        Their changes go with that branch. It stays if it took up work that is not the program's.
        """
        found: set[int] = set()
        for course in self._rewind.courses.values():
            with contextlib.suppress(GitError, OSError):
                if self._was_left(course):
                    made = [move for move in course.going if move.is_checked_out and move.old and move.new]
                    paths = self._differing(made[0].old, course.now) if made else set()
                    if any(self._is_swept_up(path, made[0].old, course.now) for path in paths):
                        course.keep(len(course.moves), _SWEPT)
                    found |= self._spans_of(paths, made[-1].last_span if made else 0)
        return found

    def _was_left(self, course: Course) -> bool:
        """Whether what is checked out lacks the branch's commits, and not by the program's doing."""
        folder = self._checkout.folder
        if not (course.name.startswith(BRANCH) and course.going and course.now):
            return False
        head = self._rewind.courses.get((folder, "HEAD"))
        if course.name in (head.values if head else {self._rewind.head_after(folder)}):
            return False
        if head and any(move.old == course.name for move in head.moves):
            return False
        request = objects.lines([course.now, *(f"^{tip}" for tip in self._rewind.tips_passed(folder) - {""})])
        return bool(git.run(self._checkout, "rev-list", "-n1", "--ignore-missing", "--stdin", input=request))

    def _is_swept_up(self, path: str, start: str, end: str) -> bool:
        if path not in self._first:
            is_moved = any(span.moved_from and path.startswith(f"{span.path}/") for span in self._spans)
            return path in self._tree(end) and not is_moved
        return not self._was_committed(path, {start})

    def _was_committed(self, path: str, tips: set[str]) -> bool:
        """Whether the program found nothing at the path but what one of these commits has."""
        before = span.before if (span := self._first.get(path)) else None
        ids = {id for tip in tips if (id := self._tree(tip).get(path))}
        return before is None or any(id == _id_of(self._session, before, id) for id in ids)

    def _spans_of(self, paths: set[str], last: int) -> set[int]:
        folders = {parent for path in paths for parent in parents(path)}
        return {
            span.id
            for span in self._spans
            if span.id <= last
            and (span.path in paths or (span.path in folders and is_a(span.before or span.after, "folder")))
        }

    def _differing(self, one: str, other: str) -> set[str]:
        return {path for path, _ in self._tree(one).items() ^ self._tree(other).items()}

    def _tree(self, tip: str) -> dict[str, str]:
        if tip not in self._trees:
            entries = trees.entries(self._checkout, tip)
            self._trees[tip] = {self._prefix + os.fsdecode(entry.path): entry.id for entry in entries}
        return self._trees[tip]


def _id_of(session: str, node: Node, like: str) -> str:
    if node.kind == "link":
        return objects.id_of("blob", os.fsencode(node.target), like)
    with contextlib.suppress(OSError):
        if node.source:
            with open_file(f"{session}/{node.source}") as file:
                return objects.id_of_pieces("blob", chunks(file), node.size, like)
    return ""
