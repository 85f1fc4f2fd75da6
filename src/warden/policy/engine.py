"""The one decision. It knows values alone: no file, clock, network or earlier answer."""

from msgspec.structs import replace

from warden.policy import connections, paths
from warden.policy.action import Action, Context, Decision
from warden.policy.policies import Policies
from warden.policy.rules import NO_RULE, strictness


def decide(action: Action, context: Context, policies: Policies) -> Decision:
    """The verdict on an action, why, and which rule of which scope gave it."""
    if len(action.paths) > 1:
        each = [decide(replace(action, paths=(path,)), context, policies) for path in action.paths]
        strictest = max(each, key=strictness)
        if strictest.key is None:
            return strictest
        targets = dict.fromkeys(
            target for decision in each if decision.key for target in decision.key.targets
        )
        return replace(strictest, key=replace(strictest.key, targets=tuple(targets)))
    if action.door == "view":
        return paths.decide(action, context, policies) if action.paths else NO_RULE
    if action.door == "proxy":
        return connections.decide(action, context, policies)
    from warden.policy import tools

    return tools.decide(action, context, policies)
