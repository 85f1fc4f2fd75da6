"""The editor's end of the connection: requests in flight to it, and Warden's own words in a thread."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from warden.acp import wire
from warden.acp.outbox import Outbox
from warden.acp.threads import Errand
from warden.acp.wire import Id, Json
from warden.base.messages import printable

Handler = Callable[[Json, bytes], None]


class Editor:
    def __init__(self, descriptor: int) -> None:
        self.outbox = Outbox(descriptor)
        self.reads_files = False
        self.gone = False
        self._handlers: dict[Id, Handler] = {}
        self._lock = threading.Lock()

    def send(self, message: Json) -> None:
        self.outbox.put(wire.encode(message))

    def expect(self, wanted: Id, handler: Handler) -> Id:
        """Reserve an id for a request: the wanted one, unless another request has it."""
        with self._lock:
            identifier = wire.own_id() if wanted in self._handlers else wanted
            self._handlers[identifier] = handler
        return identifier

    def answered(self, message: Json, line: bytes) -> None:
        if handler := self._handlers.pop(message["id"], None):
            handler(message, line or wire.encode(message))

    def withdraw(self, identifier: Id) -> None:
        self.send(wire.notification("$/cancel_request", {"requestId": identifier}))

    def call(self, errand: Errand, method: str, params: Json, timeout: float | None = None) -> Json | None:
        """The editor's response. None if the turn is cancelled, the errand recalled or the time runs out."""
        box = errand.box = SimpleQueue()
        errand.thread.waiting.add(box)
        try:
            if errand.recalled or errand.thread.cancelled or self.gone:
                return None
            identifier = self.expect(wire.own_id(), lambda message, _: box.put(message))
            self.send(wire.request(identifier, method, params))
            try:
                response = box.get(timeout=timeout)
            except Empty:
                response = None
            if self._handlers.pop(identifier, None):
                self.withdraw(identifier)
            return response
        finally:
            errand.thread.waiting.discard(box)

    def update(self, session: str, variant: str, **fields: object) -> None:
        update = {"sessionUpdate": variant, **fields}
        self.send(wire.notification("session/update", {"sessionId": session, "update": update}))

    def say(self, session: str, message: str, *details: str) -> None:
        """Warden's own words, in the thread."""
        text = "\n".join((f"warden: {message}", *(f"  {detail}" for detail in details if detail)))
        self.update(
            session, "agent_message_chunk", content={"type": "text", "text": f"\n\n{fenced(text)}\n\n"}
        )


def fenced(text: str) -> str:
    """Editors render Markdown. In a fence longer than any it holds, an agent's text stays text."""
    fence = "```"
    while fence in text:
        fence *= 2
    return "\n".join((fence, printable(text, keep="\n\t"), fence))


def text_content(text: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": fenced(text)}}
