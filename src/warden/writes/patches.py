"""Putting values back into a file of any size, where each stand-in has the length of its value.

The invariant is that of `redact.edits`, and is checked the same way: the result is searched afresh around
each value, and the value goes in only if it is found there, by the next session too.
"""

from collections import defaultdict
from typing import BinaryIO

from msgspec import Struct

from warden.redact import utf16
from warden.redact.model import REACH
from warden.redact.placeholders import Index, placeholders_in
from warden.redact.redactor import Redactor
from warden.secrets import windows
from warden.secrets.windows import Hidden, Patch


class PutBack(Struct, frozen=True):
    patches: list[Patch]
    placed: list[Hidden]
    failed: list[Hidden]  # Their stand-ins are there, but altered, ambiguous, or where the value would show.


def put_back(redactor: Redactor, path: str, edited: BinaryIO, versions: list[list[Hidden]]) -> PutBack:
    """`versions` are what the file hid at different times. Of two with one stand-in, the first counts."""
    meanings: dict[bytes, list[Hidden]] = {}
    for version in reversed(versions):
        grouped = defaultdict(list)
        for each in version:
            grouped[each.secret.placeholder].append(each)
        meanings |= grouped
    if not meanings:
        return PutBack([], [], [])
    uses, stray = _uses(edited, Index(meanings))
    chosen: dict[int, Hidden] = {}
    failed = [found[0] for text, found in meanings.items() if stray and stray & placeholders_in(text)]
    for text, places in uses.items():
        for (offset, _), meant in zip(places, _meant(meanings[text], places), strict=True):
            if meant is None:
                failed.append(meanings[text][0])
            else:
                chosen[offset] = meant
    while True:
        patches = sorted((offset, each.real) for offset, each in chosen.items())
        exposed = _exposed(redactor, path, edited, patches, chosen)
        if not exposed:
            return PutBack(patches, list(chosen.values()), failed)
        failed += [chosen.pop(offset) for offset in sorted(exposed)]


def _uses(edited: BinaryIO, index: Index) -> tuple[dict[bytes, list[tuple[int, bytes]]], set[bytes]]:
    """By stand-in, each offset and the text before it; and the marks that are in no whole stand-in."""
    uses: dict[bytes, list[tuple[int, bytes]]] = defaultdict(list)
    stray: set[bytes] = set()
    for at, window, own in windows.windows(edited):
        end, blanks = 0, []
        narrow, width = utf16.low_bytes(window), 2 if utf16.is_marked(window) else 1
        for character, text in index.whole(narrow):
            start = character * width
            if start in own:
                uses[text].append((at + start, windows.lead_of(window, start, end)))
            end = start + len(text) * width
            blanks.append((character, b" " * len(text)))
        stray |= placeholders_in(windows.patch(narrow, 0, blanks)[own.start // width : own.stop // width])
    return uses, stray


def _meant(candidates: list[Hidden], places: list[tuple[int, bytes]]) -> list[Hidden | None]:
    """The secret that each use of one stand-in means. Short stand-ins have too few tags to be unique."""
    if len(candidates) == 1 or all(each.secret.kind != "value" for each in candidates):
        return [candidates[0]] * len(places)
    by_lead = defaultdict(list)
    for each in candidates:
        by_lead[each.lead].append(each)
    meant: list[Hidden | None] = []
    for number, (_, lead) in enumerate(places):
        if len(by_lead[lead]) == 1:
            meant.append(by_lead[lead][0])
        else:
            meant.append(candidates[number] if len(candidates) == len(places) else None)
    return meant


def _exposed(
    redactor: Redactor, path: str, edited: BinaryIO, patches: list[Patch], chosen: dict[int, Hidden]
) -> set[int]:
    """The offsets of the values that would show, or would make a neighbour show."""
    by_step = defaultdict(list)
    for offset, _ in patches:
        by_step[offset // windows.STEP].append(offset)
    exposed: set[int] = set()
    above = windows.tables_in(redactor, path, edited)
    for offsets in by_step.values():
        at = max(offsets[0] - 2 * REACH, 0)
        before = utf16.as_window(
            windows.mark_of(edited), windows.read(edited, at, offsets[-1] + 4 * REACH - at)
        )
        after = windows.patch(before, at, patches)
        near = range(offsets[0] - REACH, offsets[-1] + 2 * REACH)
        for memory in (True, False):
            found = {
                s.start + at: s.end + at
                for s in windows.scan(redactor, path, after, above(at), memory=memory)
            }
            for offset in offsets:
                if (memory or chosen[offset].lasting) and found.get(offset) != offset + len(
                    chosen[offset].real
                ):
                    exposed.add(offset)
            for other in windows.scan(redactor, path, before, above(at), memory=memory):
                if other.start + at in near and found.get(other.start + at, 0) < other.end + at:
                    exposed.update(offset for offset in offsets if abs(offset - other.start - at) < 2 * REACH)
    return exposed
