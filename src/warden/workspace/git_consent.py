"""Settles all that a git command will do to protected files, before it has changed anything.

Git carries on when it cannot write a file, and so leaves a switch half made. It does stop when it cannot open
its index, which is therefore where a command is asked about and refused.
"""

import os
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from warden.base import files
from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.consent.gate import Gate
from warden.git import GitError, Repository, objects
from warden.policy import protected, settings
from warden.policy.action import Action, Basis, Decision
from warden.policy.wording import short
from warden.redact.model import MAX_PARSED
from warden.trust.versions import OwnVersions
from warden.workspace.branch_switch import BranchSwitches, Expected
from warden.workspace.git_forecast import LINK, Command, Edit, Forecast, is_running
from warden.workspace.project import GuardedProject

_MOST_NAMED = 8


class Outlook(Struct, frozen=True):
    """What is to become of one protected file."""

    path: str
    before: bytes | None
    expected: Expected


class GitConsent:
    """`decide` is the view's, which knows what is harmless in a worktree."""

    def __init__(
        self,
        project: GuardedProject,
        decide: Callable[[Action], Decision],
        own: OwnVersions,
        switches: BranchSwitches,
    ) -> None:
        self._gate: Gate = project.gate
        self._vault, self._decide, self._own, self._switches = project.vault, decide, own, switches

    def settle(self, repository: Repository, command: Command, pid: int) -> None:
        """Let the command's changes through, with one question at most, or raise WardenError."""
        forecast = Forecast(repository, command)
        try:
            outlooks = self._outlooks(repository, command, forecast.edits(), pid)
        except GitError:  # Git will most likely fail too. If not, each file is asked about.
            return
        doubts = {each.path: doubt for each in outlooks if (doubt := self._doubt(each))}
        if doubts:
            self._ask(command, doubts)
        if outlooks:
            agreed = [(o.path, data) for o in outlooks if o.path in doubts for data in o.expected.versions]
            self._own.add([*((o.path, o.before) for o in outlooks if not o.expected.unread), *agreed])
        for outlook in outlooks:
            self._switches.expect(outlook.path, outlook.expected)
            coming = [data for data in outlook.expected.versions - {outlook.before} if data]
            self._vault.foresee(outlook.path, coming, partial(is_running, pid))
        if forecast.rewrites:
            self._switches.expect_rewrites(pid)

    def _outlooks(
        self, repository: Repository, command: Command, steps: list[Edit], pid: int
    ) -> list[Outlook]:
        by_name: dict[str, list[Edit]] = {}
        for edit in steps:
            action = Action("view", "write", (f"{repository.top}/{edit.name}",))
            is_normal = os.path.normpath(action.paths[0]) == action.paths[0]
            if is_normal and self._decide(action).basis is Basis.PROTECTED_PATHS:
                by_name.setdefault(edit.name, []).append(edit)
        ids = {id for edits in by_name.values() for e in edits for id in (e.new, e.base) if id and id != LINK}
        small = (header.id for header in objects.headers(repository, ids) if header.size <= MAX_PARSED)
        blobs: dict[str, bytes | None] = {h.id: data for h, data in objects.contents(repository, small)}
        blobs[""] = None
        found = (self._outlook(repository, command, edits, blobs, pid) for edits in by_name.values())
        return [outlook for outlook in found if outlook]

    def _outlook(
        self,
        repository: Repository,
        command: Command,
        edits: list[Edit],
        blobs: dict[str, bytes | None],
        pid: int,
    ) -> Outlook | None:
        path = f"{repository.top}/{edits[0].name}"
        try:
            before = self._switches.before(path) or files.read_beneath(
                repository.top, edits[0].name, MAX_PARSED
            )
        except (FileNotFoundError, NotADirectoryError):
            before = None
        except OSError:
            return Outlook(path, None, Expected(pid, unread=True))
        if any(edit.new not in blobs for edit in edits):
            return Outlook(path, before, Expected(pid, unread=True))
        now, merges = before, False
        versions: set[bytes | None] = set()
        for edit in edits:
            new = blobs[edit.new]
            merges |= edit.base is not None and now not in (blobs.get(edit.base), new)
            versions.add(now := new)
        if versions == {before}:
            return None
        if before is not None and self._vault.filtered(path, before) is not None:
            if all(edit.discards for edit in edits):  # Git is told to overlook the file.
                return None
            raise WardenError(
                f"stopped git {command.name} before it changed anything: it would replace "
                f"{self._shown(path)}, which is shown filtered, and so is read-only",
                "`warden trust` shows what is switched off in this folder",
            )
        return Outlook(path, before, Expected(pid, frozenset({before, *versions}), merges=merges))

    def _doubt(self, outlook: Outlook) -> Decision | None:
        """The question that the file raises, if any."""
        path, before, expected = outlook.path, outlook.before, outlook.expected
        if self._switches.expects(path, expected):  # One git command has started another.
            return None
        if expected.unread or expected.merges:
            return _open_question(self._decide(Action("view", "write", (path,))))
        for after in expected.versions - {before}:
            action = Action(
                "view", "delete" if after is None else "write", (path,), before=before, after=after
            )
            question = _open_question(self._decide(action))
            if question and (question.verdict == "deny" or not self._is_users_own(path, before, after)):
                return question
        return None

    def _is_users_own(self, path: str, before: bytes | None, after: bytes | None) -> bool:
        """A version that lacks one of today's restrictions does not count: the program would gain by it."""
        context = self._gate.context
        name, kind = protected.identify(path, context.project, context.links)
        return not (kind and settings.lifts_restriction(kind, name, before, after)) and self._own.holds(
            path, after
        )

    def _ask(self, command: Command, doubts: dict[str, Decision]) -> None:
        named = list(doubts.items())[:_MOST_NAMED]
        more = f" and {len(doubts) - len(named)} more" if len(doubts) > len(named) else ""
        names = ", ".join(self._shown(path) for path, _ in named) + more
        reasons = "; ".join(dict.fromkeys(doubt.reason for _, doubt in named))
        text = f"{self._gate.program} wants git {command.name} to change {names}"
        if any(doubt.verdict == "deny" for doubt in doubts.values()) or not self._gate.confirm(
            text, reasons, offered=("once", "no")
        ):
            raise WardenError(
                f"stopped git {command.name} before it changed anything: it would change {names}: {reasons}",
                "\n".join(["run it outside Warden, or:", *(doubt.hint for _, doubt in named)]),
            )

    def _shown(self, path: str) -> str:
        return printable(short(path, self._gate.context))


def _open_question(decision: Decision) -> Decision | None:
    """The gate marks a change that an earlier yes covers as the person's, yet still to be settled."""
    is_answered = decision.verdict == "ask" and decision.scope == "person"
    return None if decision.verdict == "allow" or is_answered else decision
