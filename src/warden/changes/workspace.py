"""A staged session's files, from the program's first write to the stored change set."""

import os
import stat
from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from warden.base import files, folders, state
from warden.changes import commits, store
from warden.changes.change import Change, is_a
from warden.changes.fit import CHANGED
from warden.changes.scan import Scan, Signature
from warden.changes.seal import MAX_IN_MEMORY, Seal
from warden.changes.store import ChangeSet, Record
from warden.changes.tree import Tree, clone, flush, remove_tree
from warden.redact.placeholders import count_marks
from warden.secrets import bytecode
from warden.secrets.vault import Vault

_MANIFEST = "copied.json"


class Manifest(Struct, kw_only=True):
    version: int = 1
    served: dict[str, Signature]
    copied: dict[str, Signature]


class Seen(Struct):
    """What the view gave an overlay, by absolute path."""

    served: Mapping[str, Signature]
    opened: set[str]


class Workspace:
    """`staged` is the overlay's upper folder, or the copy."""

    def __init__(self, record: Record, own_names: frozenset[str], vault: Vault) -> None:
        self.record = record
        self.folder = store.folder_of(record)
        self.staged = f"{self.folder}/{'copy' if record.mode == 'copy' else store.TREE}"
        self.beside: list[Change] = []  # Staged by Warden for the program, where no scan looks.
        self._own_names, self._vault = own_names, vault

    def note_copy(self, manifest: Manifest) -> None:
        state.write(f"{self.folder}/{_MANIFEST}", manifest)

    def _scan(self, staged: str, seen: Seen | None) -> list[Change]:
        root, copied = self.record.root, None
        lookup: Callable[[str], Signature | None]
        if self.record.mode == "copy":
            manifest = store.read(f"{self.folder}/{_MANIFEST}", Manifest)
            lookup, copied = manifest.served.get, manifest.copied
        else:
            lookup = self._as_at_start if seen is None else lambda path: seen.served.get(f"{root}/{path}")
        scan = Scan(
            root=root, staged=staged, served=lookup, copied=copied, skipped=self._own_names, unlock=True
        )
        return [
            replace(c, refusal=CHANGED) if seen and self._is_blind(c, seen) else c for c in scan.changes()
        ]

    def _is_blind(self, change: Change, seen: Seen) -> bool:
        """Written over a file that appeared or changed during the session, and was listed but never read."""
        path = f"{self.record.root}/{change.path}"
        if (
            not (change.after and is_a(change.before, "file"))
            or path in seen.opened
            or path not in seen.served
        ):
            return False
        return seen.served[path][4] > self.record.started * 1e9

    def _as_at_start(self, path: str) -> Signature | None:
        """With the view's record lost, a file counts as seen if it is older than the session."""
        try:
            status = os.lstat(f"{self.record.root}/{path}")
        except OSError:
            return None
        older = status.st_ctime < self.record.started
        return files.signature(status) if older or stat.S_ISDIR(status.st_mode) else None

    def conclude(self, seen: Seen | None, *, killed: bool) -> ChangeSet:
        """Store the change set, with its files out of any program's reach."""
        pending = commits.pending(self.record)
        staged = self._seal(seen, killed, commits.restaged(self.record, pending))
        changes = ChangeSet(staged=staged, commits=pending)
        changes.unseen = commits.unseen(self.record, changes)
        self.record.state = "staged"
        store.save(self.record, changes)
        for name in ("ended", "work"):
            remove_tree(f"{self.folder}/{name}")
        commits.tidy(self.record)
        return changes

    def _seal(self, seen: Seen | None, killed: bool, restaged: set[str]) -> list[Change]:
        staged = self.staged
        if self.record.mode == "copy":
            staged = f"{self.folder}/ended"
            if not os.path.exists(f"{self.folder}/{_MANIFEST}"):
                return []  # Killed while it was being made.
            if os.path.exists(self.staged):
                os.rename(
                    self.staged, staged
                )  # Seatbelt goes by path: this shuts out a process left running.
        if not os.path.isdir(staged):
            return []
        with Tree(self.record.root) as real, Tree(staged) as tree:
            scanned = sorted(self._scan(staged, seen) + self.beside, key=lambda c: c.path)
            scanned = [change for change in scanned if not self._drop_bytecode(change, tree)]
            changes = Seal(real, tree, self._vault, self.folder).changes(scanned, restaged)
            changes = commits.with_nested_checked(changes, tree)
            if killed:
                changes = [_doubted(change, real, tree) for change in changes]
            if self.record.mode == "copy":
                self._take_out(tree, changes)
        return changes

    def _drop_bytecode(self, change: Change, tree: Tree) -> bool:
        """Delete the staged file if Python compiled it from a masked source, and would run it outside."""
        path = f"{self.record.root}/{change.path}"
        if not (change.after and change.after.source and bytecode.source_of(path)):
            return False
        with tree.open(change.path) as file:
            if not bytecode.is_from_masked(path, file.read(MAX_IN_MEMORY), self._vault):
                return False
        folder, name = tree.at(change.path)
        os.unlink(name, dir_fd=folder)
        return True

    def _take_out(self, tree: Tree, changes: list[Change]) -> None:
        """New files, since such a process may still hold the old ones open."""
        remove_tree(f"{self.folder}/{store.TREE}")
        made = []
        for change in changes:
            if change.after and change.after.source:
                made.append(f"{self.folder}/{change.after.source}")
                folders.private(os.path.dirname(made[-1]))
                with tree.open(change.path) as file:
                    clone(file, made[-1], replace(change.after, mode=change.after.mode | 0o400))
        flush(made)


def _doubted(change: Change, real: Tree, staged: Tree) -> Change:
    """A killed session may have hidden a value that nobody knows of now, such as a variable's."""
    before, after = change.before, change.after
    if change.refusal or change.shown or not (before and before.digest and after and after.kind == "file"):
        return change
    path = change.path
    if after.size <= MAX_IN_MEMORY and count_marks(staged.read(path)) <= count_marks(real.read(path)):
        return change
    return replace(
        change, refusal="it may hold a placeholder whose value was lost when the session was killed"
    )
