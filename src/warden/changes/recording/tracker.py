"""Sorts a live session's changes into spans, and keeps each original just before the first real change."""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from warden.changes import room
from warden.changes.change import Node, is_a, node_of
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.recording import originals
from warden.changes.recording.live_log import Begun, Kept, Log, Outside, Result
from warden.changes.recording.originals import Originals
from warden.changes.recording.results import Results
from warden.changes.recording.write_ahead import WriteAhead
from warden.changes.spans import MERGEABLE, Ranges, Span
from warden.changes.tree import Stamp, Tree, stamp_of, with_attributes
from warden.git.paths import git_folder_of

Job = Callable[[], None]
EVERYTHING = 1 << 63
_RESERVED_AT_ONCE = 256  # Spans.


class _File(Struct, gc=False):
    """A path's latest span, and what is needed to go on with it."""

    span: Span
    stamp: Stamp | None  # As the program left it.
    is_first: bool  # No span leads up to it.
    is_precious: bool  # Not something that a tool can make again.
    holds: int  # The span whose original is, perhaps edited, under this name now.
    is_written: bool = False  # The change under way is to its content.


class Tracker:
    """Its methods are called under `lock`. With `may_wait`, those before a change give back any slow work."""

    def __init__(
        self, root: str, log: Log, ahead: WriteAhead, kept: Originals, lock: threading.RLock
    ) -> None:
        self.log, self.ahead, self.results = log, ahead, Results(root, log, kept, lock)
        self._root, self._prefix, self._kept, self._lock = root, root + "/", kept, lock
        self._files: dict[str, _File] = {}
        self._linked: dict[int, list[Span]] = {}  # By inode: originals that the program may still reach.
        self._moving: dict[str, Callable[[], None]] = {}  # By new path: what is left to note of a rename.
        self.last_id = self._ended = 0

    def writing(
        self, path: str, start: int, end: int, status: os.stat_result | None, may_wait: bool
    ) -> Job | None:
        status = status or (_status(path) if path else None)
        if status and (sharing := self._linked.get(status.st_ino)):
            if may_wait:
                return partial(self._unshare, status.st_ino, list(sharing))
            self._unshare(status.st_ino, list(sharing))
        if not path.startswith(self._prefix):
            if path:
                self._outside(path, "write")
            return None
        file = self._file(path, status)
        ranges = originals.missing(file.span, start, end, is_first=file.is_first)
        if ranges and (job := self._copy(file, ranges, may_wait)):
            return job
        self._begin(file, is_written=start < end)
        return None

    def removing(self, path: str, may_wait: bool) -> Job | None:
        if not path.startswith(self._prefix):
            self._outside(path, "delete")
            return None
        status = _status(path)
        file = self._file(path, status, whole=True)
        if job := self._keep_whole(file, status, may_wait, stays=False):
            return job
        self._begin(file, is_written=True)
        file.holds = -1
        return None

    def would_keep(self, path: str) -> bool:
        """Whether the file is any but one that the program has made since the last checkpoint."""
        file = self._files.get(path.removeprefix(self._prefix))
        return not file or file.span.before is not None or file.span.checkpoint < len(self.log.checkpoints)

    def dropping(self, path: str) -> None:
        """As `removing`, but none of the file's bytes are kept, and the log need not have room."""
        if not path.startswith(self._prefix):
            self.log.note(Outside(path, "delete"))
            return
        status, last = _status(path), self._files.get(path[len(self._prefix) :])
        # The last span goes on if it can, since undo does not get past one that has no original.
        goes_on = (
            last
            and last.span.kept is None
            and is_a(last.span.after, "file")
            and last.span.id in self.log.made
        )
        is_as_left = last and status and last.stamp == stamp_of(status)
        file = last if last and goes_on and is_as_left else self._file(path, status, whole=True)
        if file.span.before and file.span.kept is not None:
            file.span.before, file.span.kept = replace(file.span.before, source=""), None
        if status and status.st_nlink == 1 + len(self._linked.get(status.st_ino, ())):
            for span in self._linked.pop(status.st_ino, ()):  # It was renamed before.
                self._kept.drop(originals.source_of(span))
        self.log.note(Kept(file.span), Begun(file.span.id, time.time_ns()))
        file.is_written, file.holds = True, -1
        with contextlib.suppress(OSError):
            self.ahead.announce(file.span)

    def renaming(self, old: str, new: str, may_wait: bool) -> Job | None:
        status = _status(old)
        is_inside = old.startswith(self._prefix) and new.startswith(self._prefix)
        if status and stat.S_ISDIR(status.st_mode):
            if is_inside:
                self._moving_folder(old, new, status)
            else:
                self._moving_across(old, new)
            return None
        if not is_inside:
            return self.removing(old, may_wait) or self.removing(new, may_wait)
        replaced = _status(new)
        leaving, arriving = self._file(old, status, whole=True), self._file(new, replaced, whole=True)
        if job := self._keep_whole(leaving, status, may_wait, stays=True) or self._keep_whole(
            arriving, replaced, may_wait, stays=False
        ):
            return job
        self._begin(leaving, is_written=True)
        self._begin(arriving, is_written=True)

        def finish() -> None:
            arriving.holds, leaving.holds = leaving.holds, -1
            if leaving.span.origin == arriving.holds >= 0 and leaving.span.id in self.log.spans:
                leaving.span.origin = -1  # It has only passed through that name.
                self.log.note(Kept(leaving.span))
            if arriving.holds >= 0:
                arriving.span.origin = -1 if arriving.holds == arriving.span.id else arriving.holds
                self.log.note(Kept(arriving.span))

        self._moving[new] = finish
        return None

    def after(self, path: str, status: os.stat_result | None) -> None:
        if finish := self._moving.pop(path, None):
            finish()
        if (file := self._files.get(path.removeprefix(self._prefix))) and file.span.id in self.log.begun:
            self._note_result(file, status or _status(path))

    def closed(self, path: str) -> None:
        if file := self._files.get(path.removeprefix(self._prefix)):
            if file.span.id in self.log.begun and self.log.is_result(file.span.id, status := _status(path)):
                self._note_result(file, status)
            self.results.closed(file.span)

    def end_spans(self) -> None:
        """Begin a new span at each file's next change."""
        self._ended = self.last_id

    def _moving_folder(self, old: str, new: str, status: os.stat_result) -> None:
        """One span, whatever the folder holds. Every other span ends, so that each is on one side of it."""
        replaced = self._file(new, there) if (there := _status(new)) else None
        if replaced:
            self._begin(replaced, is_written=True)
        node = node_of(status, old)
        span = Span(self._next_id(), len(self.log.checkpoints), new[len(self._prefix) :], node, node)
        span.moved_from, span.inode = old[len(self._prefix) :], status.st_ino
        self.log.write(Kept(span), Begun(span.id, time.time_ns()))
        self.ahead.announce(span)
        if flush := self.ahead.owed():  # Asked again after a wait, this would begin a second move.
            flush()

        def finish() -> None:
            self.log.note(*([Result(replaced.span.id, None)] if replaced else []), Result(span.id, node))
            self._files = {}

        self._moving[new] = finish

    def _moving_across(self, old: str, new: str) -> None:
        """A folder leaves the project or enters it, so each of its files is removed or made."""
        if not (old.startswith(self._prefix) or new.startswith(self._prefix)):
            self._outside(old, "delete")
            self._outside(new, "write")
            return
        below = [f"{top}/{name}"[len(old) :] for top, inner, names in os.walk(old) for name in inner + names]
        paths = [side + suffix for suffix in ("", *below) for side in (old, new)]
        for path in paths:
            self.removing(path, False)

        def finish() -> None:
            for path in paths:
                self.after(path, None)

        self._moving[new] = finish
        return

    def _outside(self, path: str, change: Literal["write", "delete"]) -> None:
        if self.log.outside.get(path) != change:
            self.log.write(Outside(path, change))

    def _next_id(self) -> int:
        if self.last_id % _RESERVED_AT_ONCE == 0:
            room.reserve(len(self.log.spans) + _RESERVED_AT_ONCE)
        self.last_id += 1
        return self.last_id

    def _file(self, path: str, status: os.stat_result | None, *, whole: bool = False) -> _File:
        """The path's open span. A new one begins after a checkpoint, or if someone else has changed it."""
        relative, stamp = path[len(self._prefix) :], status and stamp_of(status)
        self._moving.pop(path, None)  # Of a rename that failed.
        last = self._files.get(relative)
        if last and status and last.stamp != stamp and self.log.is_result(last.span.id, status):
            self._note_result(last, status)
        follows = last is not None and last.stamp == stamp
        if last and follows:
            span = last.span
            # Blocks alone are no original once the rest of the file is gone.
            is_partial = whole and span.kept is not None and span.id in self.log.made
            is_ended = span.id <= self._ended and git_folder_of(relative) is None
            is_open = span.checkpoint == len(self.log.checkpoints) and span.id in self.log.spans
            if is_open and not (is_partial or is_ended):
                return last
            self.results.superseded(span)
        node = status and node_of(status, path)
        is_precious = not rebuildable_folder_of(self._root, relative)
        if node and node.kind == "special":
            node = None
        elif node and is_precious:
            node = with_attributes(node, path)
        span = Span(self._next_id(), len(self.log.checkpoints), relative, node, node)
        if status and is_a(node, "file"):
            span.kept, span.inode = [], status.st_ino
        is_first = not (last and follows and last.span.id in self.log.made)
        file = self._files[relative] = _File(span, stamp, is_first, is_precious, span.id if node else -1)
        return file

    def _begin(self, file: _File, *, is_written: bool) -> None:
        begun = Begun(file.span.id, time.time_ns())
        file.is_written = is_written or (file.is_written and file.span.id in self.log.begun)
        if file.span.id in self.log.spans:
            self.log.write(begun)
        else:
            self.log.write(Kept(file.span), begun)
        folder = None if file.span.before else self._files.get(file.span.path.rpartition("/")[0])
        is_in_own_folder = folder is not None and folder.span.before is None
        self.ahead.announce(file.span if file.is_precious and not is_in_own_folder else None)

    def _note_result(self, file: _File, status: os.stat_result | None) -> None:
        span, path = file.span, self._prefix + file.span.path
        is_untouched = status and span.id not in self.log.made and stamp_of(status) == file.stamp
        if is_untouched and span in self._linked.get(span.inode, ()):  # It was not removed after all.
            self._linked[span.inode].remove(span)
            self._kept.drop(originals.source_of(span))
            del self.log.begun[span.id], self._files[span.path]
            return
        node: Node | None = status and node_of(status, path)
        file.stamp = status and stamp_of(status)
        if node and span.after and not file.is_written:
            node = replace(node, source=span.after.source, digest=span.after.digest)
        if status and node and file.is_precious:
            node = self.results.described(span, node, status, is_written=file.is_written)
        self.log.note(Result(span.id, node))
        if span.id not in self.log.spans:
            self.results.forget(span)
            self.ahead.forget(span)
            del self._files[span.path]

    def _keep_whole(
        self, file: _File, status: os.stat_result | None, may_wait: bool, *, stays: bool
    ) -> Job | None:
        """If the file `stays` in the project under another name, a link would show in its link count."""
        span = file.span
        if (
            status
            and status.st_nlink > 1
            and span.before
            and span.before.target
            and span.id not in self.log.made
        ):
            with Tree(self._root) as tree:  # Otherwise its target is all that there is to keep.
                self._kept.link(span, *tree.at(span.path))
        if status is None or span.before is None or span.kept is None:
            return None
        is_cheap = file.is_precious and status.st_size <= MERGEABLE and status.st_nlink == 1
        if not (stays and is_cheap) and not span.kept:
            with Tree(self._root) as tree:
                is_linked = self._kept.link(span, *tree.at(span.path))
            if is_linked:
                self._linked.setdefault(status.st_ino, []).append(span)
                if span.id in self.log.spans:
                    self.log.write(Kept(span))
                return None
        return self._copy(file, originals.missing(span, 0, EVERYTHING, is_first=True), may_wait)

    def _copy(self, file: _File, ranges: Ranges, may_wait: bool) -> Job | None:
        """The copy and its record reach the disk before the change can.

        Git and package managers do without that. A digest tells whether a copy of their files got there.
        """
        span = file.span
        has_digest = span.before and span.before.size <= MERGEABLE and ranges == [(0, span.before.size)]
        durable = (file.is_precious and git_folder_of(span.path) is None) or bool(ranges and not has_digest)
        with Tree(self._root) as tree:
            source = tree.open(span.path)

        def copy() -> None:
            with source:
                before, ranges_kept = self._kept.copy(span, source, ranges, durable=durable)
            with self._lock:
                span.before, span.kept = before, ranges_kept
                self.log.write(Kept(span))
                if durable:
                    self.ahead.announce(span)
                    self.ahead.owed()
            if durable:
                self.ahead.flush()

        if may_wait and (durable or sum(end - start for start, end in ranges) > MERGEABLE):
            return copy
        copy()
        return None

    def _unshare(self, inode: int, spans: list[Span]) -> None:
        """The program can reach an original by another name or by a descriptor, and is about to alter it."""
        for span in spans:
            self._kept.unshare(originals.source_of(span))
        with self._lock:
            if left := [span for span in self._linked.pop(inode, ()) if span not in spans]:
                self._linked[inode] = left


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
