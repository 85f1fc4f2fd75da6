"""What `warden clean` shows, asks and does."""

import contextlib
import os
import time

import click

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.messages import printable, say
from warden.changes import cleaning, holdings, listing
from warden.changes.disk_use import in_words
from warden.changes.holdings import Holding, Project
from warden.changes.recovery import follow
from warden.changes.review import plural
from warden.changes.screen import terminal
from warden.changes.store import Rejected
from warden.cli._confirm import agrees

Group = tuple[Project | None, list[Holding]]  # With no project, what all of them share.

_FREED_BY = {
    "cache": "safe to free",
    "undo": "--undo",
    "unapplied": "--unapplied",
    "saved": "--saved",
    "agent": "--agent-state",
    "kept": "stays",
}


def clean(kinds: set[str], here: str, *, only: str, gone: bool, yes: bool) -> None:
    groups = _survey(here, only, gone)
    doomed: list[Group] = []
    for project, found in groups:
        is_running = project.is_running if project else holdings.is_any_running()
        _show(project, found, is_running)
        if chosen := cleaning.chosen(found, kinds, is_running=is_running):
            doomed.append((project, chosen))
    click.echo(f"In all: {_size(groups)}\n")
    if not doomed:
        click.echo("There is nothing to free" + ("." if kinds != {"cache"} else " without an option."))
        return
    click.echo(f"This {'destroys' if yes else 'would destroy'}, to free {_size(doomed)}:")
    for project, chosen in doomed:
        for line in _losses(chosen):
            click.echo(printable(f"  {_name(project)}: {line}"))
    if yes or _is_agreed(doomed, has_options=kinds != {"cache"}):
        _free(doomed)


def _survey(here: str, only: str, gone: bool) -> list[Group]:
    known = map(holdings.path_of, holdings.project_folders())
    for path in (here, *filter(None, known)):  # A project that was only renamed is not gone.
        with contextlib.suppress(OSError, WardenError):
            follow(path)
    wanted = holdings.project_folders()
    if only:
        wanted = [folder for folder in wanted if folder == folders.project_state(only)]
        if not wanted:
            raise Rejected(
                f"Warden keeps nothing for {folders.tilde(only)}", "`warden clean` lists the projects"
            )
    projects = sorted(map(holdings.of_project, wanted), key=lambda project: project.path)
    groups: list[Group] = [(each, each.holdings) for each in projects if each.is_gone or not gone]
    return groups if only or gone else [*groups, (None, holdings.shared())]


def _name(project: Project | None) -> str:
    if project is None:
        return "All projects"
    return folders.tilde(project.path) if project.path else os.path.basename(project.folder)


def _size(groups: list[Group]) -> str:
    return in_words(sum(holding.size for _, found in groups for holding in found))


def _by_sort(found: list[Holding]) -> list[list[Holding]]:
    sorts: dict[str, list[Holding]] = {}
    for holding in sorted(found, key=lambda holding: list(_FREED_BY).index(holding.kind)):
        sorts.setdefault(holding.what, []).append(holding)
    return list(sorts.values())


def _show(project: Project | None, found: list[Holding], is_running: bool) -> None:
    notes = []
    if project and not project.path:
        notes.append("its path is not known")
    if project and project.is_gone:
        notes.append("no longer exists")
    if is_running:
        notes.append("a session is running, so what it may use stays")
    click.echo(printable(_name(project) + (f" ({'; '.join(notes)})" if notes else "")))
    for alike in _by_sort(found):
        first, size = alike[0], in_words(sum(holding.size for holding in alike))
        what = first.what
        if first.kind in ("undo", "unapplied", "saved"):
            what += f" ({plural(len(alike), 'file' if first.kind == 'saved' else 'session')})"
        click.echo(f"  {size:>10}  {what:36}{_FREED_BY[first.kind]}")


def _losses(chosen: list[Holding]) -> list[str]:
    """A line for each sort of cache, and for each thing that cannot be had again."""
    lines = []
    for alike in _by_sort(chosen):
        if alike[0].kind == "cache":
            lines.append(alike[0].what)
            continue
        for holding in alike:
            if record := holding.record:
                day = time.strftime("%Y-%m-%d", time.localtime(record.started))
                files = record.landed if holding.kind == "undo" else record.staged
                extent = listing.state_of(record) if record.state == "open" else plural(files, "file")
                lines.append(f"{holding.what} of session {record.id} ({record.program}, {day}, {extent})")
            else:
                lines.append(f"{holding.what}: {folders.tilde(holding.path)}")
    return lines


def _is_agreed(doomed: list[Group], *, has_options: bool) -> bool:
    is_safe = all(holding.kind == "cache" for _, chosen in doomed for holding in chosen)
    if os.isatty(1):  # Otherwise the person has not seen the list.
        with terminal() as screen:
            if screen and agrees(screen, "" if is_safe else "destroy"):
                return True
            if screen:
                raise Rejected("nothing was freed")
    refusal = Rejected("there is no terminal to ask at, so nothing was freed", "add --yes")
    if has_options:
        raise refusal
    say(refusal.message, refusal.hint)
    return False


def _free(doomed: list[Group]) -> None:
    freed, faults = 0, []
    for project, chosen in doomed:
        for holding in sorted(chosen, key=lambda holding: holding.kind != "cache"):  # Those need no room.
            try:
                cleaning.free(holding, project, chosen)
                freed += holding.size
            except OSError as error:
                faults.append(f"{folders.tilde(holding.path)}: {error.strerror}")
            except WardenError as error:
                faults.append(f"{_name(project)}: {error.message}")
    if faults:
        raise Rejected(
            f"freed {in_words(freed)}, but not all", "\n".join(map(printable, dict.fromkeys(faults)))
        )
    say(f"freed {in_words(freed)}")
