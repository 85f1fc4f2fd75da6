import glob
import os
import shutil

import click

from warden.acp import adapters
from warden.base import folders
from warden.base.errors import WardenError
from warden.base.messages import printable


@click.command()
@click.option("--yes", is_flag=True, help="Delete them. Without this, they are only listed.")
def command(yes: bool) -> None:
    """List or delete the adapters and settings that Warden has made.

    Logs and policies stay, and so does all that holds your work: undo data, staged changes and
    saved secrets.

    \b
    Examples:
      warden uninstall
      warden uninstall --yes
    """
    patterns = (
        (adapters.root(), "*", "an adapter"),
        (folders.config(), "acp-token", "the WebSocket token"),
        (folders.state(), "trust", "the folders that you trust"),
        (folders.state(), "projects/*/answers.json", "answers that were kept"),
        (folders.state(), "certificates-v*", "the proxy's certificates"),
    )
    found = [
        (os.path.join(folder, name), what)
        for folder, pattern, what in patterns
        for name in sorted(glob.glob(pattern, root_dir=folder))
    ]
    for path, what in found:
        if yes:
            _delete(path)
        click.echo(printable(f"{'deleted' if yes else 'would delete'} {folders.tilde(path)}: {what}"))
    if not found:
        click.echo("Nothing to delete.")
    elif not yes:
        click.echo("To delete them: warden uninstall --yes")
    click.echo(
        f"Logs and policies stay, in {folders.tilde(folders.state())} and {folders.tilde(folders.config())}."
    )


def _delete(path: str) -> None:
    try:
        (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
    except OSError as error:
        raise WardenError(f"cannot delete {folders.tilde(path)}: {error.strerror}") from None
