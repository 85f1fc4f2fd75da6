"""The undo recorder, loaded at a session's first change, so that no start waits for it."""

import os
import threading
from typing import TYPE_CHECKING

from warden.changes.layout import reserve_file
from warden.changes.record import Record

if TYPE_CHECKING:
    from warden.changes.recording.undo_recorder import UndoRecorder
    from warden.changes.recording.unkept_deletes import Consent


class LateRecorder:
    def __init__(self, record: Record, gate: "Consent") -> None:
        self._record = record
        self._gate = gate
        self._lock = threading.Lock()
        self._recorder: UndoRecorder | None = None
        if not os.path.exists(reserve_file()):  # By the first change, the disk may be full.
            from warden.changes import room

            room.reserve(0)

    def loaded(self) -> "UndoRecorder":
        with self._lock:
            if self._recorder is None:
                from warden.changes.recording.undo_recorder import UndoRecorder

                self._recorder = UndoRecorder(self._record, self._gate)
            return self._recorder

    def note_prompt(self) -> None:
        """The user has given the agent a prompt, and the agent has yet to act on it."""
        self.loaded().note_prompt()

    def close(self, exit_code: int | None) -> None:
        if self._recorder:
            self._recorder.close(exit_code)
