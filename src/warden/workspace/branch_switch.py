"""Lets through the changes to protected files that were settled when a git command began.

Git deletes a file before it writes the new one, and the program can pose as git. So the deletion passes at
once, and is judged a moment later by what came of it. A refusal then puts the file back.
"""

import contextlib
import os
import re
import stat
import threading
import time

from msgspec import Struct
from msgspec.structs import replace

from warden.base import files
from warden.base.errors import WardenError
from warden.consent.gate import Gate
from warden.git.objects import signature
from warden.policy.action import Action, Basis, Decision
from warden.policy.wording import short
from warden.workspace.git_forecast import is_running

PATIENCE_SECONDS = 20.0  # For git to finish.
SETTLING_SECONDS = 2.0  # For its last write to land, once it has.
WAIVED = Decision("allow", "it was settled when the git command began", Basis.PROTECTED_PATHS)
_CONFLICT_MARKER = rb"={7}|(<{7}|>{7}|\|{7}) [^\n]*"


class Expected(Struct, frozen=True):
    """What one git command may make of one file."""

    pid: int
    versions: frozenset[bytes | None] = frozenset()  # None stands for no file.
    merges: bool = False  # The user has agreed to a merge of them.
    unread: bool = False  # The user has agreed to a change that cannot be compared, such as a symlink's.

    def covers(self, data: bytes | None) -> bool:
        if self.unread or data in self.versions:
            return True
        if data is None:
            return False
        texts = [text for text in self.versions if text is not None]
        if not self.merges:
            return any(data == text.replace(b"\n", b"\r\n") for text in texts)  # By `core.autocrlf`.
        known = {line for text in texts for line in text.splitlines()}
        return all(line in known or re.fullmatch(_CONFLICT_MARKER, line) for line in data.splitlines())


class BranchSwitches:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._expected: dict[str, list[Expected]] = {}
        self._open: dict[str, tuple[threading.Thread, bytes]] = {}  # Deletions that are yet to be judged.
        self._doomed: dict[str, files.Signature] = {}  # Each file as it was when its deletion was waived.
        self._rewriters: list[int] = []
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def expect(self, path: str, expected: Expected) -> None:
        earlier = self._expected.get(path, []) if path in self._open else self._current(path)
        self._expected[path] = [*earlier, expected]

    def expect_rewrites(self, pid: int) -> None:
        """The command may replace any file with the same content."""
        self._rewriters = [*filter(is_running, self._rewriters), pid]

    def expects(self, path: str, wanted: Expected) -> bool:
        """Whether a command that is still running may do as much."""
        return any(
            each.unread
            or (not wanted.unread and each.merges >= wanted.merges and all(map(each.covers, wanted.versions)))
            for each in self._current(path)
        )

    def before(self, path: str) -> bytes | None:
        """The content of a file whose deletion is yet to be judged, unless git has duly replaced it."""
        opened = self._open.get(path)
        return opened[1] if opened and not self._is_as_expected(self._change(path, opened[1])) else None

    def waive(self, action: Action, decision: Decision) -> Decision | None:
        if action.door != "view" or decision.basis is not Basis.PROTECTED_PATHS or action.attributes:
            return None
        path = action.paths[0]
        current = self._current(path)
        if any(each.unread for each in current):
            return WAIVED
        if action.effect == "write":
            covered = action.after is not None and any(each.covers(action.after) for each in current)
            return WAIVED if covered else None
        if action.before is None:
            return None
        if not current:
            if not (pid := next(filter(is_running, self._rewriters), 0)):
                return None
            self.expect(path, Expected(pid, frozenset({self.before(path) or action.before})))
        status = os.lstat(path)
        with self._lock:
            self._doomed[path] = files.signature(status)
            if path not in self._open:
                self._begin(path, action.before, stat.S_IMODE(status.st_mode))
        return WAIVED

    def close(self) -> None:
        self._closing.set()
        while True:
            with self._lock:
                threads = [thread for thread, _ in self._open.values()]
            if not threads:
                return
            threads[0].join()

    def _current(self, path: str) -> list[Expected]:
        return [each for each in self._expected.get(path, ()) if is_running(each.pid)]

    def _is_as_expected(self, change: Action) -> bool:
        return any(each.covers(change.after) for each in self._expected[change.paths[0]])

    def _begin(self, path: str, before: bytes, mode: int) -> None:
        thread = threading.Thread(target=self._follow_up, args=(path, before, mode))
        self._open[path] = thread, before
        thread.start()

    def _follow_up(self, path: str, before: bytes, mode: int) -> None:
        doomed = self._doomed[path]
        try:
            self._judge(path, before, mode)
        finally:
            with self._lock:
                del self._open[path]
                if doomed != self._doomed[path]:  # It was deleted again, perhaps after the last look.
                    self._begin(path, before, mode)

    def _judge(self, path: str, before: bytes, mode: int) -> None:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while time.monotonic() < deadline and not self._closing.wait(0.05):
                if self._current(path) or signature(path) == self._doomed[path]:
                    continue
                if self._is_as_expected(self._change(path, before)):
                    return
                deadline = min(deadline, time.monotonic() + SETTLING_SECONDS)
            change = self._change(path, before)
            if self._is_as_expected(change) or self._is_harmless_edit(change):
                return
            if self._gate.settle(change).verdict != "allow":
                self._put_back(path, before, mode)
        except (OSError, WardenError):
            self._put_back(path, before, mode)

    def _is_harmless_edit(self, change: Action) -> bool:
        """Whether the program has merely edited what git wrote, in a way that needs no consent."""
        versions = {data for each in self._expected[change.paths[0]] for data in each.versions}
        return any(self._gate.decide(replace(change, before=data)).verdict == "allow" for data in versions)

    def _change(self, path: str, before: bytes) -> Action:
        after = None
        with contextlib.suppress(FileNotFoundError):
            after = files.read_beneath("/", path[1:], 16 << 20)
        # As a write, so that it is not waived again.
        return Action("view", "write", (path,), before=before, after=after)

    def _put_back(self, path: str, before: bytes, mode: int) -> None:
        shown = short(path, self._gate.context)
        try:
            with files.folder_beneath("/", os.path.dirname(path), create=True) as folder:
                files.replace_at(folder, os.path.basename(path), before, mode)
        except OSError as error:
            message = f"{shown} was removed without your consent, and cannot be put back: {error.strerror}"
            self._gate.note("protected", message=message, hint="`warden undo` or git can restore it")
        else:
            self._gate.note("protected", message=f"put back {shown}, which was removed without your consent")
