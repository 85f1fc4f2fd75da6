"""The command line as click knows it: for help, shell completion and Warden's own commands."""

from importlib import import_module

import click

from warden.cli import command_names
from warden.cli._guard import OPTIONS

_HELP = """Run a coding agent or package manager so that it sees no secret and reaches only allowed hosts.

\b
Examples:
  warden claude
  warden npm install
  warden --allow-host example.com --publish 5173 -- ./dev.sh
  warden agent -- codex        edits wait for your review
"""


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return command_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in command_names():
            return None
        command: click.Command = import_module(f"warden.cli.{cmd_name}").command
        return command


def _option(name: str, takes: str, text: str) -> click.Option:
    kind = click.Path() if takes in ("FILE", "DIR") else None
    return click.Option([f"--{name}"], metavar=takes or None, is_flag=not takes or None, type=kind, help=text)


root = _Root(
    "warden",
    params=[_option(*option) for option in OPTIONS if option[0] != "help"],
    help=_HELP,
    subcommand_metavar="PROGRAM [ARGS]... | -- COMMAND [ARGS]... | COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"]},
)
