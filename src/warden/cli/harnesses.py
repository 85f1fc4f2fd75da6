import json

import click
import msgspec

from warden.acp import adapters, harnesses


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool) -> None:
    """List the agents that Warden can put behind an editor.

    \b
    Examples:
      warden harnesses
      warden harnesses --json
    """
    rows = [(harness, adapters.installed(harness)) for harness in harnesses.every()]
    if as_json:
        click.echo(json.dumps([{**msgspec.to_builtins(h), "installed": pin} for h, pin in rows], indent=2))
        return
    for harness, pin in rows:
        state = f"installed: {pin}" if pin else "not installed" if harness.registry else "you install it"
        click.echo(f"{click.style(harness.id, bold=True)}: {harness.title}")
        click.echo(f"  adapter      {harness.package} {harness.pin} ({state})")
        click.echo(f"  command      warden acp -- {' '.join(harness.command)}")
        click.echo(f"  credentials  {' or '.join(harness.credentials)}")
        click.echo(f"  terms        {harness.terms}")
        click.echo(f"  source       {harness.source}\n")
