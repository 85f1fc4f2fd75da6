"""A policy's path patterns: `*` also crosses `/`, and a folder covers all below it."""

from collections.abc import Callable
from functools import lru_cache

from warden.base.patterns import PathPattern, escape

__all__ = ["check", "escape", "matcher"]

MAX_DOUBLE_STARS = 4


def check(pattern: str) -> None:
    if not pattern.strip() or "\0" in pattern or len(pattern) > 4096:
        raise ValueError("a path is empty, too long or holds a NUL")
    if pattern.count("**/") > MAX_DOUBLE_STARS:
        raise ValueError(f"a path may hold `**/` at most {MAX_DOUBLE_STARS} times")


@lru_cache(maxsize=512)
def matcher(
    patterns: tuple[str, ...], workspace: str, home: str, caseless: tuple[str, ...] = ()
) -> Callable[[str], bool]:
    """A test of absolute paths. A pattern is absolute, starts with `~/`, or is below the workspace.

    Below the folders in `caseless`, letter case does not count.
    """
    compiled = [
        PathPattern(pattern, workspace, home, crossing=True, below=True, caseless=caseless)
        for pattern in patterns
    ]
    trees = tuple(pattern.start.rstrip("/") + "/" for pattern in compiled if not pattern.rest)
    wild = [pattern.matches for pattern in compiled if pattern.rest or caseless]

    def matches(path: str) -> bool:
        for test in wild:
            if test(path):
                return True
        return (path + "/").startswith(trees)

    return matches
