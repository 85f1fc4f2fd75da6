"""Whether a file is just as it was committed. A vendor's key in such a file is most likely a fixture."""

import os

from warden import git
from warden.git import GitError, names, objects, trees
from warden.history.search import is_uncommitted


class Committed:
    """Ids are compared, never contents: to name a hidden key's blob, a program would have to know the key."""

    def __init__(self) -> None:
        self._trees: dict[str, tuple[object, dict[bytes, str]]] = {}

    def holds(self, path: str, data: bytes) -> bool:
        repository = git.find(os.path.dirname(path))
        if repository is None:
            return False
        try:
            name = os.fsencode(os.path.relpath(path, repository.top))
            id = self._blobs(repository).get(name, "")
            # The index gives away the id of a staged file, which the program could then commit.
            return id == objects.id_of("blob", data, id) and not is_uncommitted(id)
        except GitError:
            return False

    def _blobs(self, repository: git.Repository) -> dict[bytes, str]:
        state = names.head_state(repository)
        if repository.top not in self._trees or self._trees[repository.top][0] != state:
            entries = trees.entries(repository, "HEAD", timeout=20)
            self._trees[repository.top] = state, {entry.path: entry.id for entry in entries}
        return self._trees[repository.top][1]
