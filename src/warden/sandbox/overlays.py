"""The overlays of one running sandbox, which must be told when names change below them."""

import contextlib
import os
import signal
import threading

from warden.base.programs import spawn_module

_TRIES = 2  # A helper that fails may have been killed.


class Overlays:
    """Owns `namespace`, the descriptor of the sandbox's mount namespace. That keeps the overlays mounted."""

    def __init__(self, namespace: int, targets: list[str]) -> None:
        self._namespace = namespace
        self._targets = targets
        self._lock = threading.Lock()
        self._tries = _TRIES
        self._helper: tuple[int, int, int] | None = None  # Its id, and the pipes to and from it.

    def forget_names(self) -> None:
        """Does nothing once the sandbox has ended, or if the system lets no process into it."""
        with self._lock:
            while self._tries:
                with contextlib.suppress(OSError):
                    if self._ask():
                        self._tries = _TRIES
                        return
                self._end_helper()
                self._tries -= 1

    def _ask(self) -> bool:
        if self._helper is None:
            with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
                orders, to_it = os.pipe()
                theirs.callback(os.close, orders)
                ours.callback(os.close, to_it)
                from_it, receipts = os.pipe()
                theirs.callback(os.close, receipts)
                ours.callback(os.close, from_it)
                descriptors = {0: orders, 1: receipts, 3: self._namespace}
                process = spawn_module("warden.sandbox.overlay_helper", descriptors, *self._targets)
                self._helper = process, to_it, from_it
                ours.pop_all()
        os.write(self._helper[1], b".")
        return bool(os.read(self._helper[2], 1))

    def _end_helper(self) -> None:
        if self._helper is not None:
            (process, *pipes), self._helper = self._helper, None
            for pipe in pipes:
                os.close(pipe)
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)

    def close(self) -> None:
        with self._lock:
            self._end_helper()
            os.close(self._namespace)
            self._tries = 0
