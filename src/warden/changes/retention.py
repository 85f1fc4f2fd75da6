"""How long sessions are kept. Unapplied work stays until the user drops it, and nothing goes unannounced."""

import contextlib
import os
import time
from collections.abc import Iterator

from msgspec import Struct

from warden.base import atomic, folders, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.changes import disk_use, store
from warden.changes.layout import journal_folder
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.store import Record
from warden.changes.tree import remove_tree

DAY = 24 * 3600
MIN_AGE = 7 * DAY
MAX_AGE = 30 * DAY
MAX_SIZE = 2 << 30  # Of each project's undo data.
_SLIGHT = 1 << 20  # Dropping less would cost an undo and make no room.
_MOST_NAMED = 3


class Usage(Struct, array_like=True):
    """One session's undo data."""

    stored: int  # When its record was last written, in nanoseconds.
    size: int
    thinned: bool = False  # Whether it has been searched for rebuildable folders.


class Measured(Struct):
    """A cache, so that a session is walked once and not at every exit."""

    version: int = 1
    sessions: dict[str, Usage] = {}


class _Kept(Struct):
    record: Record
    usage: Usage
    age: float


def stored_at(record: Record) -> int:
    """A record is written when its session ends, and again at each apply, undo and redo."""
    return os.stat(f"{store.folder_of(record)}/{store.RECORD}").st_mtime_ns


def is_unapplied(record: Record) -> bool:
    """Whether the session holds work that is nowhere else."""
    return record.state == "staged" or (record.state == "open" and record.mode != "live")


def prune(project: str) -> None:
    """Apply the limits to this project and, once a day, to all. A failure leaves it for the next time."""
    stamp = os.path.join(folders.state(), "pruned")
    due = [store.sessions_folder(project)]
    with contextlib.suppress(OSError):
        if not os.path.exists(stamp) or time.time() - os.path.getmtime(stamp) > DAY:
            due = store.all_sessions_folders()
            open(stamp, "w").close()
    for folder in due:
        with contextlib.suppress(OSError, WardenError):
            _prune(folder)


def _prune(folder: str) -> None:
    trash, cache = (os.path.join(os.path.dirname(folder), name) for name in ("trash", "usage.json"))
    for name in os.listdir(trash) if os.path.isdir(trash) else []:
        remove_tree(os.path.join(trash, name))
    measured, kept = state.read_cache(cache, Measured), []
    before = state.encode(measured)
    for record in store.records_in(folder):
        with contextlib.suppress(FileNotFoundError):  # Another Warden has removed it.
            if record.transient:
                with store.locked(record.project):
                    if not store.is_running(record):
                        store.remove(record)
            elif record.state != "open" and (record.landed or not is_unapplied(record)):
                kept.append(_measure(record, measured.sessions.get(record.id)))
    kept = _within_limits(sorted(kept, key=lambda each: each.age, reverse=True))
    after = state.encode(Measured(sessions={each.record.id: each.usage for each in kept}))
    if after != before:
        atomic.write(cache, after)


def _measure(record: Record, usage: Usage | None) -> _Kept:
    stored, folder = stored_at(record), store.folder_of(record)
    if usage is None or usage.stored != stored:
        names = (name for name in os.listdir(folder) if name != store.TREE)
        usage = Usage(stored, sum(disk_use.of_tree(f"{folder}/{name}") for name in names))
    return _Kept(record, usage, time.time() - max(record.started, stored / 1e9))


def _within_limits(kept: list[_Kept]) -> list[_Kept]:
    """Of one project's sessions, oldest first, those that stay. The last one always stays whole."""

    def excess() -> int:
        return sum(each.usage.size for each in kept) - MAX_SIZE

    def older_than(age: int) -> list[_Kept]:
        return [each for each in kept[:-1] if each.age > age and not is_unapplied(each.record)]

    if older_than(MAX_AGE + DAY):  # A day's worth goes at once, so that not every exit has this to say.
        kept = _drop(kept, older_than(MAX_AGE), f"more than {MAX_AGE // DAY} days old")
    over = excess()
    for each in kept[:-1]:
        if over > 0 and not each.usage.thinned and each.usage.size >= _SLIGHT:
            over -= _thin(each)
    large = []
    for each in sorted(older_than(MIN_AGE), key=lambda each: each.usage.size, reverse=True):
        if over > 0 and each.usage.size >= _SLIGHT:
            large.append(each)
            over -= each.usage.size
    return _drop(kept, large, f"more than {MIN_AGE // DAY} days old, and {_over_budget()}")


def _over_budget() -> str:
    return f"the project's undo data is over {disk_use.in_words(MAX_SIZE)}"


@contextlib.contextmanager
def _turn(kept: _Kept) -> Iterator[bool]:
    """Takes the project's lock, and gives whether the session is still as it was judged."""
    record = kept.record
    with store.locked(record.project):
        try:
            unchanged = stored_at(record) == kept.usage.stored and store.reread(record) == record
        except (FileNotFoundError, store.Rejected):
            unchanged = False
        yield unchanged and not (store.is_running(record) or os.path.exists(journal_folder(record.project)))


def _drop(kept: list[_Kept], due: list[_Kept], why: str) -> list[_Kept]:
    """Gives the sessions that are left."""
    ids = []
    try:
        for each in due:
            with _turn(each) as free:
                if free:
                    store.remove(each.record)
                    ids.append(each.record.id)
    finally:
        if ids:
            from warden.changes.review import plural

            where = folders.tilde(due[0].record.project)
            say(f"dropped the undo data of {plural(len(ids), 'session')} in {where}: {why}", _some(ids))
    return [each for each in kept if each.record.id not in ids]


def _thin(kept: _Kept) -> int:
    """Drop the originals below rebuildable folders. Gives the room that this made."""
    record, freed = kept.record, 0
    with _turn(kept) as free:
        if not free:
            return 0
        originals = _rebuildable_originals(record)
        kept.usage.thinned = True
        sizes = {path: disk_use.of_tree(path) for path in originals}
        if sum(sizes.values()) < _SLIGHT:
            return 0
        for path, size in sizes.items():
            with contextlib.suppress(OSError):
                os.unlink(path)
                freed += size
    kept.usage.size -= freed
    say(
        f"dropped the originals of {_some(sorted(set(originals.values())))} from session {record.id}"
        f" in {folders.tilde(record.root)}: {_over_budget()}",
        f"that freed {disk_use.in_words(freed)}; these can be rebuilt, and undo still takes back the rest",
    )
    return freed


def _rebuildable_originals(record: Record) -> dict[str, str]:
    """By where each is kept: its rebuildable folder."""
    session, changes, found = store.folder_of(record), store.load(record), {}
    for span in (*changes.spans, *(span for undone in changes.undone for span in undone.spans)):
        if span.before and span.before.source and (folder := rebuildable_folder_of(record.root, span.path)):
            found[f"{session}/{span.before.source}"] = folder
    return found


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
