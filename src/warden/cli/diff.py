"""`warden diff`."""

import sys
from functools import partial

import click

from warden.base.messages import printable, say
from warden.cli._sessions import checkpoint, chosen, only_paths, relative, session_id


@click.command("diff")
@session_id
@checkpoint
@only_paths
@click.option("--patch", "as_patch", is_flag=True, help="Print a patch for `git apply`.")
@click.option("--all", "unfold", is_flag=True, help="Also show the files in git-ignored folders.")
@click.option("--summary", is_flag=True, help="Leave out the files' contents.")
def command(
    session: str | None, to: int, only: tuple[str, ...], as_patch: bool, unfold: bool, summary: bool
) -> None:
    """Show a session's changes, with secrets hidden. By default, this project's latest session.

    \b
    Examples:
      warden diff
      warden diff --to 3 --only src
      warden diff --patch | git apply
    """
    record = chosen(session)
    from warden.changes.apply import listed
    from warden.changes.net import with_moved_files
    from warden.changes.patch import patch
    from warden.changes.recording import pausing
    from warden.changes.screen import Screen
    from warden.changes.sides import sides
    from warden.session.reopen import reopen

    with pausing.paused(record, if_possible=True):
        ended = reopen(record)
    paths = relative(record, only)
    if not as_patch:
        review = ended.review(unfold, to, paths)
        Screen(sys.stdout).page(review.summary() if summary else review.lines())
        return
    changes, staged = ended.shown(to, paths)
    left_out: dict[str, str] = {}
    changes = changes if staged else with_moved_files(record.root, changes)
    for part in patch(changes, partial(sides, ended.record, show=ended.show, staged=staged), left_out):
        if sys.stdout.isatty():
            part = printable(part.decode(errors="backslashreplace"), keep="\n\t").encode()
        sys.stdout.buffer.write(part)
    sys.stdout.buffer.flush()
    if left_out:
        say("left out of the patch, since only `warden apply` can apply them:", *listed(left_out))
        raise SystemExit(1)
