"""Records a live session for undo: its checkpoints, its pauses, and which change must wait for what."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Literal

from warden.base import folders
from warden.base.errors import WardenError
from warden.changes import room, store
from warden.changes.layout import unconcluded_folder
from warden.changes.recording.live_log import Ended, Log
from warden.changes.recording.originals import Originals
from warden.changes.recording.pausing import Listener
from warden.changes.recording.ref_watch import RefWatch
from warden.changes.recording.tracker import EVERYTHING, Job, Tracker
from warden.changes.recording.unkept_deletes import Consent, UnkeptDeletes
from warden.changes.recording.write_ahead import WriteAhead
from warden.changes.spans import Checkpoint
from warden.changes.store import Record

PAUSE = 2.0  # Seconds with no change, which end a checkpoint unless the user's prompts do.
_LAST_CHANGE = 0.5  # Seconds for a change that is under way to end. One that failed never does.


class UndoRecorder:
    """See `fuse.hooks.Recorder`. Nothing is stored before the first change."""

    def __init__(self, record: Record, gate: Consent) -> None:
        self._record = record
        self._note = gate.note
        self._deletes = UnkeptDeletes(gate, record.root, prepare=self._deleting, would_keep=self._would_keep)
        self._prefix = record.root + "/"
        self._lock = threading.RLock()
        self._running = -1
        self._tracker: Tracker | None = None
        self._refs: RefWatch | None = None
        self._jobs: dict[str, Job] = {}  # By path: what must be finished before it changes.
        self._changed_at = 0.0  # Zero while the open checkpoint is empty.
        self._knows_prompts = False
        self._going = threading.Event()
        self._going.set()
        self._listener: Listener | None = None

    def before_write(
        self,
        path: str,
        start: int = 0,
        end: int = EVERYTHING,
        status: os.stat_result | None = None,
        *,
        may_wait: bool = False,
    ) -> Job | None:
        return self._prepare(
            (path,), lambda tracker: tracker.writing(path, start, end, status, may_wait), may_wait
        )

    def before_remove(self, path: str, *, may_wait: bool = False) -> Job | None:
        return self._prepare((path,), lambda tracker: tracker.removing(path, may_wait), may_wait)

    def before_delete(self, path: str, *, may_wait: bool = False) -> Job | None:
        return self._deletes.before(path, may_wait)

    def _deleting(self, path: str, keeps: bool, may_wait: bool) -> Job | None:
        def prepare(tracker: Tracker) -> Job | None:
            if keeps:
                return tracker.removing(path, may_wait)
            tracker.dropping(path)
            return None

        return self._prepare((path,), prepare, may_wait, is_delete=True)

    def _would_keep(self, path: str) -> bool:
        return self._tracker is None or self._tracker.would_keep(path)

    def before_rename(self, old: str, new: str, *, may_wait: bool = False) -> Job | None:
        return self._prepare((old, new), lambda tracker: tracker.renaming(old, new, may_wait), may_wait)

    def after(self, path: str, status: os.stat_result | None = None) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._tracker:
                self._tracker.after(path, status)
            if self._tracker and self._refs:
                self._refs.after(path)
                self._tracker.ahead.announce_moves()

    def closed(self, path: str) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._tracker:
                self._tracker.closed(path)

    def before_sync(self) -> None:
        if (tracker := self._tracker) and tracker.ahead.is_behind:
            tracker.ahead.flush()

    def note_prompt(self) -> None:
        self._knows_prompts = True
        self.end_checkpoint("prompt")

    def end_checkpoint(self, cause: Literal["prompt", "pause"]) -> None:
        with self._lock:
            if self._tracker and self._changed_at:
                self._changed_at = 0.0
                self._tracker.log.note(Ended(Checkpoint(self._tracker.log.time, cause)))

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        """No change begins inside the block, and the log says all that has happened."""
        self._going.clear()
        try:
            for job in list(self._jobs.values()):
                with contextlib.suppress(OSError):
                    job()
            with self._lock:
                tracker = self._open()
            while tracker.log.begun and time.time() - tracker.log.time < _LAST_CHANGE:
                time.sleep(0.01)
            self.end_checkpoint("pause")
            tracker.results.catch_up()
            yield
        finally:
            self._going.set()

    def close(self, exit_code: int | None) -> None:
        from warden.changes.recording.conclusion import conclude_own

        if self._listener:
            self._listener.close()
        with self._lock:
            tracker, self._tracker = self._tracker, None
        if tracker is not None:
            tracker.results.close()
            tracker.ahead.close()
            tracker.log.close()
            self._record.exit_code = exit_code
            conclude_own(self._record, tracker.log, self._note, self._running)

    def _open(self) -> Tracker:
        if self._tracker is None:
            record, folder = self._record, store.folder_of(self._record)
            if self._running < 0:
                self._running = store.begin(record)
            kept = Originals(folder)
            unconcluded = folders.private(f"{unconcluded_folder(record.project)}/{record.id}")
            log = Log(folder)
            ahead = WriteAhead(record.root, folder, unconcluded, log, self._lock)
            self._listener = Listener(folder, self._paused)
            tracker = Tracker(record.root, log, ahead, kept, self._lock)
            self._refs, self._tracker = RefWatch(record.root, folder, log, tracker), tracker
        return self._tracker

    def _prepare(
        self,
        paths: tuple[str, ...],
        keep: Callable[[Tracker], Job | None],
        may_wait: bool,
        is_delete: bool = False,
    ) -> Job | None:
        """`keep` gives slow work that must be done first, unless it is told to do that itself."""
        if not self._going.is_set():
            if may_wait:
                return self._wait_out_pause
            self._wait_out_pause()
        try:
            for path in paths if self._jobs else ():
                if job := self._jobs.get(path):
                    if may_wait:
                        return job
                    job()
            with self._lock:
                now = time.monotonic()
                if now - self._changed_at > PAUSE and not self._knows_prompts:
                    self.end_checkpoint("pause")
                tracker, self._changed_at = self._open(), now
                work = keep(tracker)
                if self._refs:
                    self._refs.before(*paths)
                if work is None and (work := tracker.ahead.owed()) and not may_wait:
                    work()
                    return None
                return work and self._job(paths, work, is_delete)
        except OSError as error:
            self._refuse(paths[0], error, is_delete)
            raise

    def _wait_out_pause(self) -> None:
        self._going.wait()

    def _job(self, paths: tuple[str, ...], work: Job, is_delete: bool) -> Job:
        turn = threading.Lock()

        def job() -> None:
            with turn:
                if self._jobs.get(paths[0]) is not job:
                    return
                try:
                    work()
                except OSError as error:
                    self._refuse(paths[0], error, is_delete)
                    raise
                finally:
                    with self._lock:
                        self._changed_at = self._changed_at and time.monotonic()  # That was no pause.
                        for path in paths:
                            self._jobs.pop(path, None)

        self._jobs.update(dict.fromkeys(paths, job))
        return job

    def _refuse(self, path: str, error: OSError, is_delete: bool) -> None:
        if is_delete and room.is_lacking(error):  # The user may yet let it go ahead.
            return
        name = path.removeprefix(self._prefix)
        message = f"refused a change to {name}: its original could not be saved ({error.strerror})"
        with contextlib.suppress(WardenError):  # The log may be on the same full disk.
            self._note("unsaved", message=message, hint="`warden clean` frees space")
