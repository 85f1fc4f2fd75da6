"""`warden undo`."""

import click

from warden.cli._sessions import checkpoint, chosen, only_paths, relative, session_id


@click.command("undo")
@session_id
@checkpoint
@only_paths
@click.option("--yes", is_flag=True, help="Do not ask.")
def command(session: str | None, to: int, only: tuple[str, ...], yes: bool) -> None:
    """Take back a live session or an apply. By default, this project's latest session.

    Your own changes stay. A session that is still running is paused meanwhile.

    \b
    Examples:
      warden undo
      warden undo --to 3 --only src
      warden undo 20270102-093000-4f2a --yes
    """
    record = chosen(session)
    from warden.changes.undoing.undo import Request
    from warden.changes.undoing.undo_command import take_back
    from warden.session.reopen import hider

    take_back(record, Request("undo", to, relative(record, only)), hider(record), ask=not yes)
