"""The editor's messages within a thread: prompts, their end, cancelling, and changes of mode."""

import time

from warden.acp import buffers, modes, opening, reports, verdicts, wire
from warden.acp.agent import Agent, as_fault, in_background
from warden.acp.threads import Errand, Thread
from warden.acp.wire import Fault, Id, Json, get


def notify(agent: Agent, method: str, params: Json, line: bytes) -> None:
    if line:  # First, so that the agent hears of the cancel before its questions come back unanswered.
        agent.outbox.put(line)
    if method == "session/cancel" and (thread := agent.threads.get(get(params, "sessionId", str))):
        thread.cancel()


def opened(agent: Agent, thread: Thread, response: Json, line: bytes) -> None:
    """Prepare a thread, then tell the editor that it is open."""
    if agent.workplace.staged:
        thread.notices.append(
            ("the edits are staged", "once the agent has exited: warden diff, warden apply")
        )
    if not agent.trust_offered and agent.workplace.withheld()[0]:
        agent.trust_offered = True
        thread.offers.insert(0, lambda errand: opening.offer_trust(agent, errand))
    result = get(response, "result", dict)

    def tell(final: Json) -> None:
        agent.editor.outbox.put(line if final is result else wire.encode({**response, "result": final}))

    modes.start_asking(agent, thread, result, tell)


def request(agent: Agent, message: Json, line: bytes, params: Json) -> None:
    method, identifier = message["method"], message["id"]
    if method not in ("session/prompt", "session/set_mode", "session/set_config_option"):
        agent.request(identifier, line, lambda _, text: agent.editor.outbox.put(text))
        return
    if not agent.roots:
        raise Fault(wire.NOT_FOUND, "warden: no session is open")
    thread = agent.adopt(wire.need(params, "sessionId", str))  # It may be a sub-agent's.
    if method != "session/prompt":
        _set_mode(agent, thread, identifier, line, params)
        return
    if thread.forbidden_mode:
        raise Fault(wire.REFUSED, f"warden: {thread.forbidden_mode}")
    if buffers.mask_attachments(agent, get(params, "prompt", list)):
        line = wire.encode(message)
    _prompt(agent, thread, identifier, line)


def _prompt(agent: Agent, thread: Thread, identifier: Id, line: bytes) -> None:
    agent.workplace.gate.note("turn", thread=thread.id, phase="start")
    agent.workplace.note_prompt()
    thread.turns[identifier] = False
    thread.stopped = ""
    thread.last_used = time.monotonic()
    while thread.notices:
        agent.editor.say(thread.id, *thread.notices.pop(0))

    def finish(response: Json, line: bytes) -> None:
        try:
            for call in thread.unfinished():
                reports.object_to(agent, thread, call)
            if thread.turns[identifier]:
                result = {**get(response, "result", dict), "stopReason": "cancelled"}
                response = wire.success(identifier, result)
                line = wire.encode(response)
            reason = get(get(response, "result", dict), "stopReason", str) or "error"
            agent.workplace.gate.note("turn", thread=thread.id, phase="end", reason=reason)
        finally:
            del thread.turns[identifier]
            if not thread.turns:
                thread.calls.clear()
                thread.approved.clear()
            agent.editor.outbox.put(line)

    def answered(response: Json, line: bytes) -> None:
        question = thread.limit_question
        if question and question.is_alive():

            def wait() -> None:
                question.join()
                reports.check_limits(agent, thread)  # The agent went on meanwhile, perhaps past the next one.
                finish(response, line)

            in_background(wait)
        else:
            finish(response, line)

    def ask_first() -> None:
        try:
            while thread.offers and not thread.cancelled:
                thread.offers.pop(0)(Errand(thread))
        except Exception as error:
            agent.editor.say(thread.id, as_fault(error).message.removeprefix("warden: "))
        if thread.cancelled:
            finish({}, b"")
        else:
            agent.request(identifier, line, answered)

    if thread.offers:
        in_background(ask_first)
    else:
        agent.request(identifier, line, answered)


def _set_mode(agent: Agent, thread: Thread, identifier: Id, line: bytes, params: Json) -> None:
    def answered(response: Json, line: bytes) -> None:
        if "error" not in response:
            modes.observe(
                agent, thread, {"currentModeId": params.get("modeId"), **get(response, "result", dict)}
            )
        agent.editor.outbox.put(line)

    switch = modes.wanted(agent, params)
    if switch is None:
        agent.request(identifier, line, answered)
        return

    def ask_first() -> None:
        try:
            decision = modes.settle(agent, Errand(thread), switch)
            if decision.verdict == "deny":
                raise Fault(wire.REFUSED, f"warden: refused mode {switch.tool}: {verdicts.why(decision)}")
        except Exception as error:
            agent.editor.send(wire.failure(identifier, as_fault(error)))
        else:
            agent.request(identifier, line, answered)

    in_background(ask_first)
