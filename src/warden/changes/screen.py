"""The person's terminal, for a review: pages to read and answers to type."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from warden.base.errors import WardenError
from warden.base.loading import tool_path
from warden.base.messages import printable
from warden.changes.review import Line, rendered

# What the program may have left on: concealed text, another character set, no wrapping, a scroll region.
_RESET = "\x1b[0m\x1b(B\x0f\x1b[?7h\x1b[?25h\x1b7\x1b[r\x1b8"


class Screen:
    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._colour = output.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def print(self, lines: Iterable[Line]) -> None:
        self._output.writelines(rendered(lines, self._colour))
        self._output.flush()

    def page(self, lines: Iterable[Line]) -> bool:
        """Through the pager, if this is a terminal and they do not fit on it. Whether it was used."""
        rest = iter(lines)
        search = tool_path()  # A guarded program may have put a `less` in a folder on PATH.
        pager = os.environ.get("PAGER", "less" if shutil.which("less", path=search) else "more")
        if not self._output.isatty() or not pager.strip():
            self.print(rest)
            return False
        rows = os.get_terminal_size(self._output.fileno()).lines or 24
        first = list(itertools.islice(rest, rows))
        if len(first) < rows - 4:
            self.print(first)
            return False
        environment = {**os.environ, "PATH": search, "LESS": os.environ.get("LESS", "X") + " -R -+S"}
        before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the pager's.
        try:
            process = subprocess.Popen(
                pager, shell=True, stdin=subprocess.PIPE, stdout=self._output, env=environment
            )
            assert process.stdin
            with contextlib.suppress(BrokenPipeError), process.stdin as pipe:
                pipe.writelines(
                    text.encode() for text in rendered(itertools.chain(first, rest), self._colour)
                )
            code = process.wait()
        finally:
            signal.signal(signal.SIGINT, before)
        if code in (126, 127):
            raise WardenError(f"the pager `{pager}` cannot be run", "set PAGER, or leave it empty for none")
        return True

    def ask(self, question: str) -> str:
        """One typed line. Keys pressed before the question appeared do not count."""
        import termios

        terminal = self._output.fileno()
        termios.tcflush(terminal, termios.TCIFLUSH)
        self._output.write(printable(question))
        self._output.flush()
        try:
            answer = os.read(terminal, 4096)
        except (KeyboardInterrupt, OSError):
            answer = b""
        if not answer.endswith(b"\n"):
            self._output.write("\n")
            self._output.flush()
            raise EOFError
        return answer.decode(errors="replace").strip()


@contextlib.contextmanager
def terminal() -> Iterator[Screen | None]:
    """None if nobody is there. Answers never come from standard input, which a pipe could fill."""
    with contextlib.ExitStack() as stack:
        screen = None
        with contextlib.suppress(OSError):
            if sys.stderr.isatty():
                descriptor = os.open("/dev/tty", os.O_RDWR)
                output = stack.enter_context(open(descriptor, "w", encoding="utf-8"))
                if os.tcgetpgrp(descriptor) == os.getpgrp():
                    output.write(_RESET if os.environ.get("TERM") != "dumb" else "")
                    screen = Screen(output)
        yield screen
