"""`warden undo`."""

import click

from warden.cli._sessions import chosen, session_id


@click.command("undo")
@session_id
@click.option("--yes", is_flag=True, help="Do not ask.")
def command(session: str | None, yes: bool) -> None:
    """Take back a live session or an apply. By default, this project's latest session.

    Files that have been changed since are named and left alone.

    \b
    Examples:
      warden undo
      warden undo 20270102-093000-4f2a --yes
    """
    record = chosen(session)
    from warden.changes.undo_command import take_back

    take_back(record, ask=not yes)
