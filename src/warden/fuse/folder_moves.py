"""Judges all that a folder carries along when it is renamed.

A small folder is judged at once. A large one is judged in another thread, and is held from then until it has
moved, so that what moves is what was judged. Nothing is held while the user is asked, so a question is
followed by a new judgement. Where it can, the caller waits with the parent folders unlocked: see `retries`.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from functools import partial

from warden.base.errors import WardenError
from warden.fuse.guards import Guards
from warden.fuse.holds import Hold
from warden.fuse.nodes import MAX_DEPTH, Folder, Tree, stale
from warden.fuse.pacing import Pace
from warden.fuse.rename_lock import Turn
from warden.fuse.retries import Attempts, Retry
from warden.fuse.server import Server, Wait
from warden.policy.action import Action
from warden.writes.links import after_rename
from warden.writes.model import FREE, FileChange, Source, Verdict

_SMALL = 200  # Entries that take a few milliseconds to judge.
_ENTRY_BYTES = 2048  # Searching this much takes about as long as judging an entry.
_MOST_ROUNDS = 4
_MOST_RETRIES = 16  # At a time, since each has a thread.
_KEY = "folder move"


class End:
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


class _Progress:
    """Of one request to move a large folder."""

    def __init__(self) -> None:
        self.rounds = 0
        self.questions: dict[Action, None] = {}
        self.granted: set[Action] = set()
        self.error: Exception | None = None
        self.judged: object = None  # Which move may be made, for as long as its folder is held.


class FolderMoves:
    def __init__(self, server: Server, tree: Tree, guards: Guards, turn: Turn) -> None:
        self._server = server
        self._tree = tree
        self._guards = guards
        self._turn = turn
        self._attempts = Attempts(server)
        self._retries: dict[Retry, _Progress] = {}

    def prepare(self, old: End, new: End, top: FileChange) -> None:
        """Return only if the folder may move now. `top` is the change of its own name."""
        progress: _Progress | None = self._server.results.get(_KEY) or self._from_first_attempt()
        if progress is None and _is_small(old.folder, old.name):
            guards = self._guards
            verdicts = [guards.settle(each) for each in self._verdicts(old.folder, old, top, _go_on)]
            _require_empty(new)
            for verdict in verdicts:
                guards.preserve(verdict)
            guards.origins.carry_folder(old.path, new.path, _go_on, _go_on)
            return
        # What earlier waits have settled for this request would be lost with it.
        is_new = self._attempts.is_first() and progress is None and not self._server.results
        may_unlock = is_new and len(self._retries) < _MOST_RETRIES
        progress = progress or _Progress()
        assert old.status is not None
        move = old.path, new.path, old.status.st_ino
        if progress.error:
            raise progress.error
        if progress.judged == move:
            return
        moved = old.parent.children.get(old.name)
        locked = (new.parent.id, moved.id) if moved else (new.parent.id,)
        if progress.questions:
            raise Wait(_KEY, partial(self._ask, progress), locked=locked)
        progress.rounds += 1
        if progress.rounds > _MOST_ROUNDS:
            raise OSError(errno.EBUSY, "it is another move after each question")
        _require_empty(new)
        raise self._in_background(progress, move, old, new, top, () if may_unlock else locked)

    def _from_first_attempt(self) -> _Progress | None:
        unique = self._server.unique()
        return next((progress for each, progress in self._retries.items() if each.hold.owner == unique), None)

    def _in_background(
        self, progress: _Progress, move: object, old: End, new: End, top: FileChange, locked: tuple[int, ...]
    ) -> Exception:
        """What ends this attempt. With no folder to stay `locked`, the kernel is to make another."""
        holds = self._guards.holds
        with contextlib.ExitStack() as held:
            above = os.dup(old.folder)  # The serving thread may close its own at any time.
            held.callback(os.close, above)
            hold = holds.take(*(self._tree.real_path(end.parent, end.name) for end in (old, new)))
            held.callback(holds.release, hold)
            held.enter_context(self._turn)
            held.callback(setattr, progress, "judged", None)
            undo = held.pop_all()
        pace = Pace(self._server)

        def step() -> None:
            if waiter.is_abandoned:
                raise OSError(errno.EINTR, "nobody waits for the move")
            pace()

        def job() -> _Progress:
            try:
                if self._judge(progress, above, old, top, hold, step):
                    progress.judged = move
            except (OSError, WardenError) as error:
                progress.error = error
            return progress

        waiter: Wait | Retry
        if locked:
            waiter = Wait(_KEY, job, locked=locked, then=undo.close)
            return waiter
        waiter = Retry(self._server, holds, hold, old.parent, old.name, new.parent)
        self._retries[waiter] = progress
        undo.callback(self._retries.pop, waiter)
        waiter.start(job, undo.close)
        return stale()

    def _judge(
        self, progress: _Progress, above: int, old: End, top: FileChange, hold: Hold, step: Callable[[], None]
    ) -> bool:
        """False if there are questions to settle first."""
        verdicts = []
        for verdict in self._verdicts(above, old, top, step):
            verdicts.append(verdict)
            for objection in verdict.objections:
                if objection.decision.verdict == "deny":
                    progress.questions = {objection.action: None}
                    return False
                if objection.action not in progress.granted:
                    progress.questions[objection.action] = None
        if progress.questions:
            return False
        for verdict in verdicts:
            step()
            with self._server.lock:
                self._guards.preserve(verdict)

        def hold_git() -> None:
            with self._server.lock:
                hold.covers_git = True

        self._guards.origins.carry_folder(old.path, top.path, step, hold_git)
        return True

    def _ask(self, progress: _Progress) -> _Progress:
        questions, progress.questions = progress.questions, {}
        for action in questions:
            decision = self._guards.gate.settle(action)
            if decision.verdict != "allow":
                progress.error = OSError(errno.EACCES, decision.reason)
                break
            progress.granted.add(action)
        return progress

    def _verdicts(self, above: int, old: End, top: FileChange, step: Callable[[], None]) -> Iterator[Verdict]:
        """Those that set any terms."""
        landed = after_rename(old.path, top.path)
        for change in self._changes(above, old, top):
            step()
            verdict = self._guards.check(change, landed)
            if verdict.fresh:  # No file in it can be given a new inode. On EXDEV, `mv` copies.
                raise OSError(errno.EXDEV, "files come under a guard by copying")
            if verdict is not FREE:
                yield verdict

    def _changes(self, above: int, old: End, top: FileChange) -> Iterator[FileChange]:
        yield top
        for relative, folder, name, status in _walk(above, old.name, ""):
            entry = self._guards.entry(folder, name, old.path + relative, status)
            source = Source(old.path + relative, entry, "carried")
            yield FileChange(
                path=top.path + relative, before=None, after=entry, source=source, place=top.place
            )


def _go_on() -> None:
    """On the serving thread nothing else happens meanwhile."""


def _is_small(above: int, name: str) -> bool:
    work = 0
    try:
        for *_, status in _walk(above, name, ""):
            work += 1 + (status.st_size // _ENTRY_BYTES if stat.S_ISREG(status.st_mode) else 0)
            if work > _SMALL:
                return False
    except OSError:  # The judgement ends there too, or with a refusal before that.
        pass
    return True


def _require_empty(new: End) -> None:
    """The origins of what is in the way must not be touched for a move that cannot be made."""
    if new.status is not None and any(_walk(new.folder, new.name, "")):
        raise OSError(errno.ENOTEMPTY, "in the way")


def _walk(above: int, name: str, relative: str) -> Iterator[tuple[str, int, str, os.stat_result]]:
    """Everything below a folder. Unlike os.fwalk, it fails on a folder that it cannot read."""
    if relative.count("/") > MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, "nested too deep")
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
    try:
        with os.scandir(folder) as children:
            for child in children:
                try:
                    status = child.stat(follow_symlinks=False)
                except FileNotFoundError:  # Deleted outside, or a temporary file of Warden's.
                    continue
                yield f"{relative}/{child.name}", folder, child.name, status
                if stat.S_ISDIR(status.st_mode):
                    yield from _walk(folder, child.name, f"{relative}/{child.name}")
    finally:
        os.close(folder)
