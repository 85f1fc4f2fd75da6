"""The agent's end of the connection: one process in one sandbox, and the threads that it holds."""

import threading
from collections.abc import Callable

from warden.acp import wire
from warden.acp.editor import Editor, Handler
from warden.acp.outbox import Outbox
from warden.acp.questions import Questions
from warden.acp.threads import Errand, Thread
from warden.acp.wire import Fault, Id, Json
from warden.acp.workplace import Roots, Workplace
from warden.base.errors import WardenError
from warden.base.messages import say

MAX_ERRANDS = 256


class Agent:
    workplace: Workplace  # Set once the process runs.

    def __init__(self, editor: Editor, roots: Roots, stdin: int) -> None:
        self.editor = editor
        self.roots = roots
        self.outbox = Outbox(stdin)
        self.questions = Questions(editor, self.active)
        self.threads: dict[str, Thread] = {}
        self.forwarded: dict[Id, Id] = {}  # Its requests that the editor has, and their ids there.
        self.errands: dict[Id, Errand] = {}  # Its requests that Warden is working on.
        self.mode_options = {"mode"}  # The ids of the config options that set its mode.
        self.lent_servers: set[str] = set()  # The editor's own MCP servers that it may call.
        self.on_close: list[Callable[[str], None]] = []  # Told of each thread that the editor closes.
        self.trust_offered = False
        self.outdated = False  # New threads need a fresh session: the folder's trust has changed.
        self.retired = False
        self._stray = Thread("")
        self._handlers: dict[Id, Handler] = {}
        self._ended: Fault | None = None
        self._lock = threading.Lock()

    def active(self) -> Thread | None:
        """The thread that the person is most likely looking at."""
        return max(list(self.threads.values()), key=lambda t: (bool(t.turns), t.last_used), default=None)

    def thread(self, session: str) -> Thread:
        """An unknown id is a sub-agent's, or a session's that is not announced yet. It resets no limit."""
        if thread := self.threads.get(session):
            return thread
        if (thread := self.active()) and thread.turns:
            return thread
        if self._stray.id != session:
            self._stray.id, self._stray.stopped = session, ""
        return self._stray

    def adopt(self, session: str) -> Thread:
        if self._stray.id == session:
            self.threads[session], self._stray = self._stray, Thread("")
        return self.threads.setdefault(session, Thread(session))

    def send(self, message: Json) -> None:
        self.outbox.put(wire.encode(message))

    def request(self, identifier: Id, line: bytes, handler: Handler) -> None:
        """Send a request. `handler` gets exactly one response, even if the agent dies."""
        with self._lock:
            if not (ended := self._ended):
                self._handlers[identifier] = handler
        if ended:
            response = wire.failure(identifier, ended)
            handler(response, wire.encode(response))
        else:
            self.outbox.put(line)

    def has(self, identifier: object) -> bool:
        return type(identifier) in (str, int) and identifier in self._handlers

    def answered(self, message: Json, line: bytes = b"") -> None:
        if handler := self._handlers.pop(message["id"], None):
            handler(message, line or wire.encode(message))

    @property
    def idle(self) -> bool:
        return not self._handlers

    def end(self, fault: Fault) -> None:
        """The process is gone: leave nobody waiting for it."""
        with self._lock:
            self._ended = fault
        for errand in list(self.errands.values()):
            errand.recall()
        for identifier in list(self.forwarded.values()):
            self.editor.withdraw(identifier)
        for identifier in list(self._handlers):
            self.answered(wire.failure(identifier, fault))
        for thread in list(self.threads.values()):
            thread.cancel()
        self.outbox.close()

    def serve(self, identifier: Id, errand: Errand, job: Callable[[], Json]) -> None:
        """Answer one of the agent's requests with the result of a job that may block."""
        if identifier in self.errands or len(self.errands) >= MAX_ERRANDS:
            raise Fault(wire.INVALID_REQUEST, f"the id is in use, or over {MAX_ERRANDS} requests are open")
        self.errands[identifier] = errand

        def work() -> None:
            try:
                response = wire.success(identifier, job())
            except Exception as error:
                fault = Fault(wire.CANCELLED, "cancelled") if errand.recalled else as_fault(error)
                response = wire.failure(identifier, fault)
            del self.errands[identifier]
            self.send(response)

        in_background(work)


def in_background(job: Callable[[], None]) -> threading.Thread:
    worker = threading.Thread(target=job, daemon=True)
    worker.start()
    return worker


def after(seconds: float, job: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, job)
    timer.daemon = True
    timer.start()


def as_fault(error: Exception) -> Fault:
    """Whatever goes wrong with a message, the message goes no further and its sender is told."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, WardenError):
        return Fault(wire.REFUSED, "\n".join(filter(None, (f"warden: {error.message}", error.hint))))
    if isinstance(error, OSError):
        return Fault(wire.INTERNAL_ERROR, f"warden: {error}")
    import traceback

    message = f"stopped by a bug in Warden: {type(error).__name__}"  # Its own text could quote a secret.
    say(message, *traceback.format_tb(error.__traceback__))
    return Fault(wire.INTERNAL_ERROR, f"warden: {message}")
