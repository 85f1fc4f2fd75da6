"""Which paths in a project are files that agents, editors and shells obey. The facts are in the profiles."""

import re
from collections.abc import Iterator
from functools import cache

from warden import profiles
from warden.base.patterns import matches
from warden.base.spelling import fold
from warden.profiles import Kind as Kind

# Not protected in any agent's own folder.
_ORDINARY = r"""(?xs)
    worktrees/.* | (?:.*/)?(?:node_modules|site-packages)/.*
  | (?:.*/)?(?: \.gitignore | \.gitkeep | \.ds_store | sed\w{6} | 4913 )  # The last two: by `sed -i` and vim.
  | .*(?: \.mdc? | \.log | \.tmp(?:[.-][0-9a-f-]+)* | \.bak | \.orig | \.rej | \.sw[opx] | ~ )
"""


def _matches(text: str, pattern: str) -> bool:
    """Most patterns fail on their literal start, which spares compiling them."""
    head, star, _ = pattern.partition("*")
    return text.startswith(head) and matches(text, pattern, crossing=True) if star else text == pattern


class _Index:
    """The patterns, arranged so that an ordinary path is dismissed without matching any."""

    def __init__(self) -> None:
        self.by_name: dict[str, list[tuple[str, Kind]]] = {}  # By the pattern's first name.
        self.wild: list[tuple[str, Kind]] = []  # A file's name with a `*` in it.
        self.ordinary: dict[str, tuple[str, ...]] = {}  # By an agent's own folder.
        for tool in profiles.footprints():
            for kind in tool.project_files:
                self._add(kind)
            for folder in tool.own_folders:
                self._add(Kind((f"{folder.name}/*",), f"{folder.agent} may run or obey it", catch_all=True))
                self.ordinary[folder.name] = folder.ordinary
        self.endings = tuple({pattern.rpartition("*")[2] for pattern, _ in self.wild})

    def _add(self, kind: Kind) -> None:
        for pattern in kind.paths:
            first = pattern.partition("/")[0]
            if "*" in first:
                self.wild.append((pattern, kind))
            else:
                self.by_name.setdefault(first, []).append((pattern, kind))

    def candidates(self, parts: list[str]) -> Iterator[tuple[list[str], str, Kind]]:
        """Each pattern that starts at one of the path's names, with the rest of the path from there.

        The innermost comes first, since an agent's folder may hold whole checkouts.
        """
        for start in reversed(range(len(parts))):
            for pattern, kind in self.by_name.get(parts[start], ()):
                if not (kind.catch_all and self._is_ordinary(parts, start)):
                    yield parts[start:], pattern, kind

    def _is_ordinary(self, parts: list[str], start: int) -> bool:
        if ".git" in parts[:-1]:  # A repository that is kept there, for which git's rules hold.
            return True
        below = "/".join(parts[start + 1 :])
        return any(
            re.fullmatch(_ORDINARY, name) or any(_matches(name, p) for p in self.ordinary[parts[start]])
            for name in (below, f"{below}/")
        )


_index = cache(_Index)


@cache
def names() -> frozenset[str]:
    """The first names of all patterns: `.envrc`, `.vscode` and so on."""
    return frozenset(_index().by_name)


@cache
def filtered_names() -> frozenset[str]:
    """The first names of the files that stay off until they are trusted."""
    by_name = _index().by_name
    return frozenset(name for name in by_name if any(kind.filtered for _, kind in by_name[name]))


def _strictest(kinds: list[Kind]) -> Kind | None:
    """A filtered kind wins, or a folder named after another tool would take a file out of the filter."""
    return min(kinds, key=lambda kind: (not kind.filtered, kind.catch_all), default=None)


def kind_of(path: str) -> Kind | None:
    """The kind of protected file that a path names. Letter case is ignored, as some file systems do."""
    index, lower = _index(), fold(path)
    parts = lower.split("/")
    if index.by_name.keys().isdisjoint(parts) and not lower.endswith(index.endings):
        return None
    found = [kind for rest, pattern, kind in index.candidates(parts) if _matches("/".join(rest), pattern)]
    return _strictest(found + [kind for pattern, kind in index.wild if _matches(parts[-1], pattern)])


def kind_below(path: str) -> Kind | None:
    """A kind of file that would lie below this name, were it a link to a folder."""
    index, parts = _index(), fold(path).split("/")
    if index.by_name.keys().isdisjoint(parts):
        return None
    found = []
    for given, pattern, kind in index.candidates(parts):
        head, deep, _ = pattern.partition("/*")
        folders = head.split("/") if deep else head.split("/")[:-1]
        if (deep or len(given) <= len(folders)) and all(map(_matches, given, folders)):
            found.append(kind)
    return _strictest(found)
