"""A shell command is judged part by part, and its strictest part decides."""

from msgspec.structs import replace

from warden.policy import rules
from warden.policy.action import Action, Basis, Context, Decision
from warden.policy.patterns import searcher
from warden.policy.policies import Policies
from warden.policy.schema import Rule
from warden.policy.shell import Line, Part, analyse


def decide(action: Action, context: Context, policies: Policies, default: Decision | None) -> Decision:
    """`default` is the verdict on a part that no rule names. With None, that goes by the part's risk."""
    project = action.roots[0] if action.roots else context.project
    line = analyse(action.command, project=project, home=context.home, cwd=action.cwd or project)
    parts = list(line.parts)
    if not parts or not line.understood:
        parts.append(Part(action.command, line.risk, line.reason, (), (), action.command))
    each = [_judge(part, line, action, context, policies, default or _by_risk(part)) for part in parts]
    if line.risk != "read-only" and all(decision.basis is Basis.READ_ONLY_COMMANDS for decision in each):
        each.append(Decision("ask", line.reason, Basis.OTHER_COMMANDS))
    decision = max(each, key=rules.strictness)
    if action.door == "hook" and decision.verdict == "allow" and default and default in each:
        decision = default  # The agent's own prompt is spared only if rules allow every part.
    return replace(decision, risk=line.risk)


def _by_risk(part: Part) -> Decision:
    if part.risk == "read-only":
        return Decision("allow", "the command only reads", Basis.READ_ONLY_COMMANDS)
    return Decision("ask", part.reason, Basis.OTHER_COMMANDS)


def _judge(
    part: Part, line: Line, action: Action, context: Context, policies: Policies, default: Decision
) -> Decision:
    def matches(rule: Rule) -> bool:
        if not rules.names_tool(rule, action):
            return False
        if rule.decision == "allow":
            return _covers(rule, part, line, action, context)
        return _touches(rule, part, action, context)

    return rules.consult(policies, matches, default)


def _covers(rule: Rule, part: Part, line: Line, action: Action, context: Context) -> bool:
    """An allow rule must hold for all that the part does."""
    if rule.classes and "execute" not in rule.classes:
        return False
    if rule.commands:
        if not line.understood or not any(searcher(pattern)(part.text) for pattern in rule.commands):
            return False
        # `^git status` says nothing of `git status > ~/.bashrc`.
        escapes = any(not rules.inside(path, action, context) for path in part.writes)
        if escapes and ">" in part.text and not any(">" in pattern for pattern in rule.commands):
            return False
    elif rule.classes and "delete" not in rule.classes and part.deletes:
        return False
    named = (*part.reads, *part.writes, *action.paths) or (action.cwd or context.project,)
    return all(rules.names_path(rule, path, action, context) for path in named)


def _touches(rule: Rule, part: Part, action: Action, context: Context) -> bool:
    """A deny or ask rule need only hold for something that the part does."""
    texts = (part.text, part.bare, action.command)
    if rule.commands and not any(searcher(pattern)(text) for pattern in rule.commands for text in texts):
        return False
    uses = [("execute", path) for path in ("", action.cwd or context.project, *action.paths)]
    uses += [(effect, path) for path in part.reads for effect in ("execute", "read")]
    uses += [(effect, path) for path in part.writes for effect in ("execute", "write")]
    if part.deletes:
        uses += [("delete", path) for path in ("", *part.writes)]
    if rule.commands:  # The pattern has named the command, so it is what the rule's author calls it.
        uses += [(effect, "") for effect in ("send", "buy", "write", "delete")]
    return any(
        (not rule.classes or effect in rule.classes) and rules.names_path(rule, path, action, context)
        for effect, path in uses
    )
