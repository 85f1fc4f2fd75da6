"""An agent's settings below /etc as the sandbox shows them: the machine's own, with Warden's hooks added."""

import os

from warden.base import files, folders
from warden.sandbox.description import Mount


class ManagedSettings:
    """`private` is the session's own folder, and the real path P is found, masked, at `mirror + P`."""

    def __init__(self, private: str, mirror: str) -> None:
        self._private = private
        self._mirror = mirror

    def has(self, folder: str) -> bool:
        return os.path.isdir(self._copy(folder)) or os.path.isdir(self._mirror + folder)

    def has_file(self, path: str) -> bool:
        """Whether the machine has one of its own there."""
        return os.path.lexists(self._mirror + path)

    def add(self, folder: str, name: str, data: bytes) -> Mount:
        """One read-only folder: the program could rename a folder that merely held a mounted file."""
        copy = self._copy(folder)
        if not os.path.isdir(copy) and os.path.isdir(self._mirror + folder):
            import shutil

            shutil.copytree(self._mirror + folder, copy, symlinks=True, copy_function=shutil.copyfile)
        folders.private(os.path.dirname(f"{copy}/{name}"))
        files.replace(f"{copy}/{name}", data)
        return Mount("read", copy, folder)

    def _copy(self, folder: str) -> str:
        return f"{self._private}/managed-{os.path.basename(folder)}"
