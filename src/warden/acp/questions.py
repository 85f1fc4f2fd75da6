"""Puts the gate's questions to the person, as permission requests in the editor."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from warden.acp import wire
from warden.acp.editor import Editor, text_content
from warden.acp.threads import Errand, Thread
from warden.acp.wire import Json, get
from warden.base.messages import printable
from warden.policy.action import Answer, Question

# A question from the view holds a folder's lock in the kernel, so it cannot wait for ever.
PATIENCE = 120.0

OPTIONS: dict[Answer, tuple[str, str]] = {
    "once": ("Allow once", "allow_once"),
    "run": ("Allow until the agent exits", "allow_always"),
    "always": ("Always allow in this project", "allow_always"),
    "no": ("Reject", "reject_once"),
    "never": ("Never allow", "reject_always"),
}

Ask = Callable[[Question], Answer | None]


class Questions:
    """One agent's Asker. The gate calls it on the thread that wants the decision."""

    def __init__(self, editor: Editor, active: Callable[[], Thread | None]) -> None:
        self._editor = editor
        self._active = active
        self._local = threading.local()

    @contextlib.contextmanager
    def put_by(self, ask: Ask) -> Iterator[None]:
        """Within the block, this thread's questions go to `ask`."""
        self._local.ask = ask
        try:
            yield
        finally:
            self._local.ask = None

    def ask(self, question: Question) -> Answer | None:
        ask: Ask | None = getattr(self._local, "ask", None)
        if ask:
            return ask(question)
        thread = self._active()
        return self.ask_alone(Errand(thread), question, PATIENCE) if thread else None

    def ask_alone(self, errand: Errand, question: Question, timeout: float | None = None) -> Answer | None:
        """Ask about something that has no tool call in the editor yet."""
        call = {"toolCallId": wire.own_id(), "title": printable(f"Warden: {question.text}"), "kind": "other"}
        self._editor.update(errand.session, "tool_call", **call, status="pending")
        answer = self.ask_about(errand, call, question, timeout)
        status = "completed" if answer in ("once", "run", "always") else "failed"
        self._editor.update(errand.session, "tool_call_update", toolCallId=call["toolCallId"], status=status)
        return answer

    def ask_about(
        self, errand: Errand, call: Json, question: Question, timeout: float | None = None
    ) -> Answer | None:
        options = [{"optionId": a, "name": OPTIONS[a][0], "kind": OPTIONS[a][1]} for a in question.answers]
        content = [text_content(f"{question.text}\n{question.reason}".strip()), *get(call, "content", list)]
        params = {"sessionId": errand.session, "toolCall": {**call, "content": content}, "options": options}
        chosen = selection(self._editor.call(errand, "session/request_permission", params, timeout))
        return next((answer for answer in question.answers if answer == chosen), None)


def selection(response: Json | None) -> str | None:
    """The id of the option that the person chose."""
    outcome = get(get(response, "result", dict), "outcome", dict)
    return get(outcome, "optionId", str) if outcome.get("outcome") == "selected" else None
