"""Connects trust, the package gate and the tool hook to a session."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from warden.base import folders
from warden.base.messages import say
from warden.config import documents
from warden.config.documents import PROJECT_NAMES
from warden.plan.options import Options
from warden.policy import globs
from warden.policy.action import Action, Basis, Context, Decision, Question
from warden.policy.policies import Policies
from warden.policy.wording import short
from warden.profiles import Profile
from warden.trust import store
from warden.trust.folder import Off, Trust

if TYPE_CHECKING:
    from warden.session.session import Session

_LISTED = 12  # Lines in the offer at a start.
_WIDEST = 600
_HINT = "`warden trust` shows it and can turn it on"


def lines(withheld: list[Off], project: str) -> Iterator[str]:
    """What is off, entry by entry."""
    from warden.audit.fields import HIDDEN, loggable

    context = Context(project, folders.home())
    for off in withheld:
        value = off.value
        # Only a variable that is named as a secret: a mask found by content could cover part of a command.
        if off.label.startswith("env.") and loggable({off.label: ""}, None) == {off.label: HIDDEN}:
            value = HIDDEN
        runs = f" (runs {', '.join(off.scripts)})" if off.scripts else ""
        yield f"{short(off.path, context)}: {off.label}: {value}{runs}"


def names(withheld: list[Off], project: str) -> list[str]:
    """A short line for each file."""
    labels: dict[str, dict[str, None]] = {}
    for off in withheld:
        labels.setdefault(short(off.path, Context(project, folders.home())), {})[off.label] = None
    return [
        f"{path}: {', '.join(list(keys)[:6])}{', ...' * (len(keys) > 6)}" for path, keys in labels.items()
    ]


def relevant(trust: Trust, profile: Profile, policy: str | None) -> list[Off]:
    """What trust would turn on for this program. A file that the user names as the policy counts whole."""
    named = policy and os.path.realpath(policy)
    withheld = [off for off in trust.withheld() if off.digests and off.path != named]
    if profile.kind == "packages":
        return [off for off in withheld if os.path.basename(off.path) in PROJECT_NAMES]
    return withheld


def offer(trust: Trust, profile: Profile, policy: str | None) -> None:
    """At a terminal, ask whether to trust the folder: once, until its settings change."""
    if not (os.isatty(0) and os.isatty(2)):
        return
    withheld = relevant(trust, profile, policy)
    wanted = {digest for off in withheld for digest in off.digests}
    if wanted - trust.digests <= trust.declined:
        return
    from warden.consent.prompts import Prompts

    # Only what fits on the screen whole is offered here.
    shown = [off for off in withheld if len(off.value) <= _WIDEST][:_LISTED]
    if not shown:
        return
    listing = list(lines(shown, trust.project))
    if len(withheld) > len(shown):
        listing.append(f"{len(withheld) - len(shown)} more stay off: `warden trust` shows them all")
    text = f"trust {folders.tilde(trust.project)}? Its settings would turn on:"
    question = Question(text, "\n".join(listing), ("always", "no"))
    answer = Prompts("trust", project=trust.project).ask(question)
    if answer == "always":
        trust.grant(shown)
    elif answer == "no":
        store.add(trust.folder, declined=wanted)
    log_trust(trust.project, question=text, answer=answer or "nobody")


def log_trust(project: str, **fields: object) -> None:
    from warden.audit.log import AuditLog

    log = AuditLog()
    log.record("trust", project=project, **fields)
    log.close()


def load(options: Options, profile: Profile, project: str, cwd: str) -> tuple[Trust, Policies]:
    """The folder's trust, and the policies that follow from it."""
    home = folders.home()
    trust = Trust(project, home, cwd, profile.name)
    if options.command and not (options.editor or options.transient or folders.within(home, project)):
        offer(trust, profile, options.policy)
    grants = (options.read, options.write, options.allow_hosts, options.publish)
    policies = documents.load(project, home, options.policy, *grants, trust.digests, trust.checkout)
    if policies.workspace != project:
        trust = Trust(policies.workspace, home, cwd, profile.name)
    return trust, policies


def completed(context: Context, trust: Trust, profile: Profile, command: list[str], cwd: str) -> Context:
    """The context, with what trust and the package gate add to it."""
    trust.exempt = lambda path: (
        globs.under(path, context.settings) or globs.matcher(context.state, "/", context.home)(path)
    )
    if profile.kind == "packages":
        from warden.plan import package_gate

        if package_gate.installs(profile, command, context.project):
            approved = package_gate.approved(profile, command, context.project, cwd)
            context = replace(context, installing=True, approved=approved)
    if (own := documents.project_file(context.project)) and not own.endswith(f"/{documents.NAME}"):
        # An empty warden.yaml would look harmless, yet switch off the rules in agent-shield.yaml.
        context = replace(context, own_code=(*context.own_code, f"{context.project}/{documents.NAME}"))
    return replace(
        context,
        trusted=trust.digests,
        checkout=trust.checkout,
        links=trust.links,
    )


def attach(session: "Session") -> None:
    """Before the view serves: say what is off, and keep trust in step with the person's answers."""
    trust, gate, options = session.trust, session.gate, session.options
    told = set()
    if withheld := relevant(trust, session.profile, options.policy):
        told = {off.path for off in withheld}
        listing = names(withheld, session.project)
        more = [f"and {len(listing) - _LISTED} more files"] if len(listing) > _LISTED else []
        if not options.transient:
            say("this folder is not trusted, so these stay off:", *listing[:_LISTED], *more, _HINT)
        gate.record("trust", project=session.project, off=listing)

    def on_filter(path: str, off: list[Off]) -> None:
        if path not in told:
            told.add(path)
            hint = _HINT if any(item.digests for item in off) else "no trust turns that on"
            gate.note("trust", message=f"kept off in {names(off, session.project)[0]}", hint=hint)

    def hides(path: str) -> bool:
        hidden = trust.hides(path)
        if trust.links is not gate.context.links:
            gate.context = replace(gate.context, links=trust.links)
        for listener in session.vault.on_hide if hidden else ():
            listener(path)
        return hidden

    def on_consent(action: Action, decision: Decision) -> None:
        if decision.basis is Basis.PROTECTED_PATHS and action.effect == "write" and not options.transient:
            trust.approve(action.paths[0], action.before, action.after)
            gate.context = replace(gate.context, trusted=trust.digests)

    trust.on_filter, gate.hides = on_filter, hides
    gate.on_consent.append(on_consent)
    if session.repository and trust.digests and options.backend == "live":
        from warden.workspace.branch_switch import Checkouts

        checkouts = Checkouts(gate, session.repository, lambda path: session.view.real_path(path))
        gate.waivers.append(checkouts.waive)
        gate.finishers.append(checkouts.close)
        session.cleanup.callback(checkouts.close)
    if session.policies.has_rules and not options.editor:
        from warden.brokers import tool_hook

        tool_hook.serve(session)
