"""Which paths in a project are files that agents, editors and shells obey. The facts are in the profiles."""

from fnmatch import fnmatchcase
from functools import cache

from warden import profiles
from warden.profiles import Kind as Kind


def kinds() -> list[Kind]:
    return [kind for tool in profiles.footprints() for kind in tool.project_files]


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
