"""How long sessions are kept."""

import contextlib
import os
import time

from warden.base.errors import WardenError
from warden.base.folders import state, tilde
from warden.base.messages import say
from warden.changes import store
from warden.changes.layout import journal_folder
from warden.changes.store import Record
from warden.changes.tree import remove_tree, size_of

DAY = 24 * 3600
MAX_AGE = 30 * DAY
MAX_SIZE = 2 << 30  # For each project.


def expired(records: list[Record], now: float) -> list[Record]:
    """Of one project's sessions, oldest first, those past the limits. Never the latest."""
    found, size = [record for record in records if record.transient], 0
    for age, record in enumerate(record for record in reversed(records) if not record.transient):
        size += record.size
        if age and (size > MAX_SIZE or now - record.started > MAX_AGE):
            found.append(record)
            size -= record.size
    return found


def prune(project: str) -> None:
    """Apply the limits to this project and, once a day, to all. A failure leaves it for the next time."""
    stamp = os.path.join(state(), "pruned")
    folders = [store.sessions_folder(project)]
    with contextlib.suppress(OSError):
        if not os.path.exists(stamp) or time.time() - os.path.getmtime(stamp) > DAY:
            folders = store.all_sessions_folders()
            open(stamp, "w").close()
    for folder in folders:
        with contextlib.suppress(OSError, WardenError):
            _prune(folder)


def _prune(folder: str) -> None:
    trash = os.path.join(os.path.dirname(folder), "trash")
    for name in os.listdir(trash) if os.path.isdir(trash) else []:
        remove_tree(os.path.join(trash, name))
    records = store.records_in(folder)
    for record in records:
        if record.state == "open" and not store.is_running(record):  # Killed before it could count.
            record.size = size_of(store.folder_of(record))
    for record in expired(records, time.time()):
        with store.locked(record.project):
            if store.is_running(record) or os.path.exists(journal_folder(record.project)):
                continue
            store.remove(record)
        if record.state == "staged":
            say(f"dropped the unapplied session {record.id} of {tilde(record.root)}: too old or too large")
