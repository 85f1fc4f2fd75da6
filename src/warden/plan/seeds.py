"""What an agent needs from its files in the real home: entries for its private state, and its keys."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from warden.base import files, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.base.small_files import read_or_empty
from warden.config import mcp_servers
from warden.profiles import Seed, Stored

LARGEST = 64 << 20
TAIL = 20

Entry = tuple[tuple[str, ...], Any]


class _Seeded(Struct):
    """The entries as they were last copied."""

    version: int = 1
    entries: list[Entry] = []


def plant(
    seed: Seed,
    real: str,
    private: tuple[str, str],
    projects: Iterable[str],
    keys: list[tuple[str, str]],
    adapt: Callable[[str, dict[str, Any]], dict[str, Any]],
) -> None:
    """Copy each entry that is new or has changed outside, so that changes made inside last too.

    `private` is a trusted folder and a path below it. `keys` pairs each key with its placeholder.
    """
    root, relative = private
    own = mcp_servers.parse_own("json", read_or_empty(os.path.realpath(real), LARGEST))
    entries = list(_entries(seed, adapt(real, own if isinstance(own, dict) else {}), projects, keys))
    record = f"{root}.seeded"
    last = state.read_cache(record, _Seeded)
    document = _table(root, relative)
    known = last.entries if document else []
    if not (fresh := [entry for entry in entries if entry not in known]):
        return
    for path, value in fresh:
        table = document
        for name in path[:-1]:
            if not isinstance(table.get(name), dict):
                table[name] = {}
            table = table[name]
        table[path[-1]] = value
    parent, name = os.path.split(relative)
    try:
        with files.folder_beneath(root, parent, create=True) as folder:
            files.replace_at(folder, name, json.dumps(document, indent=2).encode())
        state.write(record, _Seeded(entries=entries))
    except OSError as error:
        cause = f"cannot update the private copy of {seed.file}: {error.strerror}"
        raise WardenError(cause, f"it is {root}/{relative}, and may be removed") from None


def variables(stored: Stored, path: str, names: list[str]) -> dict[str, str]:
    """Those of `names` that the file sets."""
    try:
        data = files.read_beneath(*os.path.split(path), LARGEST)
        if not any(word.encode() in data for word in (stored.at[-1:] if stored.env else names)):
            return {}
        value: Any = _parse(stored.format, data)
    except (OSError, ValueError, RecursionError) as error:
        # Only the place is quoted: a parser's own words may hold part of a key.
        line = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        say(f"{stored.file} cannot be read as {stored.format}{line}, so no key or base URL in it is used")
        return {}
    for name in stored.at:
        value = value.get(name) if isinstance(value, dict) else None
    table = {stored.env: value} if stored.env else value if isinstance(value, dict) else {}
    return {name: text for name in names if isinstance(text := table.get(name), str) and text}


def _parse(format: str, data: bytes) -> object:
    text = data.decode("utf-8-sig")
    if format == "dotenv":
        from warden.redact.formats import dotenv

        live = (field for field in dotenv.read_dotenv(text.encode()) if not field.commented)
        return {field.path[-1]: field.value.decode() for field in live}
    if format == "toml":
        import tomllib

        return tomllib.loads(text)
    # Parsed again only if it is damaged, to learn where.
    return mcp_servers.parse_own("json", data) or json.loads(text)


def _table(root: str, relative: str) -> dict[str, Any]:
    """Empty for a file that is missing or damaged: the agent then starts as on its first day."""
    try:
        document = json.loads(files.read_beneath(root, relative, LARGEST))
    except (OSError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _entries(
    seed: Seed, document: dict[str, Any], projects: Iterable[str], keys: list[tuple[str, str]]
) -> Iterator[Entry]:
    yield from (((name,), document[name]) for name in seed.keep if name in document)
    for project in dict.fromkeys(projects):
        row = _part(_part(document, seed.by_project), project)
        yield from (((seed.by_project, project, n), row[n]) for n in seed.keep_of_project if n in row)
    for verdict, tails in _part(document, seed.key_tails).items():
        if isinstance(tails, list) and (ours := [p[-TAIL:] for key, p in keys if p and key[-TAIL:] in tails]):
            yield (seed.key_tails, verdict), ours


def _part(table: dict[str, Any], name: str) -> dict[str, Any]:
    part = table.get(name)
    return part if isinstance(part, dict) else {}
