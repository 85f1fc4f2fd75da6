"""What the user is told of a run: once, how it is guarded; at the end, what is new or was stopped."""

import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from warden import profiles
from warden.base import folders, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.config import documents
from warden.policy.action import Context
from warden.policy.wording import short

if TYPE_CHECKING:
    from warden.session.session import Session

_NAMED = 4


class Told(Struct):
    """What was said in earlier runs in one project."""

    version: int = state.VERSION
    introduced: set[str] = set()  # Profiles.
    hidden: dict[str, set[str]] = {}  # The names of the fields, by path.


def introduce(session: "Session") -> None:
    """Three lines, at an agent's first run in a project."""
    profile, options = session.profile, session.options
    if profile.kind != "agent" or profile.name == profiles.GENERIC or options.editor or options.transient:
        return
    if not _is_news(session, Told(introduced={profile.name})):
        return
    found = sorted(path for path, secrets in session.redactor.first_found.items() if secrets)
    found.sort(key=lambda path: not folders.within(path, session.project))
    places = [*(short(path, session.context) for path in found), *sorted(session.redactor.variables)]
    hosts = (*session.policies.merged.network.allow, *session.network.hosts, *profile.hosts)
    edits = "reading" if session.policies.read_only else "editing"
    say(
        f"hidden from {profile.title}: secrets{f' ({_some(places)})' if places else ''}"
        " and most of your home folder",
        f"allowed: {edits} {folders.tilde(session.project)}, package downloads"
        + (f", and reaching {_some(dict.fromkeys(hosts), 2)}" if hosts else ""),
        "to change it: answer its questions, see `warden --help`, or edit "
        + folders.tilde(os.path.join(folders.config(), documents.NAME)),
    )


def name_leftovers(paths: Collection[str], context: Context) -> tuple[str, str]:
    names = sorted(short(path, context) for path in paths)
    return (
        f"left with placeholders in place of values: {_some(names, 20)}",
        "a copy made inside holds no secret: to use it outside, make it again there",
    )


def summarise(session: "Session", left: Collection[str]) -> Iterator[tuple[str, str]]:
    """Messages, each with its hint. `left` are the files that were left holding placeholders."""
    vault, context, stopped = session.vault, session.context, session.gate.summary()
    hidden = {path: set(fields) for path, fields in dict(vault.hidden).items()}
    blocked = any(message.startswith(("blocked", "refused")) for message, _ in stopped)
    if hidden and (_is_news(session, Told(hidden=hidden)) or blocked):
        count = sum(len(vault.hidden[path]) for path in hidden)
        names = sorted(short(path, context) for path in hidden)
        yield f"hid {count} value{'s' * (count != 1)} in {_some(names)}", ""
    for path, copy in vault.saved:
        yield (
            f"a secret in {short(path, context)} was dropped or replaced",
            f"the old file is saved as {folders.tilde(copy)}",
        )
    if left:
        yield name_leftovers(left, context)
    yield from stopped
    if session.exit_code and not set(session.profile.global_words).isdisjoint(session.options.command):
        yield (
            "a global install cannot be guarded: what it puts on your PATH would later run outside",
            f"add it to the project; or, if you trust it, run `command {context.program} ...` yourself",
        )


def _some(names: Collection[str], most: int = _NAMED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + more


def _is_news(session: "Session", said: Told) -> bool:
    """Whether any of it is said for the first time. With a damaged record, Warden repeats itself."""
    if session.options.transient:
        return True
    path = os.path.join(folders.project_state(session.project), "told.json")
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
