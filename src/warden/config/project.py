"""Which folder is the project."""

import os

from warden import git
from warden.base import folders
from warden.base.errors import WardenError
from warden.base.patterns import PathPattern
from warden.base.stored_names import ignoring_case, stored_path
from warden.policy.policies import Policies


def find_project(folder: str) -> str:
    """The git top level, or else the folder itself. A repository of the whole home folder does not count."""
    top = git.top_level(folder)
    top = top and stored_path(top)
    return top if top and not folders.within(folders.home(), top) else stored_path(folder)


def current_folder() -> str:
    try:
        return stored_path(os.getcwd())
    except FileNotFoundError:
        raise WardenError("the current folder no longer exists", "change to the project's folder") from None


def caseless_trees(policies: Policies, home: str) -> tuple[str, ...]:
    """The trees in which letter case does not count, of those that the policies' paths can mean."""
    granted, redaction = policies.merged.filesystem, policies.merged.agent.redaction
    written = [*granted.deny, *(file.path for file in redaction.files)]
    written += (path for source in policies.sources for rule in source.document.rules for path in rule.paths)
    starts = (PathPattern(path, policies.workspace, home, crossing=True).start for path in written)
    return ignoring_case((policies.workspace, home, *granted.read, *granted.write, *starts))
