"""`warden secrets`."""

import json

import click
import msgspec

from warden.base.messages import printable, say

VERSION = 1
WIDEST = 48


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--policy", metavar="FILE", type=click.Path(), help="Also apply this policy.")
@click.option("--profile", metavar="NAME", help="As for this program, whose own login stays real.")
def command(as_json: bool, policy: str | None, profile: str | None) -> None:
    """List what would be hidden from a program here: the file, the field and why. Never prints a value.

    \b
    Examples:
      warden secrets
      warden secrets --json | jq '.secrets[] | select(.in_history)'
    """
    from warden.cli._inventory import Inventory
    from warden.plan.options import Options
    from warden.plan.plan import make_plan
    from warden.session.guards import open_project

    items = Inventory(open_project(make_plan(Options(policy=policy, profile=profile)))).items()
    if as_json:
        click.echo(json.dumps({"version": VERSION, "secrets": msgspec.to_builtins(items)}, indent=2))
        return
    if not items:
        say("no secret was found", "to hide more, declare it under agent.redaction in the policy")
        return
    rows = [("FILE", "FIELD", "INSIDE", "WHY")]
    for item in items:
        why = item.why + ("; in git history: rotate it" if item.in_history else "")
        rows.append((printable(item.file), printable(item.field), item.shown, printable(why)))
    widths = [min(WIDEST, max(len(row[column]) for row in rows)) for column in range(3)]
    for row in rows:
        click.echo("  ".join([*map(str.ljust, row[:3], widths), row[3]]))
    if leaked := sum(item.in_history for item in items):
        say(f"{leaked} in git history: whoever has a clone has the value, so it needs rotation")
