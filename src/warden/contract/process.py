"""Running a program that may never end, print without end, or leave children behind."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

KILL = 9
_GRACE = 5  # Seconds for output to drain. A child that left its process group may hold the pipe for ever.


class Ran(Struct, frozen=True):
    exit_code: int | None  # None: it was ended when its time ran out.
    stdout: bytes
    stderr: bytes

    @property
    def output(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace").strip()


class Process(Protocol):
    def wait(self, timeout: float | None = None) -> int | None: ...

    def signal(self, number: int, group: bool = False) -> None: ...


def shell(line: str) -> list[str]:
    return [os.environ.get("COMSPEC", "cmd.exe"), "/c", line] if os.name == "nt" else ["/bin/sh", "-c", line]


class _Drain(threading.Thread):
    """Reads a pipe to its end, and keeps the first and last `limit / 2` bytes."""

    def __init__(self, descriptor: int, limit: int) -> None:
        super().__init__(daemon=True)
        self._descriptor, self._half = descriptor, limit // 2
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        self.start()

    def run(self) -> None:
        while chunk := os.read(self._descriptor, 1 << 16):
            room = self._half - len(self._head)
            self._head += chunk[:room]
            self._tail += chunk[room:]
            self._dropped += max(0, len(self._tail) - self._half)
            del self._tail[: -self._half]
        os.close(self._descriptor)

    def kept(self) -> bytes:
        self.join(_GRACE)
        gap = b"\n[... %d bytes left out ...]\n" % self._dropped if self._dropped else b""
        return bytes(self._head + gap + self._tail)


def _feed(descriptor: int, data: bytes) -> None:
    with contextlib.suppress(OSError), open(descriptor, "wb") as pipe:
        pipe.write(data)


def capture(spawn: Callable[[int, int, int], Process], input: bytes, timeout: float, limit: int) -> Ran:
    """Call `spawn(stdin, stdout, stderr)`, wait, and then end the whole process group."""
    (stdin, feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
    threading.Thread(target=_feed, args=(feed, input), daemon=True).start()
    drains = _Drain(out, limit), _Drain(err, limit)
    try:
        process = spawn(stdin, stdout, stderr)
    finally:
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
    try:
        code = process.wait(timeout)
    finally:
        process.signal(KILL, group=True)
        process.wait(_GRACE)
    return Ran(code, drains[0].kept(), drains[1].kept())


def ending(ran: Ran, timeout: float) -> str:
    """How a command ended, as evidence."""
    return f"timed out after {timeout:g} s" if ran.exit_code is None else f"exit code {ran.exit_code}"
