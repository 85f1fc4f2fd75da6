"""The single operations that turn one tree into another, and their reversal.

In the scratch folder, step N's new file waits as `new-N` and its original is kept as `N`. A reversal reads
only the disk to learn how far things got, so it can be cut short and run again.
"""

import contextlib
import errno
import os
import sys
from typing import Literal

from msgspec import Struct

from warden.changes.change import Change, Node, is_a, look, parents, same
from warden.changes.spans import Ranges
from warden.changes.tree import UNREACHABLE, Tree, set_attributes
from warden.changes.whole import Inside, move_back


class Step(Struct, array_like=True, omit_defaults=True, gc=False):
    do: Literal["take", "put", "rmdir", "mkdir", "chmod", "move", "rename", "touch", "patch"]
    path: str
    before: Node | None = None
    after: Node | None = None
    inside: Inside = []  # Of a staged folder that moves whole.
    to: str = ""  # Of a rename.
    inode: int = 0  # Of what is renamed, or of a file that is kept by a copy.
    lent: str = ""  # The kept original that becomes the project's file.
    kept: Ranges | None = None  # Of a patch, if only these ranges of the file are kept.


def plan(tree: Tree, changes: list[Change], whole: dict[str, Inside]) -> list[Step]:
    """`changes` are sorted by path. Folders stay open to their owner until all else is done."""
    carried = {path for inside in whole.values() for path, _ in inside[1:]}
    changes = [change for change in changes if change.path not in carried]
    modes = {c.path: c.after for c in changes if c.after and c.after.kind == "folder" and c.path not in whole}
    opening, removing, adding = [], [], []
    for parent in sorted(
        {p for folder in {c.path.rpartition("/")[0] for c in changes} for p in parents(folder + "/")}
    ):
        node = tree.look(parent)
        if node and node.kind == "folder" and node.mode & 0o700 != 0o700:
            opening.append(Step("chmod", parent, node, Node("folder", node.mode | 0o700)))
            modes.setdefault(parent, node)
    opened = {step.path: step.after for step in opening}
    for change in changes:
        was_folder, is_folder = is_a(change.before, "folder"), is_a(change.after, "folder")
        in_place = change.before is not None and change.after is not None and was_folder == is_folder
        if change.before and not in_place:
            before = opened.get(change.path, change.before)
            removing.append(Step("rmdir" if was_folder else "take", change.path, before))
            if was_folder:
                modes.pop(change.path, None)
        if change.path in whole:
            adding.append(Step("move", change.path, inside=whole[change.path]))
        elif change.after and not is_folder:
            adding.append(Step("put", change.path, change.before if in_place else None, change.after))
        elif is_folder and not in_place:
            adding.append(Step("mkdir", change.path))
    earlier = {c.path: c.before for c in changes if is_a(c.before, "folder")} | opened
    made = {step.path: Node("folder", 0o700) for step in adding if step.do == "mkdir"}
    closing = [Step("chmod", p, earlier.get(p) or made[p], modes[p]) for p in sorted(modes, reverse=True)]
    return [*opening, *reversed(removing), *adding, *closing]


def _chmod(folder: int, name: str, wanted: Node | None) -> None:
    now = look(name, folder)
    if now and wanted and now.kind == wanted.kind:
        inherited = now.mode & 0o2000 if now.kind == "folder" else 0
        os.chmod(name, wanted.mode | inherited, dir_fd=folder, follow_symlinks=False)


def _change_attributes(path: str, old: Node | None, new: Node | None) -> None:
    if old and new and old.attributes != new.attributes and sys.platform == "linux":
        for name in dict(old.attributes).keys() - dict(new.attributes).keys():
            if name.startswith("user."):  # Any other was handed down by a folder.
                with contextlib.suppress(OSError):
                    os.removexattr(path, name, follow_symlinks=False)
        set_attributes(new, path)


def _touch(folder: int, name: str, expected: Node | None, wanted: Node | None) -> None:
    if wanted and same(look(name, folder), expected):
        with contextlib.suppress(PermissionError):
            os.utime(name, ns=(wanted.mtime, wanted.mtime), dir_fd=folder, follow_symlinks=False)


def _rename(root: str, old: str, new: str, inode: int) -> bool:
    """Whether that very entry was there, and its new name was free."""
    with Tree(root) as source, Tree(root) as target:
        if not (status := source.status(old)) or status.st_ino != inode or target.status(new):
            return False
        (folder, name), (new_folder, new_name) = source.at(old), target.at(new)
        os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)
    return True


def perform(tree: Tree, scratch: str, staged: str, number: int, step: Step) -> None:
    folder, name = tree.at(step.path)
    original = f"{scratch}/{number}"
    if step.do == "chmod":
        _chmod(folder, name, step.after)
        _change_attributes(f"{tree.root}/{step.path}", step.before, step.after)
    elif step.do == "mkdir":
        os.mkdir(name, 0o700, dir_fd=folder)
    elif step.do == "touch":
        _touch(folder, name, step.before, step.after)
    elif step.do == "rename":
        tree.forget()
        if not _rename(tree.root, step.path, step.to, step.inode):
            raise OSError(errno.EBUSY, "it was changed just now")
    elif step.do == "rmdir":
        os.rmdir(name, dir_fd=folder)
    elif not same(look(name, folder), step.before):
        raise OSError(errno.EBUSY, "it was changed just now")
    elif step.do == "move":
        os.rename(f"{staged}/{step.path}", name, dst_dir_fd=folder)
    elif step.do == "take":
        os.rename(name, original, src_dir_fd=folder)
    elif step.do == "put":  # A patch is made after the point of no return. See `fills.py`.
        if step.before:
            try:  # With a link, the name is never without a file.
                os.link(name, original, src_dir_fd=folder, follow_symlinks=False)
            except OSError:
                os.rename(name, original, src_dir_fd=folder)
        os.rename(f"{scratch}/new-{number}", name, dst_dir_fd=folder)


def reverse(tree: Tree, scratch: str, staged: str, number: int, step: Step) -> bool:
    """Take the step back if it was made. False if the original's place has been taken by someone else."""
    if step.do == "patch":
        return True
    if step.do == "move":
        move_back(tree, staged, step.inside)
        return True
    if step.do == "rename":
        tree.forget()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            _rename(tree.root, step.to, step.path, step.inode)
        return not ((status := tree.status(step.to)) and status.st_ino == step.inode)
    original = f"{scratch}/{number}"
    moved = os.path.lexists(original)
    try:
        folder, name = tree.at(step.path)
    except OSError as error:
        if error.errno in UNREACHABLE:
            return not moved
        raise
    now = look(name, folder)
    if step.do == "chmod":
        if now and step.after and now.mode & 0o777 == step.after.mode & 0o777:
            _chmod(folder, name, step.before)
            _change_attributes(f"{tree.root}/{step.path}", step.after, step.before)
    elif step.do == "touch":
        _touch(folder, name, step.after, step.before)
    elif step.do == "mkdir":
        with contextlib.suppress(OSError):  # Never made, or someone has put a file in it.
            os.rmdir(name, dir_fd=folder)
    elif step.do == "rmdir":
        if now is None:
            os.mkdir(name, 0o700, dir_fd=folder)
            now = Node("folder", 0o700)
            set_attributes(step.before or now, f"{tree.root}/{step.path}")
        if now.mode & 0o777 == 0o700:
            _chmod(folder, name, step.before)
    else:
        ours = step.do == "put" and same(now, step.after) and not os.path.lexists(f"{scratch}/new-{number}")
        if moved and (ours or now is None):
            os.rename(original, name, dst_dir_fd=folder)
        elif moved:
            return same(now, look(original))
        elif ours and step.before is None:
            os.unlink(name, dir_fd=folder)
    return True
