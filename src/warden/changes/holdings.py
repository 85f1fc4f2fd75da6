"""All that is in Warden's folders, sorted by what its loss would cost. Looking writes nothing."""

import contextlib
import glob
import os
import time
from typing import Literal

from msgspec import Struct

from warden import profiles
from warden.base import folders, locks
from warden.base.errors import WardenError
from warden.changes import disk_use, listing, places, store
from warden.changes.retention import DAY, is_unapplied
from warden.changes.store import Record
from warden.trust import store as trust

Kind = Literal["cache", "undo", "unapplied", "saved", "agent", "kept"]

_IN_PROJECT: dict[str, tuple[Kind, str]] = {
    "servers": ("cache", "MCP servers' caches"),
    "trash": ("cache", "leftovers"),
    "saved": ("saved", "saved secrets"),
    "rescued": ("saved", "rescued files"),
    "state": ("agent", "agents' state"),
    "answers.json": ("kept", "kept answers"),
    "traces.json": ("kept", "what keeps secrets hidden"),
    "dropped.json": ("kept", "what keeps secrets hidden"),
    "journal": ("kept", "an unfinished apply or undo"),
}
_SHARED: dict[str, tuple[Kind, str]] = {
    "parsed": ("cache", "parsed policies"),
    "logins": ("agent", "agents' logins"),
    "audit": ("kept", "the audit log"),
    "reserve": ("kept", "room for an undo on a full disk"),
    "trust": ("kept", "trust"),
    "origins": ("kept", "what keeps secrets hidden"),
    "placeholder-key.v1": ("kept", "the placeholder key"),
    "organization": ("kept", "your organization's policy"),
    "certificates-v1": ("kept", "the proxy's certificates"),
}
_OTHER: tuple[Kind, str] = ("kept", "other records")


class Holding(Struct):
    kind: Kind
    what: str
    path: str
    size: int
    record: Record | None = None
    emptied: bool = False  # A session that is just starting may be about to mount it, so the folder stays.


class Project(Struct):
    folder: str  # In the state.
    path: str  # Empty if no record names it.
    holdings: list[Holding]

    @property
    def is_gone(self) -> bool:
        return bool(self.path) and not os.path.isdir(self.path)

    @property
    def is_running(self) -> bool:
        sessions = (f"{self.folder}/sessions/{name}" for name in names_in(f"{self.folder}/sessions"))
        is_recorded = any(map(locks.is_held, filter(os.path.isdir, sessions)))
        return is_recorded or locks.is_held(f"{self.folder}/running", or_shared=True)


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _holding(kind: Kind, what: str, path: str, record: Record | None = None) -> Holding:
    return Holding(kind, what, path, disk_use.of_tree(path), record)


def _mounted(kind: Kind, what: str, path: str) -> Holding:
    size = sum(disk_use.of_tree(f"{path}/{name}") for name in names_in(path))
    return Holding(kind, what, path, size, emptied=True)


def project_folders() -> list[str]:
    return sorted(filter(os.path.isdir, map(os.path.dirname, store.all_sessions_folders())))


def is_any_running() -> bool:
    return any(Project(folder, "", []).is_running for folder in project_folders())


def path_of(folder: str) -> str:
    """An older Warden noted a project's path only in its sessions and its trust."""
    with contextlib.suppress(WardenError):
        if path := places.path_of(folder):
            return path
        for record in store.records_in(f"{folder}/sessions")[:1]:
            return record.project
        return next(
            (each.folder for each in trust.every() if folders.project_state(each.folder) == folder), ""
        )
    return ""


def of_project(folder: str) -> Project:
    found: list[Holding] = []
    for name in names_in(folder):
        path, (kind, what) = f"{folder}/{name}", _IN_PROJECT.get(name, _OTHER)
        inside = [f"{path}/{each}" for each in names_in(path)]
        if name == "sessions":
            found += (holding for session in inside for holding in _of_session(session))
        elif name == "caches":
            found += map(_of_cache, inside)
        elif name == "servers":
            found += (_mounted(kind, what, each) for each in inside)
        elif name == "rescued":
            found += (
                _holding(kind, what, f"{top}/{file}") for top, _, files in os.walk(path) for file in files
            )
        elif kind != "kept":
            found += (_holding(kind, what, each) for each in inside)
        else:
            found.append(_holding(kind, what, path))
    return Project(folder, path_of(folder), [each for each in found if each.size or not each.emptied])


def _of_cache(path: str) -> Holding:
    """Some agents keep their conversations in a folder that is mounted as a cache is."""
    agents = {os.path.basename(cache) for profile in profiles.agents() for cache in profile.caches}
    if path.rpartition("%2F")[2] in agents:
        return _mounted(*_IN_PROJECT["state"], path)
    return _mounted("cache", "tools' caches", path)


def _of_session(path: str) -> list[Holding]:
    if os.path.isdir(path) and locks.is_held(path):
        return [_holding("kept", "running sessions", path)]
    try:
        record = store.read(f"{path}/{store.RECORD}", Record)
    except (FileNotFoundError, WardenError):
        record = None
    if record is None or store.folder_of(record) != path:
        return [_holding("unapplied", "unreadable sessions", path)]
    if record.transient:
        return [_holding("cache", "leftovers", path, record)]
    if not is_unapplied(record):
        return [_holding("undo", "undo data", path, record)]
    work = _holding("unapplied", "unapplied work", path, record)
    if listing.state_of(record) != "part applied":
        return [work]
    staged = disk_use.of_tree(f"{path}/{store.TREE}")
    work.size, rest = staged, work.size - staged
    return [work, Holding("undo", "undo data", path, rest, record)]


def shared() -> list[Holding]:
    """What belongs to no one project."""
    top, found = folders.state(), []
    for name in names_in(top):
        if name not in ("projects", "git"):
            found.append(_holding(*_SHARED.get(name, _OTHER), f"{top}/{name}"))
    for path in sorted(glob.glob(f"{glob.escape(top)}/git/*/*")):
        if os.path.basename(path) == "packs":
            found.append(_holding("cache", "git packs without secrets", path))
        else:  # A scan also knows which blobs were the user's own, uncommitted files.
            found.append(_holding(*_SHARED["origins"], path))
    for path in glob.glob(f"{glob.escape(folders.cache())}/git/*"):
        with contextlib.suppress(OSError):
            if time.time() - os.lstat(path).st_mtime > DAY:  # No lock shows that a command is using one.
                found.append(_holding("cache", "leftovers", path))
    if os.path.isdir(folders.data()):
        found.append(_holding("kept", "editors' adapters and uv", folders.data()))
    return found
