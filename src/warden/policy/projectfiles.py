"""The files in a project that agents, editors and shells obey. The facts are in profiles/project_files."""

import os
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal

import msgspec

FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "profiles", "project_files")


class Kind(msgspec.Struct, frozen=True, forbid_unknown_fields=True, eq=False):
    """One sort of file. A key is written `a/*/b`, with `[]` for the items of a list. A value is a list of
    choices, a number (at most that), a mapping of values, or one of text, flag, version, relative and any.
    Every key and value that is not listed loosens."""

    paths: tuple[str, ...]  # In lower case, below any folder. `*` crosses `/`.
    why: str
    format: Literal["code", "json", "jsonc", "toml", "markdown", "starlark", "policy"] = "code"
    filtered: bool = False  # Until it is trusted, the view shows only what restricts.
    ordered: bool = False  # The order of its rules matters.
    neutral: dict[str, Any] = {}
    restricts: dict[str, Any] = {}
    asks: dict[str, Any] = {}  # Restricts, unless it could outrank a deny in `user_files`.
    user_files: tuple[str, ...] = ()
    guards: tuple[str, ...] = ()  # Code that may be a guard: adding it loosens, and so does removing it.
    grants: tuple[str, ...] = ()  # Permissions, which name no script.
    each: tuple[str, ...] = ()  # Other keys that are trusted one by one.
    never: tuple[str, ...] = ()  # Dropped even after trust, unless the value restricts.
    taints: tuple[str, ...] = ()  # Text that makes any value active.


@cache
def kinds() -> tuple[Kind, ...]:
    found: list[Kind] = []
    for name in sorted(os.listdir(FOLDER)):
        with open(os.path.join(FOLDER, name), "rb") as file:
            found += (msgspec.convert(kind, Kind) for kind in msgspec.json.decode(file.read()))
    return tuple(found)


@cache
def _index() -> tuple[dict[str, list[tuple[str, Kind]]], tuple[str, ...]]:
    """The patterns by their first name, and the endings of those that start with `*`."""
    by_name: dict[str, list[tuple[str, Kind]]] = {}
    for kind in kinds():
        for pattern in kind.paths:
            first = "*" if pattern.startswith("*") else pattern.partition("/")[0]
            by_name.setdefault(first, []).append((pattern, kind))
    return by_name, tuple(pattern[1:] for pattern, _ in by_name.get("*", ()))


@cache
def names() -> frozenset[str]:
    """The first names of all patterns: `.claude`, `.envrc` and so on."""
    return frozenset(_index()[0]) - {"*"}


@cache
def filtered_names() -> frozenset[str]:
    return frozenset(path.partition("/")[0] for kind in kinds() if kind.filtered for path in kind.paths)


def kind_of(path: str) -> Kind | None:
    """Letter case is ignored, as some file systems do."""
    by_name, endings = _index()
    lower = path.lower()
    parts = lower.split("/")
    if by_name.keys().isdisjoint(parts) and not lower.endswith(endings):
        return None
    for start in reversed(
        range(len(parts))
    ):  # The innermost, since `.claude/worktrees` holds whole checkouts.
        for pattern, kind in by_name.get(parts[start], ()):
            if fnmatchcase("/".join(parts[start:]), pattern):
                return kind
    return next((kind for pattern, kind in by_name["*"] if fnmatchcase(parts[-1], pattern)), None)


def kind_below(path: str) -> Kind | None:
    """A kind of file that would lie below this name, were it a link to a folder."""
    by_name = _index()[0]
    parts = path.lower().split("/")
    if by_name.keys().isdisjoint(parts):
        return None
    for start in reversed(range(len(parts))):
        for pattern, kind in by_name.get(parts[start], ()):
            head, deep, _ = pattern.partition("/*")
            folders = head.split("/") if deep else head.split("/")[:-1]
            given = parts[start:]
            if (deep or len(given) <= len(folders)) and all(map(fnmatchcase, given, folders)):
                return kind
    return None
