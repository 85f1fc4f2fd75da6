"""MCP servers as agents' settings spell them. No I/O."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from warden.profiles import Mcp
from warden.redact import names

Entry = dict[str, Any]

_OF_A_PROGRAM = ("command", "args", "env", "environment")


class Launch(Struct, frozen=True):
    """An entry as the agent would act on it."""

    url: str
    headers: dict[str, str]
    command: list[str]
    env: dict[str, str]


def _pairs(entry: Entry, *keys: str) -> dict[str, str]:
    """A mapping, or as an editor sends it, a list of names and values."""
    found: dict[str, str] = {}
    for given in map(entry.get, keys):
        if isinstance(given, list):
            given = {str(row.get("name")): row.get("value") for row in given if isinstance(row, dict)}
        if isinstance(given, dict):
            found |= {name: str(value) for name, value in given.items() if isinstance(value, str | int)}
    return found


def _words(entry: Entry, *keys: str) -> list[str]:
    given = (value if isinstance(value, list) else [value] for value in map(entry.get, keys))
    return [str(word) for words in given for word in words if isinstance(word, str | int)]


def launch(entry: Entry, dialect: Mcp, env: Mapping[str, str]) -> Launch:
    """The entry with its variables filled in from `env`, as the agent with this dialect would do it."""

    def value(found: re.Match[str]) -> str:
        return env.get(found[1]) or (found[0] if found[2] is None and found[1] not in env else found[2] or "")

    def expand(text: str) -> str:
        return re.sub(dialect.variable, value, text) if dialect.variable else text

    headers = {name: expand(text) for name, text in _pairs(entry, "headers", "http_headers").items()}
    variables = {name: expand(text) for name, text in _pairs(entry, "env", "environment").items()}
    if dialect.header_variables:
        named = _pairs(entry, dialect.header_variables)
        headers |= {name: env[key] for name, key in named.items() if key in env}
    if dialect.token_variable:
        for key in filter(env.__contains__, _words(entry, dialect.token_variable)):
            headers["Authorization"] = f"Bearer {env[key]}"
    if dialect.passed_variables:
        passed = _words(entry, dialect.passed_variables)
        variables = {key: env[key] for key in passed if key in env} | variables
    url = expand(next(iter(_words(entry, "httpUrl", "url")), ""))
    return Launch(url, headers, list(map(expand, _words(entry, "command", "args"))), variables)


def secret_variables(entry: Entry, dialect: Mcp, env: Mapping[str, str]) -> set[str]:
    """Those that the entry uses as a token, whatever they are called."""
    marked = launch(entry, dialect, {name: f"\0{name}\0" for name in env})
    texts = (text for name, text in (marked.headers | marked.env).items() if names.is_secret(name))
    return {name for text in texts for name in text.split("\0")[1::2] if name in env}


def redirected(entry: Entry, dialect: Mcp, command: list[str]) -> Entry:
    """The entry with another program in its place, and none of its values."""
    dropped = (*_OF_A_PROGRAM, dialect.passed_variables)
    kept = {key: value for key, value in entry.items() if key not in dropped}
    if isinstance(entry.get("command"), list):
        return kept | {"command": command}
    no_variables: Entry = {"env": []} if isinstance(entry.get("env"), list) else {}
    return kept | {"command": command[0], "args": command[1:]} | no_variables
