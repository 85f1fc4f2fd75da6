"""What the commands about earlier sessions share."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from warden.base.folders import within
from warden.config.project import current_folder, find_project

if TYPE_CHECKING:
    from warden.changes.store import Record

session_id = click.argument("session", metavar="[ID]", required=False)
checkpoint = click.option(
    "--to",
    type=click.IntRange(0),
    default=0,
    metavar="CHECKPOINT",
    help="Only the changes since this checkpoint. `warden sessions ID` lists them.",
)
only_paths = click.option("--only", metavar="PATH", multiple=True, help="Only this file or folder.")


def this_project() -> str:
    return find_project(current_folder())


def chosen(session: str | None) -> Record:
    project = this_project()
    from warden.changes import listing

    return listing.find(project, session)


def relative(record: Record, paths: tuple[str, ...]) -> list[str]:
    """Paths from the command line, as the session has them. The project itself is the empty one."""
    base = os.getcwd() if within(os.getcwd(), record.root) else record.root
    found = [os.path.relpath(os.path.join(base, path), record.root) for path in paths]
    return ["" if path == "." else path for path in found]
