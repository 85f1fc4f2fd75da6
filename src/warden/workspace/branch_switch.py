"""Lets git replace a trusted file unasked, as on a branch switch.

Git deletes a file before it writes the new one, and the program can pose as git. So the deletion passes at
once, and is judged a moment later by what came of it. A refusal then puts the file back.
"""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Callable

from warden import git
from warden.base import files
from warden.base.errors import WardenError
from warden.base.folders import within
from warden.consent.gate import Gate
from warden.policy import protected
from warden.policy.action import Action, Basis, Decision
from warden.policy.wording import short

PATIENCE_SECONDS = 20.0  # For git to finish.
SETTLING_SECONDS = 2.0  # For HEAD to move, once it has.
WAIVED = Decision("allow", "git is replacing trusted content", Basis.PROTECTED_PATHS)


class BranchSwitches:
    def __init__(self, gate: Gate, repository: git.Repository, real: Callable[[str], str]) -> None:
        """`real` gives the place from which the view serves a path."""
        self._gate, self._repository, self._real = gate, repository, real
        self._started = time.time()
        self._open: dict[str, threading.Thread] = {}
        self._closing = threading.Event()

    def waive(self, action: Action, decision: Decision) -> Decision | None:
        if action.door != "view" or action.effect != "delete" or decision.basis is not Basis.PROTECTED_PATHS:
            return None
        from warden.policy.settings import content_digest

        context, path = self._gate.context, action.paths[0]
        name = protected.name_in_record(
            protected.identify(path, context.project, context.links)[0], context.checkout
        )
        known = action.before is not None and content_digest(name, action.before) in context.trusted
        if not (known and within(path, self._repository.top) and self._git_is_writing()):
            return None
        if path not in self._open:
            mode = stat.S_IMODE(os.lstat(path).st_mode)
            self._open[path] = threading.Thread(target=self._follow_up, args=(path, action.before, mode))
            self._open[path].start()
        return WAIVED

    def close(self) -> None:
        self._closing.set()
        for thread in list(self._open.values()):
            thread.join()

    def _git_is_writing(self) -> bool:
        return os.path.lexists(self._real(f"{self._repository.folder}/index.lock"))

    def _follow_up(self, path: str, before: bytes, mode: int) -> None:
        name = path[len(self._repository.top) + 1 :]
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while self._git_is_writing() and time.monotonic() < deadline and not self._closing.wait(0.05):
                pass
            deadline = time.monotonic() + SETTLING_SECONDS
            while self._gate.decide(change := self._change(path, name, before)).verdict != "allow":
                # Noted first: git may move HEAD, and the session end, while the commit is being looked at.
                last_try = time.monotonic() > deadline or self._closing.is_set()
                if change.after is None and self._older_commit_lacks(name):
                    return
                if last_try:
                    if self._gate.settle(change).verdict != "allow":
                        self._put_back(path, name, before, mode)
                    return
                self._closing.wait(0.2)
        except (OSError, WardenError):
            self._put_back(path, name, before, mode)
        finally:
            del self._open[path]

    def _change(self, path: str, name: str, before: bytes) -> Action:
        after = None
        with contextlib.suppress(FileNotFoundError):
            after = files.read_beneath(self._repository.top, name, 16 << 20)
        # As a write, so that it is not waived again.
        return Action("view", "write", (path,), before=before, after=after)

    def _older_commit_lacks(self, name: str) -> bool:
        """Whether HEAD is from before this session, and has no such file. No program can set a ctime."""
        repository = self._repository
        commit = git.run(repository, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)).decode().strip()
        if not commit or git.run(repository, "ls-tree", commit, "--", name):
            return False
        objects = f"{repository.common}/objects"
        loose = f"{objects}/{commit[:2]}/{commit[2:]}"
        holders = [loose] if os.path.exists(loose) else [f"{objects}/pack", f"{objects}/info"]
        return all(os.stat(holder).st_ctime < self._started for holder in holders)

    def _put_back(self, path: str, name: str, before: bytes, mode: int) -> None:
        shown = short(path, self._gate.context)
        try:
            with files.folder_beneath(self._repository.top, os.path.dirname(name), create=True) as folder:
                files.replace_at(folder, os.path.basename(name), before, mode)
        except OSError as error:
            message = f"{shown} was removed without your consent, and cannot be put back: {error.strerror}"
            self._gate.note("protected", message=message, hint="`warden undo` or git can restore it")
        else:
            self._gate.note("protected", message=f"put back {shown}, which was removed without your consent")
