"""`warden clean`."""

import os

import click

from warden.base.stored_names import real_path
from warden.cli._sessions import this_project
from warden.config.project import find_project


@click.command("clean")
@click.option("--undo", is_flag=True, help="Also undo data: those sessions can no longer be undone.")
@click.option("--unapplied", is_flag=True, help="Also staged and interrupted work that was never applied.")
@click.option("--saved", is_flag=True, help="Also saved secrets and rescued files.")
@click.option("--agent-state", "agent", is_flag=True, help="Also agents' conversations and private logins.")
@click.option("--project", metavar="DIR", type=click.Path(), help="Of this project alone.")
@click.option("--gone", is_flag=True, help="Only of projects that no longer exist.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def command(project: str | None, gone: bool, yes: bool, **kinds: bool) -> None:
    """Show what Warden keeps for every project, and free it. By default, only caches go.

    It says what it would destroy, and asks. Running sessions, trust, kept answers, the log and all that
    keeps secrets hidden always stay.

    \b
    Examples:
      warden clean
      warden clean --undo --project .
      warden clean --gone --undo --unapplied --saved --agent-state --yes
    """
    from warden.cli._storage import clean

    only = "" if project is None else real_path(project)
    only = find_project(only) if os.path.isdir(only) else only
    chosen = {"cache", *(kind for kind, given in kinds.items() if given)}
    clean(chosen, only or this_project(), only=only, gone=gone, yes=yes)
