"""Lets deletes free room on a full disk, at the price of their undo, if the user agrees."""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from warden.base import folders
from warden.base.errors import WardenError
from warden.changes import room
from warden.changes.recording.tracker import Job
from warden.policy.action import Answer
from warden.policy.consent_key import ConsentKey
from warden.policy.wording import allow_hint

KEY = ConsentKey("unkept delete", ("on a full disk",))
_ONE_RUN = 2.0  # Seconds. Deletes this close together are one command's, and all of them free their room.
_FOR_THE_QUESTION = 64 << 10


class Consent(Protocol):
    """What is needed of the gate."""

    program: str

    def confirm(self, text: str, reason: str, key: ConsentKey, offered: tuple[Answer, ...]) -> bool: ...

    def answered(self, key: ConsentKey) -> bool | None: ...

    def note(self, event: str, **fields: object) -> None: ...


class UnkeptDeletes:
    """`prepare` is given a path that is to be deleted, whether to keep it, and whether it may wait."""

    def __init__(
        self,
        gate: Consent,
        root: str,
        *,
        prepare: Callable[[str, bool, bool], Job | None],
        would_keep: Callable[[str], bool],
    ) -> None:
        self._gate, self._root = gate, root
        self._prepare, self._would_keep = prepare, would_keep
        self._turn = threading.Lock()
        self._agrees: bool | None = None
        self._dropping_until = 0.0

    def before(self, path: str, may_wait: bool) -> Job | None:
        if time.monotonic() < self._dropping_until:
            self._dropping_until = time.monotonic() + _ONE_RUN
            try:
                return self._prepare(path, False, may_wait)
            except OSError as error:
                if not room.is_lacking(error):
                    raise
                return None  # Not even the session's record can be stored.
        if self._agrees is not False and self._would_free_nothing(path):
            ask: Job = self._ask_to_free
        else:
            try:
                job = self._prepare(path, True, may_wait)
                return job and partial(self._keep_or_ask, path, job)
            except OSError as error:
                if not room.is_lacking(error):
                    raise
                ask = partial(self._ask_to_go_on, path, error)
        if may_wait:
            return ask
        ask()
        return self.before(path, False)

    def _would_free_nothing(self, path: str) -> bool:
        """The original would be kept by a hard link, on a disk that is full."""
        if not (room.is_full(self._root) and folders.within(path, self._root) and self._would_keep(path)):
            return False
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            is_same_disk = status.st_dev == os.stat(folders.state()).st_dev
            return is_same_disk and stat.S_ISREG(status.st_mode) and status.st_blocks > 0
        return False

    def _keep_or_ask(self, path: str, job: Job) -> None:
        try:
            job()
        except OSError as error:
            if not room.is_lacking(error):
                raise
            self._ask_to_go_on(path, error)

    def _ask_to_free(self) -> None:
        if not self._ask():
            self._tell("the disk is full, and deletes freed no room, since undo keeps their files")

    def _ask_to_go_on(self, path: str, error: OSError) -> None:
        if not self._ask():
            name = path.removeprefix(self._root + "/")
            self._tell(f"refused to delete {name}: the disk is full, so it could not be saved for undo")
            raise error

    def _ask(self) -> bool:
        with self._turn:
            if self._agrees is None:
                room.release(_FOR_THE_QUESTION)
                text = f"The disk is full. May {self._gate.program} delete files without undo?"
                reason = "A file that is kept for undo frees no room. One that is not kept is gone for good."
                try:
                    self._agrees = self._gate.confirm(text, reason, KEY, ("run", "no"))
                except WardenError:  # The audit log is on the same disk.
                    self._agrees = bool(self._gate.answered(KEY))
                if self._agrees:
                    self._tell("the disk was full, so files were deleted without undo", hint="")
            if self._agrees:
                self._dropping_until = time.monotonic() + _ONE_RUN
            return self._agrees

    def _tell(self, message: str, hint: str = f"`warden clean` frees room; or, {allow_hint(KEY)}") -> None:
        with contextlib.suppress(WardenError):
            self._gate.note("unsaved", message=message, hint=hint)
