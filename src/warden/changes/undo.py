"""Puts the originals back, after an apply or a live session."""

import contextlib
import os
from collections.abc import Container

from msgspec import Struct

from warden.base.spelling import fold
from warden.changes import journal, spellings, store
from warden.changes.change import Change, Node
from warden.changes.fit import CHANGED, fit
from warden.changes.store import ChangeSet, Record, Rejected
from warden.changes.tree import Tree
from warden.git import GitError
from warden.git.paths import git_folder_of
from warden.secrets import ledger

_USED_SINCE = "git has been used since, so its branches stay"
# Git rewrites these all the time, and none of them is history.
_JOTTINGS = ("/fetch_head", "/orig_head", "/commit_editmsg", "/auto_merge", "/info/refs", "/gc.log", "/index")


class Reversal(Struct):
    changes: list[Change]
    left_alone: dict[str, str]  # By path: why.
    contents: dict[str, bytes]  # Indexes that keep what the user has staged since.


def reversal(record: Record, landed: list[Change]) -> Reversal:
    root, session = record.root, store.folder_of(record)
    wanted = [Change(change.path, change.after, change.before) for change in landed]
    lost = {c.path: "its original is no longer intact" for c in wanted if not _intact(session, c)}
    aliases = spellings.aliases(root, (change.path for change in wanted))
    wanted = _respelled(root, [change for change in wanted if change.path not in lost], aliases)
    changes, obstacles = fit(root, wanted)
    obstacles = {path: "changed since" if why == CHANGED else why for path, why in (obstacles | lost).items()}
    for group in aliases:  # One file goes back under all of its spellings, or stays as it is.
        if why := next((obstacles[path] for path in group if path in obstacles), None):
            obstacles |= dict.fromkeys(group, why)
            wanted = [change for change in wanted if change.path not in group]
    busy = dict.fromkeys(_busy_repositories(root, wanted, changes, obstacles), _USED_SINCE)
    made = {c.path for c in changes if c.path == git_folder_of(c.path) and c.after is None}
    contents = {}
    with Tree(root) as tree:
        for folder in {git_folder_of(c.path) or "" for c in wanted} - {"", *made, *busy}:
            name = f"{folder}/index"
            refreshed = [c for c in wanted if c.path == name and name in obstacles and name not in lost]
            try:
                content = _rehearse(record, folder, changes + refreshed)
            except (GitError, OSError):
                busy[folder] = "git no longer has all that it would go back to, so its branches stay"
                continue
            if refreshed and content and (now := tree.look(name)):
                contents[name] = content
                # With the earliest time, git compares each file's content before it trusts an entry.
                merged = Change(name, now, Node("file", now.mode, len(content), mtime=10**9))
                wanted = [merged if change.path == name else change for change in wanted]
    changes = fit(root, [change for change in wanted if _may_revert(change, busy, made)])[0]
    left = {path: why for path, why in obstacles.items() if git_folder_of(path) is None}
    return Reversal(changes, left | busy, contents)


def _respelled(root: str, wanted: list[Change], aliases: list[list[str]]) -> list[Change]:
    """A change of case that the file system did not keep was only a change of content."""
    by_path = {change.path: change for change in wanted}
    for group in aliases:
        going = [by_path[path] for path in group if path in by_path and by_path[path].after is None]
        coming = [by_path[path] for path in group if path in by_path and by_path[path].before is None]
        if going and coming and spellings.stored(root, going[0].path) == coming[0].path:
            del by_path[going[0].path]
            by_path[coming[0].path] = Change(coming[0].path, going[0].before, coming[0].after)
    return list(by_path.values())


def _rehearse(record: Record, folder: str, changes: list[Change]) -> bytes | None:
    from warden.changes import rewind

    prefix = folder[: -len(".git")]
    own = {c.path[len(folder) + 1 :]: c for c in changes if git_folder_of(c.path) == folder}
    reverted = {c.path[len(prefix) :] for c in changes if c.path.startswith(prefix)}
    return rewind.rehearse(f"{record.root}/{folder}", store.folder_of(record), own, reverted)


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


def _busy_repositories(
    root: str, wanted: list[Change], fitting: list[Change], obstacles: dict[str, str]
) -> set[str]:
    """Git folders are reverted whole or not at all: half of one could be corrupt."""
    busy = {
        git_folder_of(path)
        for path in obstacles
        if "/objects/" not in path and not fold(path).endswith(_JOTTINGS)
    }
    fits = {change.path for change in fitting}
    for change in wanted:
        is_new = change.after is None and change.path == git_folder_of(change.path)
        if is_new and change.path not in fits and os.path.lexists(f"{root}/{change.path}"):
            busy.add(change.path)  # The session made it, and someone has added to it.
    return {folder for folder in busy if folder}


def _may_revert(change: Change, busy: Container[str], made: set[str]) -> bool:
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
            record.state = "staged" if current.waiting else "undone"
            left = [c for c in current.landed if (git_folder_of(c.path) or c.path) in result.left_alone]
            waiting = None if current.commits_landed else current.commits
            return ChangeSet(
                staged=current.staged, landed=left, commits=waiting, unseen=current.unseen if waiting else []
            )

        commits = current.commits if current.commits_landed else None
        for change in result.changes:
            if change.after and change.after.kind == "file":  # Or the program's guess at it would count.
                ledger.set_clear(f"{record.root}/{change.path}", set())
        journal.carry_out("undo", record, result.changes, outcome, result.contents, commits)
        session = store.folder_of(record)
        for change in result.changes:
            if change.after and change.after.source:
                with contextlib.suppress(OSError):
                    os.unlink(f"{session}/{change.after.source}")
    return result
