"""What the user has trusted: digests of settings and the scripts they name, kept outside the project."""

import os
from collections.abc import Iterable

from msgspec import Struct

from warden import git
from warden.base import folders, state

GRANTED = "folder"  # Among the digests once the folder itself is trusted, not just an approved change.


class Record(Struct):
    version: int = 1
    folder: str = ""
    trusted: list[str] = []
    declined: list[str] = []  # What the person was offered at a start, and turned down.


def places(project: str) -> tuple[str, str]:
    """The checkout that holds the project, and the one whose record it uses: for a worktree, the main."""
    repository = git.find(project)
    if repository is None or folders.within(folders.home(), repository.top):
        return project, project
    return repository.top, repository.main


def _folder() -> str:
    return os.path.join(folders.state(), "trust")


def _path(folder: str) -> str:
    return os.path.join(_folder(), os.path.basename(folders.project_state(folder)) + ".json")


def read(folder: str) -> Record:
    record = state.read(_path(folder), Record)
    return record if record.folder == folder else Record(folder=folder)


def add(folder: str, trusted: Iterable[str] = (), declined: Iterable[str] = ()) -> None:
    with state.editing(_path(folder), Record) as record:
        record.folder = folder
        record.trusted = sorted({*record.trusted, *trusted})
        record.declined = sorted({*record.declined, *declined})


def revoke(folder: str) -> bool:
    try:
        os.unlink(_path(folder))
    except FileNotFoundError:
        return False
    return True


def every() -> list[Record]:
    names = sorted(os.listdir(_folder())) if os.path.isdir(_folder()) else []
    found = (state.read(os.path.join(_folder(), name), Record) for name in names if name.endswith(".json"))
    return [record for record in found if record.trusted]
