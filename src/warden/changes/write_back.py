"""Saves one file of a copy straight to its real folder, as the view would have done at once."""

import os
from collections.abc import Callable
from functools import partial

from warden.base import files
from warden.changes.change import Change, Node
from warden.changes.tree import Tree
from warden.redact.model import Refused
from warden.writes.check import check, preserve
from warden.writes.model import Entry, FileChange, Judges, Place


def save(root: str, staged: Tree, change: Change, *, seen_as: str, place: Place, judges: Judges) -> None:
    """Write or delete the file below `root`. Nobody is there to ask, so any objection is a WardenError."""
    if change.refusal:
        raise Refused(change.refusal)
    with Tree(root) as real:
        before = _entry(change.before, partial(real.read, change.path))
        after = _entry(change.after, partial(staged.read, change.path))
        verdict = check(FileChange(path=seen_as, before=before, after=after, place=place), judges)
    if verdict.objections:
        raise Refused(verdict.objections[0].decision.reason)
    preserve(verdict, judges.vault)
    parent, name = os.path.split(change.path)
    with files.folder_beneath(root, parent, create=True) as folder:
        if change.after is None:
            os.unlink(name, dir_fd=folder)
        else:
            data = staged.read(change.path) if verdict.data is None else verdict.data
            files.replace_at(folder, name, data, change.after.mode)


def _entry(node: Node | None, read: Callable[[], bytes]) -> Entry | None:
    if node is None:
        return None
    return Entry(kind=node.kind, mode=node.mode, size=node.size, target=node.target, read=read)
