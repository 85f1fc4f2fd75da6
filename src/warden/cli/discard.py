"""`warden discard`."""

import click

from warden.base.messages import say
from warden.cli._sessions import chosen, session_id


@click.command("discard")
@session_id
def command(session: str | None) -> None:
    """Drop a session's staged changes. By default, this project's latest session.

    Given the ID of a session with nothing staged, it drops the originals that undo would restore.

    \b
    Examples:
      warden discard
      warden discard 20270102-093000-4f2a
    """
    record = chosen(session)
    from warden.changes.listing import discard

    say(f"discarded {discard(record, named=session is not None)} of session {record.id}")
