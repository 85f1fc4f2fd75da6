"""The view's guard that meets each git command at its index, and has `GitConsent` settle it."""

import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from warden import git
from warden.base.errors import WardenError
from warden.fuse.hooks import Use
from warden.git.paths import is_below_git_folder
from warden.policy.action import Action, Decision
from warden.trust.versions import OwnVersions
from warden.workspace.project import GuardedProject

if TYPE_CHECKING:
    from warden.workspace.branch_switch import BranchSwitches


class GitCommands:
    """It loads nothing until git checks files out, which most sessions never do."""

    def __init__(
        self, project: GuardedProject, own: OwnVersions, decide: Callable[[Action], Decision]
    ) -> None:
        self._project, self._own, self._decide = project, own, decide
        self._lock = threading.Lock()
        self._settled: dict[tuple[int, str], WardenError | None] = {}  # By process and git folder.

    def claims(self, use: Use) -> bool:
        if use.verb not in ("open", "create") or not use.path.endswith(("/index", "/index.lock")):
            return False
        from warden.workspace.git_forecast import command_of

        return is_below_git_folder(use.path) and command_of(use.pid) is not None

    def admit(self, use: Use) -> None:
        from warden.workspace.git_consent import GitConsent
        from warden.workspace.git_forecast import command_of, is_running

        folder = os.path.dirname(use.path)
        with self._lock:
            self._settled = {key: refusal for key, refusal in self._settled.items() if is_running(key[0])}
            if (use.pid, folder) not in self._settled and (command := command_of(use.pid)):
                consent = GitConsent(self._project, self._decide, self._own, self._switches)
                try:
                    consent.settle(git.repository_of(folder), command, use.pid)
                    self._settled[use.pid, folder] = None
                except WardenError as error:
                    self._settled[use.pid, folder] = error
            if refusal := self._settled.get((use.pid, folder)):
                raise refusal

    def waive(self, action: Action, decision: Decision) -> Decision | None:
        return self._switches.waive(action, decision) if self._settled else None

    def close(self) -> None:
        if self._settled:
            self._switches.close()

    @functools.cached_property
    def _switches(self) -> "BranchSwitches":
        from warden.workspace.branch_switch import BranchSwitches

        return BranchSwitches(self._project.gate)
