"""Files a project's state under its new path. After a crash at any step, running it again finishes the move.

What keeps secrets hidden is copied, since a program could put the files back at the old path. What gives
permission, which is trust and kept answers, is for neither path: the user is asked again.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from warden.base import files, folders, locks, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.changes import journal, store
from warden.changes.change import Change, Node
from warden.changes.layout import journal_folder, running_folder, sessions_folder, unconcluded_folder
from warden.changes.review import plural
from warden.changes.store import ChangeSet, Record
from warden.history import head_moves, scan_cache
from warden.secrets import ledger, traces
from warden.secrets.traces import Dropped, Traces
from warden.trust import store as trust

Renamed = Callable[[str], str]
_DRAFT = ".moved"
_ALONG = ("caches", "servers", "state", "told.json", "versions.json", "worktrees.json")
# The files that hold absolute paths. None stands for MessagePack, whose shape does not matter here.
_IN_SESSION: dict[str, type[Struct] | None] = {
    "git/start": None,
    "git/admitted": None,
    store.CHANGES: ChangeSet,
    store.RECORD: Record,
}
_IN_JOURNAL: dict[str, type[Struct] | None] = {
    store.CHANGES: ChangeSet,
    store.RECORD: Record,
    "plan": journal.Plan,
    "done": journal.Plan,
}


def move(old: str, new: str, entries: list[str], *, whole: bool) -> bool:
    """Move these entries of the state. With `whole`, no other folder has used the old path since.

    False if a session that began at the old path is still running, so that there is more to move later.
    """
    source, target = folders.project_state(old), folders.project_state(new)

    def renamed(path: str) -> str:
        for before, after in ((source, target), (old, new)):
            if folders.within(path, before):
                return after + path[len(before) :]
        return path

    is_busy = whole and locks.is_held(running_folder(old), or_shared=True)
    _keep_hidden(old, new, renamed)
    if whole:
        trust.revoke(old)
        _unlink(f"{source}/answers.json")
    entries = [entry for entry in dict.fromkeys(entries) if os.path.lexists(f"{source}/{entry}")]
    sessions = [entry.partition("/")[2] for entry in entries if entry.startswith("sessions/")]
    ended = [name for name in sessions if not locks.is_held(f"{sessions_folder(old)}/{name}")]
    if os.path.isdir(sessions_folder(old)):
        with store.locked(old), store.locked(new):
            _move_sessions(old, new, ended, renamed)
    if is_busy or ended != sessions:
        say(f"a session that began in {folders.tilde(old)} is still running; it moves here once it has ended")
        return False
    for entry in (*entries, *_ALONG) if whole else entries:
        if not entry.startswith("sessions/"):
            _rename(f"{source}/{entry}", f"{target}/{entry}")
    if whole and not os.path.lexists(old):
        _tidy(source)
    along = f", with its {plural(len(ended), 'session')}" if ended else ""
    say(f"the project {folders.tilde(old)} is now {folders.tilde(new)}{along}")
    return True


def _keep_hidden(old: str, new: str, renamed: Renamed) -> None:
    ledger.note_rename(old, new)
    head_moves.note_rename(renamed)
    if (earlier := traces.load(old, Traces)) != Traces():
        with traces.changing(new, Traces) as record:
            if record.first < 0:
                record.first, record.released = earlier.first, earlier.released
            places = ((renamed(real), renamed(name)) for real, name in earlier.files)
            record.files = list(dict.fromkeys([*record.files, *places]))
            record.worktrees = list(dict.fromkeys([*record.worktrees, *map(renamed, earlier.worktrees)]))
            record.planted |= earlier.planted
    if values := traces.load(old, Dropped).values:
        with traces.changing(new, Dropped) as dropped:
            dropped.values = list(dict.fromkeys([*dropped.values, *values]))
    # A scan knows which blobs were the user's uncommitted files before a program committed them.
    for folder in _git_folders(new):
        before, after = (
            scan_cache.path(old + folder[len(new) :], "history"),
            scan_cache.path(folder, "history"),
        )
        if os.path.exists(before):
            folders.private(os.path.dirname(after))
            with open(before, "rb") as scan:
                state.create_once(after, scan.read())


def _git_folders(project: str) -> Iterator[str]:
    """The project's own, its submodules' and those of other repositories in it."""
    for folder, inner, names in os.walk(project):
        if "HEAD" in names and "objects" in inner:
            yield folder
            inner[:] = [name for name in inner if name == "modules"]


def _move_sessions(old: str, new: str, names: list[str], renamed: Renamed) -> None:
    if _journals_session(journal_folder(old)) in names:
        _repoint(journal_folder(old), _IN_JOURNAL, new, renamed)
        os.rename(journal_folder(old), journal_folder(new))
    for name in names:
        try:
            _repoint(f"{sessions_folder(old)}/{name}", _IN_SESSION, new, renamed)
        except WardenError as error:  # It would block every command under the new path too.
            say(f"session {name} stays behind: {error.message}")
            continue
        _rename(f"{unconcluded_folder(old)}/{name}", f"{unconcluded_folder(new)}/{name}")
        _rename(f"{sessions_folder(old)}/{name}", f"{sessions_folder(new)}/{name}")


def _journals_session(folder: str) -> str:
    for name in ("plan", "done"):
        with contextlib.suppress(FileNotFoundError):
            return store.read(f"{folder}/{name}", journal.Plan).record.id
    return ""


def _repoint(folder: str, kinds: dict[str, type[Struct] | None], project: str, renamed: Renamed) -> None:
    """Rewrite the paths in a folder's files, each once: the new path may lie below the old one.

    All drafts are made before the first replaces its file, and the last file tells how far this has come.
    """
    paths = {f"{folder}/{name}": kind for name, kind in kinds.items() if os.path.exists(f"{folder}/{name}")}
    last, last_kind = next(reversed(paths.items()), ("", None))
    if last_kind not in (Record, journal.Plan):
        return
    if not os.path.exists(last + _DRAFT):
        stored: Any = store.read(last, last_kind)
        if (stored if isinstance(stored, Record) else stored.record).project == project:
            return
        for path, kind in paths.items():
            _draft(path, kind, renamed)
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.rename(path + _DRAFT, path)


def _draft(path: str, kind: type[Struct] | None, renamed: Renamed) -> None:
    if kind is None:
        with open(path, "rb") as file, contextlib.suppress(ValueError):  # Apply reports the damage.
            plain = state.decode(file.read(), dict, "msgpack")
            files.replace(path + _DRAFT, state.encode(_with_paths(plain, renamed), "msgpack"))
        return
    before = store.read(path, kind)
    if (after := _with_paths(before, renamed)) != before:
        state.write(path + _DRAFT, after)


def _with_paths(value: Any, renamed: Renamed) -> Any:
    """A copy with each absolute path renamed. A change has none but a symlink's text, which must stay."""
    if isinstance(value, Change | Node):
        return value
    if isinstance(value, str):
        return renamed(value)
    if isinstance(value, bytes):
        return os.fsencode(renamed(os.fsdecode(value)))
    if isinstance(value, list | tuple):
        return type(value)(_with_paths(each, renamed) for each in value)
    if isinstance(value, dict):
        return {key: _with_paths(each, renamed) for key, each in value.items()}
    if isinstance(value, Struct):
        return replace(value, **_with_paths(msgspec.structs.asdict(value), renamed))
    return value


def _rename(source: str, target: str) -> None:
    """What is at the target already stays, and so does the source then."""
    if os.path.lexists(source) and not os.path.lexists(target):
        folders.private(os.path.dirname(target))
        os.rename(source, target)


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _tidy(source: str) -> None:
    """Remove what was copied, and the folders that are empty now."""
    for name in os.listdir(source) if os.path.isdir(source) else ():
        if name in ("traces.json", "dropped.json", "usage.json") or name.endswith(".lock"):
            _unlink(f"{source}/{name}")
        with contextlib.suppress(OSError):
            os.rmdir(f"{source}/{name}")
    with contextlib.suppress(OSError):
        os.rmdir(source)
