"""Finds what may have changed, by names and attributes, in an overlay's upper folder or in a copy.

A copy is read as an upper folder that is opaque from its top: what it lacks has been deleted.
"""

import os
import stat
from collections.abc import Callable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from warden.base import patterns
from warden.base.files import TEMPORARY_PREFIX, signature
from warden.base.messages import printable
from warden.base.spelling import fold, loses_its_ending, may_be_short_name
from warden.base.stored_names import IGNORING_CASE, Comparison, Comparisons, stored_name
from warden.changes.change import Change, Node, node_of
from warden.changes.fit import CHANGED
from warden.changes.store import TREE

Signature = tuple[int, ...]
MAX_DEPTH = 200
MAX_PATH = 3000


class Scan(Struct, kw_only=True):
    root: str
    staged: str
    served: Callable[[str], Signature | None]  # The real entry as the program found it; None if it never did.
    copied: dict[str, Signature] | None = None  # For a copy: each file in it, when it was made.
    skipped: frozenset[str] = frozenset()  # Top-level names, in lower case, that are Warden's own inside.
    unlock: bool = False  # Make the staged files readable, after noting their modes.
    only: str = "*"  # A glob for the top-level names.
    _comparisons: Comparisons = field(default_factory=Comparisons)

    def changes(self) -> list[Change]:
        """Each `after.source` is where the file will be once the staged folder is stored."""
        if self.unlock:
            os.chmod(self.staged, 0o700)
        found = self._folder("", self.copied is not None, None, {})
        return sorted(found, key=lambda change: change.path)

    def _folder(
        self, prefix: str, opaque: bool, inherited: Comparison | None, modes: dict[int, Node]
    ) -> Iterator[Change]:
        """`inherited` is how a folder that the project does not have yet will compare names."""
        real_names = set() if inherited else set(os.listdir(f"{self.root}/{prefix}"))
        comparison = inherited or self._comparisons.of(f"{self.root}/{prefix}")
        names = [name for name in os.listdir(f"{self.staged}/{prefix}") if self._counts(prefix, name)]
        clashes = {}
        if comparison != "exact":
            clashes = self._clashes(prefix, names, real_names, opaque, comparison)
        for name in names:
            for change in self._entry(prefix + name, opaque, name in real_names, comparison, modes):
                yield replace(change, refusal=clashes[name]) if name in clashes else change
        for name in real_names.difference(names) if opaque else ():
            if self._counts(prefix, name):
                yield from self._deleted(prefix + name)

    def _clashes(
        self, prefix: str, names: list[str], real_names: set[str], opaque: bool, comparison: Comparison
    ) -> dict[str, str]:
        """The new names that would land on another entry, each with the reason.

        Staged files are told apart byte for byte, and rules and contracts judged them so. One that the real
        folder takes for another file would land where nothing has judged it.
        """
        clashes: dict[str, str] = {}
        taken: dict[str, str] = {}
        for name in sorted(set(names) - real_names):
            if self._is_whiteout(os.lstat(f"{self.staged}/{prefix}{name}")):
                continue
            other = stored_name(f"{self.root}/{prefix}", name) if real_names else name
            if other != name and fold(other) == fold(name) and self._is_gone(prefix, other, names, opaque):
                other = name  # Renamed to another case.
            if other == name and comparison in IGNORING_CASE:
                other = taken.setdefault(fold(name), name)
            path = printable(prefix + name)
            if other != name:
                clashes[name] = f"on this file system {path} is another name for {printable(prefix + other)}"
            elif comparison == "loose" and (loses_its_ending(name) or may_be_short_name(name)):
                clashes[name] = f"on this file system {path} may be another file's name"
        return clashes

    def _is_gone(self, prefix: str, name: str, names: list[str], opaque: bool) -> bool:
        """Whether the program deleted a real entry, having seen all that it holds."""
        path = prefix + name
        deleted = self._is_whiteout(os.lstat(f"{self.staged}/{path}")) if name in names else opaque
        return deleted and self._was_served(path)

    def _was_served(self, path: str) -> bool:
        if self.served(path) is None:
            return False
        real = f"{self.root}/{path}"
        below = os.listdir(real) if stat.S_ISDIR(os.lstat(real).st_mode) else []
        return all(self._was_served(f"{path}/{name}") for name in below)

    def _is_whiteout(self, status: os.stat_result) -> bool:
        return self.copied is None and stat.S_ISCHR(status.st_mode) and status.st_rdev == 0

    def _counts(self, prefix: str, name: str) -> bool:
        if name.startswith(TEMPORARY_PREFIX):
            return False
        return bool(prefix) or (name.casefold() not in self.skipped and patterns.matches(name, self.only))

    def _entry(
        self, path: str, opaque: bool, exists: bool, comparison: Comparison, modes: dict[int, Node]
    ) -> Iterator[Change]:
        staged = f"{self.staged}/{path}"
        status = os.lstat(staged)
        if self._is_whiteout(status):
            yield from self._deleted(path) if exists else ()
            return
        if self.copied is not None and self.copied.get(path) == signature(status):
            return
        after = self._staged_node(path, status, modes)
        real = os.lstat(f"{self.root}/{path}") if exists else None
        before = real and node_of(real, f"{self.root}/{path}")
        served = self.served(path)
        kept_mode = served is not None and served[0] & ~0o7000 == status.st_mode & ~0o7777 | after.mode
        if after.kind == "folder":
            merged = before is not None and before.kind == "folder"
            if path.count("/") >= MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH:
                yield Change(path, before, after, refusal="its folders are nested too deeply")
                return
            inner = list(
                self._folder(path + "/", opaque or _is_opaque(staged), None if merged else comparison, modes)
            )
            if before and merged:
                if served and not kept_mode:
                    yield Change(path, before, after)
            elif inner or not kept_mode:
                yield Change(path, before, after, refusal=_conflict(served, real))
            yield from inner
            return
        refusal = _conflict(served, real)
        if refusal and served and kept_mode and served[3] == status.st_mtime_ns:
            return  # Opened for writing and never written: the change is the user's alone.
        if after.kind == "special":
            refusal = "it is a special file (a socket, pipe or device)"
        if before and before.kind == "folder":
            yield from (change for change in self._deleted(path) if change.path != path)
        yield Change(path, before, after, refusal=refusal)

    def _staged_node(self, path: str, status: os.stat_result, modes: dict[int, Node]) -> Node:
        node = node_of(status, f"{self.staged}/{path}")
        mode = modes.get(status.st_ino, node).mode & 0o777  # A set-user bit never reaches the project.
        needed = {"folder": 0o700, "file": 0o400}.get(node.kind, 0)
        if self.unlock and node.mode & needed != needed:
            modes[status.st_ino] = node  # For its other hard links.
            os.chmod(f"{self.staged}/{path}", node.mode | needed)
        if node.kind == "link":
            return node
        return Node(
            node.kind, mode, node.size, node.mtime, source=f"{TREE}/{path}" if node.kind == "file" else ""
        )

    def _deleted(self, path: str) -> Iterator[Change]:
        """What the program never saw, it did not delete."""
        served = self.served(path)
        if served is None:
            return
        real = os.lstat(f"{self.root}/{path}")
        before = node_of(real, f"{self.root}/{path}")
        if before.kind == "folder":
            for name in os.listdir(f"{self.root}/{path}"):
                yield from self._deleted(f"{path}/{name}")
        yield Change(path, before, None, refusal=_conflict(served, real))


def _conflict(served: Signature | None, real: os.stat_result | None) -> str:
    if served and stat.S_ISDIR(served[0]) and (real is None or stat.S_ISDIR(real.st_mode)):
        return ""
    return "" if served == (real and signature(real)) else CHANGED


def _is_opaque(folder: str) -> bool:
    """Deleted and made again, so that nothing of the real folder shows through."""
    return hasattr(os, "listxattr") and (
        "user.overlay.opaque" in os.listxattr(folder) and os.getxattr(folder, "user.overlay.opaque") == b"y"
    )
