"""What a live session has changed so far: in memory, and in a log that outlasts a kill."""

import contextlib
import errno
import os
import time

from warden.base import files, state
from warden.base.spelling import fold
from warden.changes import spellings
from warden.changes.change import Change, Node, is_a, look, same

LOG = "kept.log"
ORIGINAL, RESULT, CHANGING, OUTSIDE, REMOVED_OUTSIDE, REF_BEFORE, REF_AFTER = range(7)
_GRACE = 2 * 10**9  # How long after its last log entry a killed session may still have changed a file.
_QUIET_SECONDS = 0.5  # Well within the grace.
_SPARE_LINES = 20_000
_SOMEONE_ELSES = Node("special", mode=-1)  # Matches no real file.


class LiveChanges:
    """The paths that a live session has changed, each with its original and its result."""

    def __init__(self) -> None:
        self.originals: dict[str, Node | None] = {}
        self.results: dict[str, Node | None] = {}  # As the program left them, where that is known.
        self.outside: dict[str, int] = {}  # By absolute path: the last event.
        self.refs: dict[int, dict[str, str]] = {REF_BEFORE: {}, REF_AFTER: {}}  # See `branches.py`.
        self.ended = 0  # For a session that was killed.
        self._existed: set[str] = set()  # The paths that have an original, without their letter case.

    def add(self, event: int, path: str, node: Node | None) -> None:
        if event == ORIGINAL:
            self.originals[path] = node
            if node:
                self._existed.add(fold(path))
        elif event == CHANGING:
            self.results.pop(path, None)
        elif event in self.refs:
            self.refs[event][path] = node.target if node else ""
        elif event != RESULT:
            self.outside[path] = event
        elif node or fold(path) in self._existed:
            self.results[path] = node
        else:  # Made and removed again: programs do that without end.
            self.originals.pop(path, None)
            self.results.pop(path, None)

    def changes(self, root: str) -> list[Change]:
        found = []
        groups = {group[0]: group for group in spellings.aliases(root, self.originals)}
        later = {path for group in groups.values() for path in group[1:]}
        # Of a file that went by several spellings, only the first one's original is from before the session.
        for path in self.originals.keys() - later:
            before = self.originals[path]
            now, after = self._outcome(root, groups.get(path, [path]))
            name = spellings.stored(root, path) if path in groups else path
            if before and after and name != path:
                found += [Change(path, before, None), Change(name, None, after)]
            elif not same(before, after) and not same(before, now):
                found.append(Change(name, before, after))
        return _with_renames(sorted(found, key=lambda change: change.path))

    def _outcome(self, root: str, paths: list[str]) -> tuple[Node | None, Node | None]:
        """A file as it is now, and as the program left it under one of these spellings."""
        full = f"{root}/{paths[0]}"
        try:
            now = look(full)
            results = [self.results[path] for path in paths if path in self.results]
            if any(same(now, result) for result in results):
                return now, now
            if len(results) == len(paths):
                return now, results[-1]
            late = self.ended and is_a(now, "file") and os.lstat(full).st_ctime_ns > self.ended + _GRACE
        except OSError:
            return _SOMEONE_ELSES, _SOMEONE_ELSES
        return now, _SOMEONE_ELSES if late else now


class Log(LiveChanges):
    """`LiveChanges` with an append-only file. It runs inside every write, so it never calls fsync.

    In a burst a result waits for the next line: if it is lost, the file's time tells who changed it.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._path = f"{folder}/{LOG}"
        self._file = self._open()
        self._waiting: dict[str, Node | None] = {}
        self._written = 0.0
        self._lines = 0

    def _open(self) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def add(self, event: int, path: str, node: Node | None) -> None:
        burst = time.monotonic() - self._written < _QUIET_SECONDS
        if burst and event == RESULT and len(self._waiting) < 64:
            self._waiting[path] = node
        elif burst and event == CHANGING and path in self._waiting:
            del self._waiting[path]
        else:
            self._write([*((RESULT, *result) for result in self._waiting.items()), (event, path, node)])
        super().add(event, path, node)
        if self._lines > 3 * (len(self.originals) + len(self.outside)) + _SPARE_LINES:
            self._shorten()

    def _write(self, entries: list[tuple[int, str, Node | None]]) -> None:
        data = _lines(entries)
        if os.write(self._file, data) < len(data):
            raise OSError(errno.ENOSPC, "no room to record the change")
        self._waiting.clear()
        self._written = time.monotonic()
        self._lines += len(entries)

    def _shorten(self) -> None:
        entries = [(ORIGINAL, *original) for original in self.originals.items()]
        entries += ((RESULT, *result) for result in self.results.items())
        entries += ((event, path, None) for path, event in self.outside.items())
        for event, values in self.refs.items():
            entries += ((event, ref, Node("link", target=value)) for ref, value in values.items())
        self._lines = len(entries)
        self._waiting, waiting = {}, self._waiting
        try:
            files.replace(self._path, _lines(entries))
        except OSError:  # The long one still serves.
            self._waiting = waiting
            return
        os.close(self._file)  # First, so that a descriptor is free.
        self._file = -1
        self._file = self._open()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            try:
                self._write([(RESULT, *result) for result in self._waiting.items()])
            finally:
                os.close(self._file)


def _lines(entries: list[tuple[int, str, Node | None]]) -> bytes:
    """The line break leads, so that a line cut short by a full disk cannot spoil the next one."""
    return b"".join([b"\n" + state.encode(entry) for entry in entries])


def replay(folder: str, *, killed: bool) -> LiveChanges:
    """The changes of a session that is still running, or was killed, as its log tells them."""
    logged = LiveChanges()
    with contextlib.suppress(FileNotFoundError), open(f"{folder}/{LOG}", "rb") as log:
        logged.ended = os.fstat(log.fileno()).st_mtime_ns if killed else 0
        for line in log:
            with contextlib.suppress(ValueError):  # Cut short: that change was refused.
                logged.add(*state.decode(line, tuple[int, str, Node | None]))
    return logged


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
