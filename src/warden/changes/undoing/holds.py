"""What undo must leave as a whole, though each file of it could go back."""

import contextlib
import os
from collections.abc import Iterable

from warden.base.folders import within
from warden.changes.rebuildable import rebuildable_folder_of
from warden.changes.tree import Tree
from warden.changes.undoing.reversal import CHANGED, NOT_KEPT, Reversal
from warden.changes.undoing.undo_steps import Steps
from warden.git.paths import git_folder_of
from warden.redact.forms import JOURNALS
from warden.secrets.databases import Unit, Units

Holds = dict[str, tuple[str, list[int]]]  # By the path to name: why, and the spans that stay.


def partly_kept(root: str, reversal: Reversal) -> Holds:
    """A rebuildable folder whose originals have been dropped. Half of it would be of no use."""
    lost = (reversal.paths[id] for id, why in reversal.left.items() if why == NOT_KEPT)
    tops = {rebuildable_folder_of(root, path) for path in lost} - {""}
    return {
        top: ("its originals are no longer kept", [i for i, p in reversal.paths.items() if within(p, top)])
        for top in tops
    }


def in_use(tree: Tree, steps: Steps) -> Holds:
    """A process that writes to a file would go on writing to the one that undo has taken away."""
    return {
        path: ("it is open for writing", [span.id for span in entry.spans])
        for path, entry in steps.entries.items()
        if entry.was and entry.was.kind == "file" and is_open(tree, path, for_writing=True)
    }


def databases(tree: Tree, reversal: Reversal, known: Iterable[str], since: float) -> Holds:
    """A database goes back with all of its files, and only while nothing has it open.

    `known` are the paths that the program has changed. Any other must be as it was at the time `since`.
    """
    root, units = tree.root, Units((tree.root,))
    members: dict[Unit, list[int]] = {}
    for id, path in reversal.paths.items():
        if git_folder_of(path) is None and not rebuildable_folder_of(root, path):
            unit = units.of(f"{root}/{path}", f"{root}/{path}")
            members.setdefault(unit, []).append(id)
    found: Holds = {}
    changed = {*known, *reversal.paths.values()}
    for unit, ids in members.items():
        if reversal.undone.isdisjoint(ids):
            continue
        paths = [path[len(root) + 1 :] for path, _ in unit.files()]
        present = {path: node for path in paths if (node := tree.look(path)) and node.kind == "file"}
        is_journalled = any(p.endswith(JOURNALS) for p in (*present, *(reversal.paths[id] for id in ids)))
        if not (unit.is_folder or is_journalled or any(_is_sqlite(tree, path) for path in present)):
            continue
        is_newer = any(
            path not in changed and node.size and node.mtime > since * 1e9 and not path.endswith("-shm")
            for path, node in present.items()
        )
        if any(is_open(tree, path, for_writing=False) for path in present):
            why = "the database is in use"
        elif present.keys() | {reversal.paths[id] for id in ids} == {paths[0]} and not unit.is_folder:
            continue  # With no journal, each state that someone left it in is whole.
        elif is_newer or any(reversal.left.get(id) for id in ids):
            why = f"the database has {CHANGED}"
        elif not reversal.undone.issuperset(ids):
            why = "a database goes back only as a whole"
        else:
            continue
        found[unit.path[len(root) + 1 :]] = why, ids
    return found


def _is_sqlite(tree: Tree, path: str) -> bool:
    with contextlib.suppress(OSError), tree.open(path) as file:
        return file.read(16) == b"SQLite format 3\0"
    return False


def is_open(tree: Tree, path: str, *, for_writing: bool) -> bool:
    """Where a lease cannot tell, a lock is the only sign."""
    from warden.base.leases import is_open_elsewhere

    try:
        with tree.open(path) as file:
            if (answer := is_open_elsewhere(file.fileno(), for_writing=for_writing)) is not None:
                return answer
            os.lockf(file.fileno(), os.F_TEST, 0)
    except BlockingIOError:
        return True
    except PermissionError as error:  # This is the C library's word for a lock. An open names its file.
        return error.filename is None
    except OSError:
        pass
    return False
