"""`warden doctor`: what this machine lacks, and the command that fixes it."""

import sys

import click

from warden.base.messages import printable

COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}


@click.command(
    epilog="""\b
Examples:
  warden doctor                    check this machine
  warden doctor && warden claude   start only if nothing is missing"""
)
def command() -> None:
    """Check that this machine can run Warden, and print the fix for whatever is missing.

    Exits with 1 if a sandbox cannot start or the view cannot be mounted.
    """
    from warden.cli._doctor import findings

    failed = False
    for finding in findings():
        mark = click.style(f"{finding.state:<4}", COLOURS[finding.state])
        click.echo(f"{mark}  {finding.subject}: {printable(finding.text)}")
        if finding.fix:
            click.echo(f"      {finding.fix}")
        failed = failed or finding.state == "fail"
    sys.exit(int(failed))
