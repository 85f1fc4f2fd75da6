"""Sessions on disk: a small record to list them by, the change set, and the bytes that it points to."""

import contextlib
import os
import time
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from warden.base import files, folders, locks, state
from warden.base.errors import WardenError
from warden.changes.change import Change
from warden.changes.layout import unconcluded_folder
from warden.changes.tree import remove_tree
from warden.config.project import find_project
from warden.git.paths import git_folder_of
from warden.history.pending import Pending

RECORD = "record.json"
CHANGES = "changes.json"
TREE = "tree"  # The staged files.
R = TypeVar("R", bound=Struct)
Mode = Literal["live", "overlay", "copy"]


class Rejected(WardenError):
    """The request was understood and not carried out."""

    exit_code = 1


class Record(Struct, kw_only=True):
    version: int = 1
    id: str
    project: str  # Whose list of sessions it is in.
    root: str  # What its paths are relative to: the project, or a policy's workspace.
    mode: Mode
    program: str
    started: float = msgspec.field(default_factory=time.time)
    started_in: str = ""
    policy: str = ""
    profile: str = ""
    state: Literal["open", "staged", "applied", "live", "undone"] = "open"
    exit_code: int | None = None
    verdict: list[str] = []
    hidden: list[str] = []  # Files whose secrets the session knew, and so hid in other files too.
    transient: bool = False  # A check's workspace: never listed, and removed if it is left behind.
    staged: int = 0
    landed: int = 0
    size: int = 0


class ChangeSet(Struct, kw_only=True):
    version: int = 1
    staged: list[Change] = []
    landed: list[Change] = []  # In the project now. Each `before` points to the kept original.
    commits: Pending | None = None  # What the program did in git.
    commits_landed: bool = False
    unseen: list[str] = []  # Files that were committed with other content than they have in the end.

    @property
    def waiting(self) -> bool:
        return bool(self.staged) or (self.commits is not None and not self.commits_landed)


def new_record(
    session_id: str, root: str, mode: Mode, command: list[str], policy: str, profile: str
) -> Record:
    return Record(
        id=session_id,
        project=find_project(root),  # A workspace's sessions are listed with its repository.
        root=root,
        mode=mode,
        program=os.path.basename(command[0]) if command else "",  # The arguments may hold a prompt or a key.
        started_in=os.getcwd(),
        policy=policy and os.path.abspath(policy),
        profile=profile,
    )


def read(path: str, kind: type[R]) -> R:
    """One of a session's records, or FileNotFoundError."""
    return state.load(path, kind, if_damaged="move its folder away to go on")


def sessions_folder(project: str) -> str:
    return os.path.join(folders.project_state(project), "sessions")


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
    return sum(not change.folder for change in visible) or len(visible)


def save(record: Record, changes: ChangeSet, folder: str = "") -> None:
    record.staged, record.landed = count(changes.staged), count(changes.landed)
    nodes = (node for c in (*changes.staged, *changes.landed) for node in (c.before, c.after))
    data = state.encode(changes)
    record.size = max(record.size, len(data) + sum(node.size for node in nodes if node and node.source))
    folder = folder or folder_of(record)
    files.replace(os.path.join(folder, CHANGES), data)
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
