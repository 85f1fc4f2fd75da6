"""All that Warden knows about particular programs, as data. `model.py` describes the fields.

agents/                 One file for each agent that Warden can run. Supporting one more is adding a file
tools/                  Editors, hook managers and other agents, whose files in a project are protected
package_managers.json   Package managers and their registries
home.json               What every program is offered of the home folder
litter.json             What tools leave in a temporary folder
rebuildable.json        Folders that a tool can make again
"""

import os
from functools import cache
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.profiles.model import (
    Ecosystem,
    Footprint,
    Harness,
    HomeTable,
    Hook,
    Key,
    Kind,
    Litter,
    Mcp,
    McpFile,
    PackageTable,
    Profile,
    Rebuildable,
    Seed,
    Stored,
    TokenFiles,
)

__all__ = ["Harness", "Hook", "Key", "Kind", "Mcp", "McpFile", "Profile", "Seed", "Stored", "TokenFiles"]

FOLDER = os.path.dirname(__file__)
GENERIC = "agent"

T = TypeVar("T")


def _read(name: str, shape: type[T]) -> T:
    with open(f"{FOLDER}/{name}.json", "rb") as file:
        try:
            return msgspec.json.decode(file.read(), type=shape)
        except msgspec.DecodeError as error:
            raise WardenError(f"{file.name} is not a valid profile: {error}") from None


def _names_in(folder: str) -> list[str]:
    return sorted(name[:-5] for name in os.listdir(f"{FOLDER}/{folder}") if name.endswith(".json"))


@cache
def agents() -> tuple[Profile, ...]:
    found = []
    for name in _names_in("agents"):
        profile = _read(f"agents/{name}", Profile)
        harness = profile.harness and replace(profile.harness, title=profile.title, profile=name)
        found.append(replace(profile, name=name, harness=harness))
    return tuple(found)


@cache
def package_table() -> PackageTable:
    return _read("package_managers", PackageTable)


def ecosystems() -> list[Ecosystem]:
    return list(package_table().ecosystems.values())


def ecosystem_of(profile: Profile) -> Ecosystem:
    """The ecosystem of a package manager."""
    return next(ecosystem for ecosystem in ecosystems() if profile.name in ecosystem.programs)


@cache
def every() -> tuple[Profile, ...]:
    managers = (
        replace(profile, name=name, kind="packages")
        for ecosystem in ecosystems()
        for name, profile in ecosystem.programs.items()
    )
    return tuple(sorted((*agents(), *managers), key=lambda profile: profile.name))


@cache
def footprints() -> tuple[Footprint, ...]:
    """The files and variables of every known tool."""
    tools = (_read(f"tools/{name}", Footprint) for name in _names_in("tools"))
    return (*agents(), *tools, *ecosystems())


@cache
def home_table() -> HomeTable:
    return _read("home", HomeTable)


@cache
def rebuildable_folders() -> dict[str, list[Rebuildable]]:
    """By the folder's name."""
    kinds = _read("rebuildable", list[Rebuildable])
    return {name: [each for each in kinds if name in each.names] for kind in kinds for name in kind.names}


@cache
def litter() -> Litter:
    return _read("litter", Litter)


def names() -> list[str]:
    return [profile.name for profile in every()]


def load(name: str) -> Profile:
    for profile in every():
        if profile.name == name:
            return profile
    raise WardenError(f"there is no profile called {name}", f"the profiles are: {', '.join(names())}")


def for_program(program: str) -> Profile | None:
    """The profile for an executable, by its name."""
    name = os.path.basename(program)
    for profile in every():
        if name == profile.name != GENERIC or any(_is_alias(name, alias) for alias in profile.aliases):
            return profile
    return None


def _is_alias(name: str, alias: str) -> bool:
    return name.startswith(alias[:-1]) if alias.endswith("*") else name == alias
