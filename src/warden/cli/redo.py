"""`warden redo`."""

import click

from warden.cli._sessions import chosen, session_id


@click.command("redo")
@session_id
@click.option("--yes", is_flag=True, help="Do not ask.")
def command(session: str | None, yes: bool) -> None:
    """Take back an undo. By default, the last one in this project.

    \b
    Examples:
      warden redo
      warden redo 20270102-093000-4f2a --yes
    """
    from warden.changes.undoing.undo import Request
    from warden.changes.undoing.undo_command import last_undone, take_back
    from warden.session.reopen import hider

    record = chosen(session)
    record = record if session else last_undone(record)
    take_back(record, Request("redo"), hider(record), ask=not yes)
