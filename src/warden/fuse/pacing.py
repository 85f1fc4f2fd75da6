"""Makes a long job in another thread give way to requests.

A thread that makes system calls lets go of the GIL all the time, but has it back before a sleeping thread has
woken, and each time the sleeper's claim on it starts anew. So the job has to step aside by itself.
"""

import time

from warden.fuse.server import Server

_SLICE = 0.002  # Seconds of work between two pauses.
_PAUSE = 0.00005  # Enough for the serving thread to wake.
_LONGEST_PAUSE = 0.005  # A flood of requests only slows the job.


class Pace:
    """Call it between the steps of a job, with the server's lock not held."""

    def __init__(self, server: Server) -> None:
        self._lock = server.lock
        self._until = 0.0

    def __call__(self) -> None:
        if time.monotonic() > self._until:
            time.sleep(_PAUSE)
            if self._lock.acquire(timeout=_LONGEST_PAUSE):
                self._lock.release()
            self._until = time.monotonic() + _SLICE
