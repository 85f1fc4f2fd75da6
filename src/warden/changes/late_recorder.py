"""The undo recorder, loaded at a session's first change, so that no start waits for it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from warden.changes.record import Record

if TYPE_CHECKING:
    from warden.changes.undo_recorder import UndoRecorder


class LateRecorder:
    def __init__(self, record: Record, note: Callable[..., None]) -> None:
        self._record = record
        self._note = note
        self._lock = threading.Lock()
        self._recorder: UndoRecorder | None = None

    def loaded(self) -> "UndoRecorder":
        with self._lock:
            if self._recorder is None:
                from warden.changes.undo_recorder import UndoRecorder

                self._recorder = UndoRecorder(self._record, self._note)
            return self._recorder

    def note_prompt(self) -> None:
        """The user has given the agent a prompt, and the agent has yet to act on it."""
        self.loaded().note_prompt()

    def close(self, exit_code: int | None) -> None:
        if self._recorder:
            self._recorder.close(exit_code)
