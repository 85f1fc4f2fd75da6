"""Selectors name fields: a JSON Pointer, a dotted path or a variable's name. `*` and `**` are wildcards."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

Path = tuple[str, ...]


def _segments(selector: str) -> Path:
    if not selector or selector.startswith("/"):
        return tuple(part.replace("~1", "/").replace("~0", "~") for part in selector.split("/")[1:])
    parts = re.findall(r""""([^"]*)"|'([^']*)'|([^.\[\]]+)""", selector.removeprefix("$."))
    return tuple("".join(part) for part in parts)


def starts(path: Path, pattern: Path) -> bool:
    """Whether `path` is, or lies below, what `pattern` matches."""
    if not pattern:
        return True
    if pattern[0] == "**":
        if len(pattern) == 2 and "*" not in pattern[1]:
            return pattern[1] in path
        return any(starts(path[skip:], pattern[1:]) for skip in range(len(path) + 1))
    if not path or not (path[0] == pattern[0] or ("*" in pattern[0] and fnmatchcase(path[0], pattern[0]))):
        return False
    return starts(path[1:], pattern[1:])


class Selection:
    """The fields that some selectors name. A selector of a table or array names all that it holds."""

    def __init__(self, selectors: Iterable[str]) -> None:
        self._literal = set(selectors)  # A key may hold dots itself, as in .npmrc.
        self._exact = {_segments(selector) for selector in self._literal}
        self._wild = [path for path in self._exact if any("*" in part for part in path)]

    def __contains__(self, path: Path) -> bool:
        if not self._literal:
            return False
        return (
            ".".join(path) in self._literal
            or any(path[:length] in self._exact for length in range(len(path) + 1))
            or any(starts(path, pattern) for pattern in self._wild)
        )


@lru_cache(maxsize=256)
def selection(selectors: tuple[str, ...]) -> Selection:
    return Selection(selectors)


def spell(path: Path) -> str:
    """The selector of one field."""
    if len(path) == 1 and path[0]:
        return path[0]
    return "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in path)
