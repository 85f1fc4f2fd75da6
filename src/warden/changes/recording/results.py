"""Notes what the program left in a file, before anyone else changes it.

A digest lets undo know the file again, whatever its time. A copy is the base from which a later edit of the
user's is told apart from the program's.
"""

import contextlib
import os
import threading
import time

from msgspec.structs import replace

from warden.changes.change import Node, is_a
from warden.changes.recording.live_log import Log, Result
from warden.changes.recording.originals import SMALL, Originals
from warden.changes.spans import MERGEABLE, Span
from warden.changes.tree import Stamp, Tree, digest_of, stamp_of, with_attributes
from warden.git.paths import git_folder_of

_BYTES_A_SECOND = 5_000_000  # A file that keeps changing is copied no more often than this allows.
_LATER = 0.25  # Seconds.


class Results:
    """Its methods are called under the recorder's `lock`, but for `catch_up` and `close`."""

    def __init__(self, root: str, log: Log, kept: Originals, lock: threading.RLock) -> None:
        self._root, self._log, self._kept, self._lock = root, log, kept, lock
        self._due: dict[int, tuple[Span, Stamp]] = {}
        self._not_before: dict[int, float] = {}
        self._timer: threading.Timer | None = None

    def described(self, span: Span, node: Node, status: os.stat_result, *, is_written: bool) -> Node:
        """The result of a change that is just being made."""
        if span.before:
            node = with_attributes(node, f"{self._root}/{span.path}")
        is_due = self._due.pop(span.id, None) is not None or is_written
        if not is_due or node.kind != "file" or node.size > MERGEABLE or _is_object(span.path):
            return node
        if not node.size:
            return replace(node, digest=digest_of(b""))
        if _may_be_merged(span) and time.monotonic() >= self._not_before.get(span.id, 0):
            return self._read(span, node, stamp_of(status))
        self._due[span.id] = span, stamp_of(status)
        if self._timer is None:
            self._set_timer()
        return node

    def closed(self, span: Span) -> None:
        is_small = span.after is not None and span.after.size <= SMALL
        if is_small or (_may_be_merged(span) and time.monotonic() >= self._not_before.get(span.id, 0)):
            self._settle(span.id)

    def superseded(self, span: Span) -> None:
        """The next span begins with this result, so undo can work it out. A large one is not kept twice."""
        self._not_before.pop(span.id, None)
        if span.after and span.after.size > SMALL:
            self._due.pop(span.id, None)
            if span.after.source.endswith(".result"):
                self._kept.drop(span.after.source)
        else:
            self._settle(span.id)

    def forget(self, span: Span) -> None:
        """Its file was made and removed again."""
        self._due.pop(span.id, None)
        self._not_before.pop(span.id, None)

    def catch_up(self) -> None:
        for id in list(self._due):
            with self._lock:
                self._settle(id)

    def close(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
        self.catch_up()

    def _set_timer(self) -> None:
        self._timer = threading.Timer(_LATER, self._in_a_lull)
        self._timer.daemon = True
        self._timer.start()

    def _in_a_lull(self) -> None:
        """While the program is busy, only what may have to be merged is worth holding it up."""
        for id, (span, _) in list(self._due.items()):
            if _may_be_merged(span) or time.time() - self._log.time > _LATER:
                with self._lock:
                    self._settle(id)
        with self._lock:
            self._timer = None
            if self._due:
                self._set_timer()

    def _settle(self, id: int) -> None:
        span, stamp = self._due.pop(id, (None, None))
        if span and stamp and span.after and is_a(span.after, "file") and id not in self._log.begun:
            self._log.note(Result(id, self._read(span, span.after, stamp)))

    def _read(self, span: Span, node: Node, stamp: Stamp) -> Node:
        self._not_before[span.id] = time.monotonic() + node.size / _BYTES_A_SECOND
        with contextlib.suppress(OSError), Tree(self._root) as tree, tree.open(span.path) as file:
            data = file.read(node.size)
            if stamp_of(os.fstat(file.fileno())) == stamp:
                node = replace(node, digest=digest_of(data))
                if _may_be_merged(span) and b"\0" not in data:
                    return replace(node, source=self._kept.keep_result(span, data))
        return node


def _may_be_merged(span: Span) -> bool:
    return is_a(span.before, "file") or span.origin >= 0


def _is_object(path: str) -> bool:
    return "/objects/" in path and git_folder_of(path) is not None
