"""Whether a file is just as it was committed. A vendor's key in such a file is most likely a fixture."""

import os

from warden import git
from warden.git import GitError, names, objects
from warden.history.search import is_uncommitted


class Committed:
    """Ids are compared, never contents: to name a hidden key's blob, a program would have to know the key."""

    def __init__(self) -> None:
        self._trees: dict[str, tuple[object, dict[bytes, bytes]]] = {}

    def holds(self, path: str, data: bytes) -> bool:
        repository = git.find(os.path.dirname(path))
        if repository is None:
            return False
        try:
            name = os.fsencode(os.path.relpath(path, repository.top))
            id = self._blobs(repository).get(name, b"").decode()
            # The index gives away the id of a staged file, which the program could then commit.
            return id == objects.id_of("blob", data, id) and not is_uncommitted(id)
        except GitError:
            return False

    def _blobs(self, repository: git.Repository) -> dict[bytes, bytes]:
        state = names.head_state(repository)
        if repository.top not in self._trees or self._trees[repository.top][0] != state:
            listing = git.run(repository, "ls-tree", "-rz", "HEAD", ok=(0, 128), timeout=20)
            rows = (row.partition(b"\t") for row in listing.split(b"\0")[:-1])
            self._trees[repository.top] = state, {path: facts.split()[2] for facts, _, path in rows}
        return self._trees[repository.top][1]
