"""What a shell user expects of any command: help, completion, and no colour when asked."""

import shlex

import click
import pytest

from tests.terminal import Terminal
from tests.user import WARDEN
from warden.cli._root import root


def commands(command=root, path="warden"):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if not (below := command.get_command(context, name)).hidden:
                yield from commands(below, f"{path} {name}")


@pytest.mark.parametrize("path", dict(commands()))
def test_every_command_has_help_with_an_example(path):
    command = dict(commands())[path]
    examples = command.get_help(click.Context(command, info_name=path)).partition("Example")[2]
    assert path in examples
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    assert [option.name for option in options if not option.help] == []


def test_the_help_lists_every_command(user):
    listing = user.warden("--help").stdout
    assert all(f"\n  {path.split()[1]} " in listing for path, _ in commands() if path != "warden")
    assert "...\n" not in listing.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("--allow-h", "plain,--allow-host"),
        ("--read a --rea", "plain,--read"),
        ("und", "plain,undo"),
        ("--debug cla", "plain,claude"),
        ("--profile gem", "plain,gemini"),
        ("--write sr", "dir,sr"),
        ("log --verdict d", "plain,deny"),
        ("claude --model x sr", "file,sr"),
    ],
)
def test_what_completion_offers(user, line, offered):
    asked = {"_WARDEN_COMPLETE": "bash_complete", "COMP_WORDS": f"warden {line}"}
    assert user.warden(env={**asked, "COMP_CWORD": str(len(line.split()))}).stdout == f"{offered}\n"


@pytest.mark.parametrize(
    "start",
    [
        'eval "$(_WARDEN_COMPLETE=bash_source warden)"; echo ready',
        "zsh -f\nautoload compinit; compinit; eval \"$(_WARDEN_COMPLETE=zsh_source warden)\"; echo read''y",
        "fish -N -C '_WARDEN_COMPLETE=fish_source warden | source; echo ready'",
    ],
    ids=["bash", "zsh", "fish"],
)
def test_tab_completes_in_a_real_shell(user, start):
    with Terminal(user) as terminal:
        terminal.run(start)
        terminal.wait_for("ready")
        terminal.type("warden harn")
        terminal.press("Tab")
        terminal.wait_for("warden harnesses")


@pytest.mark.parametrize("command", ["doctor", "log", "harnesses", "diff"])
def test_no_color_turns_off_what_a_terminal_would_get(user, command):
    user.inside("echo new > file")
    at_a_terminal = ["script", "-qec", shlex.join([WARDEN, command]), "/dev/null"]
    assert "\x1b[" in user.run(*at_a_terminal).stdout
    plain = user.run(*at_a_terminal, env={"NO_COLOR": "1"}).stdout
    assert plain and "\x1b" not in plain
