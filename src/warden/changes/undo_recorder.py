"""Keeps each original before a live session's first change to it.

A file that only loses its name is kept by a hard link; one that is changed in place is copied.
"""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable

from warden.base import atomic
from warden.base.errors import WardenError
from warden.base.files import folder_beneath
from warden.base.messages import say
from warden.changes import branches, store
from warden.changes.change import Change, Node, is_a, is_index_write, look, node_of, packages_folder_of
from warden.changes.layout import unconcluded_folder
from warden.changes.live_log import (
    CHANGING,
    LOG,
    ORIGINAL,
    OUTSIDE,
    REF_AFTER,
    REF_BEFORE,
    REMOVED_OUTSIDE,
    RESULT,
    LiveChanges,
    Log,
    replay,
)
from warden.changes.store import ChangeSet, Record
from warden.changes.tree import UNREACHABLE, clone, open_file
from warden.git.paths import git_folder_of


class Keeper:
    """Records what `warden undo` needs for a live session. Nothing is written before the first change."""

    def __init__(self, record: Record, note: Callable[..., None]) -> None:
        self._record = record
        self._note = note
        self._prefix = record.root + "/"
        self._linked: dict[int, list[Node]] = {}  # By inode: originals that may share it with the project.
        self._moving: dict[str, list[str]] = {}  # All that a rename under way touches, by its new path.
        self._lock = threading.Lock()
        self._folder = store.folder_of(self._record)
        self._log: Log | None = None
        self._running = -1
        self._blobs = 0

    def before_write(self, path: str) -> None:
        """The path is about to be made, or changed in place."""
        with self._lock:
            if self._linked:
                self._unshare(path)
            self._keep(path, "write")

    def before_remove(self, path: str) -> None:
        """The name is about to be removed or given to another file."""
        with self._lock:
            self._keep(path, "delete")

    def before_rename(self, old: str, new: str) -> None:
        """Each path is kept under both names, since one goes and the other is made or replaced."""
        suffixes = sorted({*_below(old), *_below(new)})
        paths = [side + suffix for suffix in suffixes for side in (old, new)]
        with self._lock:
            for path in paths:
                self._keep(path, "rename")
            self._moving[new] = paths

    def after(self, *paths: str) -> None:
        """Note how the program left these paths, so that undo can tell if someone else changes them."""
        with self._lock:
            for given in paths:
                for path in self._moving.pop(given, None) or (given,):
                    relative = path[len(self._prefix) :]
                    if self._log and path.startswith(self._prefix) and relative in self._log.originals:
                        with contextlib.suppress(OSError):
                            self._log.add(RESULT, relative, look(path))
                    elif self._log and not path.startswith(self._prefix):
                        with contextlib.suppress(OSError):
                            self._note_ref(self._log, REF_AFTER, path)

    def _note_ref(self, log: Log, event: int, path: str) -> None:
        for ref, value in branches.refs_at(self._record.root, path).items():
            if (ref in log.refs[REF_BEFORE]) == (event == REF_AFTER):
                log.add(event, ref, Node("link", target=value))

    def close(self, exit_code: int | None = None) -> None:
        with self._lock:
            log, self._log = self._log, None
        if log is None:
            return
        log.close()
        self._record.exit_code = exit_code
        try:
            conclude(self._record, log, self._note)
        except (OSError, WardenError) as error:
            say(f"cannot store the session's changes: {error}", "the next Warden command here will")
        finally:
            os.close(self._running)
        from warden.changes.retention import prune

        prune(self._record.project)

    def _begin(self) -> Log:
        if self._running < 0:
            self._running = store.begin(self._record)
        os.makedirs(f"{self._folder}/kept", 0o700, exist_ok=True)
        os.makedirs(f"{unconcluded_folder(self._record.project)}/{self._record.id}", 0o700, exist_ok=True)
        self._log = Log(self._folder)
        return self._log

    def _keep(self, path: str, change: str) -> None:
        inside = path.startswith(self._prefix)
        relative = path[len(self._prefix) :] if inside else path
        try:
            log = self._log or self._begin()
            if not inside:
                self._note_ref(log, REF_BEFORE, path)
                event = REMOVED_OUTSIDE if change == "delete" else OUTSIDE
                if log.outside.get(path) != event:
                    log.add(event, path, None)
            elif relative not in log.originals:
                exists = os.access(path, os.F_OK, follow_symlinks=False)
                log.add(ORIGINAL, relative, self._save(relative, change) if exists else None)
            elif relative in log.results:
                log.add(CHANGING, relative, None)
        except OSError as error:
            message = f"refused a change to {relative}: its original could not be saved ({error.strerror})"
            with contextlib.suppress(WardenError):  # The log may be on the same full disk.
                self._note("unsaved", message=message, hint="`warden discard ID` frees a session's space")
            raise

    def _save(self, relative: str, change: str) -> Node | None:
        parent, _, name = relative.rpartition("/")
        with contextlib.ExitStack() as stack:
            try:
                folder = stack.enter_context(folder_beneath(self._record.root, parent))
            except OSError as error:
                if error.errno in UNREACHABLE:  # It was found only through a link that a folder will replace.
                    return None
                raise
            status = os.lstat(name, dir_fd=folder)
            self._blobs += 1
            node = node_of(status, name, folder, f"kept/{self._blobs}")
            if node.kind == "file":
                if change != "write" and _link(name, folder, f"{self._folder}/{node.source}"):
                    self._linked.setdefault(status.st_ino, []).append(node)
                else:
                    self._copy(name, folder, node)
        return None if node.kind == "special" else node

    def _copy(self, name: str, folder: int | None, node: Node) -> None:
        with open_file(name, folder) as file, atomic.replacing(f"{self._folder}/{node.source}") as temporary:
            clone(file, temporary, node)

    def _unshare(self, path: str) -> None:
        """A renamed file still shares its inode with its original, which an edit would then alter."""
        try:
            inode = os.lstat(path).st_ino
        except FileNotFoundError:
            return
        for node in self._linked.get(inode, ()):
            self._copy(f"{self._folder}/{node.source}", None, node)
        self._linked.pop(inode, None)


def _link(name: str, folder: int, blob: str) -> bool:
    try:
        os.link(name, blob, src_dir_fd=folder, follow_symlinks=False)
    except OSError:
        return False
    return True


def _below(top: str) -> list[str]:
    """What to append to `top` to name it and all that is in it."""
    suffixes = [""]
    folders = [""] if is_a(look(top), "folder") else []
    for folder in folders:
        for entry in os.scandir(top + folder):
            suffixes.append(f"{folder}/{entry.name}")
            if entry.is_dir(follow_symlinks=False):
                folders.append(suffixes[-1])
    return suffixes


def note_changes(note: Callable[..., None], root: str, changes: list[Change]) -> None:
    """Installed packages come and go by the thousand, so those get one entry for each folder of them."""
    packages: Counter[tuple[str, str]] = Counter()
    for change in changes:
        if not change.folder and git_folder_of(change.path) is None:
            kind = "create" if change.before is None else "delete" if change.after is None else "write"
            if kind != "write" and (folder := packages_folder_of(change.path)):
                packages[folder, kind] += 1
            else:
                note("change", path=f"{root}/{change.path}", change=kind)
    for (folder, kind), count in packages.items():
        note("change", path=f"{root}/{folder}", change=kind, files=count)


def conclude(record: Record, logged: LiveChanges, note: Callable[..., None]) -> None:
    """Log the changes and store them, unless all that happened is `git status` refreshing the index."""
    changes = logged.changes(record.root)
    note_changes(note, record.root, changes)
    for path, event in logged.outside.items():
        note("change", path=path, change="write" if event == OUTSIDE else "delete")
    commits = branches.moved(record.root, logged.refs[REF_BEFORE], logged.refs[REF_AFTER])
    if not commits and all(map(is_index_write, changes)):
        store.remove(record)
    else:
        record.state = "live"
        store.save(record, ChangeSet(landed=changes, commits=commits, commits_landed=bool(commits)))
        folder, needed = store.folder_of(record), {c.before.source for c in changes if c.before}
        for name in (LOG, *(f"kept/{name}" for name in os.listdir(f"{folder}/kept"))):
            if name not in needed:  # Of a file that was opened for writing and left as it was.
                os.unlink(f"{folder}/{name}")
        os.rmdir(f"{unconcluded_folder(record.project)}/{record.id}")


def conclude_killed(project: str) -> None:
    """A live session that was killed has left its log, which holds all that is needed."""
    with store.locked(project):
        for name in os.listdir(unconcluded_folder(project)):
            try:
                _conclude_if_killed(f"{store.sessions_folder(project)}/{name}/{store.RECORD}")
            except FileNotFoundError:  # It has ended meanwhile.
                pass
            except (OSError, WardenError) as error:  # `warden discard` must still be able to make room.
                say(f"cannot store the changes of the interrupted session {name}: {error}")


def _conclude_if_killed(path: str) -> None:
    from warden.audit.log import AuditLog

    if store.is_running(store.read(path, Record)):
        return
    record = store.read(path, Record)
    if record.state != "open":
        os.rmdir(f"{unconcluded_folder(record.project)}/{record.id}")
        return
    with contextlib.closing(AuditLog(session=record.id)) as audit:
        conclude(record, replay(store.folder_of(record), killed=True), audit.record)
    if record.landed:
        say(f"session {record.id} was cut short", f"to take its changes back: warden undo {record.id}")
