"""Which of a session's work in git belongs to a checkpoint, and which `--to` and `--only` choose."""

import os
from collections.abc import Sequence

from warden.base.folders import within
from warden.changes import commits, timeline
from warden.changes.recording import branches
from warden.changes.ref_moves import Past, RefMove
from warden.changes.store import ChangeSet, Record
from warden.changes.timeline import Point
from warden.changes.undoing import commit_names
from warden.changes.undoing.commit_names import Note
from warden.history.pending import Pending


def choose(
    record: Record, changes: ChangeSet, to: int, only: Sequence[str]
) -> tuple[Past, Pending | None, list[Note]]:
    """What goes back, the apply's commits if they are part of that, and notes on what `only` leaves."""
    is_all = not only or not {"", ".git"}.isdisjoint(only)
    moves = timeline.moves_after(record, changes, to)
    past, applied = Past(), None
    if changes.commits_landed and (not to or to < _applied_at(changes, timeline.points(record, changes))):
        past, applied = _applied(record, changes), changes.commits
    moves += past.moves
    if not is_all:
        past, applied = Past(), None
    past.marks = {move.mark for move in (*changes.moves, *moves) if move.mark}
    past.moves = []
    left: list[RefMove] = []
    for move in moves:
        is_chosen = is_all or (not os.path.isabs(move.folder) and any(within(move.folder, p) for p in only))
        (past.moves if is_chosen else left).append(move)
    why = "--only takes back files, not history"
    notes = commit_names.of_moves(record.root, left, "leave", why)
    if not notes and any(move.is_of_a_ref for move in left):
        notes = [Note("leave", "branches, tags and stashes", "", why)]
    return past, applied, notes


def by_checkpoint(record: Record, changes: ChangeSet, points: list[Point]) -> list[list[Note]]:
    """The commits that led to each, oldest first."""
    moves = [list(point.moves) for point in points]
    if changes.commits_landed:
        moves[_applied_at(changes, points)] += _applied(record, changes).moves
    return [commit_names.of_moves(record.root, own)[::-1] for own in moves]


def _applied(record: Record, changes: ChangeSet) -> Past:
    return branches.past_of(commits.folder(record), changes.commits) if changes.commits else Past()


def _applied_at(changes: ChangeSet, points: list[Point]) -> int:
    """An apply of commits alone is no checkpoint of its own."""
    later = (point for point in points if any(span.checkpoint >= changes.commits_at for span in point.spans))
    return next(later, points[-1]).number
