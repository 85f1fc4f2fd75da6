"""Git, for repositories that a hostile program may have shaped.

Finding a repository (`repository`) and running git (`process`) are used through this module. The other
modules each own one kind of git's data: `config`, `ignores`, `index`, `names`, `objects`, `paths`, `trees`.
"""

from warden.git.process import GitError, program, run, start
from warden.git.repository import (
    Repository,
    at,
    find,
    repository_of,
    settings,
    steering_paths,
    top_level,
    worktrees,
)

__all__ = [
    "GitError",
    "Repository",
    "at",
    "find",
    "program",
    "repository_of",
    "run",
    "settings",
    "start",
    "steering_paths",
    "top_level",
    "worktrees",
]
