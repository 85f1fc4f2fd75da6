"""Path patterns. As in fnmatch, `*` also crosses `/`; `**/` may be empty; a folder covers all below it."""

import os
import re
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache

MAX_DOUBLE_STARS = 4


def check(pattern: str) -> None:
    if not pattern.strip() or "\0" in pattern or len(pattern) > 4096:
        raise ValueError("a path is empty, too long or holds a NUL")
    if pattern.count("**/") > MAX_DOUBLE_STARS:
        raise ValueError(f"a path may hold `**/` at most {MAX_DOUBLE_STARS} times")


def escape(path: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def _spellings(pattern: str) -> list[str]:
    head, stars, tail = pattern.partition("**/")
    if not stars:
        return [head]
    return [head + middle + rest for rest in _spellings(tail) for middle in ("", "*/")]


@lru_cache(maxsize=512)
def matcher(patterns: tuple[str, ...], workspace: str, home: str) -> Callable[[str], bool]:
    """A test of absolute paths. A pattern is absolute, starts with `~/`, or is below the workspace."""
    if not patterns:
        return lambda path: False
    expressions = []
    for pattern in patterns:
        base, rest = (home, pattern[2:]) if f"{pattern}/".startswith("~/") else (workspace, pattern)
        for spelling in _spellings(rest.removesuffix("/**")):
            # The folder is tried both ways, since `[id]` is a common name as well as a set of letters.
            for form in {spelling, spelling.replace("[", "[[]")}:
                whole = os.path.normpath(os.path.join(escape(base), form))
                expressions.append(translate(whole.rstrip("/") + "/*"))
    match = re.compile("|".join(expressions)).match
    return lambda path: match(path + "/") is not None


@lru_cache(maxsize=512)
def _prefixes(trees: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(tree.rstrip("/") + "/" for tree in trees)


def under(path: str, trees: tuple[str, ...]) -> bool:
    """Whether the path is one of the trees or lies in one."""
    return bool(trees) and (path + "/").startswith(_prefixes(trees))
