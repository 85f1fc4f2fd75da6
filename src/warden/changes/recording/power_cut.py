"""Makes the log of a session that a reboot has ended agree with what reached the disk.

Either may be ahead. The log's last seconds may be missing, and so may any of the program's last changes, or
just their bytes. A file's ctime tells whether the program or someone else was the last to change it.
"""

import contextlib
import glob
import os
import stat

from msgspec.structs import replace

from warden.base.folders import within
from warden.changes.change import Node, is_a, node_of, parents, same
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.recording.live_log import CLOCK_TICK, SOMEONE_ELSES, Kept, LiveChanges, Result
from warden.changes.recording.originals import Originals
from warden.changes.recording.ref_watch import INDEXES
from warden.changes.recording.write_ahead import FRESH, markers_in
from warden.changes.spans import MERGEABLE, Span
from warden.changes.tree import Tree, digest, digest_of, open_file, with_attributes

_SLOWEST_CHANGE = 10 * 10**9  # Nanoseconds from an announcement. Nobody reboots and edits a file as quickly.
_GONE = "\0"  # Begins the path of a folder that another one has replaced.


def reconcile(session: str, root: str, logged: LiveChanges) -> None:
    with Tree(root) as tree:
        _Reconciliation(session, tree, logged).run()
    for copy in glob.glob(f"{glob.escape(session)}/{INDEXES}/*"):
        with open(copy, "rb") as file:
            if file.read(4) == bytes(4):  # Its bytes were lost. With no copy, undo leaves what is staged.
                os.unlink(copy)


class _Reconciliation:
    def __init__(self, session: str, tree: Tree, logged: LiveChanges) -> None:
        self._tree, self._logged, self._kept = tree, logged, Originals(session)
        self._log_end = logged.complete_until
        for event, span, moves in markers_in(session):
            if event.number > logged.announced:
                if span:
                    logged.add(Kept(replace(span, after=logged.spans.get(span.id, span).after)))
                known = {move.id for move in logged.moves}
                logged.moves += (move for move in moves if move.id not in known)
                logged.add(event)
        self._last_change = round(logged.time * 1e9)
        self._moved: dict[str, str] = {}  # Where the folders of an earlier moment are now.
        self._next: dict[str, Span] = {}  # By today's path: the span after the one at hand.

    def run(self) -> None:
        for span in sorted(self._logged.spans.values(), key=lambda span: span.id, reverse=True):
            path = self._today(span.path)
            if span.moved_from:
                self._settle_move(span, path)
                continue
            if following := self._next.get(path):
                self._settle_earlier(span, following)
            elif self._never_happened(span, path):
                self._logged.made.discard(span.id)
                continue
            else:
                try:
                    self._settle_last(span, path)
                except OSError:
                    self._logged.add(Result(span.id, SOMEONE_ELSES))
            self._next[path] = span
        for span in self._logged.spans.values():
            if span.before and span.before.digest and self._has_lost_original(span, span.before.digest):
                self._kept.drop(span.before.source)
        if self._last_change >= self._log_end - FRESH:
            self._adopt(
                [p for p, span in self._next.items() if not span.before and is_a(span.after, "folder")]
            )

    def _today(self, path: str) -> str:
        for folder in (path, *reversed(parents(path))) if self._moved else ():
            if folder in self._moved:
                return self._moved[folder] + path[len(folder) :]
        return path

    def _status(self, path: str) -> os.stat_result | None:
        return None if path.startswith(_GONE) else self._tree.status(path)

    def _is_at(self, path: str, inode: int) -> bool:
        with contextlib.suppress(OSError):
            return (status := self._status(path)) is not None and status.st_ino == inode
        return False

    def _is_open(self, span: Span) -> bool:
        """Whether more may have happened in it than the log tells."""
        return span.id in self._logged.begun or self._time(span) >= self._log_end - FRESH

    def _time(self, span: Span) -> int:
        return self._logged.times.get(span.id, 0)

    def _is_in_lost_time(self, status: os.stat_result) -> bool:
        was_busy = self._last_change >= self._log_end - FRESH
        end = self._last_change + _SLOWEST_CHANGE
        return was_busy and self._log_end - CLOCK_TICK <= status.st_ctime_ns <= end

    def _never_happened(self, span: Span, path: str) -> bool:
        """The file is as it was, and no copy of it is kept that could differ from it."""
        if not (span.before and span.before.source and self._is_at(path, span.inode)):
            return False
        try:
            is_copied = os.lstat(self._kept.path(span.before.source)).st_ino != span.inode
        except FileNotFoundError:
            is_copied = False
        is_copied = is_copied and not self._has_lost_original(span, span.before.digest)
        return not is_copied and same(self._tree.look(path), span.before)

    def _settle_move(self, span: Span, path: str) -> None:
        old = self._today(span.moved_from)
        is_still_there = old not in self._next and self._is_at(old, span.inode)
        is_known = span.id in self._logged.made or path in self._next
        if not self._is_at(path, span.inode) and (is_still_there or not is_known):
            self._logged.made.discard(span.id)
            return
        self._logged.add(Result(span.id, span.before))
        new, moved = span.path, self._moved
        self._moved = {each: to for each, to in moved.items() if not within(each, span.moved_from)}
        for inner in [each for each in moved if within(each, new)]:
            self._moved[span.moved_from + inner[len(new) :]] = self._moved.pop(inner)
        self._moved |= {span.moved_from: path, new: f"{_GONE}{span.id}"}

    def _settle_earlier(self, span: Span, following: Span) -> None:
        left = following.before
        if self._is_open(span) and not (span.id in self._logged.made and same(span.after, left)):
            self._logged.add(Result(span.id, left and replace(left, source="")))
        own = span.after if span.kept is None and same(span.after, left) else None
        if own and self._has_lost_original(following, own.digest):  # The two become one.
            self._logged.add(Result(span.id, following.after))
            self._logged.made.discard(following.id)

    def _settle_last(self, span: Span, path: str) -> None:
        status = self._status(path)
        if self._is_programs(span, path, status):
            self._logged.add(Result(span.id, status and self._described(span, path, status)))
        elif self._is_open(span) and span.id not in self._logged.made:
            self._logged.add(Result(span.id, SOMEONE_ELSES))

    def _is_programs(self, span: Span, path: str, status: os.stat_result | None) -> bool:
        if status is None:
            if self._is_open(span):
                return True
            status = next(filter(None, map(self._status, reversed(parents(path)))), os.stat(self._tree.root))
            return status.st_ctime_ns <= self._time(span) + CLOCK_TICK
        is_as_logged = span.after is not None and status.st_mtime_ns == span.after.mtime
        slack = _SLOWEST_CHANGE if is_as_logged or self._is_open(span) else CLOCK_TICK
        if status.st_ctime_ns <= self._time(span) + slack:
            return True
        may_be_unannounced = span.before is None or bool(rebuildable_folder_of(self._tree.root, span.path))
        return may_be_unannounced and self._is_in_lost_time(status)

    def _described(self, span: Span, path: str, status: os.stat_result) -> Node:
        folder, name = self._tree.at(path)
        node = node_of(status, name, folder)
        if rebuildable_folder_of(self._tree.root, path):
            return node
        if span.before:
            node = with_attributes(node, f"{self._tree.root}/{path}")
        with contextlib.suppress(OSError):
            if node.kind == "file" and node.size <= MERGEABLE:
                data = self._tree.read(path)
                node = replace(node, digest=digest_of(data))
                if is_a(span.before, "file") and b"\0" not in data:
                    return replace(node, source=self._kept.keep_result(span, data))
        return node

    def _has_lost_original(self, span: Span, expected: str) -> bool:
        if not (span.before and span.before.source and span.kept is None):
            return False
        try:
            with open_file(self._kept.path(span.before.source)) as file:
                status = os.fstat(file.fileno())
                is_damaged = status.st_size != span.before.size or bool(expected and digest(file) != expected)
                return is_damaged and status.st_nlink == 1
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def _adopt(self, made: list[str]) -> None:
        """What is made in a folder of the program's own is not announced."""
        logged = self._logged
        id = max((*logged.spans, *logged.times), default=0)
        for folder in made:
            with contextlib.suppress(OSError):
                for name in () if folder.startswith(_GONE) else self._tree.names(folder):
                    path = f"{folder}/{name}"
                    is_known = path in self._next and self._next[path].id in logged.made
                    status = None if is_known or path in self._moved.values() else self._tree.status(path)
                    if status and self._is_in_lost_time(status):
                        id += 1
                        logged.add(Kept(span := Span(id, len(logged.checkpoints), path, None, None)))
                        logged.add(Result(id, self._described(span, path, status)))
                        if stat.S_ISDIR(status.st_mode):
                            made.append(path)
