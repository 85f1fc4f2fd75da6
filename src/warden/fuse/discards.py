"""Searches the large files that a program deletes or replaces unread, after it has had its answer."""

import _thread
import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import BinaryIO

from warden.base import files
from warden.fuse.server import Wait
from warden.secrets import windows
from warden.secrets.vault import Vault
from warden.writes.large import is_large
from warden.writes.model import Entry

_MOST_OPEN = 32


class Discards:
    """An open descriptor keeps each file until then. If Warden is killed first, undo has the file."""

    def __init__(self, vault: Vault, report: Callable[[Exception], None]) -> None:
        self._vault = vault
        self._report = report
        self._queue: deque[tuple[str, BinaryIO]] = deque()
        self._searching = _thread.allocate_lock()
        self._own: set[tuple[int, ...]] = set()

    def note_own(self, status: os.stat_result) -> None:
        """The program has written all of this large file, which so holds nothing to save."""
        self._own.add(files.signature(status)[1:4])

    def is_own(self, path: str, version: files.Signature) -> bool:
        return version[1:4] in self._own and path not in self._vault.hidden

    @contextlib.contextmanager
    def removing(self, path: str, entry: Entry | None) -> Iterator[None]:
        """Around the removal of a name. It may have to wait before that."""
        file = None
        if entry and is_large(entry) and entry.masked is False and not self.is_own(path, entry.version):
            if len(self._queue) >= _MOST_OPEN:
                raise Wait("discards", self.finish)
            with contextlib.suppress(PermissionError):
                file = entry.open() if entry.open else None
        try:
            yield
        except BaseException:
            if file is not None:
                file.close()
            raise
        if file is not None:
            self._queue.append((path, file))
            _thread.start_new_thread(self.finish, ())

    def finish(self) -> None:
        with self._searching:
            while self._queue:
                path, file = self._queue.popleft()
                try:
                    with file:
                        if any(windows.hidden(self._vault.redactor, path, file)):
                            self._vault.save_large(path, file)
                except OSError as error:
                    self._report(error)
