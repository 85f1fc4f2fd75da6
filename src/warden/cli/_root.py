"""Picks the command."""

from importlib import import_module

from warden.cli import command_names


def dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0] in command_names():
        import_module(f"warden.cli.{arguments[0]}").command(arguments[1:], f"warden {arguments[0]}")
    return 2
