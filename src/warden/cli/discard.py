"""`warden discard`."""

import click

from warden.base.messages import say
from warden.cli._sessions import chosen, session_id


@click.command("discard")
@session_id
@click.option("--yes", is_flag=True, help="Do not ask.")
def command(session: str | None, yes: bool) -> None:
    """Drop a session's staged changes. By default, this project's latest session.

    Given the ID of a session with nothing staged, it drops the originals that undo would restore.
    At a terminal it first says what would be destroyed, and asks.

    \b
    Examples:
      warden discard
      warden discard 20270102-093000-4f2a --yes
    """
    record = chosen(session)
    from warden.changes import discard
    from warden.changes.retention import is_unapplied
    from warden.changes.review import BOLD, PLAIN
    from warden.changes.screen import terminal
    from warden.changes.store import Rejected
    from warden.cli._confirm import agrees

    discard.require_ended(record)
    if session is None and not is_unapplied(record):
        hint = f"to take it back: warden undo\nto give up its undo: warden discard {record.id}"
        raise Rejected(f"the latest session, {record.id}, has nothing staged", hint)
    what, details = discard.loss(record)
    if not yes:
        with terminal() as screen:
            if screen:
                screen.print([(BOLD, f"This destroys {what}:"), *((PLAIN, f"  {line}") for line in details)])
                if not agrees(screen):
                    raise Rejected("nothing was discarded")
                details = []
    discard.discard(record)
    say(f"discarded {what}", *details)
