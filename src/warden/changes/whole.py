"""New folders that can move into the project by one rename, because they hold just what was reviewed."""

import contextlib
import os
import stat
import sys
from collections import Counter
from collections.abc import Container

from warden.changes.change import Change, Node, is_a, look, same
from warden.changes.tree import Tree

Inside = list[tuple[str, Node]]  # A folder and all that is in it, parents first.


def movable(root: str, staged: str, changes: list[Change], rewritten: Container[str]) -> dict[str, Inside]:
    """The outermost such folders. `changes` are sorted by path; `rewritten` files do not land as staged."""
    if sys.platform != "linux":
        return {}
    new = [(c.path, c.after) for c in changes if c.after and not c.before]
    children = Counter(change.path.rpartition("/")[0] for change in changes)
    sound: Counter[str] = Counter()
    whole = set()
    for path, node in reversed(new):
        count = children[path]
        if (
            sound[path] == count
            and path not in rewritten
            and _is_as_reviewed(f"{staged}/{path}", node, count)
        ):
            sound[path.rpartition("/")[0]] += 1
            if node.kind == "folder":
                whole.add(path)
    found: dict[str, Inside] = {}
    around: dict[str, Inside] = {}
    for path, node in new:
        inside = around.get(path.rpartition("/")[0])
        if inside is None and path in whole and not _hands_down(root, path):
            inside = found[path] = []
        if inside is not None:
            inside.append((path, node))
            if path in whole:
                around[path] = inside
    return found


def _is_as_reviewed(path: str, node: Node, children: int) -> bool:
    try:
        if not same(look(path), node) or (node.kind == "folder" and len(os.listdir(path)) != children):
            return False
        return node.kind == "link" or is_bare(path)
    except OSError:
        return False


def is_bare(path: str) -> bool:
    """Extended attributes would come along with the inode, and nobody has reviewed those."""
    for name in os.listxattr(path):
        if name.startswith("user.overlay."):  # The overlay is gone, and the scan has read them.
            os.removexattr(path, name)
        elif name != "security.selinux":
            return False
    return True


def _hands_down(root: str, path: str) -> bool:
    """Whether a folder made there would inherit a group or an access list, which a moved one does not."""
    above = os.path.dirname(f"{root}/{path}")
    while not is_a(node := look(above), "folder"):
        above = os.path.dirname(above)
    try:
        return bool(node and node.mode & stat.S_ISGID) or "system.posix_acl_default" in os.listxattr(above)
    except OSError:
        return False


def move_back(tree: Tree, staged: str, inside: Inside) -> None:
    """File by file, so that what the user has since put or changed there stays. Safe to run again."""
    for path, node in inside:
        if os.path.lexists(f"{staged}/{path}"):
            continue
        if node.kind == "folder":
            os.mkdir(f"{staged}/{path}", node.mode)
        elif same(tree.look(path), node):
            folder, name = tree.at(path)
            os.rename(name, f"{staged}/{path}", src_dir_fd=folder)
    for path, node in reversed(inside):
        if node.kind == "folder":
            with contextlib.suppress(OSError):  # Never moved, or no longer empty.
                folder, name = tree.at(path)
                os.rmdir(name, dir_fd=folder)
