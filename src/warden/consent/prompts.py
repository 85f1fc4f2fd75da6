"""Puts a question to the person: on the session's terminal, and to `warden approve` in any other."""

import contextlib
import os
import threading
import time

from warden.policy.action import Answer, Question

TIMEOUT = 60.0


class Prompts:
    """One question at a time. Safe to call from any thread."""

    def __init__(self, session: str, timeout: float = TIMEOUT, project: str = "") -> None:
        self._session, self._timeout, self._project = session, timeout, project
        self._turn = threading.Lock()
        self._closed = threading.Event()

    def ask(self, question: Question) -> Answer | None:
        from warden.consent import approval_queue, dialog

        # The wait for an earlier question has a limit of its own, so that the person has the full time.
        if not self._turn.acquire(timeout=self._timeout):
            return None
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._turn.release)
            terminal = dialog.own_terminal()
            if terminal is not None:
                cleanup.callback(os.close, terminal)
            if self._closed.is_set() or (terminal is None and not approval_queue.approver_waits()):
                return None
            posted = cleanup.enter_context(approval_queue.Posted(question, self._session, self._project))
            deadline = time.monotonic() + self._timeout

            def over() -> bool:
                return posted.answer() is not None or self._closed.is_set() or time.monotonic() > deadline

            if terminal is not None:
                footer = f"No answer in {self._timeout:.0f} seconds means no."
                return dialog.ask(terminal, question, footer, over) or posted.answer()
            while not over() and approval_queue.approver_waits():
                self._closed.wait(dialog.TICK)
            return posted.answer()

    def close(self) -> None:
        """Withdraw an open question, and wait until the terminal is as it was."""
        self._closed.set()
        with self._turn:
            pass
