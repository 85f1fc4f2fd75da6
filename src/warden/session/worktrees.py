"""Asks for the folder of a git worktree outside the project, as `git worktree add ../x` makes one."""

import contextlib
import os

from msgspec.structs import replace

from warden import git
from warden.folders import within
from warden.policy.action import Action, Decision
from warden.policy.globs import under
from warden.policy.wording import allow_hint, short
from warden.session.gate import Gate

RULE = "worktrees"
_ELSEWHERE = ("other writes", "home folder", "unlisted paths")  # The defaults that an answer may lift.
_NAME_ONLY = Decision("allow", "it is in a worktree, of which only the names are shown", RULE)


class Worktrees:
    """The view's gate. After a yes, the folder is offered like the project, with the same guards."""

    def __init__(self, gate: Gate, repository: git.Repository) -> None:
        self._gate, self._repository = gate, repository
        self._refused: set[str] = set()
        self.note = gate.note

    def decide(self, action: Action) -> Decision:
        decision = self._gate.decide(action)
        if decision.verdict == "allow" or not (folder := self._wanted(action, decision)):
            return decision
        if action.look:
            return _NAME_ONLY
        return Decision("ask", "it is outside the project", RULE, subject=folder)

    def settle(self, action: Action) -> Decision:
        gate, decision = self._gate, self._gate.decide(action)
        if decision.verdict == "allow" or not (folder := self._wanted(action, decision)):
            return gate.settle(action)
        name = short(folder, gate.context)
        subject = f"write {name}"
        if os.path.lexists(folder):
            deed, reason = "work in", "it is a git worktree of this project"
        else:
            deed, reason = "make and work in", "git is adding a worktree, outside the project"
        if gate.confirm(f"{gate.context.program} wants to {deed} the folder {name}", reason, subject):
            gate.context = replace(gate.context, writable=(*gate.context.writable, folder))
            return gate.settle(action)
        if os.path.lexists(folder):  # A search of the home would ask again at each file.
            self._refused.add(folder)
        message, hint = f"blocked the worktree {name}: it is outside the project", allow_hint(subject)
        gate.note("refusal", door="view", message=message, hint=hint)
        return Decision("deny", "it is outside the project", RULE)

    def _wanted(self, action: Action, decision: Decision) -> str:
        """The folder to ask for, if the action is in a worktree or begins one."""
        if decision.rule not in _ELSEWHERE or decision.scope != "default":
            return ""
        context, path = self._gate.context, action.paths[0]
        if within(path, context.home) and (decision.absent or action.effect == "read"):
            return ""  # Reading in the home has a question of its own.
        if under(path, context.readable + context.listed):
            return ""
        makes_folder = action.folder and action.effect == "write" and not os.path.lexists(path)
        for record in self._records():
            if not (back := os.fsdecode(git.read(f"{record}/gitdir", 8192)).strip()):
                # Git makes its record first, then the folders, and only then notes where they are.
                if makes_folder and os.path.lexists(f"{record}/locked") and self._may_be_new(path):
                    return path
                continue
            folder = os.path.dirname(os.path.normpath(os.path.join(record, back)))
            if within(path, folder) and not within(context.home, folder) and folder not in self._refused:
                found = git.at(folder)  # The program may have written the record, but not the way back.
                if found and found.folder == record:
                    return folder
        return ""

    def _records(self) -> list[str]:
        folder = f"{self._repository.common}/worktrees"
        with contextlib.suppress(OSError):
            return [f"{folder}/{name}" for name in os.listdir(folder)]
        return []

    def _may_be_new(self, path: str) -> bool:
        """Not a folder in which shells and tools look for programs, once it exists."""
        name = os.path.basename(path)
        return not (name.startswith(".") or name in ("bin", "node_modules") or path in os.get_exec_path())
