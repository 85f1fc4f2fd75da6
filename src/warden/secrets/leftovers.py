"""Finds the files that a program left holding placeholders, such as a copy of `.env`."""

import os
from collections.abc import Iterable, Iterator

from warden.base import files
from warden.base.folders import outermost, under
from warden.git.paths import git_folder_of
from warden.redact.model import MAX_PARSED
from warden.redact.placeholders import holds_placeholder
from warden.secrets import bytecode


def holding_placeholders(changed: Iterable[str], trees: tuple[str, ...]) -> list[str]:
    """Among the real files at or below the `changed` paths, as far as those lie in `trees`."""
    tops = outermost(path for path in changed if not git_folder_of(path) and under(path, trees))
    return [path for top in tops for path in _search(top) if not bytecode.source_of(path)]


def _search(top: str) -> Iterator[str]:
    above, name = os.path.split(top)
    try:
        with files.folder_beneath("/", above) as folder:
            if _holds(folder, name):
                yield top
        with files.folder_beneath("/", top) as folder:  # `fwalk` itself would wait on a FIFO.
            for path, subfolders, names, inner in os.fwalk(dir_fd=folder):
                subfolders[:] = [each for each in subfolders if each != ".git"]
                yield from (f"{top}{path[1:]}/{each}" for each in names if _holds(inner, each))
    except OSError:  # It is gone, or no folder.
        return


def _holds(folder: int, name: str) -> bool:
    try:
        return holds_placeholder(files.read_at(folder, name, MAX_PARSED))
    except OSError:
        return False
