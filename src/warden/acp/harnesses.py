"""The register of harnesses: agents, each with the adapter that makes it speak ACP."""

import functools
import os

from warden import profiles
from warden.base.errors import WardenError
from warden.profiles import Harness as Harness


def every() -> list[Harness]:
    found = (profile.harness for profile in profiles.agents())
    return sorted((harness for harness in found if harness), key=lambda harness: harness.id)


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
    runner, package = profiles.for_program(program), ""
    if runner and "*" in runner.runs:
        package = next((word for word in command[1:] if word[:1] != "-"), "")
    package = package[:1] + package[1:].replace("==", "@").partition("@")[0]
    return next((h for h in every() if program == h.command[0] or package == h.package), None)


@functools.cache
def asking_modes() -> frozenset[str]:
    """With those of the protocol's own examples. Any other mode might be one that never asks."""
    return frozenset(("ask", "architect", "code")).union(*(harness.asking_modes for harness in every()))
