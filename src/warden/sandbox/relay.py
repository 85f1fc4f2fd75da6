"""Joins the user's terminal to a private one inside. The program never holds the real terminal.

A program that has the terminal to itself gets every key at once. In a pipeline it shares the terminal
with others, such as a pager, so the terminal's mode is left alone until the program changes its own.
"""

import contextlib
import fcntl
import os
import select
import signal
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterator, Sequence
from typing import Any

from warden.sandbox import console
from warden.sandbox.console import LOCAL_MODES, in_foreground, write_all

BY_LINE = termios.ICANON | termios.ECHO
CHUNK = 1 << 16
TICK_MS = 50  # Nothing announces a change of mode, or that a job came to the foreground.


class Relay:
    def __init__(self, master: int, slave: int, streams: Sequence[int]) -> None:
        self._master = master
        self._outer = console.open_terminal(streams)
        self._reads_keys = os.isatty(streams[0])
        self._alone = self._reads_keys and os.isatty(streams[1])
        # A second description of the inner terminal, so that O_NONBLOCK stays ours.
        linux = sys.platform == "linux"
        self._inner = fcntl.ioctl(master, console.TIOCGPTPEER, console.OPEN_FLAGS) if linux else os.dup(slave)
        self._woken, self._wake = os.pipe()
        self._saved: list[Any] | None = None  # The terminal's own mode, while it is raw.
        self._typed = b""
        self._echo = b""  # What the user's terminal has echoed already.
        self._size = b""
        self._listening = True
        self._closing = False
        self.screen = console.Screen()
        self.ending_until = 0.0
        for descriptor in (master, self._wake):
            os.set_blocking(descriptor, False)
        with console.LOCK:
            mode = termios.tcgetattr(self._outer)
            # Otherwise it is the mode of a pager, or of the shell's line editor.
            if in_foreground(self._outer) and (self._alone or mode[LOCAL_MODES] & termios.ICANON):
                termios.tcsetattr(slave, termios.TCSANOW, mode)
            self._usual = termios.tcgetattr(slave)[LOCAL_MODES] & BY_LINE
            self._adjust()
            console.GUESTS.append(self)
        self._thread = threading.Thread(target=self._run, name="terminal", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._closing:
            poll = select.poll()
            poll.register(self._woken, select.POLLIN)
            poll.register(self._master, select.POLLIN | (select.POLLOUT if self._typed else 0))
            with console.LOCK:
                if self._wants_keys():
                    poll.register(self._outer, select.POLLIN)
            ready = dict(poll.poll(TICK_MS if self._saved is None else 10 * TICK_MS))
            with console.LOCK:
                if self._woken in ready:
                    os.read(self._woken, CHUNK)
                self._adjust()
                if self._outer in ready and self._wants_keys():
                    self._take_keys()
                if self._typed:
                    with contextlib.suppress(BlockingIOError):
                        self._typed = self._typed[os.write(self._master, self._typed) :]
                self._show()

    def _adjust(self) -> None:
        """Follow the terminal's size, and make it raw once the program should have every key."""
        with contextlib.suppress(OSError, termios.error):  # The terminal has hung up.
            size = fcntl.ioctl(self._outer, termios.TIOCGWINSZ, bytes(8))
            if size != self._size:
                self._size = size
                fcntl.ioctl(self._master, termios.TIOCSWINSZ, size)
            wanted = self._alone or termios.tcgetattr(self._master)[LOCAL_MODES] & BY_LINE != self._usual
            if not in_foreground(self._outer) or termios.tcgetattr(self._outer)[LOCAL_MODES] & termios.ICANON:
                self._saved = None  # After a stop that Warden did not see, the shell has reset the mode.
            if not wanted:
                self._restore()
            elif self._saved is None and in_foreground(self._outer):
                self._saved = termios.tcgetattr(self._outer)
                if self._saved[LOCAL_MODES] & termios.ICANON:
                    self._take_lines()
                tty.setraw(self._outer, termios.TCSANOW)
                if not self._alone:  # The rest of the pipeline still prints plain newlines.
                    mode = termios.tcgetattr(self._outer)
                    mode[tty.OFLAG] = self._saved[tty.OFLAG]
                    termios.tcsetattr(self._outer, termios.TCSANOW, mode)

    def _take_lines(self) -> None:
        """What was typed ahead. Raw mode would turn an end-of-file among it into a zero byte."""
        while self._listening and len(self._typed) < CHUNK and console.has_input(self._outer):
            self._take_keys(by_line=True)

    def _restore(self) -> None:
        if self._saved is not None:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(self._outer, termios.TCSANOW, self._saved)
            self._saved = None

    def _wants_keys(self) -> bool:
        if not self._listening or self._typed or not in_foreground(self._outer):
            return False
        if self._saved is not None:
            return True
        try:
            untouched = termios.tcgetattr(self._outer)[LOCAL_MODES] & BY_LINE == BY_LINE
        except termios.error:
            return False
        return bool(untouched) and (self._reads_keys or self._someone_reads())

    def _someone_reads(self) -> bool:
        """Linux refuses even an empty read while another reader is waiting."""
        try:
            os.read(self._inner, 0)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _take_keys(self, by_line: bool = False) -> None:
        by_line = by_line or self._saved is None
        try:
            keys = os.read(self._outer, CHUNK) if console.has_input(self._outer) else None
            end_of_file = termios.tcgetattr(self._outer)[tty.CC][termios.VEOF]
        except BlockingIOError:
            return
        except (OSError, termios.error):
            self._listening = False
            self.signal(signal.SIGHUP)
            return
        if keys is not None and by_line:
            self._echo += keys.replace(b"\n", b"\r\n")
            keys += b"" if keys.endswith(b"\n") else end_of_file
        self._typed += keys or b""

    def _show(self) -> bool:
        try:
            data = os.read(self._master, CHUNK)
        except OSError:
            return False
        if self._echo:
            shared = min(len(data), len(self._echo))
            same = data[:shared] == self._echo[:shared]
            data, self._echo = (data[shared:], self._echo[shared:]) if same else (data, b"")
        self.screen.watch(data)
        write_all(self._outer, data)
        return True

    def signal(self, number: int) -> None:
        """Pass on a signal that the user's terminal sent to Warden."""
        if number == signal.SIGWINCH:
            with contextlib.suppress(OSError):
                os.write(self._wake, b".")
            return
        with contextlib.suppress(OSError):
            if (group := os.tcgetpgrp(self._master)) > 0:
                os.killpg(group, number)

    def _hand_back(self) -> None:
        for _ in range(64):  # Bounded, since something inside may still be printing.
            if not self._show():
                break
        if self.screen.asked and in_foreground(self._outer):
            console.discard_replies(self._outer)
        self._restore()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[bool]:
        """The terminal as the shell expects it. Yields whether it was raw, and so stopped nobody itself."""
        with console.LOCK:
            was_raw = self._saved is not None
            self._hand_back()
            yield was_raw
            self._adjust()

    def hand(self, keys: bytes) -> None:
        if self._saved is not None:
            self._typed += keys

    def repaint(self) -> None:
        """Have a full-screen program draw itself again. Most do so only if the size has changed."""
        if len(self._size) == 8:
            rows, columns = termios.tcgetwinsize(self._master)
            termios.tcsetwinsize(self._master, (rows, max(columns - 1, 1)))
            time.sleep(0.1)
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, self._size)

    def dismiss_question(self) -> None:
        """A program that waits for an answer cannot end until it has one."""
        self.ending_until = max(self.ending_until, time.monotonic() + 2)

    def close(self) -> None:
        self._closing = True
        self.ending_until = float("inf")
        os.write(self._wake, b".")
        self._thread.join()
        with console.LOCK:
            console.GUESTS.remove(self)
            self._hand_back()
        for descriptor in (self._outer, self._inner, self._woken, self._wake):
            os.close(descriptor)
        self._wake = -1
