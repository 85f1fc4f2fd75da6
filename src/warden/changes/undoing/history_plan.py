"""What undo does with one repository's refs and indexes.

Their values decide. If putting the files back comes to the same, that is done, which restores the reflogs
too. Otherwise the files stay, and git makes the updates.
"""

import os
import re
from collections.abc import Iterator

from warden import git
from warden.base.folders import within
from warden.changes import store
from warden.changes.change import is_a
from warden.changes.ref_moves import BRANCH, INDEX, STASH, Past, RefMove, Staging
from warden.changes.spans import Span
from warden.changes.store import Record
from warden.changes.undoing import commit_names, rehearsal, restaging
from warden.changes.undoing.reversal import Reversal
from warden.changes.undoing.rewind import Rewind
from warden.changes.undoing.switches import Switches
from warden.git import GitError, Repository, objects, refs
from warden.git.paths import git_folder_of
from warden.history.staging import UNFINISHED

_HISTORY = r"(?i:HEAD)|packed-refs|shallow|(?:refs|logs)/.+"
_INDEX = r"index|sharedindex\.\w+"
_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "sequencer")
_UNFINISHED = "a merge or rebase is in progress, so its branches stay; finish or abort it, and try again"
_BROKEN_INTO = "that would leave half of a merge or rebase, so its branches stay"


class HistoryPlan:
    """`then` is the repository as its files would be if the `spans` went back. It is not used later."""

    def __init__(
        self,
        record: Record,
        real: Repository,
        then: Repository,
        past: Past,
        spans: list[Span],
        reversal: Reversal,
    ) -> None:
        self._root, self._real, self._reversal = record.root, real, reversal
        self._index_moves = [move for move in past.moves if move.name == INDEX]
        env = objects.as_alternate(then)
        self._files = [(*self._place(span), span) for span in spans]
        self._checkouts, elsewhere, self._held = self._sort_checkouts()
        self._rewind = Rewind(real, record.id, past, self._checkouts, elsewhere, env)
        own = [span for span in reversal.spans if git_folder_of(span.path) is None]
        self.switched: set[int] = (
            set()
        )  # The spans whose files stay as the branch that is checked out has them.
        for checkout in map(git.repository_of, self._checkouts):
            switches = Switches(self._root, store.folder_of(record), checkout, self._rewind, own)
            self.switched |= switches.came_with_a_switch() | switches.leave_other_branches()
        self.renames = [(new, old) for old, new in past.renames]
        self.obstacle = next(filter(None, map(self._obstacle_in, self._checkouts)), "")
        self.stagings: list[Staging] = []
        if self.obstacle:
            self._rewind.keep_all("a merge or rebase is in the way")
            self.renames = []
        for checkout in map(git.repository_of, () if self.obstacle else self._checkouts):
            stagings = [each for each in past.stagings if each.folder == checkout.folder]
            stagings += restaging.recorded(checkout, store.folder_of(record), past.moves)
            if staging := restaging.taken_back(checkout, self._rewind, stagings, env):
                self.stagings.append(staging)
        self._by_files = not self.obstacle and self._do_files_agree(then)
        self._left = {span.id for span in spans if reversal.left.get(span.id)}
        is_own = not within(real.top, self._root) or real.top == self._root
        self._where = "" if is_own else f"{real.top[len(self._root) + 1 :]}: "
        self._notes = list(commit_names.of_refs(real, self._rewind, self._where, env))

    @property
    def notes(self) -> list[commit_names.Note]:
        files = [commit_names.Note("leave", f"{self._where}the files of the branch that is checked out")]
        return [
            *self._notes,
            *(files if self.switched else ()),
            *commit_names.of_stashes(self._rewind, self._where),
        ]

    def staying(self) -> set[int]:
        """The moves that are left. A later undo may get further, and then needs those of the index too."""
        left = [move for course in self._rewind.courses.values() for move in course.moves[: course.staying]]
        has_commits = any(move.is_checked_out for move in left)
        return {move.id for move in (*left, *(self._index_moves if has_commits else ()))}

    def keep_stashes(self) -> None:
        """A stash may hold the only copy of what was in a file that cannot go back."""
        for course in self._rewind.courses.values():
            if course.name.startswith(STASH) and course.now and not course.target:
                course.keep(len(course.moves), "it may hold an earlier version of a file that is left alone")
                self._by_files = False

    def moves(self) -> Iterator[RefMove]:
        """Stashes go from the top, and come back in the reverse order of their going."""
        places = {STASH + line: place for place, line in enumerate(refs.stashes(self._real.common))}
        heads = set(map(self._rewind.head_after, self._checkouts))
        due = [course for course in self._rewind.courses.values() if course.target != course.now]
        due.reverse()
        for course in sorted(due, key=lambda course: -places.get(course.name, -1)):
            move = RefMove(course.folder, course.name, course.now, course.target)
            move.is_checked_out, move.place = (
                course.name in heads,
                places.get(course.name, course.going[0].place),
            )
            move.tip = self._rewind.tip_after(course.folder) if course.name == "HEAD" else ""
            yield move

    def held(self) -> list[int]:
        """The spans whose files stay. A deleted branch gets its reflog back in any case."""
        stuck = {folder for folder, name, span in self._files if name == "index" and span.id in self._left}
        ids = list(self._held)
        for folder, name, span in self._files:
            if name.partition("/")[0] in UNFINISHED:
                is_held = bool(self.obstacle)
            elif is_a(span.before or span.after, "folder") or folder not in (
                self._real.common,
                *self._checkouts,
            ):
                is_held = False
            elif re.fullmatch(_INDEX, name):
                is_held = not self._by_files or folder in stuck
            else:
                is_history = bool(re.fullmatch(_HISTORY, name))
                is_held = is_history and not (self._by_files or self._is_log_of_returning(name, span))
            if is_held:
                ids.append(span.id)
        return ids

    def _is_log_of_returning(self, name: str, span: Span) -> bool:
        course = self._rewind.branch(name.removeprefix("logs/")) if name.startswith("logs/") else None
        return bool(course and course.target and not course.now and span.id not in self._left)

    def _place(self, span: Span) -> tuple[str, str]:
        """The git folder of a span's file, and its name in there."""
        name = f"{self._root}/{span.path}"[len(self._real.common) + 1 :]
        linked = re.fullmatch(r"(worktrees/[^/]+)/?(.*)", name, re.DOTALL)
        return (f"{self._real.common}/{linked[1]}", linked[2]) if linked else (self._real.common, name)

    def _sort_checkouts(self) -> tuple[list[str], list[str], list[int]]:
        """Those whose files go back, the others, and the spans of new worktrees that someone has used."""
        own, elsewhere, held = [], [], []
        for folder in refs.checkouts(self._real.common):
            files = [(name, span) for at, name, span in self._files if at == folder]
            if any(not name and span.before is None for name, span in files):
                if not any(self._reversal.left.get(span.id) for name, span in files if name != "index"):
                    continue
                held += [span.id for _, span in files]
                elsewhere.append(folder)
            elif (top := git.repository_of(folder).top) == folder and folder != self._real.common:
                continue  # Its work tree is gone.
            elif within(top, self._root):
                own.append(folder)
            elif top != folder:
                elsewhere.append(folder)
        return own, elsewhere, held

    def _obstacle_in(self, folder: str) -> str:
        """A merge or rebase goes back with its refs, or stays with them."""
        now = {name for name in _IN_PROGRESS if os.path.lexists(f"{folder}/{name}")}
        after = {name for name in _IN_PROGRESS if self._will_exist(f"{folder}/{name}")}
        if not (now or after):
            return ""
        courses = [c for c in self._rewind.courses.values() if c.name == "HEAD" or c.name.startswith(BRANCH)]
        state = [
            span for at, name, span in self._files if at == folder and name.partition("/")[0] in _IN_PROGRESS
        ]
        if now == after and not any(span.id in self._reversal.undone for span in state):
            is_in_the_way = bool(state) or any(course.target != course.now for course in courses)
        else:
            involved = {"HEAD", self._rewind.head_after(folder), refs.value_of(folder, "HEAD")}
            is_in_the_way = any(span.id not in self._reversal.undone for span in state) or any(
                course.staying for course in courses if course.name in involved
            )
        return (_UNFINISHED if now else _BROKEN_INTO) if is_in_the_way else ""

    def _will_exist(self, path: str) -> bool:
        if any(path in pair for pair in self.renames):
            return any(new == path for _, new in self.renames)
        if within(path, self._root):
            return self._reversal.arrangement.at(path[len(self._root) + 1 :]).now is not None
        return os.path.lexists(path)

    def _do_files_agree(self, then: Repository) -> bool:
        history = [span for _, name, span in self._files if re.fullmatch(_HISTORY, name)]
        if any(span.id not in self._reversal.undone for span in history):
            return False
        stashes = {line.split()[0] for line in refs.stashes(self._real.common)}
        for course in self._rewind.courses.values():
            if course.staying:
                return False
            if course.name.startswith(STASH):
                stashes = stashes - {course.now} | {course.target} - {""}
            elif (
                course.folder == self._real.common
                and refs.value_of(then.folder, course.name) != course.target
            ):
                return False
        if refs.value_of(then.folder, "refs/stash") not in (stashes or {""}):
            return False
        try:
            rehearsal.require_whole(self._real, then, with_index=True)
        except GitError:
            return False
        return True
