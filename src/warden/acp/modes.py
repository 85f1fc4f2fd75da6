"""Modes. In some of them an agent stops asking, and the policy is left with nothing to answer."""

from warden.acp import verdicts
from warden.acp.agent import Agent
from warden.acp.threads import Errand, Thread
from warden.acp.wire import Json, get
from warden.policy.action import Action, Decision


def switch(agent: Agent, mode: object) -> Action | None:
    """The action of entering a mode, unless the agent is known to go on asking in it."""
    from warden.acp.harnesses import asking_modes

    if isinstance(mode, str) and mode in asking_modes():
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
