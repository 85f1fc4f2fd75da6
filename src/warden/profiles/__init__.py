"""What Warden knows about programs, as data. Supporting one more is adding a file to `programs/`.

Paths start with `~/` or `/`, and their last name may be a glob.
"""

import os
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from warden.base.errors import WardenError

FOLDER = os.path.dirname(__file__)
GENERIC = "agent"

T = TypeVar("T")


class Key(Struct, frozen=True, forbid_unknown_fields=True):
    """A provider's key: a placeholder inside, put into `header` at the proxy."""

    env: str
    header: str  # "Authorization" carries it as a Bearer token.
    hosts: tuple[str, ...]
    base_url_env: tuple[str, ...] = ()  # A URL that the user set in one of these counts as the provider.


class Seed(Struct, frozen=True, forbid_unknown_fields=True):
    """The entries of a JSON state file that are copied from the real home to the private copy."""

    file: str
    keep: tuple[str, ...]
    by_project: str = ""  # A table keyed by folder. Only this project's rows are copied.
    keep_of_project: tuple[str, ...] = ()
    key_tails: str = ""  # Lists of the last characters of keys. The placeholder's take their place.


class Stored(Struct, frozen=True, forbid_unknown_fields=True):
    """A place in the user's own settings that stands for keys' or base URLs' variables."""

    file: str
    format: Literal["json", "toml", "dotenv"]
    at: tuple[str, ...] = ()  # A table of variables, or the value of `env`.
    env: str = ""


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    name: str = ""  # The file's name.
    kind: Literal["agent", "packages"] = "agent"
    hosts: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()  # Model hosts that are reached with a login instead of a key.
    telemetry: tuple[str, ...] = ()  # Refused without a word.
    keys: tuple[Key, ...] = ()
    stored: tuple[Stored, ...] = ()
    env: dict[str, str] = {}  # Set inside.
    defaults: dict[str, str] = {}  # Files below /etc, and their text, unless the machine has that folder.
    moved: dict[str, str] = {}  # A path, and the variable (with a path below it) that moves it.
    programs: tuple[str, ...] = ()  # Bound read-only.
    state: tuple[str, ...] = ()  # Private to the project, through the view.
    caches: tuple[str, ...] = ()  # Private to the project, bound natively. SQLite databases belong here.
    login: tuple[str, ...] = ()  # Shared with the real home, and not masked.
    locks: tuple[str, ...] = ()  # Shared, so that a token is refreshed by one process at a time.
    history: tuple[str, ...] = ()  # Shared. `{dashed_cwd}` is the folder, with a dash for each sign.
    settings: tuple[str, ...] = ()  # The user's own: a change is asked about.
    frozen: tuple[str, ...] = ()  # The user's own, which the program rewrites unasked: read-only.
    seeds: tuple[Seed, ...] = ()
    hook: bool = False  # Warden can supply a tool hook.
    installs: tuple[str, ...] = ()  # Sub-commands that fetch packages. "*" is any, "" is none.
    global_words: tuple[str, ...] = ()  # Arguments that make it install outside the project.
    approved: tuple[str, ...] = ()  # What the package gate lets it read unasked.


class Tool(Struct, frozen=True, forbid_unknown_fields=True):
    commands: tuple[str, ...] = ()  # The entry counts if one of these is on PATH, or if there are none.
    caches: tuple[str, ...] = ()
    state: tuple[str, ...] = ()
    env: dict[str, str] = {}
    lent: dict[str, str] = {}  # A variable, and programs in a real cache that it is to name, read-only.
    telemetry: tuple[str, ...] = ()  # Hosts that it calls by itself. Refused without a word.


class HomeTable(Struct, frozen=True, forbid_unknown_fields=True):
    """What every program is offered beside the project."""

    moved: dict[str, str]
    programs: tuple[str, ...]
    prefixes: tuple[
        str, ...
    ]  # Of an installation below these that is on PATH, the program folders are bound.
    readable: tuple[str, ...]  # Through the view, since these may hold tokens.
    listed: tuple[str, ...]  # The same, but not if the policy has grants, and behind the package gate.
    tools: tuple[Tool, ...]


def _read(name: str, shape: type[T]) -> T:
    with open(f"{FOLDER}/{name}.json", "rb") as file:
        return msgspec.json.decode(file.read(), type=shape)


def names() -> list[str]:
    return sorted(name[:-5] for name in os.listdir(f"{FOLDER}/programs") if name.endswith(".json"))


def load(name: str) -> Profile:
    if name not in names():
        raise WardenError(f"there is no profile called {name}", f"the profiles are: {', '.join(names())}")
    return msgspec.structs.replace(_read(f"programs/{name}", Profile), name=name)


def every() -> list[Profile]:
    return [load(name) for name in names()]


def for_program(program: str) -> Profile | None:
    """The profile for an executable, by its name."""
    name = os.path.basename(program)
    name = _read("aliases", dict[str, str]).get(name.partition(".")[0] if name[:4] == "pip3" else name, name)
    return load(name) if name != GENERIC and name in names() else None


def home_table() -> HomeTable:
    return _read("home", HomeTable)
