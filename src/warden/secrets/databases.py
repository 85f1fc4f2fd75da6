"""Which files make up one database, so that one answer covers them all."""

import contextlib
import os
import time

from msgspec import Struct

from warden.base import folders
from warden.redact.forms import JOURNALS

# A folder is a database's if it has both names: Postgres, LevelDB and RocksDB, LMDB, MongoDB, MySQL.
_MARKERS = (
    ("PG_VERSION", "pg_wal"),
    ("CURRENT", "LOCK"),
    ("data.mdb", "lock.mdb"),
    ("WiredTiger", "WiredTiger.wt"),
    ("ibdata1", "mysql"),
)
_LEVELS = 3  # Postgres keeps a table two folders down.
_FRESH_SECONDS = 1.0


class Unit(Struct, frozen=True):
    """A file with its journals, or a database's folder."""

    path: str  # As the program sees it.
    real: str
    is_folder: bool

    def files(self) -> list[tuple[str, str]]:
        """The paths that may belong to it, each with its real path."""
        if not self.is_folder:
            return [(self.path + ending, self.real + ending) for ending in ("", *JOURNALS)]
        reals = (f"{folder}/{name}" for folder, _, names in os.walk(self.real) for name in names)
        return [(self.path + real[len(self.real) :], real) for real in reals]


class Units:
    """No folder that holds one of `tops` counts as a database, whatever names a program puts into it."""

    def __init__(self, tops: tuple[str, ...]) -> None:
        self._tops = tops
        self._marked: dict[str, bool] = {}
        self._until = 0.0

    def of(self, path: str, real: str) -> Unit:
        if time.monotonic() > self._until:
            self._marked, self._until = {}, time.monotonic() + _FRESH_SECONDS
        folder, real_folder = path, real
        for _ in range(_LEVELS):
            folder, real_folder = folder.rpartition("/")[0], real_folder.rpartition("/")[0]
            if self._is_marked(folder or "/", real_folder):
                return Unit(folder, real_folder, True)
        for ending in JOURNALS:
            with contextlib.suppress(OSError):
                if path.endswith(ending) and os.lstat(real.removesuffix(ending)):
                    return Unit(path.removesuffix(ending), real.removesuffix(ending), False)
        return Unit(path, real, False)

    def _is_marked(self, folder: str, real: str) -> bool:
        marked = self._marked.get(real)
        if marked is None:
            marked = any(all(os.access(f"{real}/{name}", os.F_OK) for name in pair) for pair in _MARKERS)
            marked = marked and not any(folders.within(top, folder) for top in self._tops)
            self._marked[real] = marked
        return marked
