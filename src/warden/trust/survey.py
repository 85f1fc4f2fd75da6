"""Finds the protected files of a project: a few fixed names at a start, the whole tree for `warden trust`."""

import os
from collections.abc import Iterator

from warden.base import files
from warden.base.folders import within
from warden.policy import projectfiles

LARGEST = 16 << 20
_SKIPPED = frozenset({".git", "node_modules", ".venv", "__pycache__"})


def around(project: str, cwd: str, home: str) -> Iterator[str]:
    """Where an agent that starts in `cwd` looks: there, and in each visible folder above."""
    yield from _unfiltered_links(project)
    folder = cwd
    while within(folder, project) or within(folder, home):
        for name in sorted(projectfiles.filtered_names()):
            if not (folder == home and name.startswith(".")):  # Those are the user's own.
                yield from _tree(os.path.join(folder, name))
        if folder == "/":
            return
        folder = os.path.dirname(folder)


def _unfiltered_links(project: str) -> Iterator[str]:
    """Links among the files that are protected but not filtered. Their targets need protecting too."""
    unfiltered = projectfiles.names() - projectfiles.filtered_names()
    for entry in _entries(project):
        if entry.name.lower() in unfiltered:
            yield from _links(entry, depth=2)
        elif entry.is_symlink() and (kind := projectfiles.kind_of(entry.name)) and not kind.filtered:
            yield entry.path


def _links(entry: os.DirEntry[str], depth: int) -> Iterator[str]:
    if entry.is_symlink():
        yield entry.path
    elif depth and entry.is_dir() and entry.name not in _SKIPPED:
        for inner in _entries(entry.path):
            yield from _links(inner, depth - 1)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def throughout(project: str) -> Iterator[str]:
    """Every protected file and link, but for those of a nested repository, which has its own record."""
    for path in below(project, nested_repositories=False):
        name = path[len(project) :]
        if projectfiles.kind_of(name) or (projectfiles.kind_below(name) and os.path.islink(path)):
            yield path


def _tree(path: str) -> Iterator[str]:
    if os.path.isdir(path) and not os.path.islink(path):
        yield from below(path)
    elif os.path.lexists(path):
        yield path


def below(folder: str, nested_repositories: bool = True) -> Iterator[str]:
    """The files and links in a tree. No link is followed."""
    waiting = [folder]
    while waiting:
        current = waiting.pop()
        entries = _entries(current)
        nested = current != folder and any(entry.name == ".git" for entry in entries)
        if nested and (not nested_repositories or "/worktrees/" in current[len(folder) :]):
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif entry.name not in _SKIPPED:
                waiting.append(entry.path)


def read(path: str) -> bytes:
    """A file's content. Empty if it is missing, special or too large, when the view shows none either."""
    try:
        return files.read_beneath(*os.path.split(os.path.realpath(path)), LARGEST)
    except OSError:
        return b""
