"""Git worktrees: a folder outside the project is asked for.

A second checkout of the project's own protected files turns on nothing new, so it is not asked about.
"""

import contextlib
import os
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from warden import git
from warden.base import files, folders, state
from warden.base.errors import WardenError
from warden.base.folders import under, within
from warden.consent.gate import Gate
from warden.git.paths import git_folder_of
from warden.policy.action import Action, Basis, Decision, Waiver
from warden.policy.consent_key import ConsentKey
from warden.policy.wording import allow_hint, short
from warden.redact.model import MAX_PARSED

_ELSEWHERE = (Basis.OTHER_WRITES, Basis.HOME_FOLDER, Basis.UNLISTED_PATHS)  # An answer may lift these.
_NAME_ONLY = Decision("allow", "it is in a worktree, of which only the names are shown", Basis.WORKTREES)
_NOTHING_NEW = Decision(
    "allow", "it is in a worktree made inside, and the project has it too", Basis.WORKTREES
)


class Made(Struct):
    """The worktrees that were made inside, each with the ctime of its `.git`, which no program can set."""

    version: int = 1
    folders: dict[str, int] = {}


class Worktrees:
    """The view's gate. After a yes, a worktree's folder is offered like the project, with the same guards."""

    def __init__(self, gate: Gate, repository: git.Repository, waivers: Sequence[Waiver]) -> None:
        self._gate, self._repository, self._waivers = gate, repository, waivers
        self._refused: set[str] = set()
        self._begun: set[str] = set()  # Folders that were empty when the program gave them a `.git`.
        self._made: set[str] = set()
        self.note = gate.note
        top = repository.top
        self._hooks = [path[len(top) :] for path in gate.context.steering if path.startswith(f"{top}/")]
        if self._hooks:
            for folder in filter(None, git.worktrees(repository).values()):
                self._protect_hooks(folder)

    def decide(self, action: Action) -> Decision:
        decision = self._gate.decide(action)
        if decision.verdict == "allow":
            if action.effect == "delete" and action.paths[0].endswith("/.git"):
                self._made_around(os.path.dirname(action.paths[0]))  # It cannot be told once `.git` is gone.
            return decision
        if decision.basis is Basis.PROTECTED_PATHS:
            return self._protected(action, decision)
        if not self._wanted(action, decision):
            return decision
        return _NAME_ONLY if action.look else Decision("ask", "it is outside the project", Basis.WORKTREES)

    def settle(self, action: Action) -> Decision:
        gate = self._gate
        if not (folder := self._wanted(action, gate.decide(action))):
            return gate.settle(action, self._waivers)
        name = short(folder, gate.context)
        key = ConsentKey("worktree", (name,))
        if os.path.lexists(folder):
            deed, reason = "work in", "it is a git worktree of this project"
        else:
            deed, reason = "make and work in", "git is adding a worktree, outside the project"
        if gate.confirm(f"{gate.context.program} wants to {deed} the folder {name}", reason, key):
            gate.offer_for_writing(folder)
            return gate.settle(action, self._waivers)
        if os.path.lexists(folder):  # A search of the home would ask again at each file.
            self._refused.add(folder)
        message, hint = f"blocked the worktree {name}: it is outside the project", allow_hint(key)
        gate.note("refusal", door="view", message=message, hint=hint)
        return Decision("deny", "it is outside the project", Basis.WORKTREES)

    def _wanted(self, action: Action, decision: Decision) -> str:
        """The folder to ask for, if the action is in a worktree or begins one."""
        if decision.verdict == "allow" or decision.basis not in _ELSEWHERE or decision.scope != "default":
            return ""
        context, path = self._gate.context, action.paths[0]
        if (decision.absent and within(path, context.home)) or under(path, context.readable + context.listed):
            return ""
        makes_folder = action.folder and action.effect == "write" and not os.path.lexists(path)
        for record, folder in git.worktrees(self._repository).items():
            if not folder:
                # Git makes its record first, then the folders, and only then notes where they are.
                if makes_folder and os.path.lexists(f"{record}/locked") and not _holds_programs(path):
                    return path
                continue
            wanted = within(path, folder) and not within(context.home, folder) and folder not in self._refused
            if wanted and self._is_worktree(folder):
                return folder
        return ""

    def _is_worktree(self, folder: str) -> bool:
        """The program can write git's record of a folder, but not that folder's way back."""
        found = git.at(folder)
        return found is not None and found.folder != found.common == self._repository.common

    def _protected(self, action: Action, question: Decision) -> Decision:
        path = action.paths[0]
        folder, name = os.path.split(path)
        if name == ".git" and action.effect == "write":
            self._begin(folder)
        if question.verdict != "ask" or action.folder or action.attributes or git_folder_of(path):
            return question
        if not (top := self._made_around(folder)):
            return question
        if action.effect == "delete":  # The program could have left it out from the start.
            return _NOTHING_NEW
        name = path[len(top) + 1 :]
        twin = Action("view", "write", (f"{self._repository.top}/{name}",))
        if self._gate.decide(twin).basis is not Basis.PROTECTED_PATHS:
            return question
        try:
            original = files.read_beneath(self._repository.top, name, MAX_PARSED)
        except OSError:
            return question
        if action.after is None:
            return replace(question, by_content=True)
        change = replace(twin, before=original, after=action.after)
        harmless = original == action.after or self._gate.decide(change).verdict == "allow"
        return _NOTHING_NEW if harmless else question

    def _begin(self, folder: str) -> None:
        """A folder that is protected itself, such as `.claude`, gets nothing by becoming a worktree."""
        plain = self._gate.decide(Action("view", "write", (folder,))).verdict == "allow"
        with contextlib.suppress(OSError):
            if plain and not os.listdir(folder):
                self._begun.add(folder)
        self._protect_hooks(folder)

    def _protect_hooks(self, worktree: str) -> None:
        """A relative `core.hooksPath` names a folder in each worktree."""
        self._gate.protect_hooks([worktree + name for name in self._hooks])

    def _made_around(self, folder: str) -> str:
        """The worktree, made inside, that holds a folder."""
        for top in self._made:  # `git worktree remove` may have deleted `.git` already.
            if within(folder, top):
                return top
        top = git.top_level(folder) or ""
        if not top or within(self._repository.top, top) or not self._is_worktree(top):
            return ""
        record = os.path.join(folders.project_state(self._gate.context.project), "worktrees.json")
        try:
            born = os.lstat(f"{top}/.git").st_ctime_ns
            if top in self._begun:
                with state.editing(record, Made) as made:
                    made.folders = {each: t for each, t in made.folders.items() if os.path.isdir(each)}
                    made.folders[top] = born
            elif state.read(record, Made).folders.get(top) != born:
                return ""
        except (OSError, WardenError):  # Then each file is asked about.
            return ""
        self._made.add(top)
        return top


def _holds_programs(path: str) -> bool:
    """Whether shells and tools would look for programs or settings in the folder, once it exists."""
    name = os.path.basename(path)
    on_path = any(within(entry, path) for entry in os.get_exec_path())
    return name.startswith(".") or name in ("bin", "node_modules") or on_path
