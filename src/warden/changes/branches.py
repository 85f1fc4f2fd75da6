"""A live session's commits in a linked worktree, whose git folder is outside the project and shared.

No file of it is kept. Undo moves the branches back by compare-and-swap, as it does after an apply.
"""

import os
import re

from warden import git
from warden.base.small_files import read_or_empty
from warden.git import Repository
from warden.history.pending import Move, Pending, Work

_LARGEST = 64 << 20


def refs_at(root: str, path: str) -> dict[str, str]:
    """The branches or HEAD that a change to this file or lock may move, with their values now."""
    path = path.removesuffix(".lock")
    repository = git.at(root) if "/refs/heads/" in path or path.endswith(("/HEAD", "/packed-refs")) else None
    if repository is None:
        return {}
    refs = set()
    if path == f"{repository.folder}/HEAD":
        refs = {"HEAD"}
    elif path.startswith(f"{repository.common}/refs/heads/"):
        refs = {path[len(repository.common) + 1 :]}
    elif path == f"{repository.common}/packed-refs" and os.path.exists(f"{path}.new"):
        # Git takes a branch out of this list before it locks the branch itself.
        old, new = (
            re.findall(rb"refs/heads/.+", read_or_empty(each, _LARGEST)) for each in (path, f"{path}.new")
        )
        refs = set(map(os.fsdecode, set(old) - set(new)))
    return {ref: value_of(repository, ref) for ref in refs}


def value_of(repository: Repository, ref: str) -> str:
    """An id, or for HEAD a branch. It runs while git waits, so it starts no process."""
    loose = read_or_empty(f"{repository.folder if ref == 'HEAD' else repository.common}/{ref}", 4096)
    if found := re.fullmatch(rb"(?:ref: (?=refs/))?(refs/\S+|[0-9a-f]{40,64})\n", loose):
        return os.fsdecode(found[1]) if ref == "HEAD" or b"/" not in found[1] else ""
    packed = read_or_empty(f"{repository.common}/packed-refs", _LARGEST)
    head, listed, _ = packed.partition(b" %b\n" % os.fsencode(ref))
    return os.fsdecode(head.rpartition(b"\n")[2]) if listed else ""


def moved(root: str, before: dict[str, str], after: dict[str, str]) -> Pending | None:
    """The moves between two states of the refs, for undo. None if nothing moved."""
    differing = {ref: (before[ref], new) for ref, new in after.items() if before.get(ref, new) != new}
    if not differing or (repository := git.at(root)) is None:
        return None
    from warden.git import index, trees

    head = value_of(repository, "HEAD")
    heads = before.get("HEAD", head), after.get("HEAD", head)

    def rows(head: str, values: dict[str, str]) -> set[bytes]:
        tip = values.get(head, value_of(repository, head)) if head.startswith("refs/") else head
        return set(map(index.row_of, trees.entries(repository, tip))) if tip else set()

    removed, added = index.difference(rows(heads[0], before), rows(heads[1], after))
    moves = [Move(os.fsencode(ref), *ids) for ref, ids in sorted(differing.items()) if ref != "HEAD"]
    encoded = os.fsencode(heads[0]), os.fsencode(heads[1])
    work = Work(os.fsencode(root), encoded, moves, [], sorted(removed), sorted(added), [], "")
    lines = [
        f"{ref}: {old[:40] or 'new'} -> {new[:40] or 'deleted'}" for ref, (old, new) in differing.items()
    ]
    return Pending([work], lines)
