"""Sees to it that no change to the project reaches the disk before the word of it does.

Flushing the log for each change would make `rm -rf` many times slower. But ext4, XFS and Btrfs keep the order
of changes to names through a power cut, so a span is first spelled out in the name of an empty file, a
*marker*. The log is flushed a little later, and its markers then go. `power_cut.py` reads any that are left.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from warden.base import files, folders, state
from warden.changes.change import Node
from warden.changes.recording.live_log import Announced, Log
from warden.changes.ref_moves import RefMove
from warden.changes.spans import Span
from warden.changes.tree import flush

MARKERS = "markers"
FRESH = 10**9  # For how many nanoseconds an announcement covers further changes.
NO_SPAN = -1
_FLUSH_AFTER = 2.0  # Seconds.
_PIECE = 224  # Bytes of a marker in one name, which may have 255.
Marker = tuple[Announced, Span | None, list[RefMove]]


def boot_file(session: str) -> str:
    """The file of which each marker is a hard link. Its name tells in which boot the session ran."""
    return f"{session}/{MARKERS}/boot-{files.boot_id()}"


class WriteAhead:
    """Its methods are called under the recorder's `lock`, but for `flush` and `close`."""

    def __init__(self, root: str, session: str, unconcluded: str, log: Log, lock: threading.RLock) -> None:
        self._log, self._lock = log, lock
        self._folder, self._kept = folders.private(f"{session}/{MARKERS}"), f"{session}/kept"
        self._boot_file = boot_file(session)
        os.close(os.open(self._boot_file, os.O_WRONLY | os.O_CREAT, 0o600))
        self._is_ordered = os.stat(root).st_dev == os.stat(session).st_dev
        self._new_folders = [self._folder, *_and_above(session), *_and_above(unconcluded)]
        self._announced: dict[int, tuple[int, Node | None]] = {}  # By span: when, and with which original.
        self._moves = 0  # How many of the log's have been announced.
        self._owes_flush = False
        self._flushed = 0  # The number of the last announcement that is on the disk.
        self._timer: threading.Timer | None = None
        self._is_closed = False

    def announce(self, span: Span | None) -> None:
        """Before a change. With no span, it only tells that the program was at work at this time."""
        now = time.time_ns()
        id, original = (span.id, span.before) if span else (NO_SPAN, None)
        then, known = self._announced.get(id, (0, None))
        if 0 <= now - then < FRESH and known is original:
            return
        self._write(id, now, span and replace(span, after=None), [])
        self._announced[id], self._announced[NO_SPAN] = (now, original), (now, None)

    def forget(self, span: Span) -> None:
        """Its file was made and removed again."""
        self._announced.pop(span.id, None)

    def announce_moves(self) -> None:
        """After a change. What becomes of a ref is known only then."""
        moves, self._moves = self._log.moves[self._moves :], len(self._log.moves)
        if moves:
            self._write(NO_SPAN, time.time_ns(), None, moves)
            if flush_now := self.owed():
                flush_now()

    def _write(self, id: int, now: int, span: Span | None, moves: list[RefMove]) -> None:
        self._log.write(event := Announced(id, now, self._log.announced + 1))
        if not (self._is_ordered and self._mark((event, span, moves))):
            self._owes_flush = True
        if self._timer is None:
            self._set_timer()

    def owed(self) -> Callable[[], None] | None:
        """What must be done before the changes that were just announced are made."""
        owes, self._owes_flush = self._owes_flush, False
        return self.flush if owes else None

    @property
    def is_behind(self) -> bool:
        return self._flushed < self._log.announced

    def flush(self) -> None:
        with self._lock:
            if self._is_closed:
                return
            descriptor, number, new_folders = self._log.descriptor(), self._log.announced, self._new_folders
        with open(descriptor, "ab"):
            os.fsync(descriptor)
        flush([self._kept, *dict.fromkeys(new_folders)])
        self._flushed, self._new_folders = max(number, self._flushed), []

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._timer:
                self._timer.cancel()

    def _mark(self, content: Marker) -> bool:
        text = state.encode(content).replace(b"/", rb"\u002f")
        folder = os.fsencode(self._folder)
        try:
            for start in range(0, len(text), _PIECE):
                marker = b"%s/%d %d %s" % (folder, content[0].number, start, text[start : start + _PIECE])
                os.link(self._boot_file, marker)
        except OSError:
            return False
        return True

    def _set_timer(self) -> None:
        self._timer = threading.Timer(_FLUSH_AFTER, self._catch_up)
        self._timer.daemon = True
        self._timer.start()

    def _catch_up(self) -> None:
        """The last time round, the log gets a line which shows that nothing is missing from it."""
        with self._lock:
            if self._is_closed:
                return
            now, last = time.time_ns(), self._log.announced
            self._announced = {id: each for id, each in self._announced.items() if now - each[0] < FRESH}
            self._log.note(Announced(NO_SPAN, now, self._log.announced, is_idle=True))
            is_busy = now - self._log.time * 1e9 <= FRESH
        with contextlib.suppress(OSError):
            self.flush()
            with os.scandir(self._folder) as markers:
                for marker in markers:
                    if (number := marker.name.partition(" ")[0]).isdecimal() and int(number) <= last:
                        os.unlink(marker.path)
        with self._lock:
            self._timer = None
            if (is_busy or self.is_behind) and not self._is_closed:
                self._set_timer()


def markers_in(session: str) -> list[Marker]:
    """In order. One that is there only in part is of a change that was never made."""
    pieces: dict[int, dict[int, bytes]] = {}
    for name in os.listdir(os.fsencode(f"{session}/{MARKERS}")):
        with contextlib.suppress(ValueError):
            number, start, piece = name.split(b" ", 2)
            pieces.setdefault(int(number), {})[int(start)] = piece
    found: list[Marker] = []
    for _, parts in sorted(pieces.items()):
        with contextlib.suppress(ValueError):
            text = b"".join(piece for _, piece in sorted(parts.items()))
            found.append(state.decode(text, Marker))  # type: ignore[arg-type]
    return found


def _and_above(folder: str) -> list[str]:
    """Any of them may have been made for this session."""
    found = [folder]
    while folders.within(found[-1], folders.state()):
        found.append(os.path.dirname(found[-1]))
    return found
