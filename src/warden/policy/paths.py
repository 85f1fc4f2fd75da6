"""The view's door: what the program sees and changes. Asked at every look-up, so the project comes first."""

import os
from functools import cache, lru_cache

from msgspec.structs import replace

from warden import profiles
from warden.base.folders import under, within
from warden.policy import globs, projectfiles, protected, rules
from warden.policy.action import Action, Basis, Context, Decision
from warden.policy.consent_key import ConsentKey, Topic
from warden.policy.policies import Policies
from warden.policy.schema import Rule
from warden.policy.wording import allow_hint, flag_hint, short

PROJECT = Decision("allow", "it is in the project", Basis.PROJECT)
STATE = Decision("allow", "it is the program's own state", Basis.PROGRAM_STATE)
OFFERED = Decision("allow", "it is in a folder that Warden offers", Basis.OFFERED_FOLDERS)
LISTED = Decision("allow", "it is a listed part of the home folder", Basis.HOME_TABLE)
ON_THE_WAY = Decision("allow", "it leads to a folder that Warden offers", Basis.PARENT_FOLDERS)
NAME_ONLY = Decision("allow", "only its name is shown", Basis.HOME_FOLDER)
PACKAGE_FILE = Decision("allow", "package managers need it", Basis.PACKAGE_FILES)
OWN_DATA = Decision("deny", "it is Warden's own data", Basis.OWN_DATA, absent=True)
OWN_CODE = Decision(
    "deny", "it is Warden's own code or policy", Basis.OWN_CODE, hint="change it outside Warden"
)
READ_ONLY = Decision(
    "deny", "the workspace is granted for reading only", Basis.READ_GRANT, hint="list it in filesystem.write"
)


def barred(action: Action, path: str, context: Context, policies: Policies) -> Decision | None:
    """What no rule and no answer opens, at any door."""
    if under(path, context.own_data) and not under(path, context.own_code):
        # A folder offered inside Warden's own (an adapter that it installed) needs its parents' names.
        on_the_way = action.look and path in _parents(context.own_code)
        return None if on_the_way else OWN_DATA
    if policies.merged.filesystem.deny:
        for source in policies.sources:
            denied = globs.matcher(
                source.document.filesystem.deny, policies.workspace, context.home, context.caseless
            )
            if denied(path) and not (source.from_project and _programs_own(path, context)):
                reason = "it is listed in filesystem.deny"
                return Decision(
                    "deny", reason, Basis.FILESYSTEM_DENY, source.scope, source.origin, absent=True
                )
    if action.effect in ("write", "delete"):
        if under(path, context.own_code):
            return OWN_CODE
        if policies.read_only and within(path, context.project):
            inner = tuple(t for t in policies.merged.filesystem.write if not within(context.project, t))
            return None if under(path, inner) else READ_ONLY
    return None


def _programs_own(path: str, context: Context) -> bool:
    """A repository that could hide the user's settings would switch off the deny rules in them."""
    return under(path, context.settings) or _is_state(path, context)


def _is_state(path: str, context: Context) -> bool:
    return not within(path, context.project) and globs.matcher(context.state, "/", context.home)(path)


def decide(action: Action, context: Context, policies: Policies) -> Decision:
    path = action.paths[0]
    if stop := barred(action, path, context, policies):
        return stop
    in_project = path.startswith(context.project + "/") or path == context.project
    decision = PROJECT if in_project else _elsewhere(action, path, context, policies)
    if action.look or decision.verdict == "deny" or decision is STATE:
        return decision
    if action.effect != "read":
        decision = protected.concern(action, path, context) or decision
    elif context.installing and not action.folder:
        decision = _package_gate(path, decision, context)
    if policies.has_rules and not (action.effect == "read" and under(path, context.settings)):
        decision = _by_rules(action, path, decision, context, policies)
    return decision


def _by_rules(action: Action, path: str, default: Decision, context: Context, policies: Policies) -> Decision:
    # A broad rule is about the user's files, not about what git and other tools need in order to run.
    plumbing = default in (LISTED, ON_THE_WAY) or under(path, context.git_folders + context.readable)

    def matches(rule: Rule) -> bool:
        if not rule.paths and (plumbing or (context.editor and rule.decision == "ask")):
            return False
        return rules.names(rule, action, path, context)

    decision = rules.consult(policies, matches, default)
    if decision is default:
        return default
    if decision.verdict == "allow":
        return decision if default.verdict == "allow" else lifted(default, action, context, policies)
    if default.basis is Basis.PROTECTED_PATHS and decision.verdict == "ask":
        return default
    # A project's file can give its rule the name of one of the user's.
    topic: Topic = "project rule" if decision.basis is Basis.PROJECT_RULE else "rule"
    return replace(decision, key=ConsentKey(topic, (decision.name,), action.effect))


def lifted(question: Decision, action: Action, context: Context, policies: Policies) -> Decision:
    """A question about a file is settled only by a rule that names the file, and a protected one by its
    protected name: `allow writes inside` does not hand over git's hooks."""
    path = action.paths[0]

    def matches(rule: Rule) -> bool:
        if question.basis is Basis.PROTECTED_PATHS:
            rule = replace(rule, paths=tuple(p for p in rule.paths if protected.spelled(p, path, context)))
        return bool(rule.paths) and rules.names(rule, action, path, context)

    return rules.consult(policies, matches, question)


def _package_gate(path: str, decision: Decision, context: Context) -> Decision:
    if decision not in (PROJECT, LISTED) and decision.verdict != "ask":
        return decision
    if globs.matcher(context.approved, context.project, context.home)(path):
        return PACKAGE_FILE
    if under(path, context.git_folders) and protected.names_a_commit(path):
        return PACKAGE_FILE
    key = ConsentKey("read in install", (short(path, context),))
    return Decision("ask", "an install has no need of it", Basis.PACKAGE_GATE, hint=allow_hint(key), key=key)


@lru_cache(maxsize=64)
def _parents(trees: tuple[str, ...]) -> frozenset[str]:
    found = {"/"}
    for tree in trees:
        while (tree := os.path.dirname(tree)) not in found and tree:
            found.add(tree)
    return frozenset(found)


def _elsewhere(action: Action, path: str, context: Context, policies: Policies) -> Decision:
    """The default for a path outside the project."""
    granted = policies.merged.filesystem
    reading = action.effect == "read"
    if under(path, context.settings):
        return OFFERED
    if _is_state(path, context):
        return STATE
    if under(path, context.writable + context.git_folders + granted.write):
        return OFFERED
    listed = () if policies.closed else context.listed
    readable = context.readable + context.own_code + granted.read
    offered = (context.project, *context.settings, *context.state, *context.writable, *context.git_folders)
    seen: Decision | None
    if under(path, readable):
        seen = OFFERED
    elif under(path, listed):
        seen = LISTED
    elif path in _parents(offered + readable + listed + granted.write):
        seen = ON_THE_WAY
    elif policies.closed or not within(path, context.home) or _private(path, context):
        seen = _in_parent(path, context) if not policies.closed and not within(path, context.home) else None
    else:
        seen = _in_parent(path, context) or (NAME_ONLY if action.look else _first_read(action, path, context))
    if seen and reading:
        return seen
    folder = short(path if action.folder else os.path.dirname(path), context)
    folder = short(path, context) if folder in ("~", "/") else folder
    hint = flag_hint("read" if reading else "write", folder, context)
    if seen:
        return Decision("deny", "it is outside the project", Basis.OTHER_WRITES, hint=hint)
    return Decision("deny", "Warden does not offer it", Basis.UNLISTED_PATHS, hint=hint, absent=True)


def _private(path: str, context: Context) -> bool:
    top = path[len(context.home) + 1 :].partition("/")[0]
    return top.startswith(".") or top == "snap"


@cache
def _parent_files() -> frozenset[str]:
    """Tools look for these in every parent folder, so asking about them would be noise."""
    return frozenset(name for tool in profiles.footprints() for name in tool.parent_files)


def _in_parent(path: str, context: Context) -> Decision | None:
    """Instructions, manifests and agents' settings in a folder above the project."""
    parents = _parents((context.project,))
    head, name = os.path.split(path)
    if head in parents and name.lower() in _parent_files():
        return ON_THE_WAY
    while head not in parents:
        head, name = os.path.split(head)
    return ON_THE_WAY if name.lower() in projectfiles.filtered_names() else None


def _first_read(action: Action, path: str, context: Context) -> Decision:
    """One answer covers the folder that branches off the way to the project."""
    parents = _parents((context.project, context.home + "/"))
    while os.path.dirname(path) not in parents:
        path = os.path.dirname(path)
    name = short(path, context)
    hint = flag_hint("read", name, context)
    return Decision(
        "ask", "it is outside the project", Basis.HOME_FOLDER, hint=hint, key=ConsentKey("read", (name,))
    )
