"""Keeps each original before a live session's first change to it.

This runs inside every write that the view serves, so it appends to one log and never calls fsync. A file
that only loses its name is kept by a hard link; one that is changed in place is copied.
"""

import contextlib
import errno
import os
import threading
from collections.abc import Callable

import msgspec
from msgspec import Struct

from warden.changes import store
from warden.changes.change import Change, Node, git_folder_of, is_a, look, node_of, same
from warden.changes.store import ChangeSet, Record
from warden.changes.tree import UNREACHABLE, clone, open_file
from warden.errors import WardenError
from warden.files import folder_beneath

LOG = "kept.log"
ORIGINAL, RESULT, CHANGING = range(3)
_GRACE = 2 * 10**9  # How long after its last log entry a killed session may still have changed a file.
_SOMEONE_ELSES = Node("special", mode=-1)  # Matches no real file.


class History(Struct):
    originals: dict[str, Node | None] = {}
    results: dict[str, Node | None] = {}  # As the program left them, where that is known.

    def add(self, event: int, path: str, node: Node | None) -> None:
        if event == RESULT:
            self.results[path] = node
        elif event == ORIGINAL:
            self.originals[path] = node
        else:
            self.results.pop(path, None)

    def changes(self, root: str, ended: int | None = None) -> list[Change]:
        found = []
        for path, before in sorted(self.originals.items()):
            full = f"{root}/{path}"
            try:
                now = after = look(full)
                if path in self.results:
                    after = self.results[path]
                elif ended and is_a(now, "file") and os.lstat(full).st_ctime_ns > ended + _GRACE:
                    after = _SOMEONE_ELSES
            except OSError:
                now = after = _SOMEONE_ELSES
            if not same(before, after) and not same(before, now):
                found.append(Change(path, before, after))
        return _with_renames(found)


class Keeper:
    """The view's keeper. Nothing is written to disk before the first change."""

    def __init__(
        self,
        project: str,
        session_id: str,
        command: list[str],
        note: Callable[..., None],
        policy: str = "",
        profile: str = "",
    ) -> None:
        self._record = store.new_record(session_id, project, "live", command, policy, profile)
        self._note = note
        self._prefix = project + "/"
        self._history = History()
        self._linked: dict[int, list[Node]] = {}  # By inode: originals that may share it with the project.
        self._moving: dict[str, list[str]] = {}  # All that a rename under way touches, by its new path.
        self._elsewhere: dict[str, str] = {}
        self._lock = threading.Lock()
        self._folder = ""
        self._running = self._log = -1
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
        """Both sides are treated alike, since the two may be exchanged."""
        suffixes = sorted({*_below(old), *_below(new)})
        paths = [side + suffix for suffix in suffixes for side in (old, new)]
        with self._lock:
            for path in paths:
                self._keep(path, "rename")
            self._moving[new] = paths

    def after(self, *paths: str) -> None:
        """Note how the program left these paths, so that undo can tell if someone else changes them."""
        with self._lock, contextlib.suppress(OSError):
            for path in {each for given in paths for each in self._moving.pop(given, None) or (given,)}:
                relative = path[len(self._prefix) :]
                if path.startswith(self._prefix) and relative in self._history.originals:
                    self._append(RESULT, relative, look(path))

    def close(self, exit_code: int | None = None) -> None:
        with self._lock:
            changes = self._history.changes(self._record.root)
            if self._log >= 0:
                self._record.exit_code = exit_code
                try:
                    conclude(self._record, changes)
                finally:
                    os.close(self._log)
                    os.close(self._running)
                    self._log = -1
                from warden.changes.retention import prune

                prune(self._record.project)
        note_changes(self._note, self._record.root, changes)
        for path, change in self._elsewhere.items():
            self._note("change", path=path, change=change)

    def _begin(self) -> None:
        self._folder = store.folder_of(self._record)
        if self._running < 0:
            self._running = store.begin(self._record)
        os.makedirs(self._folder + "/kept", 0o700, exist_ok=True)
        self._log = os.open(f"{self._folder}/{LOG}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def _append(self, event: int, path: str, node: Node | None) -> None:
        if self._log < 0:
            self._begin()
        # The line break leads, so that a line cut short by a full disk cannot spoil the next one.
        line = b"\n" + store.encode((event, path, node))
        if os.write(self._log, line) < len(line):
            raise OSError(errno.ENOSPC, "no room to record the change")
        self._history.add(event, path, node)

    def _keep(self, path: str, change: str) -> None:
        if not path.startswith(self._prefix):
            self._elsewhere[path] = change
            return
        relative = path[len(self._prefix) :]
        if relative in self._history.originals:
            if relative in self._history.results:
                self._append(CHANGING, relative, None)
            return
        try:
            self._append(ORIGINAL, relative, self._save(relative, change) if os.path.lexists(path) else None)
        except OSError as error:
            message = f"refused a change to {relative}: its original could not be saved ({error.strerror})"
            with contextlib.suppress(WardenError):  # The log may be on the same full disk.
                self._note("unsaved", message=message, hint="`warden discard ID` frees a session's space")
            raise

    def _save(self, relative: str, change: str) -> Node | None:
        if self._log < 0:
            self._begin()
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
        blob = f"{self._folder}/{node.source}"
        try:
            with open_file(name, folder) as file:
                clone(file, blob + ".part", node)
            os.replace(blob + ".part", blob)
        except OSError:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(blob + ".part")
            raise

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


def _with_renames(changes: list[Change]) -> list[Change]:
    """A renamed file keeps its size and time."""
    deleted: dict[tuple[int, int], list[str]] = {}
    for change in reversed(changes):
        if change.before and change.before.size and not change.after:
            deleted.setdefault((change.before.size, change.before.mtime), []).append(change.path)
    return [
        Change(c.path, None, c.after, paths.pop())
        if c.after and not c.before and (paths := deleted.get((c.after.size, c.after.mtime)))
        else c
        for c in changes
    ]


def note_changes(note: Callable[..., None], root: str, changes: list[Change]) -> None:
    for change in changes:
        if not change.folder and git_folder_of(change.path) is None:
            kind = "create" if change.before is None else "delete" if change.after is None else "write"
            note("change", path=f"{root}/{change.path}", change=kind)


def conclude(record: Record, changes: list[Change]) -> None:
    """Store the change set, unless all that happened is `git status` refreshing the index."""
    if all(change.path.endswith(".git/index") and change.after for change in changes):
        store.remove(record)
        return
    record.state = "live"
    store.save(record, ChangeSet(landed=changes))
    folder, needed = store.folder_of(record), {change.before.source for change in changes if change.before}
    for name in (LOG, *(f"kept/{name}" for name in os.listdir(f"{folder}/kept"))):
        if name not in needed:  # Of a file that was opened for writing and left as it was.
            os.unlink(f"{folder}/{name}")


def replay(record: Record, *, killed: bool) -> list[Change]:
    """The changes of a session that is still running, or that never closed its keeper."""
    import json

    history, ended = History(), None
    with contextlib.suppress(FileNotFoundError), open(f"{store.folder_of(record)}/{LOG}", "rb") as log:
        ended = os.fstat(log.fileno()).st_mtime_ns if killed else None
        for line in log:
            with contextlib.suppress(ValueError):  # Cut short: that change was refused.
                history.add(*msgspec.convert(json.loads(line), tuple[int, str, Node | None]))
    return history.changes(record.root, ended)
