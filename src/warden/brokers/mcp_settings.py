"""MCP servers as agents' settings spell them. No I/O."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from warden.redact import names

Entry = dict[str, Any]

# For each profile: the user's own files, then a project's, as the path, the format and the servers' key.
# `.` in a key stands for the project's folder.
FILES: dict[str, tuple[tuple[str, str, str], ...]] = {
    "claude": (
        ("~/.claude.json", "json", "mcpServers"),
        ("~/.claude.json", "json", "projects . mcpServers"),
        (".mcp.json", "json", "mcpServers"),
    ),
    "codex": (("~/.codex/config.toml", "toml", "mcp_servers"), (".codex/config.toml", "toml", "mcp_servers")),
    "gemini": (
        ("~/.gemini/settings.json", "jsonc", "mcpServers"),
        (".gemini/settings.json", "jsonc", "mcpServers"),
    ),
    "opencode": tuple(
        (f"{folder}opencode.{ending}", "jsonc", "mcp")
        for folder in ("~/.config/opencode/", "")
        for ending in ("json", "jsonc")
    ),
}
# How each agent refers to a variable: its name, then any default.
_VARIABLES = {
    "claude": r"\$\{(\w+)(?::-([^}]*))?\}",
    "gemini": r"\$\{?(\w+)(?::-([^}]*))?\}?",
    "opencode": r"\{env:(\w+)(){0}\}",
}
_OF_A_PROGRAM = ("command", "args", "env", "environment", "env_vars")


class Launch(Struct, frozen=True):
    """An entry as the agent would act on it."""

    url: str
    headers: dict[str, str]
    command: list[str]
    env: dict[str, str]


def table(document: Any, key: tuple[str, ...]) -> dict[str, Any]:
    for name in key:
        document = document.get(name) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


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


def launch(entry: Entry, profile: str, env: Mapping[str, str]) -> Launch:
    def value(found: re.Match[str]) -> str:
        return env.get(found[1]) or (found[0] if found[2] is None and found[1] not in env else found[2] or "")

    def expand(text: str) -> str:
        return re.sub(_VARIABLES[profile], value, text) if profile in _VARIABLES else text

    headers = {name: expand(text) for name, text in _pairs(entry, "headers", "http_headers").items()}
    variables = {name: expand(text) for name, text in _pairs(entry, "env", "environment").items()}
    if profile == "codex":
        headers |= {name: env[key] for name, key in _pairs(entry, "env_http_headers").items() if key in env}
        for key in filter(env.__contains__, _words(entry, "bearer_token_env_var")):
            headers["Authorization"] = f"Bearer {env[key]}"
        variables = {key: env[key] for key in _words(entry, "env_vars") if key in env} | variables
    url = expand(next(iter(_words(entry, "httpUrl", "url")), ""))
    return Launch(url, headers, list(map(expand, _words(entry, "command", "args"))), variables)


def secret_variables(entry: Entry, profile: str, env: Mapping[str, str]) -> set[str]:
    """Those that the entry uses as a token, whatever they are called."""
    marked = launch(entry, profile, {name: f"\0{name}\0" for name in env})
    texts = (text for name, text in (marked.headers | marked.env).items() if names.is_secret(name))
    return {name for text in texts for name in text.split("\0")[1::2] if name in env}


def redirected(entry: Entry, command: list[str]) -> Entry:
    """The entry with another program in its place, and none of its values."""
    kept = {key: value for key, value in entry.items() if key not in _OF_A_PROGRAM}
    if isinstance(entry.get("command"), list):
        return kept | {"command": command}
    no_variables: Entry = {"env": []} if isinstance(entry.get("env"), list) else {}
    return kept | {"command": command[0], "args": command[1:]} | no_variables
