"""Two indexes for one work tree: the real one, and a copy in which git overlooks what the view alters."""

import contextlib
import os
import time
from collections.abc import Iterable, Set
from typing import NamedTuple

from warden import git
from warden.git import GitError, Repository, objects
from warden.git.trees import TreeEntry

_PATIENCE = 5  # Seconds to wait for another git's lock on the real index.


class Entries(NamedTuple):
    rows: set[bytes]  # "mode id stage\tpath"
    skipped: set[bytes]  # Paths that are marked skip-worktree.
    assumed: Set[bytes] = frozenset()  # Paths that are marked assume-unchanged.


def path_of(row: bytes) -> bytes:
    return row.partition(b"\t")[2]


def id_of(row: bytes) -> str:
    return row.split(b" ", 2)[1].decode()


def row_of(entry: TreeEntry) -> bytes:
    return b"%b %b 0\t%b" % (entry.mode, entry.id.encode(), entry.path)


def removal_of(row: bytes) -> bytes:
    """What makes `update-index --index-info` drop the row's path."""
    return b"0 %b\t%b" % (b"0" * len(id_of(row)), path_of(row))


def blobs(rows: Iterable[bytes]) -> list[TreeEntry]:
    """Each row but a submodule's."""
    return [TreeEntry(row[:6], id_of(row), path_of(row)) for row in rows if not row.startswith(b"16")]


def read(repository: Repository, file: str) -> Entries:
    listing = git.run(repository, "ls-files", "-z", "--stage", "-v", env={"GIT_INDEX_FILE": file})
    rows = listing.split(b"\0")[:-1]
    skipped = {path_of(row) for row in rows if row[:1] in b"Ss"}
    return Entries({row[2:] for row in rows}, skipped, {path_of(row) for row in rows if row[:1].islower()})


def _joined(items: Iterable[bytes]) -> bytes:
    return b"".join(item + b"\0" for item in items)


def derive(repository: Repository, file: str, skipped: Set[str]) -> Entries:
    """Write a copy of the real index with `skipped` set to skip-worktree. Gives the real index's entries."""
    try:
        objects.copy(f"{repository.folder}/index", file)
    except FileNotFoundError:
        git.run(repository, "read-tree", "--empty", env={"GIT_INDEX_FILE": file})
    entries = read(repository, file)
    wanted = set(map(os.fsencode, skipped))
    paths = [path_of(row) for row in entries.rows if b" 0\t" in row and path_of(row) in wanted]
    _update(repository, file, ("--skip-worktree", "-z", "--stdin"), paths)
    return entries


def put(repository: Repository, file: str, rows: Iterable[bytes]) -> None:
    if rows := list(rows):
        _update(repository, file, ("-z", "--index-info"), rows)


def assume_unchanged(repository: Repository, file: str, names: Iterable[str], on: bool = True) -> None:
    if paths := list(map(os.fsencode, names)):
        flag = "--assume-unchanged" if on else "--no-assume-unchanged"
        _update(repository, file, (flag, "-z", "--stdin"), paths)


def _update(repository: Repository, file: str, options: tuple[str, ...], items: list[bytes]) -> None:
    written = os.stat(file).st_mtime_ns
    command = ("update-index", "--no-split-index", *options)
    git.run(repository, *command, input=_joined(items), env={"GIT_INDEX_FILE": file})
    # Git compares content only for entries as new as the index, so a later time would hide a quick edit.
    os.utime(file, ns=(written, written))


def with_id(row: bytes, id: str) -> bytes:
    return row.replace(id_of(row).encode(), id.encode(), 1)


def intended(repository: Repository, file: str, added: Set[bytes]) -> set[bytes]:
    """The paths among `added` that `git add -N` put there. They are listed like empty files."""
    empty = {path_of(row) for row in added if id_of(row) == objects.id_of("blob", b"", id_of(row))}
    if not empty:
        return set()
    command = ("diff-files", "-z", "--name-only", "--diff-filter=A")
    return empty & set(git.run(repository, *command, env={"GIT_INDEX_FILE": file}).split(b"\0"))


def change(
    repository: Repository,
    removed: Set[bytes],
    added: Set[bytes],
    skipped: Set[bytes] = frozenset(),
    intentions: Set[bytes] = frozenset(),
) -> None:
    """Change these rows of the real index and no other, so that what was staged outside stays."""
    gone = [removal_of(row) for row in removed]
    rows = [row for row in sorted(added) if path_of(row) not in intentions]
    _write(repository, ("update-index", "-z", "--index-info"), gone + rows)
    _write(repository, ("update-index", "--skip-worktree", "-z", "--stdin"), list(skipped))
    adding = ("add", "-Nf", "--pathspec-from-file=-", "--pathspec-file-nul")
    _write(repository, adding, [b":(literal)" + path for path in intentions])
    with contextlib.suppress(GitError):  # Only the times are at stake, and any `git status` mends them.
        git.run(repository, "update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")


def _write(repository: Repository, command: tuple[str, ...], items: list[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while items:
        try:
            git.run(repository, *command, input=_joined(items))
            return
        except GitError as error:
            if "index.lock" not in error.message or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def difference(old: Set[bytes], new: Set[bytes]) -> tuple[set[bytes], set[bytes]]:
    """The rows to remove and to add. A path's stages go and come together."""
    paths = {path_of(row) for row in old ^ new}
    if not paths:
        return set(), set()
    return {row for row in old if path_of(row) in paths}, {row for row in new if path_of(row) in paths}
