"""The private copies of files that have lost a hidden value."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator

from warden.base import files, folders

_NEWEST = 8  # The copies kept of a file that is overwritten again and again, beside the oldest.


class SavedCopies:
    """Iterates over the path and the copy of each file that this session has saved."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._listed: dict[tuple[str, str], None] = {}

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(list(self._listed))

    def _start(self, path: str) -> tuple[str, str]:
        """The folder, and how the name of each copy of a path starts."""
        from hashlib import blake2s

        folder = folders.private(os.path.join(folders.project_state(self._project), "saved"))
        tag = blake2s(os.fsencode(path), digest_size=4).hexdigest()
        return folder, f"{os.path.basename(path).lstrip('.')[:50]}.{tag}-"

    def add(self, path: str, pieces: Iterable[bytes], version: bytes) -> str:
        """Gives the copy's path. `version` is the content, or something else that differs when that does."""
        from hashlib import blake2s

        folder, start = self._start(path)
        name = start + blake2s(version, digest_size=6).hexdigest()
        entry = path, f"{folder}/{name}"
        if entry not in self._listed:
            now = time.time_ns()  # Finer than the clock that stamps files, so that copies keep their order.
            with (
                files.folder_beneath(folder, "") as above,
                files.replacing_at(above, name, 0o600, (now, now)) as file,
            ):
                file.writelines(pieces)
            self._listed[entry] = None
        return entry[1]

    def unlist(self, path: str, copy: str) -> None:
        """Keep a copy, but tell nobody: nothing was lost."""
        self._listed.pop((path, copy), None)

    def withdraw(self, path: str, copy: str) -> None:
        """Delete a copy that is no longer needed."""
        self._listed.pop((path, copy), None)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(copy)

    def thin_out(self, path: str) -> None:
        """Keep the oldest and the newest copies of a path, from whichever sessions."""
        folder, start = self._start(path)
        copies = [f"{folder}/{name}" for name in os.listdir(folder) if name.startswith(start)]
        with contextlib.suppress(FileNotFoundError):  # Another session is doing the same.
            for copy in sorted(copies, key=os.path.getmtime)[1:-_NEWEST]:
                self.withdraw(path, copy)
