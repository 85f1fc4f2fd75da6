"""Sessions on disk: a small record to list them by, the change set, and the bytes that it points to."""

import contextlib
import os
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from warden.base import files, folders, locks, state
from warden.base.errors import WardenError
from warden.changes.change import Change
from warden.changes.layout import sessions_folder as sessions_folder
from warden.changes.layout import unconcluded_folder
from warden.changes.record import Record as Record
from warden.changes.ref_moves import RefMove, Updates
from warden.changes.spans import Checkpoint, Span, spans_of
from warden.changes.tree import remove_tree
from warden.git.paths import git_folder_of
from warden.history.pending import Pending

RECORD = "record.json"
CHANGES = "changes.json"
TREE = "tree"  # The staged files.
R = TypeVar("R", bound=Struct)


class Rejected(WardenError):
    """The request was understood and not carried out."""

    exit_code = 1


class Undone(Struct):
    """One undo, for as long as a redo may take it back."""

    time: float
    ids: list[int]  # The spans and the moves that it took back.
    spans: list[Span]  # What it did to the project.
    lent: dict[str, str]  # By path: the kept original that it moved there.
    commits: Pending | None
    updates: Updates | None = None  # What it did in git.


class ChangeSet(Struct, kw_only=True):
    version: int = 2
    staged: list[Change] = []
    spans: list[Span] = []  # All that has landed, in order.
    checkpoints: list[Checkpoint] = []
    moves: list[RefMove] = []  # What a live session did to refs and indexes, in order.
    undone: list[Undone] = []  # The latest last.
    landed: list[Change] = []  # What the spans that have not been undone come to.
    commits: Pending | None = None  # What the program did in git.
    commits_landed: bool = False
    commits_at: int = 0  # The checkpoint of the apply with which they landed.
    unseen: list[str] = []  # Files that were committed with other content than they have in the end.

    @property
    def waiting(self) -> bool:
        return bool(self.staged) or (self.commits is not None and not self.commits_landed)

    def standing(self) -> list[Span]:
        """The spans that have not been undone."""
        ids = {id for undone in self.undone for id in undone.ids}
        return [span for span in self.spans if span.id not in ids]

    def standing_moves(self) -> list[RefMove]:
        ids = {id for undone in self.undone for id in undone.ids}
        return [move for move in self.moves if move.id not in ids]

    @staticmethod
    def upgrade(plain: dict[str, Any]) -> dict[str, Any]:
        """Version 1 has no timeline."""
        spans = spans_of(msgspec.convert(plain.get("landed", []), list[Change]), 0, 0)
        return plain | msgspec.to_builtins({"spans": spans, "checkpoints": [Checkpoint(0, "end")]})  # type: ignore[no-any-return]


def read(path: str, kind: type[R]) -> R:
    """One of a session's records, or FileNotFoundError."""
    return state.load(path, kind, if_damaged="move its folder away to go on")


def folder_of(record: Record) -> str:
    return os.path.join(sessions_folder(record.project), record.id)


def locked(project: str) -> contextlib.AbstractContextManager[None]:
    """One Warden at a time changes a project's files or its ended sessions. Not re-entrant."""
    return locks.on_folder(folders.private(sessions_folder(project)))


def begin(record: Record) -> int:
    """Make the session's folder. It counts as running until the returned descriptor is closed."""
    descriptor = locks.acquire(folders.private(folder_of(record)))
    try:
        files.replace_at(descriptor, RECORD, state.encode(record))
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def is_running(record: Record) -> bool:
    return locks.is_held(folder_of(record))


def count(changes: list[Change]) -> int:
    """How many there are, as people count: git's own files and the folders around files aside."""
    moved = {change.moved_from for change in changes}
    visible = [c for c in changes if git_folder_of(c.path) is None and c.path not in moved]
    return len({change.path for change in visible if not change.folder or change.moved_from}) or len(visible)


def save(record: Record, changes: ChangeSet, folder: str = "") -> None:
    record.staged, record.landed = count(changes.staged), count(changes.landed)
    folder = folder or folder_of(record)
    state.write(os.path.join(folder, CHANGES), changes)
    state.write(os.path.join(folder, RECORD), record)


def load(record: Record) -> ChangeSet:
    return read(os.path.join(folder_of(record), CHANGES), ChangeSet)


def reread(record: Record) -> Record:
    try:
        return read(os.path.join(folder_of(record), RECORD), Record)
    except FileNotFoundError:
        raise Rejected(f"session {record.id} has been discarded") from None


def records_in(folder: str) -> list[Record]:
    """Oldest first."""
    found = []
    for name in os.listdir(folder) if os.path.isdir(folder) else []:
        with contextlib.suppress(FileNotFoundError):  # Just beginning, or being removed.
            found.append(read(os.path.join(folder, name, RECORD), Record))
    return sorted(found, key=lambda record: record.started)


def all_sessions_folders() -> list[str]:
    top = os.path.dirname(folders.project_state("/"))
    return [os.path.join(top, name, "sessions") for name in (os.listdir(top) if os.path.isdir(top) else [])]


def remove(record: Record) -> None:
    """The rename comes first, so that a session is never found with half of its files."""
    trash = os.path.join(
        folders.private(os.path.join(folders.project_state(record.project), "trash")), record.id
    )
    remove_tree(trash)
    with contextlib.suppress(FileNotFoundError):
        os.rmdir(os.path.join(unconcluded_folder(record.project), record.id))
    os.rename(folder_of(record), trash)
    with contextlib.suppress(FileNotFoundError):  # Another Warden is emptying the trash.
        remove_tree(trash)
