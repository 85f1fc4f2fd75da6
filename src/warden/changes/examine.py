"""What stands between staged changes and the project. Review shows the findings, and apply obeys them."""

import os
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from warden import git
from warden.base.errors import WardenError
from warden.base.folders import within
from warden.changes import store
from warden.changes.change import Change, Node, is_a, parents, vendored
from warden.changes.fit import fit
from warden.changes.store import Record
from warden.changes.tree import Tree, open_file
from warden.policy.action import Action, Gate
from warden.redact.model import MAX_PARSED, Refused
from warden.secrets import windows
from warden.secrets.vault import Vault
from warden.secrets.windows import Patch
from warden.writes import content, links
from warden.writes.check import check, preserve
from warden.writes.copies import common_ending, is_alike
from warden.writes.model import FREE, Entry, FileChange, Judges, Look, Source, Verdict


class Findings(Struct):
    fitting: list[Change] = []  # What is left to do, given the project as it is now.
    forbidden: dict[str, str] = {}  # Those of the refused that no session may write.
    refused: dict[str, str] = {}  # By path: the cause.
    protected: dict[str, str] = {}  # By path: why it needs the person's consent.
    actions: list[Action] = []  # What that consent is for.
    contents: dict[str, bytes | list[Patch]] = {}  # Files that do not land as staged. They stay in memory.
    dropped: dict[str, str] = {}  # By path: the names of the hidden values that it loses.
    verdicts: list[Verdict] = []  # Those with something to preserve before the changes land.


class Examiner:
    """Puts each staged change to `writes.check`, and adds what can go wrong only with the passing of time."""

    def __init__(self, record: Record, vault: Vault, gate: Gate) -> None:
        self._root, self._session = record.root, store.folder_of(record)
        repository = git.at(record.root)
        self._vault = vault
        self._judges = Judges(gate=gate, vault=vault, git_folders=repository.folders if repository else ())

    def examine(self, changes: list[Change]) -> Findings:
        fitting, obstacles = fit(self._root, changes)
        findings = Findings(fitting=fitting, refused=obstacles)
        findings.refused |= {change.path: change.refusal for change in changes if change.refusal}
        landed = once_applied(self._root, {change.path: change for change in changes})
        origins = self._origins([change for change in changes if change.path not in findings.refused])
        moved = {origin.path for origin in origins.values()}
        with Tree(self._root) as tree:
            for change in changes:
                if is_a(change.after, "special"):
                    findings.forbidden[change.path] = findings.refused[change.path]
                if change.path in findings.refused:
                    if not (change.after and self._vault.is_absent(f"{self._root}/{change.path}")):
                        continue
                    change = replace(change, before=None)  # To the program, the name was free.
                elif change.path in moved:
                    if change.after is None:
                        continue
                    change = replace(change, before=None)  # The old file had left the name.
                try:
                    self._judge(self._file_change(tree, change, origins.get(change.path)), landed, findings)
                except WardenError as error:
                    findings.refused[change.path] = findings.forbidden[change.path] = error.message
                except _Altered:
                    findings.refused[change.path] = "its staged copy has been altered since the session ended"
                except OSError as error:
                    findings.refused[change.path] = f"it cannot be read ({error.strerror})"
        return findings

    def preserve(self, findings: Findings) -> list[tuple[str, str]]:
        """Save the files that are about to lose a hidden value. Gives each one's path and its copy's."""
        for verdict in findings.verdicts:
            preserve(verdict, self._vault)
        lost = {loss.path for verdict in findings.verdicts for loss in verdict.losses}
        return list({path: copy for path, copy in self._vault.saved if path in lost}.items())

    def _origins(self, changes: list[Change]) -> dict[str, Change]:
        """By new path: the change at the old path of a rename.

        A file that was edited as well as renamed is known by its placeholders. So is one whose old name has
        been taken again, as after `mv .env .env.local; echo PORT=1 >.env`.
        """
        deleted = {change.path: change for change in changes if change.after is None}
        origins = {c.path: deleted.pop(c.moved_from) for c in changes if c.moved_from in deleted}
        deleted |= {change.path: change for change in changes if self._is_replaced(change)}
        masked = [change for change in deleted.values() if change.shown and not vendored(change.path)]
        if not masked:
            return origins
        most = MAX_PARSED + 2 * max(change.before.size for change in masked if change.before)
        held = {
            change.path: found
            for change in changes
            if change.after and change.after.source and change.after.size <= most
            if change.path not in origins and not vendored(change.path)
            if (found := self._placeholders(change.after.source) - self._placeholders(change.shown))
        }
        own = {origin.path: self._placeholders(origin.shown) for origin in masked}
        pairs = [
            (len(own[old] & found), common_ending(old, new), new, old)
            for old in own
            for new, found in held.items()
            if not own[old].isdisjoint(found)
        ]
        written = {change.path: change.after for change in changes}
        for *_, new, old in sorted(pairs, reverse=True):
            if new not in origins and old in deleted and self._is_copy(deleted[old], new, written[new]):
                origins[new] = deleted.pop(old)
        return origins

    def _is_replaced(self, change: Change) -> bool:
        """Whether a masked file's name now holds something with none of its placeholders."""
        if not change.shown or change.after is None or vendored(change.path):
            return False
        return self._placeholders(change.shown).isdisjoint(self._placeholders(change.after.source))

    def _is_copy(self, origin: Change, path: str, copy: Node | None) -> bool:
        assert origin.before is not None and copy is not None
        if max(origin.before.size, copy.size) > MAX_PARSED:
            return origin.before.size <= 2 * copy.size
        if self._vault.is_special(f"{self._root}/{origin.path}"):
            # No rename to an ordinary name is allowed, so there the old file was copied and overwritten.
            return origin.after is None or self._vault.is_special(f"{self._root}/{path}")
        return is_alike(self._staged(origin.shown), self._staged(copy.source))

    def _placeholders(self, source: str) -> set[bytes]:
        if not source:
            return set()
        try:
            with open_file(f"{self._session}/{source}") as file:
                return windows.marks_in(file)
        except OSError:  # The change that it belongs to is refused for that.
            return set()

    def _staged(self, source: str) -> bytes:
        with open_file(f"{self._session}/{source}") as file:
            return file.read()

    def _file_change(self, tree: Tree, change: Change, origin: Change | None) -> FileChange:
        source = None
        if origin is not None and origin.before is not None:
            source = Source(f"{self._root}/{origin.path}", self._real(tree, origin, origin.before), "moved")
        return FileChange(
            path=f"{self._root}/{change.path}",
            before=self._real(tree, change, change.before) if change.before else None,
            after=self._as_staged(change.after) if change.after else None,
            source=source,
            place="package" if vendored(change.path) else "ordinary",
        )

    def _real(self, tree: Tree, change: Change, node: Node) -> Entry:
        return Entry(
            kind=node.kind,
            mode=node.mode,
            size=node.size,
            target=node.target,
            read=partial(tree.read, change.path),
            masked=bool(change.shown),
            shown=self._staged(change.shown) if change.shown and node.size <= MAX_PARSED else b"",
            open=partial(tree.open, change.path),
            open_shown=partial(open_file, f"{self._session}/{change.shown}"),
        )

    def _as_staged(self, node: Node) -> Entry:
        if not node.source:
            return Entry(kind=node.kind, mode=node.mode, target=node.target)
        try:
            status = os.lstat(f"{self._session}/{node.source}")
        except (FileNotFoundError, NotADirectoryError):
            raise _Altered from None
        if (status.st_size, status.st_mtime_ns) != (node.size, node.mtime):
            raise _Altered
        return Entry(
            kind=node.kind,
            mode=node.mode,
            size=node.size,
            names=status.st_nlink,
            read=partial(self._staged, node.source),
            open=partial(open_file, f"{self._session}/{node.source}"),
        )

    def _judge(self, change: FileChange, landed: Look, findings: Findings) -> None:
        verdict = check(change, self._judges, landed)
        if verdict is FREE:
            return
        start = len(self._root) + 1
        for objection in verdict.objections:
            if objection.decision.verdict == "deny":
                raise Refused(objection.decision.reason)
        self._require_declared_fields(verdict)
        for objection in verdict.objections:
            findings.protected[objection.action.paths[0][start:]] = objection.decision.reason
            findings.actions.append(objection.action)
        data = verdict.data
        if data is not None and change.after and (verdict.fresh or data != content.read(change.after)):
            findings.contents[change.path[start:]] = data
        if verdict.patches:
            findings.contents[change.path[start:]] = verdict.patches
        for loss in verdict.losses:
            names = dict.fromkeys(secret.field or secret.why for secret in loss.secrets)
            findings.dropped[loss.path[start:]] = ", ".join(names)
        if verdict.losses or verdict.left:
            findings.verdicts.append(verdict)

    def _require_declared_fields(self, verdict: Verdict) -> None:
        """A field that the policy declares must come back from staging: no session starts without it."""
        for loss in verdict.losses:
            rule = self._vault.redactor.rule(loss.path)
            if rule and rule.declared and (names := [s.field for s in loss.secrets if s.why == rule.why]):
                lost = ", ".join(dict.fromkeys(names))
                raise Refused(
                    f"a placeholder is missing or was changed, so a declared value would be lost: {lost}"
                )


class _Altered(Exception):
    """A staged file is not the one that was reviewed."""


def once_applied(root: str, changes: dict[str, Change]) -> Look:
    """The tree as it will be once these changes, given by their paths, have landed."""

    def look(path: str) -> Entry | None:
        if not path.startswith(root + "/"):
            return links.on_disk(path)
        relative = path[len(root) + 1 :]
        if change := changes.get(relative):
            return Entry(kind=change.after.kind, target=change.after.target) if change.after else None
        for parent in parents(relative):  # The disk would be read through a link that is to go.
            if parent in changes and is_a(changes[parent].before, "link"):
                return None
        return links.on_disk(path)

    return look


def leaves_project(root: str, change: Change, staged: dict[str, Change]) -> bool:
    """Whether a link leads outside, or by way of it, once all is applied."""
    assert change.after is not None
    *passed, end = links.route(f"{root}/{change.path}", change.after.target, once_applied(root, staged))
    return not within(end, root) or not all(within(path, root) or within(root, path) for path in passed)
