"""Keeps placeholders out of the user's real login, where `codex login --with-api-key` would save one."""

import os
from collections.abc import Sequence

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.fuse.hooks import Use
from warden.redact.placeholders import holds_placeholder

LARGEST = 1 << 20


class LoginGuard:
    """Agents save a login by renaming a new file over it."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._paths = {pattern.rstrip("*") for pattern in patterns}

    def claims(self, use: Use) -> bool:
        return use.verb == "arrive" and self.is_real_login(use.path, use.real)

    def is_real_login(self, path: str, real: str) -> bool:
        return path in self._paths and not folders.within(real, folders.state())

    def admit(self, use: Use) -> None:
        require_no_placeholder(use.path, files.read_beneath(*os.path.split(use.source), LARGEST))


def require_no_placeholder(path: str, data: bytes) -> None:
    if holds_placeholder(data):
        raise WardenError(
            f"kept {folders.tilde(path)}: a placeholder would have replaced your login",
            "to log in with that key, do so outside Warden",
        )
