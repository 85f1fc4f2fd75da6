"""Finds the session that a command means."""

import os

from warden.base.errors import WardenError
from warden.base.folders import tilde
from warden.changes import store
from warden.changes.recovery import recover
from warden.changes.store import Record, Rejected


def everywhere() -> list[Record]:
    found = [record for folder in store.all_sessions_folders() for record in _readable(folder)]
    return sorted(found, key=lambda record: record.started)


def _listed(folder: str) -> list[Record]:
    return [record for record in store.records_in(folder) if not record.transient]


def _readable(folder: str) -> list[Record]:
    try:
        return _listed(folder)
    except WardenError:  # That is for commands in its own project to report.
        return []


def of_project(project: str) -> list[Record]:
    """Oldest first. Where there are none, those started here with a policy's workspace elsewhere."""
    here = os.getcwd()
    return _listed(store.sessions_folder(project)) or [r for r in everywhere() if r.started_in == here]


def find(project: str, session_id: str | None) -> Record:
    """The latest, or the one with this ID, or this last part of one, in any project."""
    record = _find(project, session_id)
    recover(record.project)
    if not os.path.isdir(store.folder_of(record)):  # Its project turned out to have been renamed.
        record = _find(project, record.id)
        recover(record.project)
    return store.reread(record)


def _find(project: str, session_id: str | None) -> Record:
    found = of_project(project)
    if session_id is None:
        if not found:
            raise Rejected(
                f"no session has changed {tilde(project)}", "`warden sessions --all` lists them all"
            )
        found = found[-1:]
    else:
        found = _matching(found, session_id) or _matching(everywhere(), session_id)
        if len(found) != 1:
            cause = "more than one session's ID ends in" if found else "there is no session"
            raise Rejected(f"{cause} {session_id}", "`warden sessions` lists them")
    return found[0]


def _matching(records: list[Record], session_id: str) -> list[Record]:
    return [record for record in records if session_id in (record.id, record.id.rpartition("-")[2])]


def landed(record: Record) -> int:
    """How many of its changes are in the project. A session that is running has not stored the number."""
    if record.state != "open":
        return record.landed
    from warden.changes.recording import conclusion

    return store.count(conclusion.current(record).landed)


def state_of(record: Record) -> str:
    if record.state == "open":
        return "running" if store.is_running(record) else "interrupted"
    return "part applied" if record.state == "staged" and record.landed else record.state
