"""Sessions on one project take turns to move a secret, so that a rename moves the file that it has judged."""

import errno
import fcntl
import os
import time

from warden.base import folders

_PATIENCE = 30  # Seconds. The other Warden may have been stopped in its turn.


class Turn:
    def __init__(self, project: str) -> None:
        self._project = project
        self._lock = -1

    def __enter__(self) -> None:
        if self._lock < 0:
            folder = folders.private(folders.project_state(self._project))
            self._lock = os.open(f"{folder}/renames.lock", os.O_RDONLY | os.O_CREAT, 0o600)
        for _ in range(_PATIENCE * 1000):
            try:
                return fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.001)
        raise OSError(errno.EBUSY, "another session is in the middle of a rename")

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)

    def close(self) -> None:
        if self._lock >= 0:
            os.close(self._lock)
