"""What git knows of the files in a session's work trees, for the vault to ask."""

import functools
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from warden.history.committed import Committed


class Watcher(Protocol):
    def suspect(self, path: str) -> None: ...

    def versions(self, path: str, text: bytes) -> list[bytes]: ...

    def relocated(self, path: str, text: bytes) -> bytes | None: ...


class WorkTrees:
    def __init__(self) -> None:
        self._watchers: tuple[Watcher, ...] = ()

    def add(self, watcher: Watcher) -> None:
        self._watchers += (watcher,)

    def is_committed(self, path: str, data: bytes) -> bool:
        return self._committed.holds(path, data)

    def suspect(self, path: str) -> None:
        for watcher in self._watchers:
            watcher.suspect(path)

    def versions(self, path: str, text: bytes) -> list[bytes]:
        return [version for watcher in self._watchers for version in watcher.versions(path, text)]

    def relocated(self, path: str, text: bytes) -> bytes | None:
        return self._watchers[0].relocated(path, text) if self._watchers else None

    @functools.cached_property
    def _committed(self) -> "Committed":
        from warden.history.committed import Committed

        return Committed()
