"""`warden sessions`."""

import time

import click

from warden.base.folders import tilde
from warden.base.messages import printable, say
from warden.cli._sessions import this_project


@click.command("sessions")
@click.option("--all", "everywhere", is_flag=True, help="Of every project.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(everywhere: bool, as_json: bool) -> None:
    """List the sessions that changed this project, or have changes waiting.

    \b
    Examples:
      warden sessions
      warden sessions --all --json
    """
    project = this_project()
    from warden.changes import listing

    rows = [
        {
            "id": record.id,
            "started": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.started)),
            "state": listing.state_of(record),
            "staged": record.staged,
            "landed": record.landed,
            "exit_code": record.exit_code,
            "program": record.program,
            "project": record.root,
        }
        for record in (listing.everywhere() if everywhere else listing.of_project(project))
    ]
    if as_json:
        import json

        click.echo(json.dumps(rows, indent=2))
    elif not rows:
        say("no sessions")
    else:
        click.echo(f"{'ID':22}{'STATE':14}{'STAGED':>7}{'LANDED':>8}  PROGRAM")
        for row in rows:
            where = f"  in {tilde(str(row['project']))}" if row["project"] != project else ""
            line = f"{row['id']:22}{row['state']:14}{row['staged']:>7}{row['landed']:>8}  {row['program']}"
            click.echo(printable(line + where))
