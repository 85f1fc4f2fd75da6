"""`tool_call` updates: what the agent says that it is doing."""

from msgspec.structs import replace

from warden.acp import verdicts
from warden.acp.agent import Agent, after, in_background
from warden.acp.calls import Call
from warden.acp.threads import Errand, Thread
from warden.acp.wire import Json, get
from warden.policy.action import Action

# Agents announce a call as pending just before they ask about it. A rejection lets the model try
# another way, so a forbidden call that is pending gets this long to ask before it ends the turn.
TIME_TO_ASK = 2.0


def find_call(thread: Thread, session: str, update: Json, fresh: bool) -> Call:
    """The call with the update merged in. With `fresh`, a finished call's id stands for a new call."""
    key = (session, get(update, "toolCallId", str))
    call = thread.calls.get(key)
    if call is None or (fresh and call.finished):
        call = thread.calls[key] = Call()
    call.merge(update)
    return call


def action_of(agent: Agent, call: Call) -> Action:
    """Where no command is given, the title may be one. It can forbid a call, but seldom vouch for it."""
    action, workplace = call.action(agent.roots), agent.workplace
    if action.kind == "execute" and not action.command and call.title:
        titled = replace(action, command=call.title)
        if workplace.titles_are_commands or workplace.gate.decide(titled).verdict == "deny":
            return titled
    return action


def charge(thread: Thread, call: Call, action: Action) -> dict[str, int]:
    """Count the call, once, and give the totals that it bears on."""
    if not call.counted:
        call.counted = True
        thread.totals["tool_calls"] += 1
    totals = {"tool_calls": thread.totals["tool_calls"]}
    if action.effect == "write" and (size := call.size()):
        thread.totals["bytes_written"] += max(0, size - call.written)
        call.written = max(size, call.written)
        totals["bytes_written"] = thread.totals["bytes_written"]
    return totals


def refund(thread: Thread, call: Call) -> None:
    thread.totals["bytes_written"] -= call.written
    call.written = 0


def observe(agent: Agent, thread: Thread, session: str, update: Json) -> None:
    announces = update["sessionUpdate"] == "tool_call"
    describes = announces or _describes(update)
    if thread.replaying or not (describes or (session, get(update, "toolCallId", str)) in thread.calls):
        return
    call = find_call(thread, session, update, fresh=announces)
    status = call.fields.get("status")
    if announces and call.announced and status != "pending":
        call.counted = False  # One id, used again and again, counts each time.
    call.announced = call.announced or announces
    if call.rejected:
        if status == "completed" and call.judged:
            what = verdicts.subject(call.judged, call.title)
            verdicts.end_turn(agent, thread, f"{what}: it was rejected, and the agent ran it all the same")
    elif describes:
        _judge(agent, thread, call)
    if status != "pending":
        object_to(agent, thread, call)
    if call.finished and not call.closed:
        _finish(agent, thread, call)


def _describes(update: Json) -> bool:
    """Whether an update says what the call does, and not just how it is going."""
    diffs = (get(part, "type", str) == "diff" for part in get(update, "content", list))
    return any(map(update.get, ("kind", "locations", "rawInput", "name"))) or any(diffs)


def _judge(agent: Agent, thread: Thread, call: Call) -> None:
    gate = agent.workplace.gate
    action = action_of(agent, call)
    if action != call.judged:
        call.judged = action
        decision = gate.decide(action)
        gate.note(
            "tool_call",
            thread=thread.id,
            title=call.title,
            kind=action.kind,
            effect=action.effect,
            paths=list(action.paths),
            command=action.command,
            host=action.host,
            verdict=decision.verdict,
            reason=decision.reason,
            rule=decision.rule,
        )
        call.objection = ""
        if decision.verdict == "deny":
            call.objection = f"{verdicts.subject(action, call.title)}: {verdicts.why(decision)}"
            if call.fields.get("status") == "pending" and not thread.stopped:
                after(TIME_TO_ASK, lambda: object_to(agent, thread, call))
    if call.objection:
        return
    totals = charge(thread, call, action)
    asking = thread.limit_question and thread.limit_question.is_alive()
    if not asking and not thread.stopped and verdicts.past_a_limit(agent, thread, totals):
        thread.limit_question = in_background(lambda: check_limits(agent, thread))


def check_limits(agent: Agent, thread: Thread) -> None:
    totals = {counter: thread.totals[counter] for counter in ("tool_calls", "bytes_written")}
    refusal = verdicts.settle_limits(agent, Errand(thread), totals)
    if refusal and not thread.cancelled:
        verdicts.end_turn(agent, thread, verdicts.why(refusal), refusal.hint)


def object_to(agent: Agent, thread: Thread, call: Call) -> None:
    reason, call.objection = call.objection, ""
    if reason and call.judged:
        decision = agent.workplace.gate.decide(call.judged)
        verdicts.end_turn(agent, thread, reason, decision.hint)
        agent.workplace.gate.settle(call.judged)


def _finish(agent: Agent, thread: Thread, call: Call) -> None:
    action, gate = call.judged, agent.workplace.gate
    ran = call.fields["status"] == "completed"
    if ran and action and not call.asked and gate.decide(action).verdict == "ask":
        what = verdicts.subject(action, call.title)
        gate.note("unasked", thread=thread.id, kind=action.kind, message=f"ran without asking: {what}")
    call.close()
