"""Secrets that their bytes give away, in any file. Each placeholder is as long as what it hides."""

from bisect import bisect_left, insort

from msgspec.structs import replace

from warden.redact import keys, shapes
from warden.redact.known import Known
from warden.redact.model import Kind, Secret
from warden.redact.placeholders import Mint


def _secret(data: bytes, start: int, end: int, kind: Kind, field: str, why: str, mint: Mint) -> Secret:
    return Secret(start, end, kind, field, why, mint.for_content(data[start:end]), data[start:end])


def overlapping(secrets: list[Secret], start: int, end: int) -> list[Secret]:
    """Those of the ordered, disjoint `secrets` that share a byte with the span."""
    first = bisect_left(secrets, start + 1, key=lambda secret: secret.end)
    return secrets[first : bisect_left(secrets, end, key=lambda secret: secret.start)]


def add(secrets: list[Secret], new: Secret, data: bytes, mint: Mint) -> None:
    """Put `new` into the ordered list. Secrets that overlap become one, so that no end of either shows."""
    others = overlapping(secrets, new.start, new.end)
    if others and others[0].start <= new.start and new.end <= others[0].end:
        return
    if others:
        start, end = min(new.start, others[0].start), max(new.end, others[-1].end)
        if (start, end) != (new.start, new.end):
            new = _secret(data, start, end, new.kind, new.field, new.why, mint)
        first = bisect_left(secrets, others[0].start, key=lambda secret: secret.start)
        del secrets[first : first + len(others)]
    insort(secrets, new, key=lambda secret: secret.start)


def find(data: bytes, known: Known | None, values: list[Secret], mint: Mint, path: str) -> list[Secret]:
    """Keys and copies, merged with the `values` that were found by their context."""
    secrets = [keys.secret(data, runs, mint, path) for runs in keys.find(data)]
    for start, end, name in shapes.find(data):
        add(secrets, _secret(data, start, end, "shape", name, f"has the shape of a {name}", mint), data, mint)
    for found in values:
        others = overlapping(secrets, found.start, found.end)
        if all(other.kind == "shape" for other in others):
            add(secrets, replace(found, example=False) if others else found, data, mint)
    users: list[Secret] | None = None
    for start, end, value in known.copies_in(data) if known else ():
        if value.planted and users is None:
            users = list(secrets)
        copy = _secret(data, start, end, "copy", value.name, f"copy of {value.name}", mint)
        others = overlapping(secrets, start, end)
        if others and others[0].start <= start and end <= others[0].end:
            # What holds a copy is hidden whatever its origin. A part could be the program's guess, though.
            holder = others[0]
            is_whole = (holder.start, holder.end) == (start, end)
            if holder.kind in ("shape", "value") and (is_whole or not (value.late or value.planted)):
                index = bisect_left(secrets, holder.start, key=lambda secret: secret.start)
                secrets[index] = replace(holder, kind="copy", field=copy.field, why=copy.why, example=False)
        elif not (others and (value.late or (users and overlapping(users, start, end)))):
            # The program can get a value learned: some visible text, then a guess at how a hidden neighbour
            # starts. Were that masked, it would confirm the guess.
            add(secrets, copy, data, mint)
    return secrets


def copies(data: bytes, known: Known, mint: Mint) -> list[Secret]:
    """The copies of known secrets, which are hidden wherever the bytes came from."""
    secrets: list[Secret] = []
    if known.may_have_copies(data):
        for start, end, value in known.copies_in(data):
            if not ((value.late or value.planted) and overlapping(secrets, start, end)):
                copy = _secret(data, start, end, "copy", value.name, f"copy of {value.name}", mint)
                add(secrets, copy, data, mint)
    return secrets
