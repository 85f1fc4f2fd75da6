"""The user's terminal, which the relay and Warden's questions take turns to use."""

import contextlib
import errno
import os
import re
import select
import termios
import threading
import time
import tty
from collections.abc import Iterator, Sequence
from typing import Protocol

LOCAL_MODES = tty.LFLAG
TIOCGPTPEER = 0x5441
OPEN_FLAGS = os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK | os.O_CLOEXEC

ALTERNATE_SCREEN = (47, 1047, 1049)
MODES = rb"\x1b\[\?([0-9;]{1,40})([hl])"
MARGINS = rb"\x1b\[[0-9;]{0,12}r"
# A terminal answers some sequences by typing. Any may be one, but for colours, modes and cursor moves.
QUERIES = rb"\x05|\xc2[\x90-\x9f]|\x1b(?!\Z|\(B|\[[0-9;:?]{0,40}(?:[mA-Khlr]|\Z))"
REPLY_WAIT = 0.5


class Screen:
    """What a program's output has done to the terminal."""

    def __init__(self) -> None:
        self.modes: dict[int, bool] = {}
        self.margins = b""
        self.asked = False
        self._tail = b""

    def watch(self, data: bytes) -> None:
        data, self._tail = self._tail + data, (self._tail + data)[-48:]
        if not any(byte in data for byte in b"\x1b\x05\xc2"):
            return
        self.asked = self.asked or bool(re.search(QUERIES, data))
        self.margins = (self.margins, *re.findall(MARGINS, data))[-1]
        for numbers, state in re.findall(MODES, data):
            self.modes |= {int(n): state == b"h" for n in numbers.split(b";") if 0 < len(n) < 5}

    @property
    def alternate(self) -> bool:
        return any(self.modes.get(mode) for mode in ALTERNATE_SCREEN)


class Guest(Protocol):
    screen: Screen
    ending_until: float  # Until this time the program is ending, and a question gives way.

    def hand(self, keys: bytes) -> None:
        """Take keys that were typed before a question appeared."""

    def repaint(self) -> None: ...


class _Turns:
    """A lock that serves waiters in order, so that a flood of output cannot keep a question waiting."""

    def __init__(self) -> None:
        self._door, self._room = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._door:
            self._room.acquire()

    def __exit__(self, *_: object) -> None:
        self._room.release()


LOCK = _Turns()
GUESTS: list[Guest] = []


def open_terminal(streams: Sequence[int]) -> int:
    """The terminal among `streams`, or else the controlling one."""
    stream = next((stream for stream in streams if os.isatty(stream)), None)
    if stream is None:
        return os.open("/dev/tty", OPEN_FLAGS)
    with contextlib.suppress(OSError):  # After `su` it belongs to another user.
        return os.open(os.ttyname(stream), OPEN_FLAGS)
    return os.dup(stream)


def in_foreground(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError as error:
        return error.errno == errno.ENOTTY  # Not the controlling terminal, so no job control applies.


def has_input(terminal: int, timeout: float = 0) -> bool:
    return _ready(terminal, select.POLLIN, timeout)


def _ready(terminal: int, event: int, timeout: float) -> bool:
    poll = select.poll()
    poll.register(terminal, event)
    return bool(poll.poll(max(timeout, 0) * 1000))


def write_all(terminal: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(terminal, data) :]
        except BlockingIOError:
            _ready(terminal, select.POLLOUT, 1)
        except OSError:  # It has hung up.
            return


@contextlib.contextmanager
def raw(terminal: int) -> Iterator[None]:
    saved = termios.tcgetattr(terminal)
    tty.setraw(terminal, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSANOW, saved)


def discard_replies(terminal: int) -> None:
    """Swallow the terminal's answers to the program, which would otherwise be typed at the shell.

    Answers come in order, so they are over once a last question of Warden's is answered and all is quiet.
    """
    with contextlib.suppress(OSError, termios.error), raw(terminal):
        write_all(terminal, b"\x1b[5n")
        deadline = time.monotonic() + REPLY_WAIT
        seen = b""
        while (left := deadline - time.monotonic()) > 0:
            if not has_input(terminal, 0.02 if seen.endswith(b"\x1b[0n") else left):
                break
            seen = seen[-4:] + os.read(terminal, 4096)
        termios.tcflush(terminal, termios.TCIFLUSH)
