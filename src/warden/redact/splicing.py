"""Putting real values back where their placeholders stand, and the checks on where they land."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

from warden.base.messages import printable
from warden.redact import marks
from warden.redact.content import overlapping
from warden.redact.model import BLOCK, Field, Refused, Secret
from warden.redact.placeholders import LEAST, SHORTEST, Index, placeholders_in

READINGS = 8  # More than the rules that one file can have, each of which may read a field its own way.
HINT = "leave each placeholder whole and where it is, or replace it with a new value; see .warden/NOTICE.md"


class Move(Struct, frozen=True):
    """The span `start:end` of one text is at `to` in another."""

    start: int
    end: int
    to: int


def refusal(label: str, reason: str) -> Refused:
    return Refused(f"refused a change to {printable(label)}: {printable(reason)}", HINT)


def _uses(label: str, edited: bytes, secrets: list[Secret]) -> Iterator[tuple[int, Secret]]:
    """Each whole placeholder in the edited text, with its secret."""
    by_text: dict[bytes, Secret] = {}
    ambiguous = set()
    for secret in secrets:
        first = by_text.setdefault(secret.placeholder, secret)
        # Short values are not compared, since one of them may be the program's guess at another.
        if first is not secret and (len(secret.value) < SHORTEST or secret.value != first.value):
            ambiguous.add(secret.placeholder)
    for start, text in Index(by_text).whole(edited):
        if text in ambiguous:
            raise refusal(label, f"the placeholder of {by_text[text].field} stands for more than one value")
        yield start, by_text[text]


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


def _real_key(key: str, index: Index, values: dict[bytes, bytes]) -> str:
    shown = key.encode(errors="replace")
    real = index.replace(shown, values)
    return key if real == shown else os.fsdecode(real)


def put_back(
    label: str, original: bytes, secrets: list[Secret], edited: bytes, fields: list[Field]
) -> tuple[bytes, list[tuple[Secret, Move]], list[Move]]:
    """The real text; where each secret of `original` went; and where the rest of `edited` went."""
    by_path: dict[tuple[str, ...], list[Field]] = {}
    in_keys = {secret.placeholder: secret.value for secret in secrets if not secret.holder}
    index = Index(in_keys)
    for field in sorted(fields, key=lambda field: field.start):
        path = field.path
        if in_keys:
            path = tuple(_real_key(part, index, in_keys) for part in path)
        by_path.setdefault(path, []).append(field)
    result = bytearray()
    restored: list[tuple[Secret, Move]] = []
    kept: list[Move] = []
    position = 0
    for start, secret in _uses(label, edited, secrets):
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


def _squeezed(text: bytes) -> bytes:
    """What is left of a stand-in however its case, its dashes or its lines are changed."""
    return re.sub(rb"\\[nrt]", b"", text.lower().replace(b"%7e", b"~")).translate(None, b" \t\r\n-\\\"'+,")


def check_leftovers(label: str, original: bytes, result: bytes, dropped: list[Secret]) -> None:
    """No placeholder, nor the remains of one, may stand where a real value stood."""
    if not dropped:
        return
    before, after = _squeezed(original), _squeezed(result)
    words = {word.lower() for word in marks.WORDS}
    more_marks = any(after.count(word) > before.count(word) for word in words)
    for secret in dropped:
        if more_marks or any(part in after and part not in before for part in _parts(secret.placeholder)):
            raise refusal(label, f"a placeholder would take the place of the real value of {secret.field}")


def _parts(placeholder: bytes) -> Iterator[bytes]:
    """Pieces of a stand-in that no new value holds by chance."""
    if len(placeholder) < LEAST:
        yield placeholder
    # Most of a line of a throwaway key: more than the header, which a new key may share with it.
    for piece in re.findall(rb"[A-Za-z0-9+/]{60}", re.sub(rb"\\[nr]|eyJ[\w-]*\.", b" ", placeholder)):
        if len(set(piece)) > 16:
            yield _squeezed(piece)
    for mark in placeholders_in(placeholder):
        tag = _squeezed(mark.rpartition(b"_")[2]).removeprefix(b"redacted")
        if len(tag) >= 7:
            yield from (tag[:12], tag.rstrip(marks.HEX_FILLER)[-12:].ljust(7, marks.HEX_FILLER))
