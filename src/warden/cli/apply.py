"""`warden apply`."""

import os

import click

from warden.base.folders import within
from warden.cli._sessions import chosen, session_id


@click.command("apply")
@session_id
@click.option("--yes", is_flag=True, help="Skip the review. Protected paths stay staged.")
@click.option(
    "--only", metavar="PATH", multiple=True, help="Only this file or folder; `.git` for the commits."
)
@click.option("--no-commits", is_flag=True, help="Leave the program's commits staged.")
def command(session: str | None, yes: bool, only: tuple[str, ...], no_commits: bool) -> None:
    """Review a session's staged changes and apply them. By default, this project's latest session.

    \b
    Examples:
      warden apply
      warden apply --yes --only src --only README.md
    """
    record = chosen(session)
    from warden.changes.store import Rejected
    from warden.session.reopen import reopen

    review = reopen(record)
    if not review.changes.waiting:
        raise Rejected(f"session {record.id} has nothing staged", "`warden sessions` lists the others")
    base = os.getcwd() if within(os.getcwd(), record.root) else record.root
    relative = [os.path.relpath(os.path.join(base, path), record.root) for path in only]
    paths = ["" if path == "." else path for path in relative]
    raise SystemExit(0 if (review.apply_unseen if yes else review.offer)(paths, no_commits) else 1)
