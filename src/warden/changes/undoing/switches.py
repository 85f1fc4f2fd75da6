"""The files that came with a switch of branches which stays.

Taking them back would leave one branch checked out with the files of another.
"""

import contextlib
import os
from collections.abc import Iterator

from warden.changes.change import Node, is_a, parents
from warden.changes.ref_moves import BRANCH
from warden.changes.spans import Span
from warden.changes.tree import chunks, open_file
from warden.changes.undoing.rewind import Rewind
from warden.git import GitError, Repository, objects, trees


def checked_out(root: str, session: str, checkout: Repository, rewind: Rewind, spans: list[Span]) -> set[int]:
    """Their spans. What was in no commit, such as an edit that the switch discarded, still goes back."""
    head, found = rewind.courses.get((checkout.folder, "HEAD")), set[int]()
    starts = {course.moves[0].old for course in rewind.courses.values() if course.name.startswith(BRANCH)}
    for move in head.moves[: head.staying] if head else ():
        if not (move.old_tip and move.tip) or move.old_tip == move.tip:
            continue
        with contextlib.suppress(GitError, OSError):
            old, new = (dict(_blobs(root, checkout, tip)) for tip in (move.old_tip, move.tip))
            committed = {*old.items(), *(b for tip in starts - {""} for b in _blobs(root, checkout, tip))}
            switched = {path for path, _ in old.items() ^ new.items()}
            folders, is_safe = {parent for path in switched for parent in parents(path)}, {}
            for span in (each for each in spans if each.id <= move.last_span and not each.moved_from):
                if span.path in switched and span.path not in is_safe:
                    id = _id_of(session, span.before, move.tip)
                    is_safe[span.path] = span.before is None or (span.path, id) in committed
                if is_safe.get(span.path) or (
                    span.path in folders and is_a(span.before or span.after, "folder")
                ):
                    found.add(span.id)
    return found


def _blobs(root: str, checkout: Repository, tip: str) -> Iterator[tuple[str, str]]:
    prefix = (checkout.top + "/")[len(root) + 1 :]
    return ((prefix + os.fsdecode(entry.path), entry.id) for entry in trees.entries(checkout, tip))


def _id_of(session: str, node: Node | None, like: str) -> str:
    if node and node.kind == "link":
        return objects.id_of("blob", os.fsencode(node.target), like)
    with contextlib.suppress(OSError):
        if node and node.source:
            with open_file(f"{session}/{node.source}") as file:
                return objects.id_of_pieces("blob", chunks(file), node.size, like)
    return ""
