"""Taking an action to the gate, limits first, and acting on a refusal."""

from warden.acp import wire
from warden.acp.agent import Agent, after
from warden.acp.questions import Ask
from warden.acp.threads import Errand, Thread
from warden.acp.wire import Fault, Json
from warden.base.folders import tilde
from warden.policy.action import Action, Answer, Decision, Question

# How long an agent has to end a turn that Warden cancelled, before Warden ends it in its place.
GRACE = 5.0


def past_a_limit(agent: Agent, thread: Thread, totals: dict[str, int]) -> bool:
    """Whether one of the totals needs the person's consent, or cannot have it."""
    peek = agent.workplace.gate.peek_count
    return any(peek(counter, total, thread.id).verdict != "allow" for counter, total in totals.items())


def settle_limits(agent: Agent, errand: Errand, totals: dict[str, int]) -> Decision | None:
    """The refusal, if there is one."""
    thread = errand.thread
    if not past_a_limit(agent, thread, totals):
        return None
    with (
        thread.at_limit,
        agent.questions.put_by(lambda question: agent.questions.ask_alone(errand, question)),
    ):
        for counter, total in totals.items():
            if thread.stopped:
                return Decision("deny", thread.stopped)
            decision = agent.workplace.gate.count(counter, total, thread.id)
            if decision.verdict == "deny":
                if counter == "tool_calls" and not (thread.cancelled or errand.recalled):
                    end_turn(agent, thread, why(decision), decision.hint)  # No further call could pass.
                return decision
    return None


def settle(agent: Agent, errand: Errand, action: Action, totals: dict[str, int], ask: Ask) -> Decision:
    gate = agent.workplace.gate
    if totals and gate.decide(action).verdict != "deny" and (refusal := settle_limits(agent, errand, totals)):
        return refusal
    with agent.questions.put_by(ask):
        return gate.settle(action)


def clear(agent: Agent, errand: Errand, action: Action, shown: Json, totals: dict[str, int]) -> bool:
    """Return only if Warden may do this for the agent: true if the person just saw `shown` and agreed."""
    thread, seen = errand.thread, False

    def ask(question: Question) -> Answer | None:
        nonlocal seen
        for approved in list(thread.approved):  # An agent that asked first is not asked about twice.
            if _covers(approved, action):
                thread.approved.remove(approved)
                return "once"
        seen = True
        return agent.questions.ask_about(errand, shown, question)

    if thread.stopped:
        raise Fault(wire.REFUSED, f"warden: the turn is over: {thread.stopped}")
    open_calls = thread.unfinished()
    for call in open_calls:
        call.asked = call.asked or bool(call.judged and _covers(call.judged, action))
    if not open_calls:  # Otherwise it is a step of a call that was counted.
        thread.totals["tool_calls"] += 1
    decision = settle(agent, errand, action, {**totals, "tool_calls": thread.totals["tool_calls"]}, ask)
    if errand.recalled or (decision.verdict == "deny" and thread.cancelled and not thread.stopped):
        raise Fault(wire.CANCELLED, "cancelled")
    if decision.verdict == "deny":
        raise Fault(wire.REFUSED, "\n".join(filter(None, (f"warden: {why(decision)}", decision.hint))))
    return seen


def _covers(first: Action, second: Action) -> bool:
    if second.command:
        return (first.command, first.cwd) == (second.command, second.cwd)
    return first.effect == second.effect and set(second.paths) <= set(first.paths)


def why(decision: Decision) -> str:
    source = f" ({tilde(decision.origin)})" if decision.origin else ""
    return decision.reason + source


def subject(action: Action, title: str) -> str:
    return (action.command or action.host or ", ".join(map(tilde, action.paths)) or title or action.kind)[
        :500
    ]


def end_turn(agent: Agent, thread: Thread, reason: str, hint: str = "") -> None:
    """A call that is only reported cannot be held back. All that ACP allows is to cancel what follows."""
    if thread.stopped:
        return
    thread.stopped = reason
    agent.editor.say(thread.id, f"ended the turn: {reason}", hint)
    agent.send(wire.notification("session/cancel", {"sessionId": thread.id}))
    thread.cancel()
    turns = list(thread.turns)

    def insist() -> None:
        for turn in turns:
            if thread.turns.get(turn):
                agent.answered(wire.success(turn, {"stopReason": "cancelled"}))

    after(GRACE, insist)
    agent.workplace.gate.note("turn", thread=thread.id, phase="stopped", reason=reason)
