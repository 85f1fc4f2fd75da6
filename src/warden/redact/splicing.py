"""Putting real values back where their placeholders stand, and the checks on where they land."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

from warden.base.messages import printable
from warden.redact.content import overlapping
from warden.redact.model import BLOCK, Field, Refused, Secret
from warden.redact.placeholders import FORM, MARK

READINGS = 8  # More than the rules that one file can have, each of which may read a field its own way.
HINT = "leave each placeholder whole and where it is, or replace it with a new value; see .warden/NOTICE.md"


class Move(Struct, frozen=True):
    """The span `start:end` of one text is at `to` in another."""

    start: int
    end: int
    to: int


def refusal(label: str, reason: str) -> Refused:
    return Refused(f"refused a change to {printable(label)}: {printable(reason)}", HINT)


def _uses(edited: bytes, secrets: list[Secret]) -> Iterator[tuple[int, Secret]]:
    """Each whole placeholder in the edited text, with its secret."""
    by_start: dict[bytes, dict[bytes, Secret]] = {}
    for secret in secrets:
        lead = max(secret.placeholder.find(MARK), 0)
        by_start.setdefault(secret.placeholder[lead : lead + 16], {}).setdefault(secret.placeholder, secret)
    position = 0
    while (mark := edited.find(MARK, position)) >= 0:
        candidates = by_start.get(edited[mark : mark + 16], {})
        token = re.compile(FORM).match(edited, mark)
        exact = candidates.get(token[0]) if token else None
        floor, position = position, mark + len(MARK)
        for secret in [exact] if exact else candidates.values():
            start = mark - secret.placeholder.find(MARK)
            if start >= floor and edited.startswith(secret.placeholder, start):
                yield start, secret
                position = start + len(secret.placeholder)
                break


def _outer(field: Field) -> tuple[int, int]:
    return field.start - len(field.quote), field.end + len(field.quote)


def _holder(label: str, secret: Secret, start: int, fields: list[Field], old: Field) -> Field:
    """The edited field that holds the placeholder. The value plays no part, so a refusal tells nothing."""
    end = start + len(secret.placeholder)
    last = bisect_right(fields, start, key=lambda field: field.start)
    around = [field for field in fields[max(last - READINGS, 0) : last] if end <= field.end]
    if not around:
        raise refusal(label, f"the placeholder of {secret.field} was moved out of its field")
    if (secret.start, secret.end) != (old.start, old.end):
        return around[0]
    if (around[0].start, around[0].end) != (start, end):
        raise refusal(label, f"the placeholder of {secret.field} was altered")
    if around[0].quote != old.quote and BLOCK in (around[0].quote, old.quote):
        raise refusal(label, f"the value of {secret.field} was changed to or from a block")
    return around[0]


def put_back(
    label: str, original: bytes, secrets: list[Secret], edited: bytes, fields: list[Field]
) -> tuple[bytes, list[tuple[Secret, Move]], list[Move]]:
    """The real text; where each secret of `original` went; and where the rest of `edited` went."""
    by_path: dict[tuple[str, ...], list[Field]] = {}
    in_keys = {os.fsdecode(s.placeholder): os.fsdecode(s.value) for s in secrets if not s.holder}
    for field in sorted(fields, key=lambda field: field.start):
        path = field.path
        if in_keys:
            path = tuple(re.sub(FORM.decode(), lambda m: in_keys.get(m[0], m[0]), part) for part in path)
        by_path.setdefault(path, []).append(field)
    result = bytearray()
    restored: list[tuple[Secret, Move]] = []
    kept: list[Move] = []
    position = 0
    for start, secret in _uses(edited, secrets):
        end, source = start + len(secret.placeholder), (secret.start, secret.end)
        if old := secret.holder:
            new = _holder(label, secret, start, by_path.get(old.path, []), old)
            if new.quote != old.quote and source == (old.start, old.end):
                # In other quotes the same bytes could mean something else, so the old quotes return too.
                (start, end), source = _outer(new), _outer(old)
        kept.append(Move(position, start, len(result)))
        result += edited[position:start]
        restored.append((secret, Move(secret.start, secret.end, len(result) + secret.start - source[0])))
        result += original[slice(*source)]
        position = end
    kept.append(Move(position, len(edited), len(result)))
    return bytes(result + edited[position:]), restored, kept


def check_places(label: str, restored: list[tuple[Secret, Move]], after: list[Secret]) -> None:
    """Each value must be found again, whole and alone, under the same key."""
    for secret, move in restored:
        span = (move.to, move.to + move.end - move.start)
        found = overlapping(after, *span)
        if not found or found[0].start > span[0] or found[0].end < span[1]:
            raise refusal(label, f"the value of {secret.field} would no longer be hidden")
        if (found[0].start, found[0].end) != span:
            raise refusal(label, f"the placeholder of {secret.field} was altered")
        if secret.holder and found[0].field != secret.field:
            raise refusal(label, f"the placeholder of {secret.field} was moved to another key")


def exposed(before: list[Secret], moves: list[Move], after: list[Secret]) -> Secret | None:
    """A secret of `before` that `moves` carry to where `after` does not cover it."""
    for move in moves:
        for secret in overlapping(before, move.start, move.end):
            shift = move.to - move.start
            start, end = max(secret.start, move.start) + shift, min(secret.end, move.end) + shift
            index = bisect_right(after, start, key=lambda other: other.start) - 1
            if start < end and (index < 0 or after[index].end < end):
                return secret
    return None


def check_leftovers(label: str, original: bytes, result: bytes, dropped: list[Secret]) -> None:
    """No placeholder, nor the remains of one, may stand where a real value stood."""
    lowered = result.lower()
    more_marks = lowered.count(b"redacted") > original.lower().count(b"redacted")
    tags = {run[-12:] for run in re.findall(rb"[0-9a-f]{7,}", lowered)} if dropped else set()
    for secret in dropped:
        if more_marks or secret.placeholder.rpartition(b"_")[2][-12:] in tags:
            raise refusal(label, f"a placeholder would take the place of the real value of {secret.field}")
