"""The command line as click knows it: for help, shell completion and Warden's own commands."""

import os
from importlib import import_module

import click
from click.shell_completion import CompletionItem

from warden.cli._commands import command_names
from warden.cli._guard import OPTIONS

_HELP = """Run a coding agent or package manager so that it sees no secret and reaches only allowed hosts.

\b
Examples:
  warden claude
  warden npm install
  warden --allow-host example.com --publish 5173 -- ./dev.sh
  warden agent -- codex        edits wait for your review
"""

# For completion alone: a guarded program's arguments are taken to be files.
_PROGRAM = click.Command(
    None,
    params=[click.Argument(["arguments"], nargs=-1, type=click.Path())],
    add_help_option=False,
    context_settings={"ignore_unknown_options": True},
)
_PLAIN = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return command_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in command_names():
            return _PROGRAM if ctx.resilient_parsing else None
        command: click.Command = import_module(f"warden.cli.{cmd_name}").command
        command.short_help = command.get_short_help_str(200)  # Wrapped in the list, where click would cut it.
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        programs = [item for item in _profiles(incomplete) if item.value != "agent"]
        return [*super().shell_complete(ctx, incomplete), *programs]


def _profiles(start: str) -> list[CompletionItem]:
    from warden import profiles

    return [CompletionItem(name) for name in profiles.names() if name.startswith(start)]


def _option(name: str, takes: str, text: str) -> click.Option:
    return click.Option(
        [f"--{name}"],
        metavar=takes or None,
        is_flag=not takes or None,
        multiple=bool(takes),
        type=click.Path(file_okay=takes == "FILE") if takes in ("FILE", "DIR") else None,
        shell_complete=(lambda _context, _option, start: _profiles(start)) if name == "profile" else None,
        help=text,
    )


root = _Root(
    "warden",
    params=[_option(*option) for option in OPTIONS if option[0] != "help"],
    help=_HELP,
    subcommand_metavar="[--] PROGRAM [ARGS]... | COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "color": False if _PLAIN else None},
)
