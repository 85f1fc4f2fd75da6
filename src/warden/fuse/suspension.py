"""Stops Warden, as for Ctrl-Z, and leaves a process behind that keeps each view from hanging others."""

import contextlib
import marshal
import os
import signal
from collections.abc import Iterator, Sequence

from warden.base.errors import WardenError
from warden.base.programs import spawn_module
from warden.fuse.server import Server
from warden.sandbox.bubblewrap import memory_file


def stop(number: int, servers: Sequence[Server]) -> None:
    """Take the signal's default action. Returns after `fg` or `bg`."""
    with contextlib.ExitStack() as cleanup:
        for server in servers:
            with contextlib.suppress(OSError, WardenError):  # With no process to spare, stop all the same.
                cleanup.enter_context(_answered_elsewhere(server))
        handler = signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        signal.signal(number, handler)


@contextlib.contextmanager
def _answered_elsewhere(server: Server) -> Iterator[None]:
    with server.paused() as backlog, open(memory_file(b""), "rb") as kept:
        theirs, ours = os.pipe()
        with open(ours, "wb"), open(theirs, "rb"):
            process = spawn_module("warden.fuse.standby", {0: theirs, 1: kept.fileno(), 3: server.device})
            yield
        os.waitpid(process, 0)
        kept.seek(0)
        with contextlib.suppress(EOFError):
            while True:
                backlog.append(marshal.load(kept))
