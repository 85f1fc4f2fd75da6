"""The entries of a commit or a tree, as `git ls-tree` lists them."""

import re

from msgspec import Struct

from warden import git
from warden.git import Repository


class TreeEntry(Struct, frozen=True, gc=False):
    mode: bytes
    id: str
    path: bytes

    @property
    def is_regular(self) -> bool:
        return self.mode.startswith(b"100")


def entries(
    repository: Repository, name: str, *, folders: bool = False, partly: bool = False, timeout: float = 600
) -> list[TreeEntry]:
    """All that is below the commit or tree `name`, which is nothing if there is no such object.

    With `partly`, a tree that has lost some of its subtrees gives what is left, where it would be an error.
    """
    command = ("ls-tree", "-rtz" if folders else "-rz", "--full-tree", name)
    listing = git.run(repository, *command, ok=(0, 1, 128) if partly else (0, 128), timeout=timeout)
    rows = re.findall(rb"(\d+) \w+ (\w+)\t([^\0]*)\0", listing)
    return [TreeEntry(mode, id.decode(), path) for mode, id, path in rows]
