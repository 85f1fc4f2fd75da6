"""What the commands about earlier sessions share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from warden.config.project import current_folder, find_project

if TYPE_CHECKING:
    from warden.changes.store import Record

session_id = click.argument("session", metavar="[ID]", required=False)


def this_project() -> str:
    return find_project(current_folder())


def chosen(session: str | None) -> Record:
    project = this_project()
    from warden.changes import listing

    return listing.find(project, session)
