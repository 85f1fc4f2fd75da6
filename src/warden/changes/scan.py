"""Finds what may have changed, by names and attributes, in an overlay's upper folder or in a copy.

A copy is read as an upper folder that is opaque from its top: what it lacks has been deleted.
"""

import os
import stat
from collections.abc import Callable, Iterator

from msgspec import Struct

from warden.base import patterns
from warden.base.files import TEMPORARY_PREFIX, signature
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

    def changes(self) -> list[Change]:
        """Each `after.source` is where the file will be once the staged folder is stored."""
        if self.unlock:
            os.chmod(self.staged, 0o700)
        found = self._folder("", self.copied is not None, True, {})
        return sorted(found, key=lambda change: change.path)

    def _folder(self, prefix: str, opaque: bool, real: bool, modes: dict[int, Node]) -> Iterator[Change]:
        real_names = set(os.listdir(f"{self.root}/{prefix}")) if real else set()
        names = os.listdir(f"{self.staged}/{prefix}")
        for name in filter(lambda name: self._counts(prefix, name), names):
            yield from self._entry(prefix + name, opaque, name in real_names, modes)
        for name in real_names.difference(names) if opaque else ():
            if self._counts(prefix, name):
                yield from self._deleted(prefix + name)

    def _counts(self, prefix: str, name: str) -> bool:
        if name.startswith(TEMPORARY_PREFIX):
            return False
        return bool(prefix) or (name.casefold() not in self.skipped and patterns.matches(name, self.only))

    def _entry(self, path: str, opaque: bool, exists: bool, modes: dict[int, Node]) -> Iterator[Change]:
        staged = f"{self.staged}/{path}"
        status = os.lstat(staged)
        if self.copied is None and stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:  # A whiteout.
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
            inner = list(self._folder(path + "/", opaque or _is_opaque(staged), merged, modes))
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
