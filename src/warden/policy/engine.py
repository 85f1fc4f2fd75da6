"""The one decision. It knows values alone: no file, clock, network or earlier answer."""

from msgspec.structs import replace

from warden.policy import connections, paths
from warden.policy.action import Action, Context, Decision
from warden.policy.policies import Policies
from warden.policy.rules import strictness

NO_RULE = Decision("ask", "no rule covers it")


def decide(action: Action, context: Context, policies: Policies) -> Decision:
    """The verdict on an action, why, and which rule of which scope gave it."""
    if len(action.paths) > 1:
        each = [decide(replace(action, paths=(path,)), context, policies) for path in action.paths]
        asked = dict.fromkeys(decision.subject for decision in each if decision.verdict == "ask")
        return replace(max(each, key=strictness), subject=", ".join(asked))
    if action.door == "view":
        return paths.decide(action, context, policies) if action.paths else NO_RULE
    if action.door == "proxy":
        return connections.decide(action, context, policies)
    from warden.policy import tools

    return tools.decide(action, context, policies)
