"""The index to go with an undo: without what the program staged, and with what anyone else did."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache

from warden import git
from warden.changes.change import Change
from warden.changes.commits import is_stored_as
from warden.changes.ref_moves import INDEX, RefMove, Staging
from warden.changes.tree import Tree
from warden.changes.undoing.rewind import Rewind
from warden.git import GitError, Repository, index, objects, refs

Rows = frozenset[bytes]
_NONE: Rows = frozenset()


def recorded(repository: Repository, session: str, moves: list[RefMove]) -> Iterator[Staging]:
    """What differs between the copies of a checkout's index."""

    @lru_cache(2)
    def rows(name: str) -> set[bytes]:
        file = os.path.abspath(f"{session}/{name}")
        return index.read(repository, file).rows if os.path.getsize(file) else set()

    for move in moves:
        if (move.folder, move.name) == (repository.folder, INDEX):
            try:
                removed, added = index.difference(rows(move.old), rows(move.new))
            except (GitError, OSError):  # There was no room for a copy, or it was no index.
                continue
            yield Staging(move.folder, move.tip, sorted(removed), sorted(added))


def taken_back(
    repository: Repository, rewind: Rewind, stagings: list[Staging], env: Mapping[str, str]
) -> Staging | None:
    """The change to make to a checkout's index, if any."""
    folder = repository.folder
    old_tip, new_tip, passed = refs.tip_of(folder), rewind.tip_after(folder), rewind.tips_passed(folder)
    if old_tip == new_tip and not any(each.removed or each.added for each in stagings):
        return None

    @cache
    def committed(tip: str) -> dict[bytes, Rows]:
        form = ("ls-tree", "-rz", "--full-tree", tip)
        listing = git.run(repository, *form, ok=(0, 128), env=env) if tip else b""
        entries = (entry.split(b" ", 2) for entry in listing.split(b"\0")[:-1])
        return _by_path(b"%b %b" % (mode, rest.replace(b"\t", b" 0\t", 1)) for mode, _, rest in entries)

    now = _by_path(index.read(repository, f"{folder}/{INDEX}").rows)
    wanted: dict[bytes, Rows] = {}
    tips: dict[bytes, str] = {}  # By path: what was checked out when it had the wanted rows.
    overtaken: set[bytes] = set()
    moves = (move for course in rewind.courses.values() for move in course.moves)
    earlier = {m.new: m.old for m in moves if m.is_checked_out or (m.name == "HEAD" and "/" not in m.old)}
    for staging in reversed(stagings):
        removed, added = _by_path(staging.removed), _by_path(staging.added)
        for path in (removed.keys() | added.keys()) - overtaken:
            if wanted.get(path, now.get(path, _NONE)) == added.get(path, _NONE):
                wanted[path], tips[path] = removed.get(path, _NONE), staging.tip
                # `git commit -a` writes the index only after it has moved the branch.
                if staging.tip in earlier and added.get(path) == committed(staging.tip).get(path):
                    is_news = added.get(path) != committed(earlier[staging.tip]).get(path)
                    tips[path] = earlier[staging.tip] if is_news else staging.tip
            elif path in wanted or now.get(path) != committed(old_tip).get(path):
                overtaken.add(path)  # Otherwise someone has only unstaged it.
    for path, tip in tips.items():
        if tip not in passed and committed(tip).get(path) != committed(new_tip).get(path):
            wanted[path] = committed(new_tip).get(path, _NONE)  # A commit that stays has changed it since.
    changed = {path: rows for path, rows in wanted.items() if rows != now.get(path, _NONE)}
    blobs = index.blobs(row for rows in changed.values() for row in rows)
    there = {header.id for header in objects.headers(repository, {blob.id for blob in blobs}, env)}
    changed |= {blob.path: committed(new_tip).get(blob.path, _NONE) for blob in blobs if blob.id not in there}
    going = sorted(row for path in changed for row in now.get(path, _NONE))
    coming = sorted(row for rows in changed.values() for row in rows)
    return Staging(folder, old_tip, going, coming) if going != coming else None


def staged_otherwise(root: str, changes: list[Change]) -> list[str]:
    """The files just taken back of which someone has staged the version that was taken away."""
    with contextlib.suppress(GitError, OSError):
        if (repository := git.at(root)) and any(not change.folder for change in changes):
            names = git.run(repository, "diff-index", "--cached", "-z", "--name-only", "HEAD").split(b"\0")
            staged = {os.fsdecode(name) for name in names} & {c.path for c in changes if not c.folder}
            rows = index.read(repository, f"{repository.folder}/{INDEX}").rows if staged else set()
            ids = {os.fsdecode(index.path_of(row)): index.id_of(row) for row in rows}
            with Tree(root) as tree:
                return [path for path in staged if not _has_id(tree, path, ids.get(path, ""))]
    return []


def _has_id(tree: Tree, path: str, id: str) -> bool:
    if not ((node := tree.look(path)) and id):
        return not (node or id)
    return node.kind != "folder" and is_stored_as(id, tree, path, node)


def _by_path(rows: Iterable[bytes]) -> dict[bytes, Rows]:
    found: dict[bytes, Rows] = {}
    for row in rows:
        path = index.path_of(row)
        found[path] = found.get(path, _NONE) | {row}
    return found
