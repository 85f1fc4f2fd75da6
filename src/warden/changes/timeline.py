"""A session's checkpoints as the user sees them, and the spans that `--to` and `--only` choose."""

from collections.abc import Iterable

from msgspec import Struct

from warden.base.folders import within
from warden.changes.change import Change, is_a, parents
from warden.changes.net import net
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.ref_moves import RefMove
from warden.changes.spans import Span
from warden.changes.store import ChangeSet, Record, Rejected
from warden.git.paths import git_folder_of, name_in_git_folder
from warden.redact.forms import JOURNALS


class Point(Struct):
    """A state to go back to, and what led to it from the one before. Number 0 is the session's start."""

    number: int
    time: float
    cause: str
    spans: list[Span]
    changes: list[Change]
    moves: list[RefMove] = []


def points(record: Record, changes: ChangeSet) -> list[Point]:
    """A checkpoint at which nothing that a person would notice has changed is part of the next."""
    groups: dict[int, list[Span]] = {}
    for span in changes.spans:
        groups.setdefault(span.checkpoint, []).append(span)
    moves: dict[int, list[RefMove]] = {}
    for move in changes.moves:
        moves.setdefault(move.checkpoint, []).append(move)
    found = [Point(0, record.started, "start", [], [])]
    waiting: list[Span] = []
    moved: list[RefMove] = []
    for index in sorted(groups.keys() | moves.keys()):
        waiting += groups.get(index, [])
        moved += moves.get(index, [])
        if any(map(_is_noticed, own := net(groups.get(index, [])))) or any(m.is_of_a_ref for m in moved):
            checkpoint = changes.checkpoints[index]
            time = checkpoint.time or record.started
            found.append(Point(len(found), time, checkpoint.cause, waiting, own, moved))
            waiting, moved = [], []
    found[-1].spans += waiting
    found[-1].moves += moved
    return found


def files(record: Record, point: Point) -> list[str]:
    """The files that were changed on the way to a checkpoint. A rebuildable folder counts as one."""
    moved = {change.moved_from for change in point.changes}
    visible = [c for c in point.changes if git_folder_of(c.path) is None and c.path not in moved]
    named = [c for c in visible if not c.folder or c.moved_from] or visible
    tops = ((rebuildable_folder_of(record.root, c.path), c) for c in named)
    return sorted({f"{top or c.path}/" if top or c.folder else c.path for top, c in tops})


def _is_noticed(change: Change) -> bool:
    name = name_in_git_folder(change.path) or ""
    return git_folder_of(change.path) is None or name == "head" or name.startswith("refs/")


def after(record: Record, changes: ChangeSet, number: int) -> list[Span]:
    """The spans since a checkpoint that have not been taken back."""
    standing = changes.standing()
    if not number:
        return standing
    found = points(record, changes)
    if number >= len(found):
        raise Rejected(f"session {record.id} has no checkpoint {number}", f"warden sessions {record.id}")
    later = {span.id for point in found[number + 1 :] for span in point.spans}
    return [span for span in standing if span.id in later]


def moves_after(record: Record, changes: ChangeSet, number: int) -> list[RefMove]:
    """The same for what was done in git."""
    if not number:
        return changes.standing_moves()
    later = {move.id for point in points(record, changes)[number + 1 :] for move in point.moves}
    return [move for move in changes.standing_moves() if move.id in later]


def touching(spans: list[Span], paths: Iterable[str]) -> set[int]:
    """The spans of these files and folders under all of their names, and of the folders that they need."""
    wanted = {path + ending for path in paths for ending in ("", *JOURNALS)}
    by_id, chosen, count = {span.id: span for span in spans}, set[int](), -1
    while count < len(wanted) + len(chosen):
        count = len(wanted) + len(chosen)
        above = {parent for path in wanted for parent in parents(path)}
        for span in reversed(spans):
            other = span.moved_from or (by_id[span.origin].path if span.origin in by_id else span.path)
            is_backup = span.origin in by_id and by_id[span.origin].after is not None
            names = (span.path,) if is_backup else (span.path, other)
            if any("" in wanted or not wanted.isdisjoint((name, *parents(name))) for name in names):
                chosen.add(span.id)
                wanted.update((span.path, other))
            elif span.moved_from and not above.isdisjoint(names):  # The move stays.
                for one, two in ((span.path, other), (other, span.path)):
                    wanted |= {
                        two + path[len(one) :]
                        for path in wanted
                        if within(path, one) and not within(two, one)
                    }
            elif span.path in above and _makes_or_removes_folder(span):
                chosen.add(span.id)
        if not any(span.origin >= 0 for span in spans):
            break
    return chosen


def _makes_or_removes_folder(span: Span) -> bool:
    return not (span.before and span.after) and is_a(span.before or span.after, "folder")
