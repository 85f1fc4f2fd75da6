import os
from importlib import metadata

import click

from warden.acp import adapters, harnesses, releases
from warden.acp.harnesses import Harness
from warden.base.errors import WardenError
from warden.base.loading import tool_path
from warden.base.messages import printable

DISTRIBUTION = "warden-guard"


@click.command()
@click.option("--check", is_flag=True, help="Only report.")
def command(check: bool) -> None:
    """Report a newer Warden or adapter, and bring adapters to their pins.

    \b
    Examples:
      warden upgrade --check
      warden upgrade
    """
    os.environ["PATH"] = tool_path()
    click.echo(printable(_warden()))
    for harness in harnesses.every():
        if not (present := adapters.installed(harness)):
            continue
        if present == harness.pin:
            click.echo(f"{harness.id} {present}: at its pin{_beyond_pin(harness)}")
        elif check:
            click.echo(f"{harness.id} {present}: `warden upgrade` brings it to {harness.pin}")
        else:
            adapters.install(harness)
            click.echo(f"{harness.id} {present}: brought to {harness.pin}")


def _warden() -> str:
    distribution = metadata.distribution(DISTRIBUTION)
    present = distribution.version
    # A copy from git or a folder has nothing to do with whatever an index offers under the same name.
    advice = f"run `uv tool upgrade {DISTRIBUTION}`, or the same for the tool that installed it"
    if distribution.read_text("direct_url.json"):
        advice = "this copy came from a checkout or URL, so update it from there"
    try:
        latest = releases.on_pypi(DISTRIBUTION)
    except WardenError as error:
        return f"warden {present}: {error.message}"
    if latest is None:
        return (
            f"warden {present}: the package index has no release of {DISTRIBUTION}; update it from its source"
        )
    if releases.order(latest) > releases.order(present):
        return f"warden {present}: {latest} is out; {advice}"
    return f"warden {present}: up to date"


def _beyond_pin(harness: Harness) -> str:
    try:
        latest = (releases.on_npm if harness.registry == "npm" else releases.on_pypi)(harness.package)
    except WardenError as error:
        return f"; {printable(error.message)}"
    newer = latest and releases.order(latest) > releases.order(harness.pin)
    return f"; {latest} is out, and a later Warden may pin it" if newer else ""
