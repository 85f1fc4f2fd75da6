"""`warden apply`."""

import click

from warden.cli._sessions import chosen, relative, session_id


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
    paths = relative(record, only)
    raise SystemExit(0 if (review.apply_unseen if yes else review.offer)(paths, no_commits) else 1)
