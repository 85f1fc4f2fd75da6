"""What undo does in each git folder.

Where the refs' moves are on record, `history_plan` decides ref by ref. Elsewhere the folder's files go back
whole or not at all, since half of them could be corrupt. That is so for the reftable format, for sessions of
the first release, and for a repository that the program made, moved, removed or damaged.
"""

import glob
import os
import time
from collections.abc import Iterable

from msgspec.structs import replace

from warden import git
from warden.base.folders import tilde, within
from warden.base.spelling import fold
from warden.changes import store, versions
from warden.changes.change import Change, Node, is_a
from warden.changes.ref_moves import Past, Updates
from warden.changes.spans import Span
from warden.changes.store import Record, Rejected
from warden.changes.undoing import commit_names, rehearsal
from warden.changes.undoing.commit_names import Note
from warden.changes.undoing.history_plan import HistoryPlan
from warden.changes.undoing.holds import Holds
from warden.changes.undoing.reversal import UNSAID, Reversal
from warden.git import GitError, Repository, objects, refs
from warden.git.paths import git_folder_of

_USED_SINCE = "git has been used since, so its branches stay"
_PRUNED = "git no longer has all that it would go back to, so its branches stay"
_PATIENCE = 1.0  # Seconds to wait for a lock, which an editor's `git status` takes for a moment.
# Git rewrites these all the time, and none of them is history.
_JOTTINGS = (
    *("/fetch_head", "/orig_head", "/commit_editmsg", "/auto_merge", "/merge_msg", "/rebase_head"),
    *("/info/refs", "/gc.log", "/index", ".lock"),
)


class Repositories:
    """`spans` and `past` are what is to be taken back. After the last `holds`, the rest can be asked for."""

    def __init__(self, record: Record, spans: list[Span], past: Past) -> None:
        self._record, self._root, self._session = record, record.root, store.folder_of(record)
        self._pasts = _by_repository(record.root, self._session, past)
        known = {self._relative(common) for common in self._pasts}
        known |= {
            s.path.rpartition("/reftable/")[0] for s in spans if s.path.endswith("/reftable/tables.list")
        }
        self._spans: dict[str, list[Span]] = {self._relative(common): [] for common in self._pasts}
        for span in spans:
            if (outer := git_folder_of(span.path)) is not None:
                inner = (each for each in known if within(span.path, each) and within(each, outer))
                self._spans.setdefault(max(inner, key=len, default=outer), []).append(span)
        self._made = {
            folder
            for folder, own in self._spans.items()
            if next((span.before is None for span in own if span.path == folder), False)
        }
        replaced = {
            s.path for s in spans if s.moved_from or is_a(s.before, "folder") != is_a(s.after, "folder")
        }
        self._replaced = {folder for folder in self._spans if any(within(folder, each) for each in replaced)}
        self._plans: dict[str, HistoryPlan | None] = {}
        self._stopped: dict[str, str] = {}  # By git folder: why all of its history stays.

    def never_undone(self) -> set[int]:
        """A later commit may need any object, so none is removed from a repository that stays.

        No lock comes back either: nobody would be there to release it.
        """
        return {
            span.id
            for folder, own in self._spans.items()
            for span in own
            if (folder not in self._made and _is_object(folder, span) and span.before is None)
            or (span.path.endswith(".lock") and span.before)
        }

    def holds(self, reversal: Reversal, left: Iterable[str]) -> Holds:
        """`left` are the paths that are known to stay as a whole."""
        staying = {*left, *(reversal.paths[id] for id, why in reversal.left.items() if why)}
        has_left_files = any(git_folder_of(path) is None for path in staying)
        found: Holds = {}
        for folder, own in self._spans.items():
            if folder not in self._plans:
                self._require_unlocked(folder, reversal)
                self._plans[folder] = self._plan(folder, own, reversal)
            if plan := self._plans[folder]:
                if has_left_files:
                    plan.keep_stashes()
                held = {*plan.held(), *plan.switched}
                found[folder] = plan.obstacle or UNSAID, list(held)
                for span in (each for each in own if each.id not in held):  # Its settings, say.
                    if (cause := reversal.left.get(span.id)) and not _is_unimportant(folder, span):
                        found[span.path] = cause, [span.id]
                why = plan.obstacle
            elif why := self._why_it_stays(folder, own, reversal):
                found[folder] = why, [s.id for s in own if folder in self._made or not _is_object(folder, s)]
            if why:
                self._stopped[folder] = why
        return found

    def unimportant(self) -> set[int]:
        """The spans that count as taken back, even if they could not be."""
        return {s.id for folder, own in self._spans.items() for s in own if _is_unimportant(folder, s)}

    def done(self) -> set[int]:
        """The moves that have been dealt with, and the spans whose files were dealt with by their values."""
        going = {folder: plan for folder, plan in self._plans.items() if folder not in self._stopped}
        moves = (move for folder in going for move in self._past(folder).moves)
        plans = list(filter(None, going.values()))
        done = {move.id for move in moves if move.id} | {id for plan in plans for id in plan.held()}
        return done.difference(*(plan.staying() for plan in plans))

    @property
    def is_stopped(self) -> bool:
        return bool(self._stopped)

    def updates(self) -> Updates:
        updates = Updates()
        for plan in filter(None, self._plans.values()):
            updates.moves += (replace(each, folder=self._relative(each.folder)) for each in plan.moves())
            updates.stagings += (replace(each, folder=self._relative(each.folder)) for each in plan.stagings)
            updates.renames += ((self._relative(old), self._relative(new)) for old, new in plan.renames)
        return updates

    def notes(self) -> list[Note]:
        notes: list[Note] = []
        for folder, plan in self._plans.items():
            if plan:
                notes += plan.notes
            else:
                verb = "leave" if folder in self._stopped else "reverse"
                notes += commit_names.of_moves(self._root, self._past(folder).moves, verb, f"in {folder}")
        return notes

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")

    def _past(self, folder: str) -> Past:
        return self._pasts.get(os.path.join(self._root, folder), Past())

    def _require_unlocked(self, folder: str, reversal: Reversal) -> None:
        """A lock that an ended session left behind is nobody's, and goes with the rest."""
        common, deadline = os.path.join(self._root, folder), time.monotonic() + _PATIENCE
        own = {
            s.path for s in self._spans[folder] if s.id in reversal.undone and self._record.state != "open"
        }
        patterns = ("*.lock", "worktrees/*/*.lock", "refs/**/*.lock", "reftable/*.lock")
        while locks := [
            f"{common}/{name}"
            for pattern in patterns
            for name in glob.glob(pattern, root_dir=common, recursive=True)
            if f"{folder}/{name}" not in own
        ]:
            if time.monotonic() > deadline:
                raise Rejected(
                    f"git holds the lock {tilde(locks[0])}, so nothing was changed",
                    "try again when it has ended; if no git is running, remove that file",
                )
            time.sleep(0.05)

    def _repository(self, folder: str) -> Repository | None:
        """None if it is no repository now, or is a `.GIT` beside the `.git`."""
        path = os.path.join(self._root, folder)
        if fold(os.path.basename(path)) != ".git":
            is_there = os.path.isfile(f"{path}/HEAD") and os.path.realpath(path) == path
            return git.repository_of(path) if is_there else None
        real = git.at(os.path.dirname(path))
        is_it = real and real.common == f"{real.top}/.git"
        return real if real and is_it and objects.signature(path) == objects.signature(real.common) else None

    def _plan(self, folder: str, own: list[Span], reversal: Reversal) -> HistoryPlan | None:
        past = self._past(folder)
        if not (past.moves or past.stagings) or folder in self._replaced:
            return None
        try:
            if (real := self._repository(folder)) and rehearsal.is_readable(real):
                with rehearsal.laid_out(real, self._session, _changes(folder, own, reversal)) as then:
                    return HistoryPlan(self._record, real, then, past, own, reversal)
        except (GitError, OSError):  # The program has damaged it, which only its files can mend.
            pass
        return None

    def _why_it_stays(self, folder: str, own: list[Span], reversal: Reversal) -> str:
        """Also gives the index in the arrangement what the user has staged since."""
        if not own:
            return "git cannot read it, so its branches stay"
        history = [span.id for span in own if not _is_object(folder, span)]
        if not any(id in reversal.undone or reversal.left.get(id) for id in history):
            return ""
        if any(reversal.left.get(s.id) and not _is_unimportant(folder, s) for s in own):
            return _USED_SINCE
        if folder in self._made:
            return _USED_SINCE if reversal.arrangement.at(folder).now else ""
        try:
            self._rehearse(folder, own, reversal)
        except (GitError, OSError):
            return _PRUNED
        return ""

    def _rehearse(self, folder: str, own: list[Span], reversal: Reversal) -> None:
        if (real := self._repository(folder)) is None or not rehearsal.is_readable(real):
            return
        changes, index = _changes(folder, own, reversal), reversal.arrangement.at(f"{folder}/index")
        with rehearsal.laid_out(real, self._session, changes) as then:
            rehearsal.require_whole(real, then, with_index="index" in changes)
            if "index" in changes and index.stuck and index.was and is_a(index.was, "file"):
                paths = (f"{self._root}/{reversal.paths[id]}" for id in reversal.undone)
                reverted = {path[len(real.top) + 1 :] for path in paths if within(path, real.top)}
                content = rehearsal.index_for(real, then, reverted)
                # With the earliest time, git compares each file's content before it trusts an entry.
                node: Node = replace(index.was, size=len(content), mtime=10**9)
                index.now = versions.whole(node, content)


def _by_repository(root: str, session: str, past: Past) -> dict[str, Past]:
    """By common git folder, and with every path absolute."""
    found: dict[str, Past] = {}

    def part(folder: str) -> Past:
        above = folder.rpartition("/worktrees/")[0]  # The record of a worktree may be gone by now.
        is_gone = above and not os.path.lexists(folder) and os.path.isdir(f"{above}/objects")
        return found.setdefault(above if is_gone else refs.common_of(folder), Past(marks=past.marks))

    for move in past.moves:
        part(folder := os.path.join(root, move.folder)).moves.append(replace(move, folder=folder))
    for staging in past.stagings:
        part(folder := os.path.join(root, staging.folder)).stagings.append(replace(staging, folder=folder))
    for old, new in ((os.path.join(root, path) for path in pair) for pair in past.renames):
        folder = os.path.dirname(new if within(old, session) else old)
        part(folder).renames.append((old, new))
    return found


def _changes(folder: str, own: list[Span], reversal: Reversal) -> dict[str, Change]:
    changes = {}
    for span in reversed(own):
        if span.keeps_content:  # Git renews the time of an object that it has already. No copy is kept.
            continue
        if span.id in reversal.undone or (span.path == f"{folder}/index" and reversal.left.get(span.id)):
            changes[span.path[len(folder) + 1 :]] = Change(span.path, span.after, span.before)
    return changes


def _is_object(folder: str, span: Span) -> bool:
    return "/objects/" in span.path[len(folder) :] + "/"


def _is_unimportant(folder: str, span: Span) -> bool:
    return _is_object(folder, span) or fold(span.path).endswith(_JOTTINGS)
