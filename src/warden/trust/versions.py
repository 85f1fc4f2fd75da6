"""The versions of protected files that are the user's own, and that git may therefore check out unasked.

A program can make any commit and point any branch at it, so neither proves anything. A version counts if it
was in the work tree, or at a branch's tip before any program had changed the repository.
"""

import os
import re

from msgspec import Struct

from warden.base import folders, state
from warden.base.small_files import read_or_empty
from warden.git import Repository

_LARGEST = 64 << 20


class Record(Struct):
    version: int = 1
    tips: list[str] = []
    seen: list[str] = []  # Digests of a path and its content.


class OwnVersions:
    def __init__(self, project: str, repository: Repository | None) -> None:
        self._repository = repository
        folder = folders.project_state(repository.main if repository else project)
        self._path = os.path.join(folder, "versions.json")

    @property
    def is_recorded(self) -> bool:
        return os.path.exists(self._path)

    def record_branches(self) -> None:
        """Note the tips of the local branches, HEAD and the stash. It starts no process."""
        assert self._repository
        common = self._repository.common
        loose = [f"{self._repository.folder}/HEAD", f"{common}/refs/stash"]
        loose += (f"{top}/{name}" for top, _, names in os.walk(f"{common}/refs/heads") for name in names)
        packed = read_or_empty(f"{common}/packed-refs", _LARGEST)
        tips = {
            os.fsdecode(b"%b/%b" % (os.fsencode(common), ref)): tip
            for tip, ref in re.findall(rb"(?m)^(\w+) (refs/heads/.+|refs/stash)$", packed)
        }
        tips |= {path: read_or_empty(path, 4096).strip() for path in loose if os.path.isfile(path)}
        with state.editing(self._path, Record) as record:
            record.tips = sorted({t.decode() for t in tips.values() if re.fullmatch(rb"[0-9a-f]{40,64}", t)})

    def add(self, versions: list[tuple[str, bytes | None]]) -> None:
        """Note paths with their contents. None stands for no such file."""
        with state.editing(self._path, Record) as record:
            record.seen = sorted({*record.seen, *(_digest(*version) for version in versions)})

    def holds(self, path: str, data: bytes | None) -> bool:
        record, repository = state.read(self._path, Record), self._repository
        if _digest(path, data) in record.seen:
            return True
        if repository is None or not record.tips or not folders.within(path, repository.top):
            return False
        from warden.git import objects

        wanted = None if data is None else objects.id_of("blob", data, record.tips[0])
        return wanted in _ids_at(repository, record.tips, path[len(repository.top) + 1 :])


def _digest(path: str, data: bytes | None) -> str:
    from warden.policy.settings import content_digest

    return content_digest(path, b"" if data is None else b"=" + data)


def _ids_at(repository: Repository, commits: list[str], name: str) -> set[str | None]:
    """What these commits have under a name, with None if one has nothing.

    Git does not check that an object matches its id, so each one on the way is hashed here.
    """
    from warden.git import objects

    def genuine(ids: set[str], kind: str) -> list[bytes]:
        found = objects.contents(repository, ids)
        return [data for header, data in found if objects.id_of(kind, data, header.id) == header.id]

    size = len(commits[0])
    ids = {commit[len("tree ") :][:size].decode() for commit in genuine(set(commits), "commit")}
    lacking: set[str | None] = set()
    for part in os.fsencode(name).split(b"/"):
        trees = (re.findall(rb"(?s)\d+ ([^\0]+)\0(.{%d})" % (size // 2), t) for t in genuine(ids, "tree"))
        entries = [dict(tree).get(part) for tree in trees]
        ids = {entry.hex() for entry in entries if entry}
        if None in entries:
            lacking = {None}
    return lacking | ids
