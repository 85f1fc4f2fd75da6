"""A sandbox from its start to its end."""

from __future__ import annotations

import _socket  # `socket` is slow to import.
import contextlib
import os
import signal
import stat
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from warden.base.errors import WardenError
from warden.sandbox import bubblewrap, stub
from warden.sandbox.description import Sandbox
from warden.sandbox.process import Process, readable, send_signal
from warden.sandbox.streams import controlling_terminal, fed

if TYPE_CHECKING:
    import socket as sockets

    from warden.sandbox.overlays import Overlays
    from warden.sandbox.relay import Relay

# A terminal sends these to a whole job; the others are meant for one process.
FOR_THE_JOB = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGWINCH)
FOR_THE_PROGRAM = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
LATE_SIGNALS = 0.5  # A signal that another thread receives is handled only when the main one wakes.


def prepare(sandbox: Sandbox, stdin: int = 0, stdout: int = 1, stderr: int = 2) -> Running:
    """Begin to build the sandbox. Its command, folder and environment may change until `release`."""
    return Running(sandbox, (stdin, stdout, stderr))


def start(sandbox: Sandbox, stdin: int = 0, stdout: int = 1, stderr: int = 2) -> Running:
    running = prepare(sandbox, stdin, stdout, stderr)
    running.release()
    return running


class Running:
    def __init__(self, sandbox: Sandbox, streams: tuple[int, int, int]) -> None:
        if any(stat.S_ISDIR(os.fstat(stream).st_mode) for stream in streams):
            raise WardenError("a standard stream is a folder, which would lead out of the sandbox")
        self.sandbox = sandbox
        self.lost_work: list[str] = []  # In its temporary folders. Known once it has ended.
        self._streams = streams
        self._cleanup = contextlib.ExitStack()
        self._lock = threading.RLock()
        # A caller that passes streams of its own keeps the terminal for itself.
        self._has_terminal = any(map(os.isatty, streams)) or (streams == (0, 1, 2) and controlling_terminal())
        self._resident = sandbox.resident or self._has_terminal  # Only a parent learns that a child stopped.
        self._channel, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._listeners: dict[int, _socket.socket] = {}
        self._first: int | None = None  # A handle on process 1, whose end is the end of all inside.
        self._pty: list[int] = []
        self._relay: Relay | None = None
        self._overlays: Overlays | None = None
        self._main: Process | None = None
        self._handlers: dict[signal.Signals, Any] = {}  # Those that Warden had before it stood in.
        self._early: list[int] = []  # Signals that came before the program.
        self._failure: Exception | None = None
        self._code = WardenError.exit_code
        self._launched = threading.Event()
        self._ready = threading.Event()
        self._ended = threading.Event()
        threading.Thread(target=self._parent, args=(theirs,), name="sandbox", daemon=True).start()

    def _parent(self, theirs: _socket.socket) -> None:
        """Bubblewrap dies with the thread that started it, so this one lives as long as it does."""
        try:
            errors, written = os.pipe()
            with open(errors, "rb") as complaints:
                with contextlib.closing(theirs), open(written, "wb"):
                    child = bubblewrap.launch(
                        self.sandbox, theirs.fileno(), written, self._resident, self._has_terminal
                    )
                self._launched.set()
                if not self._take_delivery():
                    from warden.sandbox.diagnosis import explain

                    self._failure = explain(complaints.read().decode(errors="replace"))
                self._ready.set()
                self._code = stub.exit_code(os.waitpid(child, 0)[1])
            if self._first is not None:
                readable([self._first], None)
        except OSError as error:
            self._failure = WardenError(
                f"cannot start the sandbox: {error}", "to find out why: warden doctor"
            )
        except Exception as error:
            self._failure = error
        finally:
            self._launched.set()
            self._ready.set()
            self._ended.set()

    def _take_delivery(self) -> bool:
        kind, _, descriptors = stub.receive(self._channel)
        if kind != stub.READY:
            return False
        if len(descriptors) < 2 + 2 * self._has_terminal + len(self.sandbox.ports) + len(stub.TEMPORARY):
            raise OSError("too many open files")  # The kernel drops those for which there is no room.
        self._first = descriptors.pop(0)
        if self._has_terminal:
            self._pty = [descriptors.pop(0), descriptors.pop(0)]
        self._take_namespace(descriptors.pop())
        for folder in reversed(stub.TEMPORARY):
            self._cleanup.callback(self._look_through, folder, descriptors.pop())
        for port, descriptor in zip(self.sandbox.ports, descriptors, strict=True):
            self._listeners[port] = _socket.socket(fileno=descriptor)
        return True

    def _take_namespace(self, namespace: int) -> None:
        if targets := [mount.target for mount in self.sandbox.mounts if mount.kind == "overlay"]:
            from warden.sandbox.overlays import Overlays

            self._overlays = Overlays(namespace, targets)
            self._cleanup.callback(self._overlays.close)
        else:
            os.close(namespace)

    def forget_names(self) -> None:
        """Make its overlays look each name up afresh."""
        if self._overlays:
            self._overlays.forget_names()

    def _look_through(self, folder: str, descriptor: int) -> None:
        """The descriptor has kept a temporary folder in being, past the sandbox's end."""
        real, mounted = f"/proc/self/fd/{descriptor}", {mount.target for mount in self.sandbox.mounts}
        with contextlib.suppress(OSError):
            if self._main and folder not in mounted and os.listdir(real):
                from warden.sandbox import lost_work

                self.lost_work += lost_work.find(real, folder, mounted)
        os.close(descriptor)

    def await_launch(self) -> None:
        """Return once bubblewrap is at work, or has failed. Work of Warden's own would delay it before."""
        self._launched.wait()

    def _await_stub(self) -> None:
        self._ready.wait()
        if self._failure:
            raise self._failure

    @property
    def listeners(self) -> dict[int, _socket.socket]:
        self._await_stub()
        return self._listeners

    def release(self) -> None:
        """Run the command."""
        try:
            self._await_stub()
            if self._streams == (0, 1, 2) and self.sandbox.command:
                self._stand_in()  # Now, so that no signal falls between the start and `attend`.
            streams = [self._pty[1] if os.isatty(stream) else stream for stream in self._streams]
            if self._pty:
                from warden.sandbox.relay import Relay

                self._relay = Relay(self._pty[0], self._pty[1], self._streams)
                self._cleanup.callback(self._relay.close)
            if self.sandbox.command:
                streams[0] = self._cleanup.enter_context(fed(streams[0]))
                self._main = self._run(
                    stub.RUN_MAIN, self.sandbox.command, self.sandbox.cwd, self.sandbox.env, streams
                )
                for number in self._early:
                    self._pass_on(number, None)
        except BaseException:
            self.close()
            raise

    def _run(
        self, kind: int, command: Sequence[str], cwd: str, env: Mapping[str, str], streams: Sequence[int]
    ) -> Process:
        def request(descriptors: list[int]) -> None:
            try:
                stub.send(self._channel, kind, 0, descriptors)
            except OSError as error:
                raise WardenError(f"cannot start {command[0]} in the sandbox: {error.strerror}") from None

        return Process(request, command, cwd, env, streams)

    def spawn(
        self,
        command: Sequence[str],
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
    ) -> Process:
        """One more command, in a resident sandbox. A stream left out is /dev/null."""
        self._require_resident()
        with open(os.devnull, "r+b", buffering=0) as nothing:
            streams = [nothing.fileno() if stream is None else stream for stream in (stdin, stdout, stderr)]
            if any(map(os.isatty, streams)):
                raise ValueError("a terminal must not be passed into the sandbox")
            env = self.sandbox.env if env is None else env
            return self._run(stub.RUN_MORE, command, cwd or self.sandbox.cwd, env, streams)

    def socket(self, family: int = _socket.AF_INET) -> sockets.socket:
        """A fresh TCP socket in a resident sandbox's network. OSError once it has ended."""
        import socket as sockets

        self._require_resident()
        with self._lock:
            stub.send(self._channel, stub.SOCKET, family)
            _, number, descriptors = stub.receive(self._channel)
        if not descriptors:
            raise OSError(number, os.strerror(number) if number else "the sandbox has ended")
        return sockets.socket(fileno=descriptors[0])

    def _require_resident(self) -> None:
        if not self._resident:
            raise ValueError("the sandbox was not described as resident")
        self._await_stub()

    def signal(self, number: int, group: bool = False) -> None:
        if self._main:
            self._main.signal(number, group)

    def wait(self, timeout: float | None = None) -> int | None:
        """The command's exit code, once nothing inside is alive. None if the time runs out."""
        if not self._ended.wait(timeout):
            return None
        with self._lock:
            self._cleanup.close()
        while self._handlers and threading.current_thread() is threading.main_thread():
            signal.signal(*self._handlers.popitem())
        return self._code

    def attend(self) -> int:
        """Wait in the main thread, standing in for the program: its signals and stops are Warden's."""
        self._stand_in()
        while self._resident and self._main:
            if not readable([self._main.events], LATE_SIGNALS):
                continue
            if not self._main.next_event():
                break
            if self._relay:
                self._stop_too()
        while self.wait(LATE_SIGNALS) is None:
            pass
        return self._code

    def _stand_in(self) -> None:
        if not self._handlers and threading.current_thread() is threading.main_thread():
            wanted = [n for n in (*FOR_THE_JOB, *FOR_THE_PROGRAM) if signal.getsignal(n) != signal.SIG_IGN]
            self._handlers = {number: signal.signal(number, self._pass_on) for number in wanted}

    def _pass_on(self, number: int, _frame: object) -> None:
        if self.sandbox.command and not self._main:
            self._early.append(number)
            return
        if self._relay and number in (signal.SIGTERM, signal.SIGHUP):
            self._relay.dismiss_question()
        if self._relay and number in FOR_THE_JOB:
            self._relay.signal(number)
        elif number == signal.SIGTSTP:
            self.signal(signal.SIGSTOP, group=True)
            self._stop_too()
        else:
            self.signal(number, group=number in FOR_THE_JOB)

    def _stop_too(self) -> None:
        """Give the shell its terminal back, and carry on after `fg` or `bg`."""
        with self._relay.suspended() if self._relay else contextlib.nullcontext(False) as whole_job:
            handler = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
            if whole_job:
                os.kill(0, signal.SIGTSTP)
            # Warden stops as it would with no sandbox: the view may have a handler of its own.
            signal.signal(signal.SIGTSTP, self._handlers.get(signal.SIGTSTP, signal.SIG_DFL))
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)
        self.signal(signal.SIGCONT, group=True)

    def close(self) -> None:
        """End everything inside, and restore the terminal."""
        self._ready.wait()
        if self._relay and not self._ended.is_set():
            self._relay.dismiss_question()
        if self._first is not None:
            send_signal(self._first, signal.SIGKILL)
        self.wait()
        with self._lock:
            for each in (self._channel, *self._listeners.values()):
                each.close()
            for descriptor in (*self._pty, *([] if self._first is None else [self._first])):
                os.close(descriptor)
            self._pty, self._first = [], None

    def __enter__(self) -> Running:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
