"""A connection as a stream of bytes, and two of them joined."""

import _socket
import contextlib
import os
import select
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import socket

CHUNK = 1 << 16
# How long the other end may stay silent once the program has stopped sending. It has most likely gone,
# but a few clients close their half of the connection and still wait for the answer.
GRACE = 10.0
_HUNG_UP = getattr(select, "POLLRDHUP", 0) | getattr(select, "POLLHUP", 0)


class Stream:
    """One thread may receive while another sends."""

    def __init__(self, connection: "socket.socket") -> None:
        connection.setblocking(True)
        with contextlib.suppress(OSError):
            connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            connection.setsockopt(_socket.SOL_SOCKET, _socket.SO_KEEPALIVE, 1)
        self.socket = connection
        self.unread = b""  # Taken from the stream and put back.
        self.deadline: float | None = None
        self.client: Stream | None = None

    def limit(self, seconds: float | None) -> None:
        self.deadline = None if seconds is None else time.monotonic() + seconds

    def watch(self, client: "Stream | None") -> None:
        """Give up waiting soon after `client` hangs up."""
        self.client = client

    def receive(self) -> bytes:
        """Some bytes; none at the end."""
        data, self.unread = self.unread, b""
        return data or self._receive()

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self.socket.send(rest, _socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                self._wait(select.POLLOUT)

    def finish(self) -> None:
        """Say that nothing more will be sent."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(_socket.SHUT_WR)

    def abort(self) -> None:
        """Wake every thread that waits on the stream."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(_socket.SHUT_RDWR)

    def has_hung_up(self) -> bool:
        poll = select.poll()
        with contextlib.suppress(ValueError):  # It is closed.
            poll.register(self.socket, _HUNG_UP)
            return bool(poll.poll(0))
        return True

    def _receive(self) -> bytes:
        self._wait(select.POLLIN)
        return self.socket.recv(CHUNK)

    def _wait(self, event: int) -> None:
        poll = select.poll()
        poll.register(self.socket, event)
        if self.client:
            poll.register(self.client.socket, _HUNG_UP)
        left = None if self.deadline is None else self.deadline - time.monotonic()
        ready = dict(poll.poll(left and left * 1000)) if left is None or left > 0 else {}
        if self.client and ready and self.socket.fileno() not in ready:
            poll.unregister(self.client.socket)
            ready = dict(poll.poll(GRACE * 1000))
        if not ready:
            raise TimeoutError("timed out")


def readable(*streams: Stream, wait: bool = True) -> list[Stream]:
    poll = select.poll()
    for stream in streams:
        poll.register(stream.socket, select.POLLIN)
    ready = dict(poll.poll(None if wait and not any(stream.unread for stream in streams) else 0))
    return [stream for stream in streams if stream.unread or stream.socket.fileno() in ready]


def _splice(source: int, sink: int) -> None:
    """Copy within the kernel: the bytes never enter this process, which also serves the view."""
    outlet, inlet = os.pipe()
    try:
        while count := os.splice(source, inlet, CHUNK):
            while count:
                count -= os.splice(outlet, sink, count)
    finally:
        os.close(outlet)
        os.close(inlet)


def copy(source: Stream, sink: Stream) -> None:
    if source.unread:
        sink.send(source.receive())
    if type(source) is type(sink) is Stream and hasattr(os, "splice"):
        _splice(source.socket.fileno(), sink.socket.fileno())
    else:
        while data := source.receive():
            sink.send(data)


Pump = Callable[[Stream, Stream], None]


def join(client: Stream, server: Stream, outward: Pump = copy, inward: Pump = copy) -> None:
    """Carry both directions until both have ended, or one fails."""

    def carry(pump: Pump, source: Stream, sink: Stream) -> None:
        ended = False
        try:
            with contextlib.suppress(OSError):
                pump(source, sink)
                sink.finish()
                ended = True
        finally:
            if not ended:
                source.abort()
                sink.abort()

    client.limit(None)
    server.limit(None)
    server.watch(None)
    other = threading.Thread(target=carry, args=(inward, server, client), daemon=True)
    other.start()
    try:
        carry(outward, client, server)
    finally:
        other.join()
