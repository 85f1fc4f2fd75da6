"""Keeps the user from being asked the same thing twice within moments."""

import threading
import time
from collections.abc import Hashable

from warden.policy.action import Answer, Asker, Question

YES = ("once", "run", "always")
# One change is often several system calls (create, write, chmod), and a refused one is often retried at once.
REUSE_SECONDS = 3.0


class _Open:
    """A question on the screen, and its answer for all who wait on it."""

    def __init__(self) -> None:
        self.answered = threading.Event()
        self.answer: Answer | None = None


class Questions:
    """`about` names what a question is about. `content` tells two changes of one file apart."""

    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._lock = threading.Lock()
        self._open: dict[tuple[Hashable, int], _Open] = {}
        self._recent: dict[Hashable, tuple[float, Answer | None, int]] = {}

    def ask(self, question: Question, about: Hashable, content: int = 0) -> Answer | None:
        """The user's answer. Threads that want the same thing at the same time share one question."""
        with self._lock:
            until, recent, recent_content = self._recent.get(about, (0.0, None, 0))
            if time.monotonic() < until and (content == recent_content or recent not in YES):
                return recent
            first = (about, content) not in self._open
            shared = self._open.setdefault((about, content), _Open())
        if not first:
            shared.answered.wait()
            return shared.answer
        try:
            shared.answer = self._asker.ask(question)
        finally:
            with self._lock:
                del self._open[about, content]
            shared.answered.set()
        return shared.answer

    def reuse_briefly(self, about: Hashable, answer: Answer | None, content: int) -> None:
        """Give this answer to the same question for the next few seconds."""
        with self._lock:
            if self._recent.get(about, (0.0,))[0] < time.monotonic():
                self._recent[about] = (time.monotonic() + REUSE_SECONDS, answer, content)


class Nobody:
    """The asker where no question may be put. Each is then refused."""

    def ask(self, question: Question) -> None:
        return None
