"""What a live session has changed so far: in memory, and in a log that outlasts a kill."""

import contextlib
import errno
import os
from typing import Literal

from msgspec import Struct

from warden.base import files, state
from warden.changes.change import Node, node_of
from warden.changes.ref_moves import RefMove
from warden.changes.spans import Checkpoint, Span
from warden.changes.tree import Tree, flush

LOG = "timeline.log"
_SPARE_LINES = 20_000
CLOCK_TICK = 20_000_000  # Files are stamped from a clock that may lag by this many nanoseconds.
_LONGEST_CHANGE = 10**9
SOMEONE_ELSES = Node("special", mode=-1)  # As a result, it matches no real file.


class _Event(Struct, array_like=True, gc=False, tag_field="event"):
    pass


class Kept(_Event, tag=0):
    """A span is new, or more of it is known."""

    span: Span


class Begun(_Event, tag=1):
    """A change is being made. It may yet fail."""

    id: int
    time: int


class Result(_Event, tag=2):
    id: int
    node: Node | None


class Ended(_Event, tag=3):
    checkpoint: Checkpoint


class Outside(_Event, tag=4):
    path: str
    change: Literal["write", "delete"]


class Ref(_Event, tag=5):
    """Only version 1 of the log has these. See `branches.moved`."""

    name: str
    value: str
    is_after: bool


class Announced(_Event, tag=6):
    """The span may change during the next moments, whatever the log says. See `write_ahead.py`."""

    id: int
    time: int
    number: int
    is_idle: bool = False  # It only tells that the log is complete up to this time.


class Moved(_Event, tag=7):
    move: RefMove


Event = Announced | Kept | Begun | Result | Ended | Outside | Ref | Moved


class LiveChanges:
    def __init__(self) -> None:
        self.spans: dict[int, Span] = {}
        self.made: set[int] = set()  # The spans in which a change has been made.
        self.begun: dict[int, int] = {}  # By span: when a change began whose end is not known.
        self.checkpoints: list[Checkpoint] = []
        self.outside: dict[str, Literal["write", "delete"]] = {}  # By absolute path.
        self.refs: tuple[dict[str, str], dict[str, str]] = {}, {}  # Before and after.
        self.moves: list[RefMove] = []
        self.time = 0.0  # Of the last change.
        self.times: dict[int, int] = {}  # By span: when its last change began.
        self.announced = 0  # The number of the last announcement.
        self.complete_until = 0

    def add(self, event: Event) -> None:
        if isinstance(event, Result):
            self.begun.pop(event.id, None)
            if span := self.spans.get(event.id):
                span.after = event.node
                if span.before or span.after:
                    self.made.add(span.id)
                else:  # Made and removed again: programs do that without end.
                    del self.spans[span.id]
                    self.made.discard(span.id)
                    self.times.pop(span.id, None)
        elif isinstance(event, Begun):
            self.begun[event.id] = self.times[event.id] = self.complete_until = event.time
            self.time = event.time / 1e9
        elif isinstance(event, Announced):
            self.announced, self.complete_until = event.number, event.time
            if not event.is_idle:
                self.times[event.id], self.time = event.time, event.time / 1e9
        elif isinstance(event, Kept):
            self.spans[event.span.id] = event.span
        elif isinstance(event, Ended):
            self.checkpoints.append(event.checkpoint)
        elif isinstance(event, Moved):
            self.moves.append(event.move)
        elif isinstance(event, Outside):
            self.outside[event.path] = event.change
        else:
            self.refs[event.is_after][event.name] = event.value

    def events(self) -> list[Event]:
        """The fewest that say it all."""
        events: list[Event] = [*map(Kept, self.spans.values()), *map(Ended, self.checkpoints)]
        events += (Result(id, self.spans[id].after) for id in self.made)
        events += (Begun(*each) for each in self.begun.items())
        by_time = sorted(self.times.items(), key=lambda each: each[1])
        events += (Announced(id, time, self.announced) for id, time in by_time)
        events += (Outside(*each) for each in self.outside.items())
        return [*events, *map(Moved, self.moves)]

    def changed(self) -> list[Span]:
        return [span for span in self.spans.values() if span.id in self.made]

    def is_result(self, id: int, status: os.stat_result | None) -> bool:
        """Whether this is what came of a change whose end nobody reported. Its time tells."""
        if (time := self.begun.get(id)) is None:
            return False
        return status is None or time - CLOCK_TICK <= status.st_ctime_ns <= time + _LONGEST_CHANGE

    def complete(self, root: str) -> None:
        """Find out what came of the change that a kill cut short."""
        with Tree(root) as tree:
            for span in [self.spans[id] for id in self.begun if id in self.spans]:
                with contextlib.suppress(OSError):
                    status = tree.status(span.path)
                    if span.moved_from:
                        if status and status.st_ino == span.inode:
                            self.add(Result(span.id, span.after))
                    elif self.is_result(span.id, status):
                        folder, name = tree.at(span.path) if status else (None, "")
                        self.add(Result(span.id, status and node_of(status, name, folder)))


class Log(LiveChanges):
    """`LiveChanges` with an append-only file."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._path = f"{folder}/{LOG}"
        self._file = self._open()
        self._lines = 0

    def _open(self) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def write(self, *events: Event) -> None:
        """For what must be on record before it happens. It is not added if this fails."""
        data = _lines(events)
        if os.write(self._file, data) < len(data):
            raise OSError(errno.ENOSPC, "no room to record the change")
        self._lines += len(events)
        for event in events:
            self.add(event)
        needed = len(self.spans) + len(self.outside) + len(self.checkpoints) + len(self.moves)
        if self._lines > 8 * needed + _SPARE_LINES:
            self._shorten()

    def note(self, *events: Event) -> None:
        """For what has happened, whether or not the disk has room for it."""
        try:
            self.write(*events)
        except OSError:
            for event in events:
                self.add(event)

    def descriptor(self) -> int:
        """A new one, with which to make the log durable from another thread."""
        return os.dup(self._file)

    def _shorten(self) -> None:
        events = self.events()
        self._lines = len(events)
        try:
            files.replace(self._path, _lines(events))
        except OSError:  # The long one still serves.
            return
        os.close(self._file)  # First, so that a descriptor is free.
        self._file = -1
        self._file = self._open()
        flush([os.path.dirname(self._path)])

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._file)


def _lines(events: "tuple[Event, ...] | list[Event]") -> bytes:
    """The line break leads, so that a line cut short by a full disk cannot spoil the next one."""
    return b"".join([b"\n" + state.encode(event) for event in events])


def replay(folder: str, root: str, *, killed: bool) -> LiveChanges:
    """The changes of a session as its log tells them. With `killed`, the project tells the last one."""
    logged = LiveChanges()
    try:
        with open(f"{folder}/{LOG}", "rb") as log:
            for line in log:
                with contextlib.suppress(ValueError):  # Cut short: that change was refused.
                    logged.add(state.decode(line, Event))  # type: ignore[arg-type]
                if b"\0" in line:  # A power cut has left a gap, and the markers go on from there.
                    break
    except FileNotFoundError:
        return logged
    if killed:
        logged.complete(root)
    return logged
