"""Paths in one change set that are one file, where the file system ignores letter case."""

import os
from collections.abc import Iterable

from warden.base.spelling import fold
from warden.base.stored_names import IGNORING_CASE, Comparisons, stored_path


def aliases(root: str, paths: Iterable[str]) -> list[list[str]]:
    """Each group of several paths that name one entry, in the order given."""
    alike: dict[str, list[str]] = {}
    for path in paths:
        alike.setdefault(fold(path), []).append(path)
    comparisons, groups = Comparisons(), []
    for spellings in alike.values():
        if len(spellings) > 1:
            folder = os.path.normpath(f"{root}/{os.path.commonpath(spellings)}")
            while not os.path.isdir(folder):
                folder = os.path.dirname(folder)
            if comparisons.of(folder) in IGNORING_CASE:
                groups.append(spellings)
    return groups


def stored(root: str, path: str) -> str:
    """A path below `root` as the folders spell it now."""
    return stored_path(f"{root}/{path}", root)[len(root) + 1 :]
