import json
import os

import click

from warden.acp import adapters, harnesses, setup
from warden.acp.harnesses import Harness
from warden.base.errors import WardenError
from warden.base.folders import tilde
from warden.base.loading import tool_path


class TurnedDown(WardenError):
    exit_code = 1


@click.command()
@click.argument("names", nargs=-1, metavar="[HARNESS]...")
@click.option("--harness", "more", multiple=True, metavar="HARNESS", help="The same as the argument.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)  # Agent Shield's scripts pass it.
def command(names: tuple[str, ...], more: tuple[str, ...]) -> None:
    """Get an agent ready for use in an editor. Asks nothing.

    Installs the pinned adapter in Warden's own folder, writes a starter policy and prints the settings
    for Zed. With no HARNESS, it takes the one that this machine seems set up for.

    \b
    Examples:
      warden setup
      warden setup codex gemini-cli
    """
    os.environ["PATH"] = tool_path()
    chosen = [harnesses.named(name) for name in (*names, *more)] or [setup.likeliest()]
    found = [harness.id for harness in harnesses.every() if setup.agent_program(harness)]
    click.echo(f"node         {adapters.node_version() or 'not found'}")
    click.echo(f"agents       {', '.join(found) or 'none found'}")
    for harness in chosen:
        _prepare(harness)
    path, is_new = setup.write_starter_policy()
    click.echo(f"policy       {tilde(path)} ({'written' if is_new else 'kept as it is'})")
    click.echo(f"\nAdd this to Zed's settings.json:\n\n{json.dumps(setup.zed_settings(chosen), indent=2)}")
    for harness in chosen:
        if login := setup.barred_login(harness):
            hint = (
                f"{harness.source}\nset {harness.credentials[0]} where your editor starts; all else is ready"
            )
            raise TurnedDown(f"turned down the subscription login in {login}. {harness.terms}", hint)


def _prepare(harness: Harness) -> None:
    click.echo(f"harness      {harness.id}")
    for name in harness.credentials:
        click.echo(f"credential   {name} is {'set' if os.environ.get(name) else 'missing'}")
    if not harness.registry:
        if not setup.agent_program(harness):
            raise WardenError(
                f"{harness.title} is not on PATH", f"install {harness.pin} from {harness.source}"
            )
        click.echo("adapter      none needed")
        return
    if adapters.installed(harness) != harness.pin:
        click.echo(f"adapter      installing {harness.package} {harness.pin}")
        adapters.install(harness)
    click.echo(f"adapter      {harness.package} {harness.pin} is in {tilde(adapters.folder(harness))}")
