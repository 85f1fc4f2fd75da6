"""What a thread starts with: `session/new`, `load`, `resume` and `fork` carry folders, servers and modes."""

import os
from collections.abc import Callable

from warden.acp import modes, verdicts, wire
from warden.acp.agent import Agent
from warden.acp.threads import Errand
from warden.acp.wire import Fault, Json, get
from warden.acp.workplace import Roots
from warden.base.folders import tilde, within
from warden.base.stored_names import real_path
from warden.policy.action import Action, Answer, Question

METHODS = ("session/new", "session/load", "session/resume", "session/fork")

Notice = tuple[str, str]


def confine(params: Json, workspace: str | None) -> tuple[Roots, Json, list[Notice]]:
    """The thread's folders. With `--workspace`, the editor can name none outside it."""
    cwd = wire.absolute(params.get("cwd"), "cwd")
    more = [
        wire.absolute(name, "additionalDirectories") for name in get(params, "additionalDirectories", list)
    ]
    notices = []
    if workspace:
        outside = [name for name in (cwd, *more) if not within(real_path(name), workspace)]
        notices = [(f"{name} is left out: --workspace is {tilde(workspace)}", "") for name in outside]
        cwd, more = workspace if cwd in outside else cwd, [name for name in more if name not in outside]
    roots = tuple(dict.fromkeys(map(real_path, (cwd, *more))))
    if missing := [root for root in roots if not os.path.isdir(root)]:
        raise Fault(wire.INVALID_PARAMS, f"warden: {missing[0]} is not a folder")
    # Inside, a folder is at its real path, and a link that leads to it may be out of sight.
    params = {**params, "cwd": roots[0]}
    if params.get("additionalDirectories"):
        params["additionalDirectories"] = list(roots[1:])
    if workspace and workspace not in roots:
        roots = (*roots, workspace)
    return roots, params, notices


def screen(agent: Agent, params: Json) -> tuple[Json, list[Notice], list[Callable[[Errand], None]]]:
    """The request without what the policy does not allow, what to say of it, and what to ask about later.

    Nobody can be asked yet: the editor shows a question only in a thread that it knows.
    """
    gate, notices, offers = agent.workplace.gate, [], []
    params = dict(params)
    if params.get("mcpServers") is not None:
        kept = []
        for given in wire.need(params, "mcpServers", list):
            real = given if isinstance(given, dict) else {}
            server = _masked(agent, real)
            action = agent.workplace.server(server)
            if gate.decide(action).verdict == "ask":
                offers.append(_offer_server(agent, action))
                continue
            decision = gate.settle(action)
            if decision.verdict == "allow":
                kept.append(agent.workplace.lend(real, server))
                agent.lent_servers.update(filter(None, [get(server, "serverId", str)]))
            else:
                notices.append(
                    (f"left out MCP server {action.tool}: {verdicts.why(decision)}", decision.hint)
                )
        params["mcpServers"] = kept
    for option in get(params, "configOptions", list):
        switch = modes.wanted(agent, option)
        if switch and gate.decide(switch).verdict != "allow":
            params["configOptions"] = [other for other in params["configOptions"] if other is not option]
            gate.note("mode", mode=switch.tool, verdict="deny")
            notices.append((f"did not start in mode {switch.tool}: the agent may stop asking in it", ""))
    return params, notices, offers


def _masked(agent: Agent, server: Json) -> Json:
    """The agent starts the server, so all that the entry holds, the agent sees."""
    server = dict(server)

    def hide(name: str, value: object) -> object:
        return agent.workplace.mask_variable(name, value) if isinstance(value, str) else value

    for key in ("env", "headers"):
        if entries := [entry for entry in get(server, key, list) if isinstance(entry, dict)]:
            server[key] = [{**e, "value": hide(get(e, "name", str), e.get("value"))} for e in entries]
    if arguments := get(server, "args", list):
        server["args"] = []
        for previous, word in zip(["", *arguments], map(str, arguments), strict=False):
            flag, sign, value = word.partition("=") if word.startswith("-") else ("", "", word)
            name = flag or (previous if str(previous).startswith("-") else "argument")
            server["args"].append(f"{flag}{sign}{hide(name, value)}")
    if "url" in server:
        server["url"] = hide("url", server["url"])
    return server


def _offer_server(agent: Agent, action: Action) -> Callable[[Errand], None]:
    def offer(errand: Errand) -> None:
        def ask(question: Question) -> Answer | None:
            lasting = tuple(answer for answer in question.answers if answer != "once")
            return agent.questions.ask_alone(
                errand, Question(question.text, f"{question.reason}\n{action.command}", lasting)
            )

        if verdicts.settle(agent, errand, action, {}, ask).verdict == "allow":
            agent.editor.say(errand.session, f"MCP server {action.tool} will be there in new threads")

    return offer


def offer_trust(agent: Agent, errand: Errand) -> None:
    """The agent has read its settings by now, so trust can take effect only in a fresh one."""
    withheld, is_new = agent.workplace.withheld()
    answer = None
    if is_new:
        text = f"trust {tilde(agent.workplace.project)}?"
        question = Question(text, "\n".join(("Its settings would turn on:", *withheld)), ("always", "no"))
        if answer := agent.questions.ask_alone(errand, question):
            agent.workplace.trust(answer == "always")
        agent.workplace.gate.note("trust", question=text, answer=answer or "nobody")
    if answer == "always":
        agent.outdated = True
        agent.editor.say(errand.session, "the folder is trusted; its settings apply in new threads")
    elif withheld:
        hint = "`warden trust` can turn them on"
        agent.editor.say(errand.session, "this folder is not trusted, so these stay off:", *withheld, hint)
