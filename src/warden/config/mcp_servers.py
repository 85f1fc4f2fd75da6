"""Reads the MCP servers in an agent's settings. Its profile says where they are listed."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct

from warden import profiles
from warden.base.small_files import read_or_empty
from warden.policy import formats
from warden.profiles import McpFile, Profile
from warden.profiles.places import Places

LARGEST = 64 << 20


class Listed(Struct, frozen=True, kw_only=True):
    """One server's entry, and where it was found."""

    name: str
    entry: dict[str, Any]
    path: str
    format: str
    key: tuple[str, ...]  # Of the table that holds the entry.
    data: bytes  # The whole file.
    own: bool  # It is in the user's own settings, not a project's.


def of_user(
    profile: Profile, home: str, environ: Mapping[str, str], folders: Sequence[str]
) -> Iterator[Listed]:
    """The servers in the user's own settings: those for every project, and those for one of `folders`."""
    places = Places(home, environ, {**profile.moved, **profiles.home_table().moved})
    for file in profile.mcp.files:
        if file.path.startswith("~/"):
            path = places.expand(file.path)
            data = read_or_empty(os.path.realpath(path), LARGEST)
            if _may_list(file, data):
                yield from _entries(file, path, data, parse_own(file.format, data), folders)


def of_project(
    profile: Profile, folders: Sequence[str], shown: Callable[[str, bytes], bytes]
) -> Iterator[Listed]:
    """The servers in the settings files of `folders`. `shown` gives what trust leaves on in a file."""
    for file in profile.mcp.files:
        if file.path.startswith("~/"):
            continue
        for folder in dict.fromkeys(folders):
            path = f"{folder}/{file.path}"
            data = read_or_empty(os.path.realpath(path), LARGEST)
            if not _may_list(file, data):
                continue
            try:
                document = formats.parse(file.format, shown(path, data))
            except ValueError:
                continue
            yield from _entries(file, path, data, document, folders)


@lru_cache(maxsize=4)
def parse_own(format: str, data: bytes) -> Any:
    """One of the user's settings files as values, or None if it is damaged. Callers must not change it.

    It is cached, since an agent's state file grows to many megabytes and a start needs it several times.
    """
    try:
        # `formats` has a limit on size that suits a project's settings only.
        return json.loads(data) if format == "json" else formats.parse(format, data)
    except (ValueError, RecursionError):
        return None


def table(document: Any, key: tuple[str, ...]) -> dict[str, Any]:
    """The mapping at `key`, or an empty one."""
    for name in key:
        document = document.get(name) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def _may_list(file: McpFile, data: bytes) -> bool:
    return file.key[-1].encode() in data


def _entries(
    file: McpFile, path: str, data: bytes, document: Any, folders: Sequence[str]
) -> Iterator[Listed]:
    keys = (tuple(part.replace("{project}", folder) for part in file.key) for folder in folders)
    own = file.path.startswith("~/")
    for key in dict.fromkeys(keys):
        for name, entry in table(document, key).items():
            if isinstance(entry, dict) and entry.get("enabled") is not False:
                yield Listed(
                    name=name, entry=entry, path=path, format=file.format, key=key, data=data, own=own
                )
