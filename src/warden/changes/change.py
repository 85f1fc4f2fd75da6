"""One path's state before and after. Staged work, an apply and a live session are all lists of these."""

import os
import stat
from typing import Literal

from msgspec import Struct

from warden.git.paths import name_in_git_folder

Kind = Literal["file", "link", "folder", "special"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}


class Node(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    kind: Kind
    mode: int = 0
    size: int = 0
    mtime: int = 0
    target: str = ""  # Of a link.
    source: str = ""  # Where the bytes are, below the session's folder. Empty: in the project.
    digest: str = ""
    attributes: tuple[tuple[str, bytes], ...] = ()  # Extended ones, of an original.


class Change(Struct, frozen=True, array_like=True, gc=False):
    path: str  # Relative to the workspace.
    before: Node | None
    after: Node | None
    moved_from: str = ""  # A deleted file with the same content.
    shown: str = ""  # Where `before` is kept as the program saw it, if it hid anything.
    refusal: str = ""  # Why it can never be applied.

    @property
    def folder(self) -> bool:
        """No side of it is anything but a folder."""
        return all(node is None or node.kind == "folder" for node in (self.before, self.after))


def node_of(status: os.stat_result, name: str, folder: int | None = None, source: str = "") -> Node:
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "special")
    if kind == "link":
        return Node(kind, target=os.readlink(name, dir_fd=folder))
    if kind == "file":
        return Node(kind, stat.S_IMODE(status.st_mode), status.st_size, status.st_mtime_ns, source=source)
    return Node(kind, stat.S_IMODE(status.st_mode))


def look(name: str, folder: int | None = None) -> Node | None:
    try:
        return node_of(os.lstat(name, dir_fd=folder), name, folder)
    except (FileNotFoundError, NotADirectoryError):
        return None


def same(one: Node | None, other: Node | None) -> bool:
    """Whether nothing has been done to it in between. Inode and ctime do not count: undo alters both."""
    if one is None or other is None:
        return one is other
    return (one.kind, one.mode, one.size, one.mtime, one.target) == (
        (other.kind, other.mode, other.size, other.mtime, other.target)
    )


def is_a(node: Node | None, kind: Kind) -> bool:
    return node is not None and node.kind == kind


def parents(path: str) -> list[str]:
    """`a/b/c` gives `a` and `a/b`."""
    names = path.split("/")
    return ["/".join(names[:end]) for end in range(1, len(names))]


def is_index_write(change: Change) -> bool:
    """Whether it writes a repository's index, as even `git status` does."""
    return change.after is not None and name_in_git_folder(change.path) == "index"


def vendored(path: str) -> bool:
    """Inside an installed package, where keys are fixtures that the next install replaces."""
    return bool(packages_folder_of(path))


def packages_folder_of(path: str) -> str:
    """The outermost folder of installed packages that holds the path, if any."""
    for name in ("/node_modules/", "/site-packages/"):
        head, found, _ = f"/{path}".partition(name)
        if found:
            return (head + name)[1:-1]
    return ""
