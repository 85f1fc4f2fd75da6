"""What git knows of the files in a session's work trees, for the vault to ask."""

from typing import Protocol

from warden.base import folders
from warden.git import Repository
from warden.git.paths import is_below_git_folder


class WorkTree(Protocol):
    """A checkout in which the program has run git."""

    @property
    def repository(self) -> Repository: ...

    def suspect(self, path: str) -> None: ...

    def versions(self, path: str, text: bytes) -> list[bytes]: ...

    def versions_elsewhere(self, path: str, text: bytes) -> list[tuple[str, bytes]]: ...


class WorkTrees:
    """The vault's `GitVersions`. The view adds each checkout when the program first runs git in it."""

    def __init__(self) -> None:
        self._trees: tuple[WorkTree, ...] = ()

    def add(self, tree: WorkTree) -> None:
        self._trees += (tree,)

    def suspect(self, path: str) -> None:
        if self._trees and not is_below_git_folder(path):
            for tree in self._holding(path):
                tree.suspect(path)

    def versions(self, path: str, text: bytes) -> list[bytes]:
        return [version for tree in self._holding(path) for version in tree.versions(path, text)]

    def versions_elsewhere(self, path: str, text: bytes) -> list[tuple[str, bytes]]:
        return [found for tree in self._holding(path) for found in tree.versions_elsewhere(path, text)]

    def _holding(self, path: str) -> list[WorkTree]:
        return [tree for tree in self._trees if folders.within(path, tree.repository.top)]
