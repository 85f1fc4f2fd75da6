"""Which written rule speaks for an action."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from warden.base.folders import under
from warden.policy import globs, hosts
from warden.policy.action import Action, Basis, Context, Decision
from warden.policy.policies import Policies, Source
from warden.policy.schema import Rule

NO_RULE = Decision("ask", "no rule covers it")
STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
_WORDS = {"allow": "allowed", "ask": "held for a question", "deny": "denied"}
_KIND_OF = {"read": "read", "write": "edit", "delete": "delete", "execute": "execute"}


def strictness(decision: Decision) -> tuple[int, bool]:
    """For `max`. Between equal verdicts, a written rule says more than a default."""
    return STRICTNESS[decision.verdict], decision.scope != "default"


def inside(path: str, action: Action, context: Context) -> bool:
    return under(path, action.roots or (context.project,))


def names_path(rule: Rule, path: str, action: Action, context: Context) -> bool:
    """Whether the rule's `where` and `paths` hold. Both need a path."""
    if rule.where != "any" and (not path or inside(path, action, context) != (rule.where == "inside")):
        return False
    if not rule.paths:
        return True
    roots = action.roots or (context.project,)
    return bool(path) and any(
        globs.matcher(rule.paths, root, context.home, context.caseless)(path) for root in roots
    )


def names_tool(rule: Rule, action: Action) -> bool:
    """Whether the rule's `kinds`, `tools` and `hosts` hold."""
    if rule.kinds and (action.kind or _KIND_OF.get(action.effect)) not in rule.kinds:
        return False
    if rule.tools and not (action.tool and any(fnmatchcase(action.tool, tool) for tool in rule.tools)):
        return False
    if not rule.hosts:
        return True
    any_port = rule.decision != "allow" or not action.port
    return bool(action.host) and hosts.matches(rule.hosts, action.host, action.port, any_port=any_port)


def names(rule: Rule, action: Action, path: str, context: Context) -> bool:
    """Whether the rule matches an action that is no shell command."""
    if rule.commands or (rule.classes and action.effect not in rule.classes):
        return False
    return names_tool(rule, action) and names_path(rule, path, action, context)


def _decision(rule: Rule, source: Source) -> Decision:
    reason = f"{_WORDS[rule.decision]} by the rule `{rule.name}`"
    hint = f"the rule is in {source.origin}" if source.origin and rule.decision != "allow" else ""
    reason = f"{reason}: {rule.reason}" if rule.reason else reason
    basis = Basis.PROJECT_RULE if source.from_project else Basis.WRITTEN_RULE
    return Decision(rule.decision, reason, basis, source.scope, source.origin, hint, name=rule.name)


def _first(sources: list[Source], matches: Callable[[Rule], bool]) -> Decision | None:
    """The first scope with a match decides. Of its files' first matches, the strictest counts."""
    found: dict[str, Decision] = {}
    for source in sources:
        if any(decision.scope != source.scope for decision in found.values()):
            break
        if source.origin not in found and (rule := next(filter(matches, source.document.rules), None)):
            found[source.origin] = _decision(rule, source)
    return max(found.values(), key=strictness, default=None)


def consult(policies: Policies, matches: Callable[[Rule], bool], default: Decision) -> Decision:
    """The written rules' verdict, else the default. The project's file can tighten anything, and loosen
    nothing but a default."""
    if not policies.has_rules:
        return default
    own = _first([source for source in policies.sources if not source.from_project], matches)
    project = _first([source for source in policies.sources if source.from_project], matches)
    if own and project:
        return max(own, project, key=strictness)
    if default.verdict == "deny" and project and project.verdict == "ask":
        return default
    return own or project or default
