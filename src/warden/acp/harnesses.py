"""The register of harnesses: agents, each with the adapter that makes it speak ACP."""

import functools
import os
from typing import Literal

import msgspec
from msgspec import Struct

from warden import profiles
from warden.base.errors import WardenError

FOLDER = os.path.join(profiles.FOLDER, "harnesses")
RUNNERS = ("npx", "bunx", "pnpx", "uvx")


class Harness(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    profile: str
    command: tuple[str, ...]
    registry: Literal["npm", "pypi", ""]  # With none, the user installs the agent, which needs no adapter.
    package: str
    pin: str
    credentials: tuple[str, ...]  # Any one of these variables will do.
    terms: str
    source: str  # Of the terms.
    asking_modes: tuple[str, ...]  # The modes in which it does not stop asking, the everyday one first.
    id: str = ""  # The file's name.
    node: int = 0
    python: str = ""
    titles_are_commands: bool = False  # It gives a shell call no input, but makes the command its title.
    install_script: str = ""  # The one script of the package that is run.
    barred_logins: tuple[str, ...] = ()  # Files and $VARIABLES with a login that is not for other clients.


@functools.cache
def every() -> list[Harness]:
    harnesses = []
    for name in sorted(os.listdir(FOLDER)):
        with open(os.path.join(FOLDER, name), "rb") as file:
            harness = msgspec.json.decode(file.read(), type=Harness)
        harnesses.append(msgspec.structs.replace(harness, id=name.removesuffix(".json")))
    return harnesses


def named(name: str) -> Harness:
    for harness in every():
        if name in (harness.id, harness.profile):
            return harness
    raise WardenError(
        f"there is no harness called {name}", f"choose from: {', '.join(h.id for h in every())}"
    )


def for_command(command: list[str]) -> Harness | None:
    """The harness that a command line starts, by itself or through npx and its kin."""
    program = os.path.basename(command[0])
    package = next((word for word in command[1:] if word[:1] != "-"), "") if program in RUNNERS else ""
    package = package[:1] + package[1:].replace("==", "@").partition("@")[0]
    return next((h for h in every() if program == h.command[0] or package == h.package), None)


@functools.cache
def asking_modes() -> frozenset[str]:
    """With those of the protocol's own examples. Any other mode might be one that never asks."""
    return frozenset(("ask", "architect", "code")).union(*(harness.asking_modes for harness in every()))
