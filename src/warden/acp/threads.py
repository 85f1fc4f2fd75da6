"""One conversation in the editor. ACP calls it a session; here that word means a run of Warden."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from warden.acp.calls import Call
from warden.acp.wire import Id, Json
from warden.policy.action import Action

Box = SimpleQueue[Json | None]  # Where a waiter gets its reply, or None if none will come.


class Thread:
    def __init__(self, identifier: str) -> None:
        self.id = identifier
        self.last_used = time.monotonic()
        self.calls: dict[tuple[str, str], Call] = {}  # By session id too: sub-agents bring their own.
        self.totals = {"tool_calls": 0, "terminals_open": 0, "bytes_written": 0}
        self.turns: dict[Id, bool] = {}  # Each prompt in progress, and whether it has been cancelled.
        self.replaying = False
        # Editors drop what comes for a thread that they do not know yet, so these wait for its first prompt.
        self.notices: list[tuple[str, str]] = []
        self.offers: list[Callable[[Errand], None]] = []
        self.mode = ""
        self.forbidden_mode = ""  # Why no prompt may run in that mode.
        self.stopped = ""  # Why Warden ended the turn. Nothing more is allowed until the next prompt.
        self.approved: list[Action] = []  # What the person allowed, and the agent may now have Warden do.
        self.waiting: set[Box] = set()
        self.at_limit = threading.RLock()  # Held while the person is asked about a limit.
        self.limit_question: threading.Thread | None = None

    @property
    def cancelled(self) -> bool:
        turns = list(self.turns.values())
        return bool(turns) and all(turns)

    def cancel(self) -> None:
        for turn in list(self.turns):
            self.turns[turn] = True
        for box in list(self.waiting):
            box.put(None)

    def unfinished(self) -> list[Call]:
        return [call for call in list(self.calls.values()) if not call.finished]


class Errand:
    """Something that Warden is doing for a thread, and for which it may have to wait."""

    def __init__(self, thread: Thread, session: str = "") -> None:
        self.thread = thread
        self.session = session or thread.id
        self.recalled = False  # The agent sent `$/cancel_request`.
        self.box: Box = SimpleQueue()

    def recall(self) -> None:
        self.recalled = True
        self.box.put(None)
