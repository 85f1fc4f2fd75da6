"""An edit that was made to a file as other rules masked it, rewritten as if today's had.

No old rule is kept for this. What was shown is the real text with holes in it, so lining the two up says what
each old placeholder stood for. The rewritten edit then passes the same checks as any other.
"""

import re
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from warden.redact import marks, pem
from warden.redact.content import overlapping
from warden.redact.model import REACH, Refused, Secret, Span
from warden.redact.placeholders import Index, first_placeholder, splice
from warden.redact.splicing import check_leftovers, refusal


class Hole(Struct, frozen=True):
    """`shown[start:end]` stood for `real[first:last]`."""

    start: int
    end: int
    first: int
    last: int


def _extent(shown: bytes, mark: re.Match[bytes]) -> Span:
    if mark[0].startswith(marks.WORD + b"_"):
        return mark.span()
    word = re.search(rb"[\w:./-]*\Z", shown[max(mark.start() - 1024, 0) : mark.start()])
    at = mark.start() - (len(word[0]) if word else 0)
    start, end = first_placeholder(shown[at : mark.end() + REACH]) or (0, 0)
    return at + start, max(at + end, mark.end())


def _placeholders(shown: bytes) -> list[Span]:
    """In order, each with its double quotes, which the real text lacks if it has a number there."""
    spans = [*(_extent(shown, mark) for mark in marks.candidates(shown)), *pem.stand_ins(shown)]
    # A key used to be shown as a placeholder on each line, and underscores on a line too short for one.
    for key in re.finditer(pem.BEGIN + rb"(?s:.{0,%d}?)-----END" % REACH, shown):
        lines = list(re.compile(marks.OPAQUE + b"|_+").finditer(shown, *key.span()))
        if marks.WORD + b"_" in key[0] and lines:
            spans.append((lines[0].start(), lines[-1].end()))
    merged: list[Span] = []
    for start, end in sorted(spans):
        if shown[start - 1 : start] == shown[end : end + 1] == b'"':
            start, end = start - 1, end + 1
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _places(real: bytes, between: list[bytes]) -> list[int] | None:
    """The earliest place of each text in `real`, with the first at its start and the last at its end."""
    if not real.startswith(between[0]) or not real.endswith(between[-1]):
        return None
    places, position = [0], len(between[0])
    for text in between[1:-1]:
        places.append(real.find(text, position + 1))
        if places[-1] < 0:
            return None
        position = places[-1] + len(text)
    end = len(real) - len(between[-1])
    return [*places, end] if position < end else None


def _holes(real: bytes, shown: bytes, secrets: list[Secret]) -> list[Hole] | None:
    spans = _placeholders(shown)
    edges = [0, *(edge for span in spans for edge in span), len(shown)]
    between = [shown[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    earliest = _places(real, between) if spans else None
    latest = _places(real[::-1], [text[::-1] for text in reversed(between)])
    if earliest is None or latest is None:
        return None
    holes: list[Hole] = []
    for index, (start, end) in enumerate(spans):
        first, last = earliest[index] + len(between[index]), earliest[index + 1]
        # Two holes become one where the text between them fits in several places, or is hidden today.
        is_sure = first == len(real) - latest[-1 - index]
        around = overlapping(secrets, earliest[index] - 1, earliest[index])
        if holes and (not is_sure or (around and around[0].end > first)):
            holes[-1] = replace(holes[-1], end=end, last=last)
        else:
            holes.append(Hole(start, end, first, last))
    fitted = (_fitted(hole, real, shown, secrets) for hole in holes)
    return [hole for hole in fitted if shown[hole.start : hole.end] != real[hole.first : hole.last]]


def _fitted(hole: Hole, real: bytes, shown: bytes, secrets: list[Secret]) -> Hole:
    """Without quotes that both texts have, and wide enough for the secrets that reach into it."""
    texts = shown[hole.start : hole.end], real[hole.first : hole.last]
    left = right = 0
    if all(len(text) > 2 and text[:1] == text[-1:] == b'"' for text in texts):
        left = right = -1
    if inside := overlapping(secrets, hole.first - left, hole.last + right):
        left, right = max(left, hole.first - inside[0].start), max(right, inside[-1].end - hole.last)
    return Hole(hole.start - left, hole.end + right, hole.first - left, hole.last + right)


def _place(text: bytes, start: int, placeholder: bytes) -> list[bytes]:
    """The name before a field's placeholder. For any other, which may hide a variable's value, its line."""
    end = start + len(placeholder)
    before = text[max(start - 200, 0) : start].rpartition(b"\n")[2]
    if re.match(rb'"?REDACTED_[A-Z0-9]+_', placeholder):
        return re.findall(rb"[\w.-]+", before)[-1:]
    return [before, text[end : end + 200].partition(b"\n")[0].rstrip()]


class EarlierMask(Struct, frozen=True):
    label: str
    real: bytes
    shown: bytes
    secrets: list[Secret]  # Today's.
    holes: list[Hole]

    def _today(self, hole: Hole) -> tuple[bytes, bool]:
        """What is shown there today, and whether all of it is hidden."""
        inside = overlapping(self.secrets, hole.first, hole.last)
        moved = (replace(s, start=s.start - hole.first, end=s.end - hole.first) for s in inside)
        is_hidden = sum(secret.end - secret.start for secret in inside) == hole.last - hole.first
        return splice(self.real[hole.first : hole.last], moved), is_hidden

    def _name(self, hole: Hole) -> str:
        line = self.shown.count(b"\n", 0, hole.start) + 1
        return next((s.field for s in overlapping(self.secrets, hole.first, hole.last)), f"line {line}")

    def rewrite(self, edited: bytes) -> tuple[bytes, bool]:
        """`edited` in today's terms, and whether it drops a value that was hidden. Raises Refused."""
        by_text: dict[bytes, list[Hole]] = {}
        for hole in self.holes:
            by_text.setdefault(self.shown[hole.start : hole.end], []).append(hole)
        uses: Counter[bytes] = Counter()
        pieces, position = [], 0
        for start, text in Index(by_text).whole(edited):
            hole = by_text[text][min(uses[text], len(by_text[text]) - 1)]
            uses[text] += 1
            today, is_hidden = self._today(hole)
            # Today's checks follow only what is hidden today, so the rest must stay where it was.
            if not is_hidden and _place(edited, start, text) != _place(self.shown, hole.start, text):
                reason = f"the placeholder of {self._name(hole)} was moved, and is not a known secret now"
                raise refusal(self.label, reason)
            pieces += [edited[position:start], today]
            position = start + len(text)
        pieces.append(edited[position:])
        dropped = [
            Secret(0, 0, "value", self._name(holes[0]), "", text, b"")
            for text, holes in by_text.items()
            if not uses[text]
        ]
        check_leftovers(self.label, self.real, b"\0".join(pieces[::2]), dropped)
        return b"".join(pieces), bool(dropped)


def match(label: str, real: bytes, shown: bytes, secrets: list[Secret]) -> EarlierMask:
    """`secrets` are today's. Raises Refused if `shown` is not `real` with placeholders over some of it."""
    holes = _holes(real, shown, secrets)
    values: dict[bytes, bytes] = {}
    for hole in holes or ():
        value = real[hole.first : hole.last]
        if values.setdefault(shown[hole.start : hole.end], value) != value:
            holes = None
    if holes is None:
        raise Refused(
            "what the program saw of it cannot be matched with the real file: it was shown filtered"
        )
    return EarlierMask(label, real, shown, secrets, holes)
