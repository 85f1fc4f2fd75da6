"""Which folder is the project."""

import os

from warden import git
from warden.base import folders
from warden.base.errors import WardenError


def find_project(folder: str) -> str:
    """The git top level, or else the folder itself. A repository of the whole home folder does not count."""
    top = git.top_level(folder)
    return folder if top is None or folders.within(folders.home(), top) else top


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise WardenError("the current folder no longer exists", "change to the project's folder") from None


def guarded_around(path: str) -> list[str]:
    """The folders at and above `path` that have been a session's project, innermost first."""
    found = []
    while path != os.path.dirname(path):
        if os.path.isdir(folders.project_state(path)):
            found.append(path)
        path = os.path.dirname(path)
    return found
