"""The paths at which blobs are, now and in commits."""

from collections.abc import Iterator
from typing import NamedTuple

from warden import folders, git
from warden.git import GitError, Repository
from warden.view.git import objects

_MOST_BROKEN_COMMITS = 100

File = tuple[str, bytes]  # A blob's id, and a path.


class Current(NamedTuple):
    staged: list[File]
    committed: list[File]  # At HEAD.


def current(repository: Repository) -> Current:
    staged = git.run(repository, "ls-files", "-z", "--stage")
    committed = git.run(repository, "ls-tree", "-rz", "--full-tree", "HEAD", ok=(0, 128))
    return Current(_files(staged, 1), _files(committed, 2))


def _files(listing: bytes, column: int) -> list[File]:
    rows = (row.partition(b"\t") for row in listing.split(b"\0") if row.startswith(b"100"))
    return [(facts.split()[column].decode(), path) for facts, _, path in rows]


def stashes(repository: Repository) -> set[str]:
    """Each stash's own commits. Its first parent is an ordinary one."""
    rows = git.run(repository, "log", "-g", "--format=%H %P", "refs/stash", "--", ok=(0, 128))
    return {id for row in map(str.split, rows.decode().splitlines()) for id in (row[0], *row[2:])}


def changes(
    repository: Repository, commits: list[str], env: dict[str, str] | None = None, strict: bool = False
) -> Iterator[File]:
    """The blob and path of each file that a commit has and none of its parents."""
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
                            if columns[len(columns) // 2 - 1].startswith(b"100"):
                                yield columns[-2].decode(), field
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
                yield from _files(git.run(repository, "ls-tree", "-rz", commit, ok=(0, 1, 128)), 2)
            commits = commits[begun + 1 :]
    raise GitError(f"{folders.tilde(repository.top)} has too many broken commits", "run `git gc` there")
