"""A three-way merge of lines."""

from warden.changes.hunks import aligned, split

_Edit = tuple[int, int, bytes]  # A range of the base's lines, and what takes its place.


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' edits, or None if they conflict. Edits that only touch are in a clear order, and do not."""
    if any(b"\0" in text for text in (base, ours, theirs)):
        return None
    lines, pieces, done, previous = split(base), [], 0, (-1, -1)
    for start, end, text in sorted({*_edits(lines, ours), *_edits(lines, theirs)}):
        if start < done or (start, end) == previous:
            return None
        pieces += [*lines[done:start], text]
        done, previous = end, (start, end)
    pieces = [piece for piece in (*pieces, *lines[done:]) if piece]
    # What followed a last line with no line break would be run into it.
    return b"".join(pieces) if all(piece.endswith(b"\n") for piece in pieces[:-1]) else None


def _edits(base: list[bytes], text: bytes) -> list[_Edit]:
    edits, start, position = [], 0, 0
    added: list[bytes] = []
    for sign, line in (*aligned(base, split(text)), (b" ", b"")):
        if sign == b"+":
            added.append(line)
            continue
        if sign == b" ":
            if added or start < position:
                edits += _line_by_line(start, position, added)
            start, added = position + 1, []
        position += 1
    return edits


def _line_by_line(start: int, end: int, added: list[bytes]) -> list[_Edit]:
    """As many lines out as in are edits of those lines, so the other side may add a line between them."""
    if end - start == len(added):
        return [(number, number + 1, line) for number, line in enumerate(added, start)]
    return [(start, end, b"".join(added))]
