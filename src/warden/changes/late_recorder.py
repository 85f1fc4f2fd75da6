"""The undo recorder, loaded at a session's first change, so that no start waits for it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from warden.changes.record import Record

if TYPE_CHECKING:
    from warden.changes.undo_recorder import Keeper


class LateRecorder:
    def __init__(self, record: Record, note: Callable[..., None]) -> None:
        self._record = record
        self._note = note
        self._lock = threading.Lock()
        self._keeper: Keeper | None = None

    def _loaded(self) -> "Keeper":
        with self._lock:
            if self._keeper is None:
                from warden.changes.undo_recorder import Keeper

                self._keeper = Keeper(self._record, self._note)
            return self._keeper

    def before_write(self, path: str) -> None:
        self._loaded().before_write(path)

    def before_remove(self, path: str) -> None:
        self._loaded().before_remove(path)

    def before_rename(self, old: str, new: str) -> None:
        self._loaded().before_rename(old, new)

    def after(self, *paths: str) -> None:
        if self._keeper:
            self._keeper.after(*paths)

    def note_prompt(self) -> None:
        """The user has given the agent a prompt, and the agent has yet to act on it."""

    def close(self, exit_code: int | None) -> None:
        if self._keeper:
            self._keeper.close(exit_code)
