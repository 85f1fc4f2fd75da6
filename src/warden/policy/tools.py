"""The doors at which an agent announces a tool call: ACP, and the agent's own hook."""

from msgspec.structs import replace

from warden.policy import gitfiles, hosts, paths, protected, rules
from warden.policy.action import Action, Basis, Context, Decision
from warden.policy.consent_key import ConsentKey
from warden.policy.policies import Policies
from warden.policy.rules import NO_RULE
from warden.policy.wording import allow_hint, short

UNNAMED = Decision("allow", "no rule names it, so the agent's own prompts apply", Basis.TOOL_HOOK)
INSIDE = Decision("allow", "it is inside the workspace", Basis.INSIDE_WORKSPACE)
HARMLESS = Decision("allow", "it touches nothing outside the workspace", Basis.INSIDE_WORKSPACE)
OUTSIDE = Decision("ask", "it is outside the workspace", Basis.OUTSIDE_PATHS)
NOT_SERVED = Decision("deny", "it is outside the workspace", Basis.OUTSIDE_PATHS)
IN_GIT = Decision("ask", "it is in the git folder", Basis.PROTECTED_PATHS)
BY_EFFECT = {
    "delete": Decision("ask", "it deletes", Basis.DELETES),
    "send": Decision("ask", "it sends something in your name", Basis.SEND_AND_BUY),
    "buy": Decision("ask", "it spends money", Basis.SEND_AND_BUY),
}


def decide(action: Action, context: Context, policies: Policies) -> Decision:
    path = action.paths[0] if action.paths else ""
    if action.kind == "mcp":
        return _server(action, context, policies)
    if path and (stop := _barred(action, path, context, policies)):
        return stop
    if action.command:
        from warden.policy import commands

        decision = commands.decide(action, context, policies, _command_default(action, context))
    else:
        default = UNNAMED if action.door == "hook" else _default(action, path, context, policies)
        decision = rules.consult(policies, lambda rule: rules.names(rule, action, path, context), default)
    if action.door == "acp" and path and decision.verdict != "deny" and action.effect in ("write", "delete"):
        question = protected.concern(action, path, context)
        if question is None and gitfiles.in_git_folder(path, context.git_folders):
            question = IN_GIT
        if question:
            decision = max(paths.lifted(question, action, context, policies), decision, key=_asks_why)
    if decision.verdict != "ask":
        return decision
    what = action.command or (path and short(path, context)) or action.host or action.tool or action.kind
    # An announced call is only the agent's claim, so an answer to it must open nothing in the view.
    key = ConsentKey("tool", (what,), "run" if action.command else action.effect)
    return replace(decision, key=key, hint=decision.hint if decision.origin else allow_hint(key))


def _asks_why(decision: Decision) -> int:
    return rules.STRICTNESS[decision.verdict]


def _barred(action: Action, path: str, context: Context, policies: Policies) -> Decision | None:
    if action.served and not rules.inside(path, action, context):
        return NOT_SERVED
    return paths.barred(action, path, context, policies)


def _command_default(action: Action, context: Context) -> Decision | None:
    if action.door == "hook":
        return UNNAMED
    return None if all(rules.inside(path, action, context) for path in action.paths) else OUTSIDE


def _default(action: Action, path: str, context: Context, policies: Policies) -> Decision:
    if action.kind == "fetch":
        return (
            _fetch(action, policies)
            if action.host
            else Decision("ask", "it uses the web", Basis.NETWORK_FETCH)
        )
    if action.kind == "switch_mode":
        return Decision("ask", "it changes when the agent asks", Basis.MODE_CHANGES)
    if path and not rules.inside(path, action, context):
        return OUTSIDE
    if action.effect in BY_EFFECT:
        return BY_EFFECT[action.effect]
    if path and action.effect in ("read", "write") and action.kind != "other":
        return INSIDE
    return HARMLESS if not path and action.kind in ("search", "think") else NO_RULE


def _fetch(action: Action, policies: Policies) -> Decision:
    for source in policies.sources:
        if hosts.matches(source.document.network.fetch, action.host, action.port or 443):
            return Decision(
                "allow", "listed in network.fetch", Basis.NETWORK_FETCH, source.scope, source.origin
            )
    hint = f"to allow it, add {action.host} to network.fetch in the policy"
    return Decision("deny", f"{action.host} is not in network.fetch", Basis.NETWORK_FETCH, hint=hint)


def _server(action: Action, context: Context, policies: Policies) -> Decision:
    """A name is no identity, so an answer covers the server's exact program or address."""
    from hashlib import sha256

    source = next((s for s in policies.sources if action.tool in s.document.mcp.allow), None)
    if source is None:
        hint = f"to allow it, add {action.tool} to mcp.allow in the policy"
        return Decision("deny", "the server is not in mcp.allow", Basis.MCP_ALLOW, hint=hint)
    identity = sha256(action.command.encode(errors="backslashreplace")).hexdigest()[:32]
    reason = "this program or address has not been approved under that name"
    key = ConsentKey("mcp server", (action.tool,), digest=identity)
    question = Decision("ask", reason, Basis.MCP_ALLOW, source.scope, source.origin, key=key)
    return rules.consult(
        policies,
        lambda rule: rule.decision == "deny" and bool(rule.tools) and rules.names(rule, action, "", context),
        question,
    )
