"""Lists what is off in an untrusted folder, and offers to turn it on."""

import os
from collections.abc import Iterator

from warden.base import folders
from warden.config.documents import PROJECT_NAMES
from warden.consent.prompts import Prompts
from warden.policy.action import Context, Question
from warden.policy.wording import short
from warden.profiles import Profile
from warden.trust import store
from warden.trust.folder import Off, Trust

MOST_LINES = 12  # Of a listing at a start.
_WIDEST = 600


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


def offer(project: str, cwd: str, profile: Profile, policy: str | None) -> None:
    """Ask whether to trust the folder: once, until its settings change."""
    if folders.within(folders.home(), project):
        return
    trust = Trust(project, folders.home(), cwd, profile.name)
    withheld = relevant(trust, profile, policy)
    wanted = {digest for off in withheld for digest in off.digests}
    if wanted - trust.digests <= trust.declined:
        return

    # Only what fits on the screen whole is offered here.
    shown = [off for off in withheld if len(off.value) <= _WIDEST][:MOST_LINES]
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
