"""`warden adopt`."""

import os

import click

from warden.base import folders
from warden.base.stored_names import real_path
from warden.cli._sessions import this_project


@click.command("adopt")
@click.argument("old", metavar="OLD_PATH", type=click.Path())
def command(old: str) -> None:
    """Give this project the sessions that it had at another path.

    Warden follows a rename by itself. This is for a move that it cannot recognise, such as one to another
    disk. Trust and kept answers do not come along.

    \b
    Examples:
      warden adopt ~/code/shop
    """
    project, given = this_project(), os.path.abspath(old)
    from warden.changes import places
    from warden.changes.store import Rejected

    # A symlink to the project may have been left in its place.
    paths = (real_path(given), os.path.join(real_path(os.path.dirname(given)), os.path.basename(given)))
    old = next((path for path in paths if path != project and os.path.isdir(folders.project_state(path))), "")
    if not old:
        raise Rejected(
            f"there is nothing to adopt from {folders.tilde(given)}", "`warden clean` lists the projects"
        )
    if os.path.isdir(old) and not os.path.islink(old) and os.listdir(old):
        raise Rejected(f"{folders.tilde(old)} is still there, and keeps its sessions", "delete it first")
    if folders.within(folders.home(), project):
        raise Rejected(
            f"{folders.tilde(project)} cannot be a project", "change to the project's folder first"
        )
    raise SystemExit(0 if places.adopt(old, project) else 1)
