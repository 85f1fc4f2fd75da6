"""One command inside, seen from outside."""

import _socket
import contextlib
import errno
import marshal
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from warden.base.errors import WardenError
from warden.base.folders import tilde
from warden.sandbox import stub
from warden.sandbox.bubblewrap import memory_file

WHOLE_GROUP = 4  # PIDFD_SIGNAL_PROCESS_GROUP, since Linux 6.9. It works even after the leader has gone.


class NotFound(WardenError):
    exit_code = 127


class NotRunnable(WardenError):
    exit_code = 126


def readable(descriptors: Sequence[int], timeout: float | None) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll(None if timeout is None else max(timeout, 0) * 1000)]


def send_signal(handle: int, number: int, group: bool = False) -> bool:
    return not stub.libc("syscall", stub.PIDFD_SEND_SIGNAL, handle, number, None, WHOLE_GROUP if group else 0)


class Process:
    """It leads a process group of its own."""

    def __init__(
        self,
        request: Callable[[list[int]], None],
        command: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        streams: Sequence[int],
    ) -> None:
        self.killed_by = 0
        self._code: int | None = None
        self._lock = threading.Lock()
        self._kept = contextlib.ExitStack()
        description = _describe(command, cwd, env)
        outcome, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self.events, written = os.pipe()
        self._kept.callback(os.close, self.events)
        with contextlib.closing(outcome):
            with (
                contextlib.closing(theirs),
                open(written, "wb"),
                open(memory_file(description), "rb") as file,
            ):
                request([file.fileno(), theirs.fileno(), written, *streams])
            kind, number, descriptors = stub.receive(outcome)
            if kind != stub.STARTED:
                raise WardenError(f"the sandbox ended before {command[0]} could start")
            (self._handle,) = descriptors
            self._kept.callback(os.close, self._handle)
            kind, number, _ = stub.receive(outcome)  # A successful exec closes the socket.
        if kind:
            raise failure(kind, number, command[0], cwd)

    def __del__(self) -> None:
        self._kept.close()

    def signal(self, number: int, group: bool = False) -> None:
        if not send_signal(self._handle, number, group) and group and (leader := self._outer_id()) > 0:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(leader, number)

    def _outer_id(self) -> int:
        """Negative once the process is gone, so that a reused id is never signalled."""
        with open(f"/proc/self/fdinfo/{self._handle}") as info:
            return next(int(line[4:]) for line in info if line.startswith("Pid:"))

    def next_event(self) -> bool:
        """Take one report from a resident sandbox. True for a stop, False for the end."""
        data = os.read(self.events, 2)
        status = int.from_bytes(data, "big") if data else signal.SIGKILL  # It died with the sandbox.
        if os.WIFSTOPPED(status):
            return True
        self.killed_by = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
        self._code = stub.exit_code(status)
        return False

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit code, 128 + N after signal N, or None if the time runs out."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while self._code is None:
            if not readable([self.events], None if deadline is None else deadline - time.monotonic()):
                break
            with self._lock:
                if self._code is None and readable([self.events], 0):
                    self.next_event()
        return self._code


def _describe(command: Sequence[str], cwd: str, env: Mapping[str, str]) -> bytes:
    words = [*command, cwd, *env, *env.values()]
    if not command or any("\0" in word for word in words) or any("=" in name or not name for name in env):
        raise WardenError("the command is empty, or it or its environment is malformed")
    encoded = {os.fsencode(name): os.fsencode(value) for name, value in {**env, "PWD": cwd}.items()}
    return marshal.dumps(([os.fsencode(word) for word in command], os.fsencode(cwd), encoded))


def failure(kind: int, number: int, program: str, cwd: str) -> WardenError:
    if kind == stub.BAD_FOLDER:
        return WardenError(f"cannot enter {tilde(cwd)} inside the sandbox: {os.strerror(number)}")
    if number == errno.ENOENT:
        hint = "if it is installed, let Warden show its folder, or its interpreter's: --read DIR"
        return NotFound(f"{program}: command not found", hint)
    return NotRunnable(f"cannot run {program}: {os.strerror(number)}")
