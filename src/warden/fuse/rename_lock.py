"""Sessions on one project take turns to move a secret, so that a rename moves the file that it has judged."""

import errno
import fcntl
import os
import time

from warden.base import folders
from warden.fuse.server import Wait

_PATIENCE = 30  # Seconds. The other Warden may have been stopped in its turn.


class Turn:
    """The project's rename lock. While another session holds it, the request is parked and served again."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._path = ""
        self._lock = -1
        self._gave_up = False
        self._depth = 0

    def __enter__(self) -> None:
        if self._lock < 0:
            self._path = f"{folders.private(folders.project_state(self._project))}/renames.lock"
            self._lock = self._open()
        if _try(self._lock, fcntl.LOCK_EX):
            self._gave_up = False
            self._depth += 1
        elif self._gave_up:
            raise OSError(errno.EBUSY, "another session is in the middle of a rename")
        else:
            raise Wait("rename lock", self._wait_until_free)

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth and self._lock >= 0:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def _open(self) -> int:
        return os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600)

    def _wait_until_free(self) -> None:
        """Runs off the serving thread. It polls, since a blocking `flock` has no time limit."""
        descriptor, deadline = self._open(), time.monotonic() + _PATIENCE
        try:
            while not _try(descriptor, fcntl.LOCK_SH):
                if time.monotonic() > deadline:
                    self._gave_up = True
                    return
                time.sleep(0.001)
        finally:
            os.close(descriptor)

    def close(self) -> None:
        if self._lock >= 0:
            os.close(self._lock)
            self._lock = -1  # The judgement of a folder may end later, and give up its turn.


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
