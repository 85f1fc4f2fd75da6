"""Drops a session's unapplied work or its undo data, at the user's word. It works on a full disk."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

from warden.base.errors import WardenError
from warden.base.folders import tilde
from warden.base.messages import printable
from warden.changes import commits, disk_use, store
from warden.changes.change import Change
from warden.changes.layout import journal_folder, unconcluded_folder
from warden.changes.retention import is_unapplied
from warden.changes.review import plural
from warden.changes.store import ChangeSet, Record, Rejected
from warden.changes.tree import remove_tree
from warden.git.paths import git_folder_of

_MOST_NAMED = 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def require_ended(record: Record) -> None:
    if store.is_running(record):
        raise Rejected(f"session {record.id} is still running")


def loss(record: Record) -> tuple[str, list[str]]:
    """What `discard` would destroy: in a phrase, and then file by file."""
    session, changes = store.folder_of(record), ChangeSet()
    with contextlib.suppress(OSError, WardenError):  # A damaged session can still be dropped.
        changes = store.load(record)
    size = disk_use.of_tree(session)
    if not is_unapplied(record):
        what, lines = "the undo data", _named(changes.landed, _as_original)
        if changes.commits_landed:
            lines += commits.described(changes.commits)
    elif record.state == "open":
        what, lines = "the staged changes", ["it was interrupted, so all that its program wrote goes"]
    else:
        what, lines = "the staged changes", _named(changes.staged, _as_staged)
        if not changes.commits_landed:
            lines += commits.described(changes.commits)
        if changes.landed or changes.commits_landed:
            size = disk_use.of_tree(f"{session}/{store.TREE}")
    facts = f"{record.program} in {tilde(record.root)}, {disk_use.in_words(size)}"
    return f"{what} of session {record.id} ({facts})", list(map(printable, lines))


def _as_staged(change: Change) -> str:
    return "new" if change.before is None else "deleted" if change.after is None else "changed"


def _as_original(change: Change) -> str:
    return "the original of" if change.before else "the record of the new"


def _named(changes: list[Change], verb: Callable[[Change], str]) -> list[str]:
    files = [change for change in changes if not change.folder] or changes
    files.sort(key=lambda change: (git_folder_of(change.path) is not None, change.path.count("/")))
    lines = [f"{verb(change)} {change.path}" for change in files[:_MOST_NAMED]]
    if rest := files[_MOST_NAMED:]:
        lines.append(f"and {plural(len(rest), 'more file')}")
    return lines


def discard(record: Record) -> None:
    """Drop what is staged, and keep the undo of any part that was applied. With nothing staged, drop all."""
    with _as_shown(record):
        changes = store.load(record) if record.state == "staged" else ChangeSet()
        if not (changes.landed or changes.commits_landed):
            _remove(record)
            return
        record.state, changes.staged = "applied", []
        changes.commits = changes.commits if changes.commits_landed else None
        staged = f"{store.folder_of(record)}/{store.TREE}"
        try:
            store.save(record, changes)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            remove_tree(staged)
            store.save(record, changes)
        remove_tree(staged)


def discard_whole(record: Record) -> None:
    with _as_shown(record):
        _remove(record)


@contextlib.contextmanager
def _as_shown(record: Record) -> Iterator[None]:
    """Takes the project's lock. The user's yes was to the session as it was then."""
    with store.locked(record.project):
        require_ended(record)
        if store.reread(record) != record:
            raise Rejected(f"session {record.id} has changed since it was shown, so it stays")
        if os.path.lexists(journal_folder(record.project)):
            hint = f"to finish it, run `warden sessions` in {tilde(record.project)}"
            raise Rejected(f"session {record.id} stays: an apply or undo in its project was cut short", hint)
        yield


def _remove(record: Record) -> None:
    try:
        store.remove(record)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        # There is no room for the trash folder. Without its record, nothing takes the rest for a session.
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(f"{unconcluded_folder(record.project)}/{record.id}")
        os.unlink(f"{store.folder_of(record)}/{store.RECORD}")
        remove_tree(store.folder_of(record))
