"""Mounts the view with fusermount3, and keeps the mount from hanging others while Warden is stopped."""

import _socket
import contextlib
import os
import signal
import sys
import threading
from typing import TYPE_CHECKING

from warden.base.errors import WardenError
from warden.base.programs import spawn, system_program
from warden.sandbox import system

if TYPE_CHECKING:
    from warden.fuse.server import Server

servers: list["Server"] = []  # Those of this process that are at work.


def available() -> bool:
    return os.access("/dev/fuse", os.R_OK | os.W_OK) and system_program("fusermount3") is not None


def handle_stops() -> None:
    """For Ctrl-Z, and for a read from the terminal in the background. Only the main thread can."""
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        return
    for number in (signal.SIGTSTP, signal.SIGTTIN):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _stop)


def _stop(number: int, _frame: object) -> None:
    from warden.fuse.suspension import stop

    stop(number, tuple(servers))


class Mounting:
    """fusermount3 at work. Starting it early lets it run beside Warden's own start-up."""

    def __init__(self, mountpoint: str) -> None:
        self.mountpoint = mountpoint
        self._channel, theirs = _socket.socketpair()
        self._errors, errors = os.pipe()
        command = [
            system.system_program("fusermount3"),
            "-o",
            "fsname=warden,subtype=warden,nosuid,nodev",
            "--",
            mountpoint,
        ]
        self._process = spawn(command, {"_FUSE_COMMFD": "3"}, {2: errors, 3: theirs.fileno()})
        self._waited = False
        theirs.close()
        os.close(errors)

    def device(self) -> int:
        """The descriptor on which the kernel's requests arrive."""
        self._waited = True
        _, passed, _, _ = self._channel.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
        self._channel.close()
        with open(self._errors, errors="replace") as errors:
            complaint = "" if passed else errors.read().strip()
        os.waitpid(self._process, 0)
        if not passed:
            from warden.sandbox.diagnosis import explain

            raise explain(complaint)
        return int.from_bytes(passed[0][2], sys.byteorder)

    def close(self) -> None:
        """If the view was never served, wait for fusermount3, or it could mount after the clean-up."""
        if not self._waited:
            with contextlib.suppress(WardenError):
                os.close(self.device())
