"""Keeps a withheld file from a name under which it would be shown."""

import os

from warden.base.folders import tilde
from warden.fuse.hooks import Use
from warden.redact.forms import is_git_object
from warden.redact.model import Refused
from warden.secrets.binaries import Binaries
from warden.secrets.databases import Unit
from warden.secrets.vault import Vault


class MoveGuard:
    def __init__(self, binaries: Binaries, vault: Vault) -> None:
        self._binaries = binaries
        self._vault = vault

    def claims(self, use: Use) -> bool:
        if use.verb != "arrive":
            return False
        return (
            self._opens_up(use.source, use.path)
            or self._opens_up(f"{use.source}/_", f"{use.path}/_")
            or ("/objects/" in f"{use.path}/" and os.path.isdir(use.source))
        )

    def _opens_up(self, old: str, new: str) -> bool:
        redactor = self._vault.redactor
        shows = (redactor.exempt, redactor.is_installed, self._vault.is_special, is_git_object)
        if any(rule(new) and not rule(old) for rule in shows):
            return True
        return "/git-crypt/" in old or self._binaries.allows_near(new)

    def admit(self, use: Use) -> None:
        binaries = self._binaries
        for old, _ in Unit(use.source, use.source, True).files() or [(use.source, use.source)]:
            new = use.path + old[len(use.source) :]
            is_risky = self._opens_up(old, new) and not binaries.is_allowed(binaries.units.of(old, old))
            if is_risky and (holding := binaries.search_at(old, old)):
                raise Refused(
                    f"moving {tilde(old)} to {tilde(new)} would show it, and {holding}",
                    "move it outside Warden",
                )
