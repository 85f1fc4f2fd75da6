"""What a person would miss of a private temporary folder, which ends with its sandbox."""

import contextlib
import itertools
import os
import re
from collections.abc import Container, Iterator

from warden import profiles

_MOST_ENTRIES = 20_000
_DEEPEST = 8


def find(folder: str, name: str, mount_points: Container[str] = ()) -> list[str]:
    """The files, folders and repositories at the top of `folder`, which the program knew as `name`."""
    search = _Search(mount_points)
    return [found for entry in search.entries(folder) for found in search.at_the_top(entry, name)]


class _Search:
    def __init__(self, mount_points: Container[str]) -> None:
        litter = profiles.litter()
        self._mount_points = mount_points
        self._top, self._anywhere, self._searched = (
            re.compile("|".join(patterns), re.DOTALL)
            for patterns in (litter.at_the_top, litter.anywhere, litter.searched_all_the_same)
        )
        self._marks = litter.folder_marks
        self._left = _MOST_ENTRIES

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = sorted(itertools.islice(listing, self._left), key=lambda entry: entry.name)
            self._left -= len(entries)
            return entries
        return []

    def at_the_top(self, entry: os.DirEntry[str], above: str) -> Iterator[str]:
        path = f"{above}/{entry.name}"
        is_litter = self._top.fullmatch(entry.name) and not self._searched.fullmatch(entry.name)
        # Whatever its name, a worktree at the top is no tool's litter, and neither is a clone.
        if is_litter and not (entry.is_dir(follow_symlinks=False) and _has_an_origin(entry.path)):
            return
        if self._searched.fullmatch(entry.name) and not entry.is_dir(follow_symlinks=False):
            return
        work = list(itertools.islice(self._work(entry, path, _DEEPEST), 2))
        if work:
            yield f"{path}/" if work[1:] else work[0]

    def _work(self, entry: os.DirEntry[str], path: str, depth: int) -> Iterator[str]:
        if path in self._mount_points or self._anywhere.fullmatch(entry.name):
            return
        if entry.is_file(follow_symlinks=False):
            with contextlib.suppress(OSError):
                if entry.stat(follow_symlinks=False).st_size and not _is_compiled(entry.path):
                    yield path
        elif not entry.is_dir(follow_symlinks=False) or not depth:
            return
        elif os.path.lexists(git := f"{entry.path}/.git"):
            yield f"{path} (a git {'repository' if os.path.isdir(git) else 'worktree'})"
        elif not any(os.path.lexists(f"{entry.path}/{mark}") for mark in self._marks):
            for inner in self.entries(entry.path):
                yield from self._work(inner, f"{path}/{inner.name}", depth - 1)


def _has_an_origin(folder: str) -> bool:
    return os.path.isfile(f"{folder}/.git") or os.path.isdir(f"{folder}/.git/refs/remotes")


def _is_compiled(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
