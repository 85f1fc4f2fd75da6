"""`warden [options] PROGRAM ...`. The parser here is getopt, since importing click would delay every run."""

import gc
import os

from warden.base.errors import WardenError

# Name, what it takes, and what it does. The help and shell completion are made from this too.
OPTIONS = (
    ("profile", "NAME", "Treat the program as this one; `agent` is the generic profile."),
    ("policy", "FILE", "Also apply this policy."),
    ("read", "DIR", "Let the program read this folder."),
    ("write", "DIR", "Let the program read and write this folder."),
    ("allow-host", "HOST[:PORT]", "Let the program reach this host."),
    ("publish", "PORT", "Let your browser reach this port inside, on 127.0.0.1."),
    ("allow-unknown-program", "", "Run a program that has no profile."),
    ("debug", "", "Show each decision."),
    ("version", "", "Show the version and exit."),
    ("help", "", "Show this message and exit."),
)


def parse(arguments: list[str]) -> tuple[dict[str, list[str]], list[str], bool]:
    """Each option's values, the command, and whether `--` came before it."""
    if arguments[:1] == ["--"]:
        return {}, arguments[1:], True
    if arguments and not arguments[0].startswith("-"):
        return {}, arguments, False
    from getopt import GetoptError, getopt  # It brings gettext along.

    try:
        pairs, command = getopt(arguments, "h", [name + "=" * bool(takes) for name, takes, _ in OPTIONS])
    except GetoptError as error:
        raise WardenError(error.msg, "`warden --help` lists the options") from None
    given: dict[str, list[str]] = {}
    for name, value in pairs:
        given.setdefault("help" if name == "-h" else name[2:], []).append(value)
    return given, command, arguments[: len(arguments) - len(command)][-1:] == ["--"]


def guard(given: dict[str, list[str]], command: list[str], explicit: bool) -> int:
    from warden.base.programs import require_platform

    require_platform()
    from warden import profiles
    from warden.sandbox.description import is_inside

    if not (
        explicit or given.keys() & {"profile", "allow-unknown-program"} or profiles.for_program(command[0])
    ):
        raise _unknown(command[0], profiles.names())
    if is_inside():
        from warden.cli import _nested

        _nested.run(given, command)
    from warden.plan.options import Options
    from warden.session import session

    options = Options(
        command=command,
        profile=given.get("profile", [None])[-1],
        policy=given.get("policy", [None])[-1],
        read=tuple(map(os.path.abspath, given.get("read", ()))),
        write=tuple(map(os.path.abspath, given.get("write", ()))),
        allow_hosts=tuple(given.get("allow-host", ())),
        publish=tuple(map(_port, given.get("publish", ()))),
        debug="debug" in given,
    )
    gc.freeze()  # What was imported stays, so no collection need look through it.
    return session.run(options)


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6 and 0 < int(text) < 65536):
        raise WardenError(f"--publish takes a port from 1 to 65535, not {text}")
    return int(text)


def _unknown(program: str, known: list[str]) -> WardenError:
    from difflib import get_close_matches

    from warden.cli._commands import command_names

    near = [
        f"did you mean `warden {name}`?"
        for name in get_close_matches(program, [*command_names(), *known, "--help", "--version"], 1)
    ]
    hints = [*near, f"to guard it with no hosts allowed: warden -- {program} ..."]
    return WardenError(f"{program} is neither a command nor a program with a profile", "\n".join(hints))
