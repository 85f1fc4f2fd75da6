"""Accepts connections, and gives each a thread. `socket` is slow to import, so it waits for the first."""

import _socket
import contextlib
import functools
import os
import select
import threading
from collections.abc import Callable, Mapping

from warden.proxy.stream import Stream

MOST_CONNECTIONS = 512
_BUSY = b"warden: over %d connections are open\n" % MOST_CONNECTIONS
_BUSY_ANSWER = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n" + _BUSY

Converse = Callable[[Stream], None]


class _Acceptor:
    """A thread that sleeps until one of its listeners has a connection."""

    def __init__(self, services: Mapping[_socket.socket, Converse]) -> None:
        self._originals = list(services)
        # Copies, since the number of a descriptor that its owner closes is soon another file's.
        self._services = {os.dup(listener.fileno()): service for listener, service in services.items()}
        self._stopper, self._stopped = _socket.socketpair()
        self._thread = threading.Thread(target=self._run, name="proxy", daemon=True)
        self._thread.start()

    def is_abandoned(self) -> bool:
        return all(listener.fileno() < 0 for listener in self._originals)

    def stop(self) -> None:
        self._stopper.shutdown(_socket.SHUT_RDWR)
        self._thread.join()
        for listener in self._services:
            os.close(listener)
        self._stopper.close()
        self._stopped.close()

    def _run(self) -> None:
        poll, pause = select.poll(), select.poll()
        pause.register(self._stopped, select.POLLIN)
        for listener in (*self._services, self._stopped.fileno()):
            os.set_blocking(listener, False)
            poll.register(listener, select.POLLIN)
        while self._stopped.fileno() not in (ready := dict(poll.poll())):
            for listener in ready:
                try:
                    self._services[listener](_accept(listener))
                except (OSError, ImportError):  # Out of descriptors, most likely.
                    pause.poll(50)  # The listener stays ready: do not spin.


def _accept(descriptor: int) -> Stream:
    import socket

    listener = socket.socket(fileno=descriptor)
    try:
        return Stream(listener.accept()[0])
    finally:
        listener.detach()


class Listeners:
    def __init__(self) -> None:
        self._lock, self._listening = threading.Lock(), threading.Lock()
        self._open: set[Stream] = set()
        self._acceptors: list[_Acceptor] = []

    def close(self) -> None:
        with self._listening:
            while self._acceptors:
                self._acceptors.pop().stop()
        with self._lock:
            for client in self._open:
                client.abort()

    def listen(self, services: Mapping[_socket.socket, Converse]) -> None:
        """Each connection gets a thread. The caller closes the listeners, and may then call `retire`."""
        self.retire()
        starters = {listener: functools.partial(self._start, each) for listener, each in services.items()}
        with self._listening:
            self._acceptors.append(_Acceptor(starters))

    def retire(self) -> None:
        # A session may start many sandboxes in turn, and a listener keeps a dead one's network alive.
        with self._listening:
            for acceptor in [acceptor for acceptor in self._acceptors if acceptor.is_abandoned()]:
                self._acceptors.remove(acceptor)
                acceptor.stop()

    def _start(self, converse: Callable[[Stream], None], client: Stream) -> None:
        def release() -> None:
            with self._lock:
                self._open.discard(client)
                client.socket.close()

        def run() -> None:
            try:
                converse(client)
            finally:
                release()

        with self._lock:
            self._open.add(client)
        with contextlib.suppress(RuntimeError):  # No thread to be had.
            if len(self._open) <= MOST_CONNECTIONS:
                threading.Thread(target=run, name="connection", daemon=True).start()
                return
        with contextlib.suppress(OSError):
            client.send(_BUSY_ANSWER)
        release()
