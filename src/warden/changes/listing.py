"""Finds the session that a command means."""

import os

from warden.base.errors import WardenError
from warden.base.folders import tilde
from warden.changes import store
from warden.changes.recovery import recover
from warden.changes.store import Record, Rejected
from warden.changes.tree import remove_tree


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
    recover(found[0].project)
    return store.reread(found[0])


def _matching(records: list[Record], session_id: str) -> list[Record]:
    return [record for record in records if session_id in (record.id, record.id.rpartition("-")[2])]


def state_of(record: Record) -> str:
    if record.state == "open":
        return "running" if store.is_running(record) else "interrupted"
    return "part applied" if record.state == "staged" and record.landed else record.state


def discard(record: Record, *, named: bool) -> str:
    """Returns what was dropped. The means to undo go only if the session was named and has nothing staged."""
    with store.locked(record.project):
        record = store.reread(record)
        if record.state == "open" and store.is_running(record):
            raise Rejected(f"session {record.id} is still running")
        if record.mode == "live" or record.state in ("applied", "undone"):
            if not named:
                hint = f"to take it back: warden undo\nto give up its undo: warden discard {record.id}"
                raise Rejected(f"the latest session, {record.id}, has nothing staged", hint)
            store.remove(record)
            return "the kept originals"
        changes = store.ChangeSet() if record.state == "open" else store.load(record)
        if changes.landed or changes.commits_landed:
            record.state, changes.staged = "applied", []
            changes.commits = changes.commits if changes.commits_landed else None
            store.save(record, changes)
            remove_tree(os.path.join(store.folder_of(record), store.TREE))
        else:
            store.remove(record)
        return "the staged changes"
