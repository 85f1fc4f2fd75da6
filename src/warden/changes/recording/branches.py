"""Work in git that landed all at once, as an apply's does, in the form in which undo takes it back."""

import os

from warden import git
from warden.changes.ref_moves import BRANCH, Past, RefMove, Staging
from warden.git import Repository, index, refs, trees
from warden.history import landing
from warden.history.pending import Move, Pending, Work


def past_of(folder: str, commits: Pending) -> Past:
    """`folder` is the session's own for git. Its stashes are left out, and so stay."""
    past = Past()
    for number, work in enumerate(landing.as_admitted(folder, commits)):
        if (repository := git.at(os.fsdecode(work.top))) is None:
            continue
        own, common = repository.folder, repository.common
        old_head, new_head = map(os.fsdecode, work.heads)
        values = {os.fsdecode(move.ref): (move.old, move.new) for move in work.moves}
        start = values[old_head][0] if old_head in values else _tip(repository, old_head)
        for name, (old, new) in values.items():
            mark, _ = _applied(common, name)
            if start and not old and name.startswith(BRANCH):  # It was made first, and then committed on.
                old = git.run(repository, "merge-base", start, new, ok=(0, 1, 128)).decode().strip()
                if old:
                    past.moves.append(RefMove(common, name, "", old, mark=mark))
            if old != new:
                past.moves.append(RefMove(common, name, old, new, is_checked_out=name == new_head, mark=mark))
        if old_head != new_head:
            mark, tip = _applied(own, "HEAD")
            tip = values[new_head][1] if new_head in values else tip or _tip(repository, new_head)
            past.moves.append(RefMove(own, "HEAD", old_head, new_head, tip=tip, mark=mark))
        past.stagings.append(Staging(own, start, work.removed, work.added))
        past.renames += ((f"{own}/{name}", f"{folder}/finished-{number}/{name}") for name in work.finished)
    return past


def _tip(repository: Repository, head: str) -> str:
    return refs.value_of(repository.common, head) if "/" in head else head


def _applied(folder: str, name: str) -> tuple[str, str]:
    """The mark and the new value of the last line that an apply left in a reflog."""
    lines = (each for each in reversed(refs.log_of(folder, name)) if each[1].endswith(b"\twarden: apply\n"))
    return next(
        ((mark, os.fsdecode(line).partition(" ")[2].partition(" ")[0]) for mark, line in lines), ("", "")
    )


def moved(root: str, before: dict[str, str], after: dict[str, str]) -> Pending | None:
    """The moves in a linked worktree, of which version 1 of the log has only the first and last values."""
    differing = {ref: (before[ref], new) for ref, new in after.items() if before.get(ref, new) != new}
    if not differing or (repository := git.at(root)) is None:
        return None
    head = refs.value_of(repository.folder, "HEAD")
    heads = before.get("HEAD", head), after.get("HEAD", head)

    def rows(head: str, values: dict[str, str]) -> set[bytes]:
        tip = values.get(head, refs.value_of(repository.common, head)) if head.startswith("refs/") else head
        return set(map(index.row_of, trees.entries(repository, tip))) if tip else set()

    removed, added = index.difference(rows(heads[0], before), rows(heads[1], after))
    moves = [Move(os.fsencode(ref), *ids) for ref, ids in sorted(differing.items()) if ref != "HEAD"]
    encoded = os.fsencode(heads[0]), os.fsencode(heads[1])
    work = Work(os.fsencode(root), encoded, moves, [], sorted(removed), sorted(added), [], "")
    lines = [
        f"{ref}: {old[:40] or 'new'} -> {new[:40] or 'deleted'}" for ref, (old, new) in differing.items()
    ]
    return Pending([work], lines)
