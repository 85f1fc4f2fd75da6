"""The paths at which blobs are, now and in commits."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from warden import git
from warden.base import folders
from warden.base.small_files import read_or_empty
from warden.git import GitError, Repository, objects, trees
from warden.git.trees import TreeEntry

_MOST_BROKEN_COMMITS = 100

File = tuple[str, bytes]  # A blob's id, and a path.


class Current(NamedTuple):
    staged: list[File]
    committed: list[File]  # At HEAD.


def current(repository: Repository) -> Current:
    """The regular files of the index and of HEAD."""
    rows = re.findall(rb"\x00100\d+ (\w+) \d\t([^\0]*)", b"\0" + _index(repository))
    committed = [(entry.id, entry.path) for entry in trees.entries(repository, "HEAD") if entry.is_regular]
    return Current([(id.decode(), path) for id, path in rows], committed)


def _index(repository: Repository) -> bytes:
    return git.run(repository, "ls-files", "-z", "--stage")


def staged(repository: Repository) -> dict[bytes, bytes]:
    """The id at each path of the index."""
    return {path: id for id, path in re.findall(rb"\d+ (\w+) \d\t([^\0]*)\0", _index(repository))}


def head_state(repository: Repository) -> object:
    """Differs once HEAD may be another commit."""
    head = read_or_empty(f"{repository.folder}/HEAD")
    branch = os.fsdecode(head.removeprefix(b"ref: ").strip().replace(b"\0", b""))
    holders = [f"{repository.common}/{name}" for name in (branch, "packed-refs", "reftable/tables.list")]
    return head, list(map(objects.signature, [*holders, f"{repository.folder}/reftable/tables.list"]))


def changes(repository: Repository, commits: list[str]) -> Iterator[File]:
    """The blob and path of each regular file that a commit has and none of its parents."""
    return ((entry.id, entry.path) for entry in new_entries(repository, commits) if entry.is_regular)


def new_entries(
    repository: Repository, commits: list[str], env: dict[str, str] | None = None, strict: bool = False
) -> Iterator[TreeEntry]:
    """Each file and link that a commit has and none of its parents."""
    command = ["diff-tree", "--stdin", "--always", "-z", "-r", "-c", "--root", "--raw", "--no-renames"]
    for _ in range(_MOST_BROKEN_COMMITS):
        if not commits:
            return
        begun = 0
        try:
            with objects.conversation(repository, command, objects.lines(commits), env) as answer:
                rest, facts = b"", b""
                while chunk := answer.read(objects.CHUNK):
                    *fields, rest = (rest + chunk).split(b"\0")
                    for field in fields:
                        if facts:
                            columns = facts.split()  # The modes, the ids, and a status.
                            if (mode := columns[len(columns) // 2 - 1]).startswith((b"100", b"120")):
                                yield TreeEntry(mode, columns[-2].decode(), field)
                            facts = b""
                        elif field.startswith(b":"):
                            facts = field
                        else:
                            begun += 1
            return
        except GitError:
            if strict:
                raise
            # Pruning can leave a commit without its parent or tree. Take what it has, and go on.
            for commit in commits[max(begun - 1, 0) : begun + 1]:
                yield from (
                    entry for entry in trees.entries(repository, commit, partly=True) if entry.is_regular
                )
            commits = commits[begun + 1 :]
    raise GitError(f"{folders.tilde(repository.top)} has too many broken commits", "run `git gc` there")
