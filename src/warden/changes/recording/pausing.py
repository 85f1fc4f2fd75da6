"""Holds a running session's writes back while undo works on its project from outside.

The session listens on a socket in its own folder, and stays paused for as long as a connection is open.
"""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterator

from warden.base import files
from warden.changes import store
from warden.changes.store import Record, Rejected

SOCKET = "pause"
_PATIENCE = 60  # Seconds. A large original may have to be copied first.


@contextlib.contextmanager
def _address(folder: str) -> Iterator[str]:
    """By way of a descriptor, since a socket's path must be short."""
    with files.folder_beneath(folder, "") as descriptor:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"


class Listener:
    def __init__(self, folder: str, pause: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self._path, self._pause = f"{folder}/{SOCKET}", pause
        self._socket = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError), _address(folder) as address:  # Undo then waits for the end.
            self._socket.bind(address)
            self._socket.listen()
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                with self._socket.accept()[0] as connection, self._pause(), contextlib.suppress(OSError):
                    connection.sendall(b"\n")
                    connection.recv(1)

    def close(self) -> None:
        with contextlib.suppress(OSError), self._socket:
            os.unlink(self._path)
            self._socket.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def paused(record: Record, *, if_possible: bool = False) -> Iterator[None]:
    """If the session is running, the program's writes wait until the block ends."""
    if record.state != "open" or not store.is_running(record):
        yield
        return
    if record.mode != "live":
        raise Rejected(f"session {record.id} is still running", "its edits can be seen once it has ended")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(2 if if_possible else _PATIENCE)
        try:
            with _address(store.folder_of(record)) as address:
                connection.connect(address)
            connection.recv(1)
        except OSError:
            if store.is_running(record) and not if_possible:
                hint = "if it is suspended, resume it; otherwise end it first"
                raise Rejected(f"session {record.id} is still running, and cannot be paused", hint) from None
        yield
