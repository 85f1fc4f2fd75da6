"""What the commands about earlier sessions share."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from warden.programs import require_platform

if TYPE_CHECKING:
    from warden.changes.store import Record

session_id = click.argument("session", metavar="[ID]", required=False)


def this_project() -> str:
    require_platform()
    from warden.changes.recovery import recover
    from warden.changes.store import project_of

    project = project_of(os.getcwd())
    recover(project)
    return project


def chosen(session: str | None) -> Record:
    project = this_project()
    from warden.changes import listing

    return listing.find(project, session)
