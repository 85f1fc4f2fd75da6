"""Writing to a peer that may be slow to read, without holding up the thread that reads from the other."""

import contextlib
import os
import select
import threading

ROOM = 1 << 20


class Outbox:
    """Writes lines to a descriptor, in order. It owns the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self.waiting = 0  # Bytes accepted and not yet written.
        self._descriptor = descriptor
        self._direct = not os.get_blocking(descriptor)
        self._queue: list[bytes] = []
        self._open = True
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._writer = threading.Thread(target=self._drain, daemon=True)
        self._writer.start()

    def put(self, line: bytes) -> None:
        data = line + b"\n"
        with self._lock:
            if not self._open:
                return
            if self._direct and not self.waiting:  # Saves a change of thread on each round trip.
                with contextlib.suppress(OSError):  # Full or broken: the writer finds out which.
                    data = data[os.write(self._descriptor, data) :]
                if not data:
                    return
            self._queue.append(data)
            self.waiting += len(data)
            if len(self._queue) == 1:
                self._changed.notify_all()

    def wait_for_room(self, room: int = ROOM) -> None:
        with self._lock:
            self._changed.wait_for(lambda: self.waiting <= room or not self._open)

    def close(self, patience: float = 0) -> None:
        """Close the descriptor once all is written."""
        with self._lock:
            self._open = False
            self._changed.notify_all()
        self._writer.join(patience)

    def _drain(self) -> None:
        with contextlib.suppress(OSError):
            while data := self._take():
                self._write(memoryview(data))
                with self._lock:
                    self.waiting -= len(data)
                    self._changed.notify_all()
                del data
        with self._lock:
            self._open = False
            self._queue.clear()
            self._changed.notify_all()
            os.close(self._descriptor)

    def _take(self) -> bytes:
        with self._lock:
            self._changed.wait_for(lambda: self._queue or not self._open)
            queue, self._queue = self._queue, []
        return b"".join(queue)

    def _write(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                poll = select.poll()
                poll.register(self._descriptor, select.POLLOUT)
                poll.poll()
