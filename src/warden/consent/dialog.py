"""One question on a terminal that a hostile program has been drawing on.

The program's output is held back meanwhile. An answer is a word and Enter, because a terminal types
replies to a program's queries, some ending in `y`, and because the person may be in mid-sentence.
"""

import contextlib
import os
import re
import termios
import time
from collections.abc import Callable, Iterator

from warden.base.messages import printable
from warden.policy.action import Answer, Question
from warden.sandbox import console

TICK = 0.1
QUIET = 0.25  # The keyboard must rest this long before a question appears.
LONGEST_WAIT_FOR_QUIET = 3.0
LONGEST_LINE = 1200

CHOICES: dict[Answer, tuple[str, str]] = {
    "once": ("y", "yes, once"),
    "run": ("r", "yes, for this run"),
    "always": ("a", "always in this project"),
    "no": ("n", "no"),
    "never": ("never", "never in this project"),
}
# Private modes that a question needs, which are also a terminal's defaults: no origin mode, wrapping,
# a cursor, no mouse or focus reports, no held updates.
PLAIN_MODES = {6: False, 7: True, 25: True, 69: False, 2026: False} | dict.fromkeys(range(1000, 1005), False)
# A paste, a control sequence, a control string, or Escape and a key.
SEQUENCE = re.compile(
    rb"\x1b\[200~.*?\x1b\[201~|\x1b\[(?!200~)[ -?]*[@-~]|\x1b[]P_^X].*?(?:\x07|\x1b\\)"
    rb"|\x1bO.|\x1b(?=\x1b)|\x1b[^][P_^XO]",
    re.DOTALL,
)


def own_terminal() -> int | None:
    """The terminal to ask on, unless Warden has none or is a background job."""
    try:
        terminal = console.open_terminal([2] if os.isatty(0) else [])
    except OSError:
        return None
    if console.in_foreground(terminal):
        return terminal
    os.close(terminal)
    return None


class Keys:
    """Drops all that the terminal sends but plain keys, also where a read splits a sequence."""

    def __init__(self) -> None:
        self._unfinished = b""

    def plain(self, data: bytes) -> bytes:
        data, self._unfinished = self._unfinished + data, b""
        keys, position = b"", 0
        while (start := data.find(b"\x1b", position)) >= 0:
            keys += data[position:start]
            if not (sequence := SEQUENCE.match(data, start)):
                rest = data[start:]
                self._unfinished = rest if len(rest) < 64 else rest[:32] + rest[-32:]
                return keys
            position = sequence.end()
        return keys + data[position:]

    def rest(self) -> None:
        """Nothing followed, so a lone Escape was a key."""
        if self._unfinished == b"\x1b":
            self._unfinished = b""


def choices(question: Question) -> dict[str, tuple[Answer, str]]:
    """By the word to type. The first way of saying yes is always `y`."""
    offered = {CHOICES[answer][0]: (answer, CHOICES[answer][1]) for answer in question.answers}
    yes = [word for word in offered if word in ("y", "r", "a")]
    return {"y" if [word] == yes[:1] else word: choice for word, choice in offered.items()}


def ask(terminal: int, question: Question, footer: str, over: Callable[[], bool]) -> Answer | None:
    """None if `over` comes true first, or the terminal hangs up."""

    def ending() -> bool:
        return any(time.monotonic() < guest.ending_until for guest in console.GUESTS)

    with console.LOCK, contextlib.suppress(OSError, termios.error), console.raw(terminal):
        keys = Keys()
        _wait_for_quiet(terminal, keys)
        with _cleared(terminal):
            _write(terminal, _text(question, footer))
            return _read_answer(terminal, question, keys, lambda: over() or ending())
    return None


def _wait_for_quiet(terminal: int, keys: Keys) -> None:
    """What was typed so far was meant for the program, and goes to it."""
    deadline = time.monotonic() + LONGEST_WAIT_FOR_QUIET
    while time.monotonic() < deadline and console.has_input(terminal, QUIET):
        early = os.read(terminal, 4096)
        keys.plain(early)
        for guest in console.GUESTS[-1:]:
            guest.hand(early)


@contextlib.contextmanager
def _cleared(terminal: int) -> Iterator[None]:
    """A blank screen for the question, and the program's own again afterwards."""
    if not console.GUESTS or os.environ.get("TERM") == "dumb":
        try:
            yield
        finally:
            _write(terminal, "\n")
        return
    guest = console.GUESTS[-1]
    screen = guest.screen
    changed = {mode: on for mode, on in screen.modes.items() if on != PLAIN_MODES.get(mode, on)}
    # The other screen keeps the program's text. If the program is on it already, it has to repaint.
    enter, leave = ("\x1b7", "\x1b[2J\x1b8") if screen.alternate else ("\x1b[?1049h", "\x1b[?1049l")
    end_sequence, plain_text, plain_keys = "\x18\x1b\\", "\x1b[0m\x0f\x1b(B\x1b[r", "\x1b[>0u"
    _write(terminal, end_sequence + enter + plain_keys + _modes(PLAIN_MODES) + plain_text + "\x1b[H\x1b[2J")
    try:
        yield
    finally:
        _write(terminal, "\x1b[<u" + screen.margins.decode() + _modes(changed) + leave)
        if screen.alternate:
            guest.repaint()


def _modes(modes: dict[int, bool]) -> str:
    return "".join(f"\x1b[?{mode}{'h' if on else 'l'}" for mode, on in modes.items())


def _text(question: Question, footer: str) -> str:
    bold, plain = ("", "") if os.environ.get("NO_COLOR") else ("\x1b[1m", "\x1b[0m")
    lines = [f"{bold}warden: {_shown(question.text)}{plain}"]
    lines += [f"  {_shown(line)}" for line in question.reason.split("\n") if line]
    lines += ["", *(f"  {word:<6} {meaning}" for word, (_, meaning) in choices(question).items())]
    return "\n".join([*lines, "", footer, "Type your answer and press Enter [n]: "])


def _shown(text: str) -> str:
    """Cut so that the start of a question cannot be pushed off the screen."""
    text, half = printable(text), LONGEST_LINE // 2
    if len(text) <= LONGEST_LINE:
        return text
    return f"{text[:half]} [{len(text) - LONGEST_LINE} characters left out] {text[-half:]}"


def _read_answer(terminal: int, question: Question, keys: Keys, over: Callable[[], bool]) -> Answer | None:
    words: dict[str, Answer] = {word: answer for word, (answer, _) in choices(question).items()}
    words |= {answer: answer for answer in question.answers} | {"": "no", "yes": words.get("y", "no")}
    typed = ""
    while not over():
        if not console.has_input(terminal, TICK):
            keys.rest()
            continue
        if not (data := os.read(terminal, 4096)):
            return None
        for key in keys.plain(data).decode("ascii", "replace"):
            if key in "\x03\x04":
                return "no"
            if key in "\r\n" and typed.lower() in words:
                return words[typed.lower()]
            if key in "\r\n\x15\x7f\x08":
                kept = typed[:-1] if key in "\x7f\x08" else ""
                _write(terminal, "\b \b" * (len(typed) - len(kept)))
                typed = kept
            elif key.isprintable() and len(typed) < 20:
                typed += key
                _write(terminal, key)
    return None


def _write(terminal: int, text: str) -> None:
    console.write_all(terminal, text.replace("\n", "\r\n").encode())
