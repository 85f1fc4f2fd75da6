"""Modes. In some of them an agent stops asking, and the policy is left with nothing to answer."""

from collections.abc import Callable

from warden.acp import harnesses, verdicts, wire
from warden.acp.agent import Agent
from warden.acp.threads import Errand, Thread
from warden.acp.wire import Json, get
from warden.policy.action import Action, Decision


def switch(agent: Agent, mode: object) -> Action | None:
    """The action of entering a mode, unless the agent is known to go on asking in it."""
    if isinstance(mode, str) and mode in harnesses.asking_modes():
        return None
    return Action("acp", "write", kind="switch_mode", tool=str(mode), roots=agent.roots)


def wanted(agent: Agent, params: object) -> Action | None:
    """The switch that `session/set_mode`, or one config option's value, asks for."""
    if not isinstance(params, dict):
        return None
    if "modeId" in params:
        return switch(agent, params["modeId"])
    return switch(agent, params.get("value")) if get(params, "configId", str) in agent.mode_options else None


def settle(agent: Agent, errand: Errand, action: Action) -> Decision:
    return verdicts.settle(agent, errand, action, {}, lambda q: agent.questions.ask_alone(errand, q))


def observe(agent: Agent, thread: Thread, state: Json) -> None:
    """Take note of the mode in a response or an update: agents also switch by themselves."""
    mode = get(state, "currentModeId", str) or get(get(state, "modes", dict), "currentModeId", str)
    for option in get(state, "configOptions", list):
        if get(option, "category", str) == "mode" or get(option, "id", str) == "mode":
            agent.mode_options.add(get(option, "id", str))
            mode = mode or get(option, "currentValue", str)
    if not mode or mode == thread.mode or thread.replaying:
        return
    thread.mode = mode
    action = switch(agent, mode)
    decision = agent.workplace.gate.decide(action) if action else None
    agent.workplace.gate.note("mode", thread=thread.id, mode=mode, verdict=decision and decision.verdict)
    thread.forbidden_mode = ""
    if decision and decision.verdict == "deny":
        thread.forbidden_mode = f"the agent is in mode {mode}: {verdicts.why(decision)}"
        if thread.turns:
            verdicts.end_turn(agent, thread, thread.forbidden_mode, decision.hint)


def start_asking(agent: Agent, thread: Thread, result: Json, done: Callable[[Json], None]) -> None:
    """Move a thread that has just opened to a mode that asks: Claude's adapter starts in one that does not.

    `done` gets the result for the editor, which then names the new mode.
    """
    observe(agent, thread, result)
    was, action = thread.mode, switch(agent, thread.mode)
    if not was or not action or agent.workplace.gate.decide(action).verdict == "allow":
        done(result)
        return
    options = get(result, "configOptions", list)
    option = next((each for each in options if get(each, "id", str) in agent.mode_options), None)
    listed = [get(mode, "id", str) for mode in get(get(result, "modes", dict), "availableModes", list)]
    offered = listed or [get(choice, "value", str) for choice in get(option, "options", list)]
    everyday = [mode for harness in harnesses.every() for mode in harness.asking_modes[:1]]
    if (mode := next((mode for mode in everyday if mode in offered), None)) is None:
        thread.notices.append((f"in mode {was}, the agent may act without asking", ""))
        done(result)
        return

    def answered(response: Json, _: bytes) -> None:
        if "error" in response:
            thread.notices.append((f"the agent would not leave mode {was}, and may act without asking", ""))
            done(result)
            return
        observe(agent, thread, {"currentModeId": mode})
        thread.notices.append((f"switched from mode {was} to {mode}, so that the agent asks", ""))
        changed = dict(result)
        if listed:
            changed["modes"] = {**result["modes"], "currentModeId": mode}
        if option:
            changed["configOptions"] = [{**o, "currentValue": mode} if o is option else o for o in options]
        done(changed)

    method = "session/set_mode" if listed else "session/set_config_option"
    params = {"modeId": mode} if listed else {"configId": get(option, "id", str), "value": mode}
    request = wire.request(wire.own_id(), method, {"sessionId": thread.id, **params})
    agent.request(request["id"], wire.encode(request), answered)
