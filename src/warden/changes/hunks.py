"""Line differences between two texts, in time that a hostile file cannot blow up."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from msgspec import Struct

CONTEXT = 3
_MAX_EXACT = 250_000  # Pairs of lines. A larger stretch with no line unique to it counts as rewritten.
_EFFORT = 2_000_000  # Pairs of lines, for a whole file.
Line = tuple[bytes, bytes]  # One of " ", "-" and "+", and the line with its end.


class Hunk(Struct):
    old_start: int  # How many lines come before it.
    new_start: int
    lines: list[Line]
    at_end: bool

    @property
    def header(self) -> bytes:
        old, new = (sum(sign != other for sign, _ in self.lines) for other in (b"+", b"-"))
        return b"@@ -%d,%d +%d,%d @@" % (self.old_start + bool(old), old, self.new_start + bool(new), new)


def split(text: bytes) -> list[bytes]:
    """At line feeds alone, as git does."""
    lines = text.split(b"\n")
    return [line + b"\n" for line in lines[:-1]] + ([lines[-1]] if lines[-1] else [])


def hunks(old: bytes, new: bytes, usable: Callable[[bytes], bool] = lambda _: True) -> list[Hunk]:
    """Context stops at the first line that is not `usable`."""
    lines = list(aligned(split(old), split(new)))
    wanted = [sign != b" " for sign, _ in lines]
    for index in [index for index, changed in enumerate(wanted) if changed]:
        for way in (-1, 1):
            for near in range(index + way, index + way * (CONTEXT + 1), way):
                if not 0 <= near < len(lines) or lines[near][0] != b" " or not usable(lines[near][1]):
                    break
                wanted[near] = True
    found: list[Hunk] = []
    old_at = new_at = 0
    for index, line in enumerate(lines):
        if wanted[index]:
            if not index or not wanted[index - 1]:
                found.append(Hunk(old_at, new_at, [], False))
            found[-1].lines.append(line)
            found[-1].at_end = index == len(lines) - 1
        old_at, new_at = old_at + (line[0] != b"+"), new_at + (line[0] != b"-")
    return found


def aligned(old: list[bytes], new: list[bytes]) -> Iterator[Line]:
    i = j = 0
    limit = min(_MAX_EXACT, (_EFFORT // (len(old) + len(new) + 1)) ** 2)
    for anchor_i, anchor_j in [*_anchors(old, new), (len(old), len(new))]:
        yield from _between(old[i:anchor_i], new[j:anchor_j], limit)
        yield from ((b" ", line) for line in old[anchor_i : anchor_i + 1])
        i, j = anchor_i + 1, anchor_j + 1


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that each side has exactly once (patience sorting)."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if new_counts[line] == 1 == old_counts[line]}
    pairs = [(i, places[line]) for i, line in enumerate(old) if line in places]
    tops: list[int] = []
    previous = {}
    for _, j in pairs:
        pile = bisect_left(tops, j)
        previous[j] = tops[pile - 1] if pile else -1
        tops[pile : pile + 1] = [j]
    run, j = set(), tops[-1] if tops else -1
    while j >= 0:
        run.add(j)
        j = previous[j]
    return [pair for pair in pairs if pair[1] in run]


def _between(old: list[bytes], new: list[bytes], limit: int) -> Iterator[Line]:
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    yield from ((b" ", line) for line in old[:head])
    i = j = 0
    exact = 0 < len(removed) * len(added) <= limit
    blocks = SequenceMatcher(None, removed, added).get_matching_blocks()[:-1] if exact else []
    for block_i, block_j, size in [*blocks, (len(removed), len(added), 0)]:
        yield from ((b"-", line) for line in removed[i:block_i])
        yield from ((b"+", line) for line in added[j:block_j])
        yield from ((b" ", line) for line in removed[block_i : block_i + size])
        i, j = block_i + size, block_j + size
    yield from ((b" ", line) for line in old[len(old) - tail :])
