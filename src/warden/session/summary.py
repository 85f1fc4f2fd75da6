"""What the user is told of a run: once, how it is guarded; at the end, what is new or was stopped."""

import os
from collections.abc import Collection, Iterator

from msgspec import Struct

from warden import profiles
from warden.base import folders, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.config import documents
from warden.plan.plan import Plan
from warden.policy.wording import name_leftovers, short, some
from warden.redact.redactor import Redactor
from warden.secrets.vault import Vault


class Told(Struct):
    """What was said in earlier runs in one project."""

    version: int = 1
    introduced: set[str] = set()  # Profiles.
    hidden: dict[str, set[str]] = {}  # The names of the fields, by path.


def introduce(plan: Plan, redactor: Redactor) -> None:
    """Three lines, at an agent's first run in a project."""
    profile, options = plan.profile, plan.options
    if profile.kind != "agent" or profile.name == profiles.GENERIC or options.editor or options.transient:
        return
    if not _is_news(plan, Told(introduced={profile.name})):
        return
    found = sorted(path for path, secrets in redactor.first_found.items() if secrets)
    found.sort(key=lambda path: not folders.within(path, plan.project))
    places = [*(short(path, plan.context) for path in found), *sorted(redactor.variables)]
    hosts = (*plan.policies.merged.network.allow, *plan.endpoints.hosts, *profile.hosts)
    downloads = "" if plan.policies.registries_closed_by else ", package downloads"
    edits = "reading" if plan.policies.read_only else "editing"
    say(
        f"hidden from {profile.title}: secrets{f' ({some(places)})' if places else ''}"
        " and most of your home folder",
        f"allowed: {edits} {folders.tilde(plan.project)}{downloads}"
        + (f", and reaching {some(dict.fromkeys(hosts), 2)}" if hosts else ""),
        "to change it: answer its questions, see `warden --help`, or edit "
        + folders.tilde(os.path.join(folders.config(), documents.NAME)),
    )


def summarise(
    plan: Plan, vault: Vault, stopped: list[tuple[str, str]], left: Collection[str], exit_code: int | None
) -> Iterator[tuple[str, str]]:
    """Messages, each with its hint. `stopped` is the report's, and `left` are files holding placeholders."""
    context = plan.context
    hidden = {path: set(fields) for path, fields in dict(vault.hidden).items()}
    blocked = any(message.startswith(("blocked", "refused")) for message, _ in stopped)
    if hidden and (_is_news(plan, Told(hidden=hidden)) or blocked):
        count = sum(len(vault.hidden[path]) for path in hidden)
        names = sorted(short(path, context) for path in hidden)
        yield f"hid {count} value{'s' * (count != 1)} in {some(names)}", ""
    for path, copy in vault.lost():
        yield (
            f"a secret in {short(path, context)} was dropped or replaced",
            f"the old file is saved as {folders.tilde(copy)}",
        )
    if left:
        yield name_leftovers(left, context)
    yield from stopped
    if exit_code and vault.key_files:
        names = sorted(short(path, context) for path in vault.key_files.copy())
        yield (
            f"the program read a throwaway key in {some(names)}; if it needs the real one,"
            " list the file under agent.redaction.reveal",
            "",
        )
    if exit_code and not set(plan.profile.global_words).isdisjoint(plan.options.command):
        yield (
            "a global install cannot be guarded: what it puts on your PATH would later run outside",
            f"add it to the project; or, if you trust it, run `command {context.program} ...` yourself",
        )


def name_lost_work(paths: list[str]) -> None:
    if paths:
        say(
            f"gone with the session's private temporary folder: {some(sorted(set(paths)), 8)}",
            "to keep such work, have the program put it in the project",
        )


def _is_news(plan: Plan, said: Told) -> bool:
    """Whether any of it is said for the first time. With a damaged record, Warden repeats itself."""
    if plan.options.transient:
        return True
    path = os.path.join(folders.project_state(plan.project), "told.json")
    try:
        told = state.read(path, Told)
        if said.introduced <= told.introduced and all(
            fields <= told.hidden.get(name, set()) for name, fields in said.hidden.items()
        ):
            return False
        with state.editing(path, Told) as told:
            told.introduced |= said.introduced
            for name, fields in said.hidden.items():
                told.hidden.setdefault(name, set()).update(fields)
    except WardenError as error:
        say(error.message, error.hint)
    return True
