"""`warden report`."""

import os
import re

import click

from warden.audit import chain, reading, report
from warden.base import files
from warden.base.errors import WardenError
from warden.base.messages import printable


@click.command()
@click.argument("session", default="last")
@click.option("-o", "--output", metavar="FILE", help="Where to write it; - is standard output.")
def command(session: str, output: str | None) -> None:
    """Write one self-contained HTML page about a session: by default, the last.

    \b
    Examples:
      warden report
      warden report 20270131-091500-3fa9 -o review.html
    """
    with reading.snapshot(chain.default_folder()) as log:
        session = reading.find_session(log, session)
        page = report.render(log, session).encode()
    if output == "-":
        click.echo(page, nl=False)
        return
    path = output or f"warden-report-{re.sub(r'[^A-Za-z0-9-]', '_', session)}.html"
    try:
        if output and os.path.exists(path) and (path.startswith("/dev/") or not os.path.isfile(path)):
            with open(path, "wb") as file:
                file.write(page)
            return
        files.replace(path, page)
    except OSError as error:
        raise WardenError(f"cannot write {path}: {error.strerror}") from error
    click.echo(printable(path))
