"""What has landed in the project, in order. Undo walks these backwards."""

from typing import Literal

from msgspec import Struct

from warden.changes.change import Change, Node, is_a

MERGEABLE = 4 << 20  # A larger file is never merged, and is known by its size and time alone.
Ranges = list[tuple[int, int]]


class Span(Struct, array_like=True, omit_defaults=True, gc=False):
    """The program's changes to one path, with no checkpoint and nobody else's change between them.

    `before.source` holds the original. `after.source`, if any, holds the result, as the base for a merge.
    """

    id: int
    checkpoint: int  # An index into the session's `Checkpoint`s.
    path: str
    before: Node | None
    after: Node | None
    moved_from: str = ""  # It was moved from there with all that is in it, and nothing else happened.
    origin: int = -1  # The span of the name that this file had before a rename.
    kept: Ranges | None = None  # If set, the original differs from the result only here, and in its size.
    inode: int = 0  # Of the original. It tells which names were hard links of each other.

    @property
    def keeps_content(self) -> bool:
        """Only the file's mode or time was changed."""
        before, after = self.before, self.after
        if not (before and after and is_a(before, "file") and is_a(after, "file")):
            return False
        if before.digest and after.digest:
            return before.digest == after.digest
        return self.kept == [] and before.size == after.size


class Checkpoint(Struct, array_like=True, gc=False):
    """The end of a group of spans."""

    time: float
    cause: Literal["prompt", "pause", "apply", "end"]


def spans_of(changes: list[Change], first_id: int, checkpoint: int) -> list[Span]:
    """For changes that landed all at once. Where letter case is ignored, `b` had to go before `B` came."""
    changes = sorted(changes, key=lambda change: change.after is not None)
    ids = {change.path: id for id, change in enumerate(changes, first_id)}
    return [
        Span(ids[c.path], checkpoint, c.path, c.before, c.after, origin=ids.get(c.moved_from, -1))
        for c in changes
    ]


def joined(ranges: Ranges) -> Ranges:
    """Sorted, and with no two that touch."""
    result: Ranges = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(result[-1][1], end)
        elif start < end:
            result.append((start, end))
    return result


def outside(ranges: Ranges, start: int, end: int) -> Ranges:
    """What joined `ranges` leave of the stretch from `start` to `end`."""
    result = []
    for low, high in (*ranges, (end, end)):
        if start < min(low, end):
            result.append((start, min(low, end)))
        start = max(start, high)
    return result
