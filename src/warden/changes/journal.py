"""All or nothing, for apply, undo and redo alike.

New files are prepared beside the project and the plan is made durable. Then the steps run, and one rename,
of `plan` to `done`, is the point of no return: recovery rolls back before it, and completes after it.
"""

import contextlib
import errno
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from warden.base import files, folders, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.changes import fills, room, steps, store
from warden.changes.change import look
from warden.changes.fills import Fill
from warden.changes.layout import journal_folder
from warden.changes.new_files import Content, NewFiles
from warden.changes.ref_moves import Updates
from warden.changes.steps import Step
from warden.changes.store import ChangeSet, Record, Rejected
from warden.changes.tight_files import TightFiles
from warden.changes.tree import Tree, flush, remove_tree
from warden.history.pending import Pending

Verb = Literal["apply", "undo", "redo"]
_MOST_NAMED = 5
_RETIMING = 3 * 10**9  # Nanoseconds. A file system may round a time down to two seconds.


class Plan(Struct, kw_only=True):
    version: int = 2
    verb: Verb
    record: Record
    kept: str  # Where the originals end up, below the session's folder.
    scratch: str  # The same folder if it is on the project's mount; otherwise one in the project.
    commits: Pending | None  # The refs that an apply moves too, if any.
    steps: list[Step] = []
    updates: Updates | None = None  # Those of an undo or a redo.
    retimed: int = 0  # When an apply chose the times that it gives to the staged files themselves.
    # Only on a full disk. See `tight_files.py`.
    borrowed: list[Fill] = []
    fills: list[Fill] = []
    unkept: list[int] = []  # The steps whose displaced file is not kept.


def carry_out(
    verb: Verb,
    record: Record,
    planned: list[Step],
    outcome: Callable[[str, list[Step]], ChangeSet],
    contents: Mapping[str, Content],
    commits: Pending | None,
    updates: Updates | None = None,
    *,
    is_tight: bool = False,
) -> Plan:
    """Make the steps, under the project's lock. `contents` overrides a file's source.

    `outcome` is given the folder of the originals and the prepared steps, and returns the next change set.
    `is_tight` says that a disk is full.
    """
    journal, session = journal_folder(record.project), store.folder_of(record)
    kept = f"{verb}-{os.urandom(4).hex()}"
    scratch = f"{session}/{kept}"
    if not can_move_files(record):
        scratch = f"{record.root}/{files.TEMPORARY_PREFIX}{kept}"
    plan = Plan(verb=verb, record=record, kept=kept, scratch=scratch, commits=commits, updates=updates)
    path, staged = "", f"{session}/{store.TREE}"
    is_apart = not scratch.startswith(session)

    def write_plan() -> None:
        state.write(f"{journal}/plan", plan)
        flush([journal, os.path.dirname(journal), session])

    try:
        os.mkdir(journal, 0o700)
        write_plan()
        os.mkdir(f"{session}/{kept}", 0o700)
        with Tree(record.root) as tree:
            tight = TightFiles(tree, session, kept, scratch, planned) if is_tight else None
            if tight and is_apart:
                plan.borrowed = tight.keep_ends()
                write_plan()
                fills.hollow(tree, plan.borrowed, f"{journal}/borrowed")
            if is_apart:
                os.mkdir(scratch, 0o700)
            new_files = tight or NewFiles(tree, session, kept, scratch, planned)
            if verb == "apply" and not is_apart:
                plan.retimed = time.time_ns()
                write_plan()
            plan.steps = planned
            for number, step in enumerate(planned):
                path = step.path
                new_files.prepare(number, contents)
            path = ""
            new_files.finish()
            if tight:
                plan.fills, plan.unkept = tight.fills, tight.unkept(frees=verb == "undo")
            for folder in {scratch, f"{session}/{kept}"}:
                flush([*(f"{folder}/{name}" for name in os.listdir(folder)), folder])
            flush([f"{staged}/{each}" for step in planned for each, _ in step.inside])
            store.save(record, outcome(kept, planned), journal)
            write_plan()
            if tight:
                tight.require_room(plan.unkept)
            for number, step in enumerate(plan.steps):
                path = step.path
                steps.perform(tree, scratch, staged, number, step)
        path = ""
        _flush_steps(plan)
        os.rename(f"{journal}/plan", f"{journal}/done")
    except BaseException as error:
        if not os.path.exists(f"{journal}/done"):
            with _explained(plan):
                _roll_back(journal)
        if isinstance(error, OSError):
            cause = f"{path}: {error.strerror}" if path else error.strerror
            hint = "the project is unchanged" + (
                "; `warden clean` frees room" if room.is_lacking(error) else ""
            )
            raise Rejected(f"the {verb} failed and was rolled back: {cause}", hint) from error
        raise
    with _explained(plan):
        room.with_reserve(_complete)(journal, plan)
    if verb == "apply":
        room.reserve(len(planned))
    return plan


def resume(project: str) -> None:
    """Deal with a journal that was left behind. The caller holds the project's lock."""
    journal = journal_folder(project)
    name = next((name for name in ("done", "plan") if os.path.exists(f"{journal}/{name}")), None)
    if name is None:
        remove_tree(journal)
        return
    plan = store.read(f"{journal}/{name}", Plan)
    what = f"the interrupted {plan.verb} of session {plan.record.id}"
    with _explained(plan):
        if name == "done":
            room.with_reserve(_complete)(journal, plan)
            say(f"completed {what}")
        else:
            _roll_back(journal)
            say(f"rolled back {what}", f"to try again: warden {plan.verb} {plan.record.id}")
    room.reserve(len(plan.steps))


@contextlib.contextmanager
def _explained(plan: Plan) -> Iterator[None]:
    try:
        yield
    except (OSError, WardenError) as error:
        raise WardenError(
            f"cannot finish the {plan.verb} of session {plan.record.id}: {error}",
            "put that right; the next Warden command in this project goes on from there",
        ) from None


def can_move_files(record: Record) -> bool:
    """Between the session's folder and the project. Two bind mounts of one device refuse a rename too.

    Linux says so before it looks for the file.
    """
    one, other = store.folder_of(record), record.root
    name = files.TEMPORARY_PREFIX + os.urandom(8).hex()
    try:
        os.rename(f"{one}/{name}", f"{other}/{name}")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return os.stat(one).st_dev == os.stat(other).st_dev


def _flush_steps(plan: Plan) -> None:
    touched = {os.path.dirname(f"{plan.record.root}/{step.to or step.path}") for step in plan.steps}
    flush([plan.scratch, *touched])


def _roll_back(journal: str) -> None:
    if os.path.exists(f"{journal}/plan"):
        plan = store.read(f"{journal}/plan", Plan)
        session = store.folder_of(plan.record)
        if plan.steps and not os.path.exists(f"{journal}/reversed"):
            _reverse(plan, session)
            # Once the scratch folder starts to go, the disk no longer tells which steps were made.
            os.rename(f"{journal}/{store.CHANGES}", f"{journal}/reversed")
            flush([journal])
        if plan.retimed:
            _restore_staged_times(plan, session)
        remove_tree(plan.scratch)
        flush([os.path.dirname(plan.scratch)])
        for path in fills.carry_out(plan.record.root, session, plan.borrowed, f"{journal}/borrowed"):
            say(f"{path} has been changed since, so its end, which was freed for room, is not written again")
        remove_tree(f"{session}/{plan.kept}")
        os.unlink(f"{journal}/plan")
    remove_tree(journal)


def _reverse(plan: Plan, session: str) -> None:
    with Tree(plan.record.root) as tree:
        for number, step in reversed(list(enumerate(plan.steps))):
            if not steps.reverse(tree, plan.scratch, f"{session}/{store.TREE}", number, step):
                _rescue(plan, f"{session}/{plan.kept}/{number}", step)
    _flush_steps(plan)


def _restore_staged_times(plan: Plan, session: str) -> None:
    """Or the next apply would take them for altered. One that was edited in the project has a later time."""
    restored = []
    for node in (change.after for change in store.load(plan.record).staged):
        now = look(f"{session}/{node.source}") if node and node.source else None
        if node and now and now.mtime != node.mtime and 0 <= plan.retimed - now.mtime < _RETIMING:
            restored.append(f"{session}/{node.source}")
            os.utime(restored[-1], ns=(node.mtime, node.mtime), follow_symlinks=False)
    flush(restored)


def _rescue(plan: Plan, original: str, step: Step) -> None:
    path = step.path
    if step.to:
        say(f"{step.to} could not be moved back to {path}, since something else is there now")
    elif os.path.lexists(original):
        saved = os.path.join(folders.project_state(plan.record.project), "rescued", plan.kept, path)
        folders.private(os.path.dirname(saved))
        os.rename(original, saved)
        say(f"left {path} alone: it has been changed since", f"its original is at {folders.tilde(saved)}")


def _complete(journal: str, plan: Plan) -> None:
    session = store.folder_of(plan.record)
    flush([journal])
    for name in (store.CHANGES, store.RECORD):
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{journal}/{name}", f"{session}/{name}")
    flush([session])
    if not plan.scratch.startswith(session):
        remove_tree(plan.scratch)
        flush([plan.record.root])
    _free_and_fill(journal, plan)
    if plan.commits is not None:
        from warden.changes import commits

        commits.move(plan.record, plan.commits, forward=plan.verb != "undo")
    if plan.updates:
        from warden.changes import ref_updates

        ref_updates.carry_out(plan.record.root, plan.updates, plan.verb, plan.record.id)
    for step in plan.steps:
        if step.lent:  # Or the project's file would have a second name.
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{session}/{step.lent}")
    remove_tree(journal)


def _free_and_fill(journal: str, plan: Plan) -> None:
    session = store.folder_of(plan.record)
    ends = (fill.pieces[0][0] for fill in plan.borrowed)
    for name in (*ends, *(f"{plan.kept}/{number}" for number in plan.unkept)):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{session}/{name}")
    for path in fills.carry_out(plan.record.root, session, plan.fills, f"{journal}/fill"):
        say(f"left {path} alone: it has been changed since")
    if plan.unkept and plan.verb == "undo":
        paths = [plan.steps[number].path for number in plan.unkept]
        more = f" and {len(paths) - _MOST_NAMED:,} more" if paths[_MOST_NAMED:] else ""
        say(f"the disk was full, so redo cannot bring back {', '.join(paths[:_MOST_NAMED])}{more}")
