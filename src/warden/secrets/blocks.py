"""A part of a large text file, searched with its context. That can be done while the part before is read."""

import contextlib
import os
import threading

from warden.redact import utf16
from warden.redact.columns import Above
from warden.redact.model import REACH, Secret
from warden.secrets.vault import Vault

AHEAD = 1 << 20  # How much is searched at once for a reader that goes straight on.


def _reach(mark: bytes) -> int:
    return 2 * REACH if mark else REACH


def window_start(mark: bytes, offset: int) -> int:
    return max(offset - _reach(mark), 0) & ~1


class Block:
    """The bytes from `start` to `end`. `above` is for their `window_start`."""

    def __init__(
        self, vault: Vault, path: str, mark: bytes, descriptor: int, start: int, size: int, above: Above
    ) -> None:
        self._vault, self._path, self._mark, self._above = vault, path, mark, above
        self._at = window_start(mark, start)
        window = os.pread(descriptor, start + size + _reach(mark) - self._at, self._at)
        self._window = utf16.as_window(mark, window)
        self.start, self.end = start, min(start + size, self._at + len(window))
        self._searching: threading.Thread | None = None
        self._found: tuple[list[Secret], Above] | None = None
        self._shown: bytes | None = None

    def following(self, descriptor: int) -> "Block":
        """The next block, whose search has begun. RE2 lets other threads run meanwhile."""
        block = Block(self._vault, self._path, self._mark, descriptor, self.end, AHEAD, self._result()[1])
        # No daemon: Python cannot end cleanly while a thread is inside RE2.
        block._searching = threading.Thread(target=block._search_ahead, name="search", daemon=False)
        block._searching.start()
        return block

    def holds(self, descriptor: int, offset: int, size: int) -> bool:
        """Whether a read starts here. A time can lag behind a write, so the bytes themselves are compared."""
        if not self.start <= offset < self.end:
            return False
        size = min(size, self.end - offset)
        now = os.pread(descriptor, size, offset)
        return len(now) == size and self._window.startswith(now, offset - self._at)

    def secrets(self) -> list[Secret]:
        return self._result()[0]

    def read(self, offset: int, size: int) -> bytes:
        """As the program sees it, and no farther than `end`."""
        if self._shown is None:
            found = self.secrets()
            self._shown = (
                self._vault.cover(self._path, self._window, found, self._at) if found else self._window
            )
        return self._shown[offset - self._at : min(offset + size, self.end) - self._at]

    def _result(self) -> tuple[list[Secret], Above]:
        if self._searching is not None:
            self._searching.join()
        return self._found or self._search()

    def _search_ahead(self) -> None:
        with contextlib.suppress(Exception):  # The read will search again, and report it.
            self._search()

    def _search(self) -> tuple[list[Secret], Above]:
        secrets = self._vault.scan(self._path, self._window, self._above)
        point = window_start(self._mark, self.end) - self._at
        self._found = secrets, self._vault.redactor.tables_at(self._path, self._window, self._above, point)
        return self._found
