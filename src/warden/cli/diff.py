"""`warden diff`."""

import sys
from functools import partial

import click

from warden.base.messages import printable, say
from warden.cli._sessions import chosen, session_id


@click.command("diff")
@session_id
@click.option("--patch", "as_patch", is_flag=True, help="Print a patch for `git apply`.")
@click.option("--all", "unfold", is_flag=True, help="Also show the files in git-ignored folders.")
@click.option("--summary", is_flag=True, help="Leave out the files' contents.")
def command(session: str | None, as_patch: bool, unfold: bool, summary: bool) -> None:
    """Show a session's changes, with secrets hidden. By default, this project's latest session.

    \b
    Examples:
      warden diff
      warden diff --patch | git apply
    """
    record = chosen(session)
    from warden.changes.apply import listed
    from warden.changes.patch import patch
    from warden.changes.screen import Screen
    from warden.changes.sides import sides
    from warden.session.reopen import reopen

    ended = reopen(record)
    if not as_patch:
        review = ended.review(unfold)
        Screen(sys.stdout).page(review.summary() if summary else review.lines())
        return
    staged = ended.changes.waiting
    left_out: dict[str, str] = {}
    changes = ended.changes.staged if staged else ended.changes.landed
    for part in patch(changes, partial(sides, ended.record, show=ended.show, staged=staged), left_out):
        if sys.stdout.isatty():
            part = printable(part.decode(errors="backslashreplace"), keep="\n\t").encode()
        sys.stdout.buffer.write(part)
    sys.stdout.buffer.flush()
    if left_out:
        say("left out of the patch, since only `warden apply` can apply them:", *listed(left_out))
        raise SystemExit(1)
