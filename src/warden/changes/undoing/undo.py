"""Takes back the program's changes and nobody else's, and takes such an undo back in turn."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from warden.changes import journal, room, store, timeline
from warden.changes.change import Change, Node, is_a, look, parents
from warden.changes.net import net, with_moved_files
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.recording import conclusion
from warden.changes.ref_moves import Past, RefMove, Updates
from warden.changes.spans import Span
from warden.changes.steps import Step
from warden.changes.store import ChangeSet, Record, Rejected, Undone
from warden.changes.tree import Tree
from warden.changes.undoing import history_choice, holds
from warden.changes.undoing.commit_names import Note
from warden.changes.undoing.repositories import Repositories
from warden.changes.undoing.reversal import GONE, UNSAID, Reversal
from warden.changes.undoing.undo_steps import Steps
from warden.changes.versions import Contents
from warden.git.paths import git_folder_of
from warden.history.pending import Pending
from warden.redact.forms import JOURNALS
from warden.secrets import ledger


class Request(Struct, frozen=True):
    verb: Literal["undo", "redo"]
    to: int = 0  # The checkpoint to go back to.
    only: Sequence[str] = ()


class Outcome(Struct):
    """What an undo or a redo will do, or has done."""

    steps: Steps
    done: list[int]  # The spans and the moves that it deals with.
    merged: set[str]  # The files that keep someone else's edits.
    left_alone: dict[str, str]  # By path: why.
    updates: Updates  # To refs and indexes.
    notes: list[Note]  # On what becomes of each commit.
    is_history_stopped: bool  # Another try may get further.
    commits: Pending | None = None  # Those of an apply, if they go or come with it.

    @property
    def changes(self) -> list[Change]:
        return self.steps.changes


def preview(record: Record, changes: ChangeSet, request: Request) -> Outcome:
    if request.verb == "redo":
        if not changes.undone:
            raise Rejected(f"session {record.id} has no undo to take back")
        last = changes.undone[-1]
        made = last.updates or Updates()
        past = Past(made.moves, set(), made.stagings, made.renames)
        outcome = _plan(record, last.spans, {span.id for span in last.spans}, past, [], last.time)
        outcome.commits = last.commits
        return outcome
    spans = timeline.after(record, changes, request.to)
    chosen = timeline.touching(spans, request.only) if request.only else {span.id for span in spans}
    past, commits, notes = history_choice.choose(record, changes, request.to, request.only)
    if not (chosen or commits or any(move.is_of_a_ref for move in past.moves)):
        where = f" in {', '.join(request.only)}" if request.only else ""
        since = f" since checkpoint {request.to}" if request.to else ""
        raise Rejected(f"session {record.id} has nothing to undo{where}{since}")
    outcome = _plan(record, spans, chosen, past, [span.path for span in changes.spans], record.started)
    outcome.commits = None if outcome.is_history_stopped else commits
    outcome.notes += notes
    return outcome


def _plan(
    record: Record, spans: list[Span], chosen: set[int], past: Past, known: list[str], since: float
) -> Outcome:
    """Tries again for as long as something turns out to have to stay, since that can keep more with it."""
    root, session = record.root, store.folder_of(record)
    repositories = Repositories(record, [span for span in spans if span.id in chosen], past)
    spared = repositories.never_undone()
    held = {span.id: UNSAID for span in spans if span.id not in chosen or span.id in spared}
    wholes: holds.Holds = {}
    with Tree(root) as tree:
        contents = Contents(tree, record)
        while True:
            reversal = Reversal(tree, contents, session, spans, held)
            if more := {id: why for id, why in reversal.also_held.items() if id not in held}:
                held |= more
                continue
            found = holds.partly_kept(root, reversal) | holds.databases(tree, reversal, known, since)
            found |= repositories.holds(reversal, wholes | found)
            steps = Steps(tree, contents, reversal.arrangement)
            found = holds.in_use(tree, steps) | found
            wholes |= found
            if not (more := {id: UNSAID for _, ids in found.values() for id in ids if id not in held}):
                break
            held |= more
    covered = {id for _, ids in wholes.values() for id in ids}
    left = {
        reversal.paths[id]: why
        for id, why in sorted(reversal.left.items())
        if why and id not in covered and git_folder_of(reversal.paths[id]) is None
    }
    left |= {path: why for path, (why, _) in wholes.items() if why}
    done = reversal.undone | spared | repositories.unimportant() - covered | repositories.done()
    elsewhere = _elsewhere(root, reversal)
    done -= elsewhere.keys()
    named = {reversal.paths[id]: why for id, why in elsewhere.items()}
    left = {path: why for path, why in named.items() if named.keys().isdisjoint(parents(path))} | left
    history = repositories.updates(), repositories.notes(), repositories.is_stopped
    return Outcome(steps, sorted(done), reversal.merged - left.keys(), left, *history)


def _elsewhere(root: str, reversal: Reversal) -> dict[int, str]:
    """The spans whose changes are not in the project now, but may come back: from a stash, say."""
    found = {id: GONE for id, entry in reversal.missing.items() if entry.now is None}
    found |= dict.fromkeys(reversal.absent, "it lacks that change now; undo again if the change comes back")
    paths = {id: reversal.paths[id] for id in found}
    return {
        id: found[id]
        for id, path in paths.items()
        if not (git_folder_of(path) or rebuildable_folder_of(root, path + "/") or path.endswith(JOURNALS))
    }


def carry_out(record: Record, request: Request, approve: Callable[[Outcome], None] | None) -> Outcome:
    """`approve` is shown what will happen, and raises to stop it."""
    if approve:
        approve(preview(record, conclusion.current(record), request))
    is_tight = room.is_full(record.root) or room.is_full(store.folder_of(record))
    try:
        return _carry_out(record, request, is_tight=is_tight)
    except Rejected as error:
        if is_tight or not room.is_lacking(error):
            raise
    return _carry_out(record, request, is_tight=True)


def _carry_out(record: Record, request: Request, *, is_tight: bool) -> Outcome:
    with store.locked(record.project):
        journal.resume(record.project)
        record = store.reread(record)
        changes = conclusion.current(record)
        outcome = preview(record, changes, request)
        last = changes.undone[-1] if changes.undone else None

        def following(kept: str, steps: list[Step]) -> ChangeSet:
            if request.verb == "undo":
                _note_undo(record, changes, request, outcome, list(_as_spans(kept, steps)), steps)
            else:
                _note_redo(record, changes, outcome)
            changes.landed = net(changes.standing())
            return changes

        room.with_reserve(_forget_guesses)(record.root, outcome.changes)
        plan = journal.carry_out(
            request.verb,
            record,
            outcome.steps.all,
            following,
            outcome.steps.sources,
            None,
            outcome.updates,
            is_tight=is_tight,
        )
        if request.verb == "redo" and last:
            _give_back(store.folder_of(record), last, plan)
    return outcome


def _forget_guesses(root: str, changes: list[Change]) -> None:
    """What the program wrote at a path must not count as its own in the file that comes back there."""
    moves = [Change(c.moved_from, None, c.after, c.path) for c in changes if c.moved_from]
    inside = (change.moved_from for change in with_moved_files(root, moves) if change.moved_from)
    for path in (*(c.path for c in changes if is_a(c.after, "file")), *inside):
        ledger.set_clear(f"{root}/{path}", set())


def _note_undo(
    record: Record,
    changes: ChangeSet,
    request: Request,
    outcome: Outcome,
    spans: list[Span],
    steps: list[Step],
) -> None:
    lent = {step.path: step.lent for step in steps if step.lent}
    if spans or outcome.commits or outcome.updates or not changes.undone:
        changes.undone.append(
            Undone(time.time(), outcome.done, spans, lent, outcome.commits, outcome.updates)
        )
    else:  # There is nothing for a redo to do.
        changes.undone[-1].ids += outcome.done
    if outcome.commits:
        changes.commits, changes.commits_landed, changes.unseen = None, False, []
    if record.state != "open" and not (request.to or request.only):
        record.state = "staged" if changes.waiting else "undone"


def _note_redo(record: Record, changes: ChangeSet, outcome: Outcome) -> None:
    last = changes.undone.pop()
    done = set(outcome.done)
    left = [span for span in last.spans if span.id not in done] if outcome.left_alone else []
    ids = _still_undone(changes, last, left, outcome)
    if left or ids:  # The program's versions of those files are kept for another try.
        updates = last.updates if outcome.is_history_stopped else Updates(_not_redone(last, outcome))
        changes.undone.insert(0, replace(last, ids=ids, spans=left, commits=None, updates=updates))
    if last.commits:
        changes.commits, changes.commits_landed = last.commits, True
    if record.state == "undone":
        record.state = "live" if record.mode == "live" else "applied"


def _not_redone(undone: Undone, redo: Outcome) -> list[RefMove]:
    redone = {(move.folder, move.name) for move in redo.updates.moves}
    return [move for move in (undone.updates or Updates()).moves if (move.folder, move.name) not in redone]


def _still_undone(changes: ChangeSet, undone: Undone, left: list[Span], redo: Outcome) -> list[int]:
    """The program's changes to the files and refs that a redo leaves as the undo made them."""
    paths = {span.path for span in left}
    sources = {undone.lent.get(path) for path in paths}
    ids = {s.id for s in changes.spans if s.path in paths or (s.before and s.before.source in sources)}
    ids |= {span.id for span in changes.spans if span.moved_from in paths}
    refs = {(move.folder, move.name) for move in _not_redone(undone, redo)}
    ids |= {move.id for move in changes.moves if (move.folder, move.name) in refs}
    return [id for id in undone.ids if id in ids]


def _as_spans(kept: str, steps: list[Step]) -> Iterator[Span]:
    """An undo's own steps, for a redo to take back."""
    detached: dict[str, int] = {}
    for id, step in enumerate(steps):
        before = step.before
        if step.do == "rename":
            detached[step.to] = id
            yield Span(id, 0, step.to, before, before, step.path, detached.get(step.path, -1))
        elif step.do in ("chmod", "touch"):
            yield Span(id, 0, step.path, before, step.after, kept=[])
        else:
            if before and before.kind != "folder":
                before = replace(before, source=f"{kept}/{id}")
            yield Span(id, 0, step.path, before, step.after, kept=step.kept, inode=step.inode)


def _give_back(session: str, undone: Undone, redo: journal.Plan) -> None:
    """The undo moved originals into the project. What the redo has taken out again serves as them."""
    put: dict[str, list[Node]] = {}
    for span in undone.spans:
        if span.after and span.path in undone.lent:
            put.setdefault(span.path, []).append(span.after)
    for number, step in enumerate(redo.steps):
        if (nodes := put.get(step.path)) and step.do in ("take", "put") and step.before:
            is_as_put = (step.before.size, step.before.mtime) in {(node.size, node.mtime) for node in nodes}
            source = f"{redo.kept}/{number}" if is_as_put else nodes[0].source
            with contextlib.suppress(OSError):
                if source and look(f"{session}/{undone.lent[step.path]}") is None:
                    os.rename(f"{session}/{source}", f"{session}/{undone.lent[step.path]}")
