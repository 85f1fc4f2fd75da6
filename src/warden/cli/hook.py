"""`warden hook`: Claude Code's SessionStart and Stop hooks, and any agent's hook for a prompt."""

import sys

import click

from warden.cli import _contract, _prompt
from warden.contract import stop_hook


@click.command("hook")
@click.argument("occasion", metavar="[prompt]", type=click.Choice(["prompt"]), required=False)
@_contract.contract
@click.option(
    "-d", "--dir", "folder", metavar="DIR", help="The folder to check. Default: Claude Code's project."
)
@click.option(
    "--max-blocks",
    type=click.IntRange(1),
    default=3,
    metavar="N",
    help="Give way after N blocks in a row. Default: 3.",
)
@_contract.no_sandbox
def command(
    occasion: str | None, file: str | None, folder: str | None, max_blocks: int, no_sandbox: bool
) -> None:
    """Keep Claude Code working until the contract passes.

    As the Stop hook it checks the work. As the SessionStart hook it notes the contract and the commit,
    so that later edits to them do not count.

    `warden hook prompt` is for any agent's hook at a prompt: it keeps a checkpoint for undo in the session
    around it. It reads nothing, prints nothing and always exits 0.

    \b
    Example, in .claude/settings.json:
      {"hooks": {
        "SessionStart": [{"hooks": [{"type": "command", "command": "warden hook"}]}],
        "Stop": [{"hooks": [{"type": "command", "command": "warden hook", "timeout": 1800}]}]}}
    """
    if occasion:
        _prompt.note_prompt()
        return
    event = stop_hook.read_event(
        b"" if sys.stdin.isatty() else sys.stdin.buffer.read(stop_hook.LARGEST_EVENT)
    )
    folder = folder or stop_hook.project(event)
    if answer := stop_hook.answer(event, file or _contract.DEFAULT, folder, max_blocks, not no_sandbox):
        click.echo(answer)
