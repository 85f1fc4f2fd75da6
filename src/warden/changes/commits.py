"""What a staged program did in its own git folder. Its commits land as commits, never as files."""

import contextlib
import os
import re
import zlib
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from warden import git
from warden.base import files
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.changes import store
from warden.changes.change import Change, Node, is_index_write
from warden.changes.seal import MAX_IN_MEMORY
from warden.changes.store import ChangeSet, Record, Rejected
from warden.changes.tree import Tree, remove_tree
from warden.git.paths import git_folder_of
from warden.history.pending import Pending, Work
from warden.redact.placeholders import holds_placeholder

if TYPE_CHECKING:
    from warden.history.visibility import Sight


def own_names(root: str) -> frozenset[str]:
    """The top-level names whose files are never part of a change set."""
    return frozenset((".warden", ".git") if git.at(root) else (".warden",))


def folder(record: Record) -> str:
    return os.path.join(store.folder_of(record), "git")


def pending(record: Record) -> Pending | None:
    """The session's work in git, for the change set. None if nothing happened."""
    if not os.path.exists(f"{folder(record)}/start"):
        return None
    from warden.history import landing, lfs

    found = landing.pending(folder(record))
    try:
        if count := lfs.keep(folder(record), found):
            found.lines.append(f"new LFS objects: {count:,}")
    except (WardenError, OSError) as error:
        problem = f"the program left its git folder damaged: {error}"
        return Pending(lines=[problem], problem=problem)
    return found or None


def unseen(record: Record, changes: ChangeSet) -> list[str]:
    """The review shows the files, so it must name what the commits hold that the files do not."""
    if changes.commits is None:
        return []
    staged = {change.path: change.after for change in changes.staged}
    found = set()
    with Tree(record.root) as real, Tree(f"{store.folder_of(record)}/{store.TREE}") as tree:
        for full, blob in changes.commits.committed:
            path = os.path.relpath(os.fsdecode(full), record.root)
            try:
                node = staged[path] if path in staged else real.look(path)
                if node is None or not is_stored_as(blob, tree if path in staged else real, path, node):
                    found.add(path)
            except (OSError, WardenError):
                found.add(path)
    return sorted(found)


def is_stored_as(blob: str, tree: Tree, path: str, node: Node) -> bool:
    from warden.git import objects
    from warden.history.committed import is_large_checkout_of

    if node.kind == "link":
        return objects.id_of("blob", os.fsencode(node.target), blob) == blob
    return is_large_checkout_of(blob, f"{os.path.realpath(tree.root)}/{path}", node.size)


def tidy(record: Record) -> None:
    """All that can land has been packed or set aside by `pending`."""
    for name in ("own", "lent"):
        remove_tree(f"{folder(record)}/{name}")


def described(commits: Pending | None) -> list[str]:
    return list(commits.lines) if commits else []


def restaged(record: Record, commits: Pending | None) -> set[str]:
    """The paths that have another blob in the program's index."""
    if commits is None:
        return set()
    from warden.git import index

    return {
        os.path.relpath(os.fsdecode(work.top + b"/" + index.path_of(row)), record.root)
        for work in commits.work
        for row in work.added
    }


def admit(record: Record, commits: Pending | None, sight: "Sight", changes: list[Change]) -> dict[str, bytes]:
    """Check the commits, if there are any, and bring their objects into the real repository.

    Gives the real bytes for those of the changes that are git's checkout of a masked version.
    """
    from warden.history import landing, lfs

    if commits is None:
        return {}
    written = {
        f"{record.root}/{c.path}": partial(
            files.read_beneath, store.folder_of(record), c.after.source, MAX_IN_MEMORY
        )
        for c in changes
        if c.after and c.after.source and c.after.size <= MAX_IN_MEMORY
    }
    try:
        landing.admit(folder(record), commits, sight)
        lfs.bring(folder(record), commits)
        found = landing.checked_out(folder(record), commits, sight, written)
    except WardenError as error:
        hint = f"to apply the files without the commits: warden apply {record.id} --no-commits"
        raise Rejected(f"nothing was applied: {error.message}", f"{error.hint}\n{hint}".strip()) from None
    return {os.path.relpath(path, record.root): data for path, data in found.items()}


def move(record: Record, commits: Pending, *, forward: bool) -> None:
    """Move the refs and the index, forward or back. Safe to run again."""
    from warden.history import head_moves, landing

    if not all(git.at(os.fsdecode(each.top)) for each in commits.work):
        say("the repository is gone, so no commit was moved")
    elif not forward and not all(map(_has_its_past, commits.work)):
        say("git no longer has the commits to go back to, so the branches stay")
    else:
        checkouts = (git.at(os.fsdecode(each.top)) for each in commits.work)
        with head_moves.landing([each.common for each in checkouts if each and forward]):
            left = (landing.land if forward else landing.unland)(folder(record), commits)
        if left:
            say(f"left alone, having moved since: {', '.join(left)}")


def _has_its_past(work: Work) -> bool:
    from warden.git import objects

    repository, head = git.at(os.fsdecode(work.top)), os.fsdecode(work.heads[0])
    ids = {move.old for move in work.moves if move.old} | (set() if "/" in head else {head})
    return repository is not None and len(objects.headers(repository, ids)) == len(ids)


def with_nested_checked(changes: list[Change], staged: Tree) -> list[Change]:
    """Another repository inside the project lands as plain files, but no placeholder is committed in it."""
    busy = {git_folder_of(c.path) for c in changes if not is_index_write(c)}
    refusal = "a file with a placeholder was committed in this repository"
    return [
        replace(change, refusal=refusal) if _commits_placeholder(change, staged) else change
        for change in changes
        if git_folder_of(change.path) in busy  # Otherwise `git status` has only refreshed its index.
    ]


def _commits_placeholder(change: Change, staged: Tree) -> bool:
    if change.after and change.after.source and re.search(r"(?i)\.git/objects/\w\w/\w+$", change.path):
        with contextlib.suppress(OSError, zlib.error), staged.open(change.path) as file:
            return holds_placeholder(zlib.decompressobj().decompress(file.read(MAX_IN_MEMORY), MAX_IN_MEMORY))
    return False
