"""A settings file as entries, each of which restricts, loosens or does neither. No I/O."""

import json
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal

import msgspec

from warden.base.digests import sha256
from warden.policy import formats, projectfiles
from warden.policy.policies import DEFAULT_LIMITS
from warden.policy.projectfiles import Kind
from warden.policy.schema import Document

Effect = Literal["neutral", "restricts", "asks", "loosens", "grants", "guards", "never"]
ITEM = "[]"
_DROPPED = object()
_FORMS = {"version": r"[~^]?\d+\.\d+\.\d+", "relative": r"(?!/|.*\.\.)[\w./* -]+"}


class Entry(msgspec.Struct, frozen=True):
    key: tuple[str, ...]  # Empty for a file that is judged whole.
    value: Any
    effect: Effect
    digest: str  # Of the file's name, the key and the value.

    @property
    def needs_trust(self) -> bool:
        return self.effect not in ("neutral", "restricts")

    @property
    def label(self) -> str:
        return ".".join(part for part in self.key if part != ITEM) or "the whole file"


def content_digest(name: str, data: bytes) -> str:
    return sha256(json.dumps([name]).encode() + data).hexdigest()[:40]


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return any(type(value) is type(choice) and value == choice for choice in wanted)
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_fits(value.get(key), inner) for key, inner in wanted.items())
    if isinstance(wanted, int):
        return isinstance(value, int) and value <= wanted
    if wanted in _FORMS:
        return isinstance(value, str) and re.fullmatch(_FORMS[wanted], value) is not None
    return isinstance(value, {"text": str, "flag": bool, "any": object}[wanted])


def _starts(key: tuple[str, ...], pattern: list[str]) -> bool:
    return all(p == k if ITEM in (p, k) else fnmatchcase(k, p) for k, p in zip(key, pattern, strict=False))


@cache
def _table(kind: Kind) -> list[tuple[list[str], Any, Effect]]:
    """The kind's keys, in the order in which they are tried."""
    groups: list[tuple[dict[str, Any], Effect]] = [
        (kind.neutral, "neutral"),
        (kind.restricts, "restricts"),
        (kind.asks, "asks"),
        (dict.fromkeys((*kind.never, formats.STRAY), "any"), "never"),
        (dict.fromkeys(kind.guards, "any"), "guards"),
        (dict.fromkeys(kind.grants, "any"), "grants"),
        (dict.fromkeys(kind.each, "any"), "loosens"),
    ]
    return [(key.split("/"), wanted, effect) for keys, effect in groups for key, wanted in keys.items()]


def _says_none(kind: Kind, value: Any) -> bool:
    """Whether this is an empty allow-list. A policy's values leave out every other empty list."""
    return kind.format == "policy" and value == []


def _entry(kind: Kind, name: str, key: tuple[str, ...], value: Any) -> Entry:
    text = json.dumps([key, value], sort_keys=True, default=str)
    rows = (row for row in _table(kind) if len(row[0]) == len(key) and _starts(key, row[0]))
    effect: Effect = next((effect for _, wanted, effect in rows if _fits(value, wanted)), "loosens")
    if _says_none(kind, value):
        effect = "restricts"
    if effect != "never" and ("__proto__" in key or any(taint in text for taint in kind.taints)):
        effect = "loosens"
    return Entry(key, value, effect, content_digest(name, text.encode()))


def _reduce(kind: Kind, name: str, key: tuple[str, ...], value: Any, keep: Callable[[Entry], bool]) -> Any:
    """Offer each entry to `keep`, and give the value with only those that it kept."""
    deeper = [row[0][len(key)] for row in _table(kind) if len(row[0]) > len(key) and _starts(key, row[0])]
    if isinstance(value, list) and ITEM in deeper and not _says_none(kind, value):
        items = (_reduce(kind, name, (*key, ITEM), item, keep) for item in value)
        return [item for item in items if item is not _DROPPED] or (_DROPPED if value else [])
    if isinstance(value, dict) and (not key or set(deeper) - {ITEM}):
        pairs = ((inner, _reduce(kind, name, (*key, inner), value[inner], keep)) for inner in value)
        kept = {inner: rest for inner, rest in pairs if rest is not _DROPPED}
        # An agent may insist on a key such as `mcpServers`, even empty.
        return kept if kept or not value or not key or f"{key[0]}/*" in kind.each else _DROPPED
    return value if keep(_entry(kind, name, key, value)) else _DROPPED


def _whole(name: str, data: bytes) -> Entry:
    return Entry((), data.decode(errors="replace"), "guards", content_digest(name, data))


def entries(
    kind: Kind, name: str, data: bytes | None, policy_parser: formats.PolicyParser = formats.parse_policy
) -> list[Entry]:
    """The file's entries. `name` is its path below the trusted folder."""
    if not data:
        return []
    try:
        values = formats.parse(kind.format, data, policy_parser)
    except ValueError:
        return [_whole(name, data)]
    found: list[Entry] = []

    def collect(entry: Entry) -> bool:
        found.append(entry)
        return True

    for document in values.values() if kind.format == "policy" else [values]:
        _reduce(kind, name, (), document, collect)
    return found


def reduced(kind: Kind, name: str, data: bytes, off: list[Entry]) -> bytes:
    """The file without these entries."""
    if any(not entry.key for entry in off):
        return formats.blank(kind.format)
    digests = {entry.digest for entry in off}
    kept = _reduce(kind, name, (), formats.parse(kind.format, data), lambda e: e.digest not in digests)
    return formats.render(kind.format, kept, data)


def restricted(document: Document, name: str, trusted: frozenset[str]) -> Document:
    """A project's policy without the loosening entries that are not trusted."""
    kind = projectfiles.kind_of(name)
    assert kind
    values = formats.policy_values(document)
    kept = _reduce(kind, name, (), values, lambda entry: not entry.needs_trust or entry.digest in trusted)
    for limit, figures in kept.get("limits", {}).items():
        figures.setdefault("hard", DEFAULT_LIMITS[limit].hard)
        figures["soft"] = min(figures.get("soft", DEFAULT_LIMITS[limit].soft), figures["hard"])
    return msgspec.convert(kept, Document)


def _tighter(new: Entry, old: Entry) -> bool:
    """A lower figure, or a shorter list of what passes."""
    if new.key != old.key or ITEM in new.key or new.effect != "restricts":
        return False
    if isinstance(new.value, int) and isinstance(old.value, int):
        return new.value <= old.value
    lists = isinstance(new.value, list) and isinstance(old.value, list) and bool(new.value)
    return lists and new.key[-1] in ("allow", "admit", "tools") and all(v in old.value for v in new.value)


def loosenings(
    kind: Kind, name: str, before: bytes | None, after: bytes | None, trusted: frozenset[str]
) -> Iterator[str]:
    """Each way in which the change loosens the file, in words. They quote no value: it may be a secret."""
    if before == after or (after is not None and content_digest(name, after) in trusted):
        return
    old, new = entries(kind, name, before), entries(kind, name, after)
    if any(not entry.key for entry in old + new):
        yield "it is deleted" if after is None else "its content is new"
        return
    had = {entry.digest for entry in old}
    for entry in new:
        if entry.needs_trust and entry.digest not in had and entry.digest not in trusted:
            yield f"it sets {entry.label}"
    yield from _lifted(kind, old, new)


def lifts_restriction(kind: Kind, name: str, before: bytes | None, after: bytes | None) -> bool:
    """Whether the change drops or outranks a rule or a hook. A file that is judged whole has neither."""
    old = [entry for entry in entries(kind, name, before) if entry.key]
    return any(_lifted(kind, old, entries(kind, name, after)))


def _lifted(kind: Kind, old: list[Entry], new: list[Entry]) -> Iterator[str]:
    has = {entry.digest for entry in new}
    for entry in old:
        protective = entry.effect in ("restricts", "asks", "guards")
        if protective and entry.digest not in has and not any(_tighter(other, entry) for other in new):
            yield f"it drops from {entry.label}"
    if kind.ordered and _outranks(old, new, last_wins=kind.format != "policy"):
        yield "it puts a rule ahead of a stricter one"


def _outranks(old: list[Entry], new: list[Entry], last_wins: bool) -> bool:
    """Whether a laxer rule now wins over a strict one that it did not win over before."""

    def rank(entry: Entry) -> int:
        asks = entry.effect == "asks" or (
            isinstance(entry.value, dict) and entry.value.get("decision") == "ask"
        )
        return 1 if asks else 2 if entry.effect == "restricts" else 0

    def ranked(found: list[Entry]) -> list[Entry]:
        rules = [e for e in found if any(part.startswith(("rule", "permission")) for part in e.key)]
        return rules[::-1] if last_wins else rules

    place = {entry.digest: number for number, entry in enumerate(ranked(old))}
    latest = [-1, -1, -1]  # For each rank, the latest old place among the rules that now come earlier.
    for entry in ranked(new):
        was = place.get(entry.digest, len(place))
        if entry.digest in place and max(latest[: rank(entry)], default=-1) > was:
            return True
        latest[rank(entry)] = max(latest[rank(entry)], was)
    return False
