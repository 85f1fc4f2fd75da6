"""Puts the originals back, after an apply or a live session."""

import contextlib
import os

from msgspec import Struct
from msgspec.structs import replace

from warden.changes import journal, store
from warden.changes.change import Change, git_folder_of
from warden.changes.fit import CHANGED, fit
from warden.changes.store import ChangeSet, Record, Rejected
from warden.changes.tree import Tree


class Reversal(Struct):
    changes: list[Change]
    left_alone: dict[str, str]  # By path: why.


def reversal(record: Record, landed: list[Change]) -> Reversal:
    wanted = [Change(change.path, change.after, change.before) for change in landed]
    session = store.folder_of(record)
    lost = {c.path: "its original is no longer intact" for c in wanted if not _intact(session, c)}
    wanted = _forcing_indexes(record.root, [change for change in wanted if change.path not in lost])
    changes, obstacles = fit(record.root, wanted)
    obstacles = {path: "changed since" if why == CHANGED else why for path, why in (obstacles | lost).items()}
    busy = _busy_repositories(record.root, wanted, changes, obstacles)
    made = {c.path for c in changes if c.path == git_folder_of(c.path) and c.after is None}
    spared = [change for change in wanted if _may_revert(change, busy, made)]
    if len(spared) < len(wanted):
        changes = fit(record.root, spared)[0]
    left = {path: why for path, why in obstacles.items() if git_folder_of(path) is None}
    return Reversal(changes, left | dict.fromkeys(busy, "git has been used since, so its branches stay"))


def _intact(session: str, change: Change) -> bool:
    """An original kept by a hard link is altered along with any name that it still has elsewhere."""
    if change.after is None or change.after.kind != "file":
        return True
    try:
        status = os.lstat(f"{session}/{change.after.source}")
    except OSError:
        return False
    untouched = (status.st_size, status.st_mtime_ns) == (change.after.size, change.after.mtime)
    return untouched or (status.st_nlink == 1 and status.st_size >= change.after.size)


def _forcing_indexes(root: str, changes: list[Change]) -> list[Change]:
    """Any `git status` rewrites the index, so where branches go back, the index follows regardless."""
    paths = (c.path for c in changes if "/objects/" not in c.path and not c.path.endswith(".git/index"))
    indexes = {f"{folder}/index" for folder in map(git_folder_of, paths) if folder}
    with Tree(root) as tree:
        return [replace(c, before=tree.look(c.path)) if c.path in indexes else c for c in changes]


def _busy_repositories(
    root: str, wanted: list[Change], fitting: list[Change], obstacles: dict[str, str]
) -> set[str]:
    """Git folders are reverted whole or not at all: half of one could be corrupt."""
    busy = {git_folder_of(path) for path in obstacles if "/objects/" not in path}
    fits = {change.path for change in fitting}
    for change in wanted:
        is_new = change.after is None and change.path == git_folder_of(change.path)
        if is_new and change.path not in fits and os.path.lexists(f"{root}/{change.path}"):
            busy.add(change.path)  # The session made it, and someone has added to it.
    return {folder for folder in busy if folder}


def _may_revert(change: Change, busy: set[str], made: set[str]) -> bool:
    folder = git_folder_of(change.path)
    if folder is None or folder in made:
        return True
    if "/objects/" in change.path[len(folder) :] + "/":
        return change.after is not None  # A later commit may need any object, so none is ever removed.
    return folder not in busy


def undo(record: Record) -> Reversal:
    with store.locked(record.project):
        journal.resume(record.project)
        record = store.reread(record)
        current = store.load(record)
        if not current.landed and not current.commits_landed:
            raise Rejected(f"session {record.id} has nothing to undo")
        result = reversal(record, current.landed)

        def outcome(displaced: list[Change]) -> ChangeSet:
            record.size += sum(change.before.size for change in displaced if change.before)
            record.state = "staged" if current.staged else "undone"
            left = [c for c in current.landed if (git_folder_of(c.path) or c.path) in result.left_alone]
            return ChangeSet(staged=current.staged, landed=left)

        commits = current.commits if current.commits_landed else None
        journal.carry_out("undo", record, result.changes, outcome, {}, commits)
        session = store.folder_of(record)
        for change in result.changes:
            if change.after and change.after.source:
                with contextlib.suppress(OSError):
                    os.unlink(f"{session}/{change.after.source}")
    return result
