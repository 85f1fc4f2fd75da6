"""What stands between staged changes and the project. Review shows the findings, and apply obeys them."""

import os

from msgspec import Struct

from warden.base.errors import WardenError
from warden.changes import store
from warden.changes.change import Change, Node, is_a, look, vendored
from warden.changes.fit import fit
from warden.changes.seal import MAX_IN_MEMORY
from warden.changes.store import Record
from warden.changes.tree import Tree, open_file
from warden.policy.action import Action, Gate
from warden.redact.model import Restored
from warden.secrets.vault import Vault


class Findings(Struct):
    fitting: list[Change] = []  # What is left to do, given the project as it is now.
    forbidden: dict[str, str] = {}  # Those of the refused that no session may write.
    refused: dict[str, str] = {}  # By path: the cause.
    protected: dict[str, str] = {}  # By path: why it needs the person's consent.
    actions: dict[str, Action] = {}  # What that consent is for.
    contents: dict[str, bytes] = {}  # Files with their hidden values put back. They stay in memory.


class Examiner:
    def __init__(self, record: Record, vault: Vault, gate: Gate) -> None:
        self._root, self._session = record.root, store.folder_of(record)
        self._redactor, self._gate = vault.redactor, gate

    def examine(self, changes: list[Change]) -> Findings:
        fitting, obstacles = fit(self._root, changes)
        findings = Findings(fitting=fitting, refused=obstacles)
        by_path = {change.path: change for change in changes}
        moved = {change.moved_from for change in changes}
        with Tree(self._root) as tree:
            for change in changes:
                try:
                    cause = change.refusal or findings.refused.get(change.path) or self._tampered(change)
                    if not cause and change.path not in moved:
                        self._restore(tree, change, by_path.get(change.moved_from, change), findings)
                    cause = cause or self._judge(tree, change, findings)
                except WardenError as error:
                    cause = error.message
                except OSError as error:
                    cause = f"it cannot be read ({error.strerror})"
                if cause:
                    findings.refused[change.path] = cause
                    if is_a(change.after, "special"):
                        findings.forbidden[change.path] = cause
        return findings

    def _tampered(self, change: Change) -> str:
        if change.after and change.after.source:
            now = look(f"{self._session}/{change.after.source}")
            if now is None or (now.size, now.mtime) != (change.after.size, change.after.mtime):
                return "its staged copy has been altered since the session ended"
        return ""

    def _staged(self, source: str) -> bytes:
        with open_file(f"{self._session}/{source}") as file:
            return file.read()

    def _restore(self, tree: Tree, change: Change, origin: Change, findings: Findings) -> None:
        """`origin` is the file that it was: itself, or the other half of a rename."""
        redactor, path, old = self._redactor, f"{self._root}/{change.path}", f"{self._root}/{origin.path}"
        after = change.after if is_a(change.after, "file") else None
        if is_a(change.before, "link") and redactor.rule(path):
            self._check_target_stays_hidden(path)
        if not origin.shown:
            if after and redactor.rule(path) and not vendored(change.path):
                redactor.note_planted(path, self._staged(after.source))  # It must still parse.
            return
        real, shown = tree.read(origin.path), self._staged(origin.shown)
        masked = redactor.mask(old, real)
        if masked.text != shown:
            raise WardenError(
                "what the program saw of it cannot be matched with the real file: it is read-only until "
                "`warden trust`, or it hid a variable or a policy's field that is not known now"
            )
        if origin is not change:
            restored = redactor.move(old, real, path)
        elif after:
            restored = redactor.restore(path, real, self._staged(after.source))
        else:
            restored = Restored(b"", masked.secrets)
        if restored.dropped and not vendored(change.path):
            names = ", ".join(dict.fromkeys(secret.field or secret.why for secret in restored.dropped))
            raise WardenError(f"a placeholder is missing or was changed, so its value would be lost: {names}")
        findings.contents[change.path] = restored.data

    def _check_target_stays_hidden(self, link: str) -> None:
        """A file may be masked only because a link such as `.env` leads to it."""
        target = os.path.realpath(link)
        if not os.path.isfile(target) or os.path.getsize(target) > MAX_IN_MEMORY:
            return
        with open_file(target) as file:
            hides = self._redactor.mask(link, file.read(), learn=False).secrets
        if hides and os.path.basename(target) != os.path.basename(link):
            raise WardenError("it is the link whose name keeps the values of its target hidden")

    def _judge(self, tree: Tree, change: Change, findings: Findings) -> str:
        path = f"{self._root}/{change.path}"
        effects = [("delete", change.before)] if _gives_way(change) else []
        for effect, node in [*effects, *([("write", change.after)] if change.after else [])]:
            action = Action(
                "view", "write" if effect == "write" else "delete", (path,), folder=is_a(node, "folder")
            )
            decision = self._gate.decide(action)
            if decision.by_content and decision.verdict != "allow" and _only_content_differs(change):
                before = tree.read(change.path) if change.before else None
                after = findings.contents.get(change.path)
                if change.after and after is None:
                    after = self._staged(change.after.source)
                action = Action(
                    "view", action.effect, (path,), before=before, after=after if change.after else None
                )
                decision = self._gate.decide(action)
            if decision.verdict == "deny":
                findings.forbidden[change.path] = decision.reason
                return decision.reason
            if decision.verdict == "ask":
                findings.protected[change.path] = decision.reason
                findings.actions[change.path] = action
        return ""


def _gives_way(change: Change) -> bool:
    return change.before is not None and not is_a(change.after, change.before.kind)


def _only_content_differs(change: Change) -> bool:
    sides: list[Node] = [node for node in (change.before, change.after) if node]
    plain = all(node.kind == "file" and node.size <= MAX_IN_MEMORY for node in sides)
    return plain and len({node.mode for node in sides}) == 1


def leaves_project(root: str, change: Change, staged: dict[str, Change]) -> bool:
    """Whether a link leads outside, following the links as they will be once all is applied."""
    resolved = change.path.split("/")[:-1]
    pending, hops = [change.path.rpartition("/")[2]], 0
    while pending:
        name = pending.pop()
        if name == "..":
            if not resolved:
                return True
            resolved.pop()
        elif name not in ("", "."):
            path = "/".join([*resolved, name])
            node = staged[path].after if path in staged else _look_quietly(f"{root}/{path}")
            if node is None or node.kind != "link":
                resolved.append(name)
                continue
            target, hops = node.target, hops + 1
            if hops > 40:
                return False  # A loop leads nowhere.
            if os.path.isabs(target):
                if not (target + "/").startswith(root + "/"):
                    return True
                resolved, target = [], target[len(root) :]
            pending += reversed(target.split("/"))
    return False


def _look_quietly(path: str) -> Node | None:
    try:
        return look(path)
    except OSError:
        return None
