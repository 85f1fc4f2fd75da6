"""Which of a repository's objects hold a secret.

Every object counts, reachable or not: `git cat-file --batch-all-objects` prints them all. An object
never changes, so the record of what was searched is kept, and only new files are searched again.
"""

import os
from collections.abc import Iterator, Set
from hashlib import blake2s

import msgspec
from msgspec import Struct

from warden import files, folders, git
from warden.git import GitError, Repository
from warden.redact.redactor import Redactor
from warden.view.git import objects
from warden.view.git.objects import Header
from warden.view.git.sight import Sight
from warden.view.vault import Vault

VERSION = 1
LARGEST_BLOB = 64 << 20  # A larger one is hidden whole if its name is protected, and otherwise not searched.
SEARCHED_BYTES = 128 << 20  # Of older versions of unprotected files, searched by content at one time.
_MOST_BROKEN_COMMITS = 100


class Hidden(Struct, frozen=True):
    kind: str
    text: bytes  # What is shown in its place.
    places: list[tuple[str, str]]  # Path and field. The path is empty if the object has no known name.


class _Versioned(Struct):
    version: int


class _Record(_Versioned):
    """Names and ids, never a value."""

    rules: bytes = b""
    values: frozenset[bytes] = frozenset()  # Fingerprints of the values that were searched for.
    covered: set[str] = set()
    suspects: dict[str, set[bytes]] = {}  # Objects to be masked, with the paths that they are known by.
    searched: set[str] | None = None  # If the budget ran out: the current blobs, which were searched anyway.
    uncommitted: set[str] = set()  # Blobs with a vendor's key that were staged but not at HEAD.


def _record_path(common: str, purpose: str) -> str:
    digest = blake2s(os.fsencode(common), digest_size=10).hexdigest()
    return f"{folders.state()}/git/{digest}/{purpose}"


def _load(path: str) -> _Record:
    data = git.read(path, 1 << 30)
    try:
        if msgspec.msgpack.decode(data, type=_Versioned).version > VERSION:
            raise GitError(f"{folders.tilde(path)} was written by a newer Warden", "upgrade, or delete it")
        return msgspec.msgpack.decode(data, type=_Record)
    except msgspec.DecodeError:
        return _Record(VERSION)


def uncommitted_keys(common: str) -> set[str]:
    return _load(_record_path(common, "history")).uncommitted


def places(repository: Repository, redactor: Redactor) -> list[tuple[str, str]]:
    """The path and field of each secret in the repository's objects."""
    history = History(repository, Sight(Vault(redactor, repository.top)), "report")
    history.update()
    return sorted({place for hidden in history.hidden.values() for place in hidden.places})


class History:
    def __init__(self, repository: Repository, sight: Sight, purpose: str = "history") -> None:
        self.repository = repository
        self.hidden: dict[str, Hidden] = {}
        self._sight = sight
        self._path = _record_path(repository.common, purpose)
        self._record = record = _load(self._path)
        self._masked_at: object = None
        rules = blake2s(os.fsencode(sight.rules + repository.top)).digest()
        if record.rules != rules:
            uncommitted = {id: record.suspects.get(id, set()) for id in record.uncommitted}
            self._record = _Record(VERSION, rules, suspects=uncommitted, uncommitted=record.uncommitted)

    @property
    def covered(self) -> Set[str]:
        return self._record.covered

    @property
    def folder(self) -> str:
        """For what is worth keeping between sessions."""
        return os.path.dirname(self._path)

    def paths(self) -> set[str]:
        """Every path at which a secret has been."""
        return {path for hidden in self.hidden.values() for path, _ in hidden.places if path}

    def update(self, harmless: Set[str] = frozenset()) -> None:
        """Search what is new. `harmless` are files of objects that the program made itself."""
        record, redactor = self._record, self._sight.redactor
        before = msgspec.msgpack.encode(record)
        present = objects.listing(self.repository.common) - harmless
        new = self._headers(present - record.covered)
        current = self._current() if new else None
        for id, path in self._named([header.id for header in new if header.kind == "commit"], current or {}):
            record.suspects.setdefault(id, set()).add(path)
        self.mask()  # First, since it learns the values whose copies are to be found.
        values = redactor.fingerprints()
        if not values <= record.values and record.covered:
            new, record.searched = self._headers(present), None
        if new or record.searched is not None:
            self._search(new, self._current() if current is None else current)
            record.values = values if new else record.values
            self.mask()
        record.covered = present
        if msgspec.msgpack.encode(record) != before:
            self._save()

    def hide_staged(self, id: str, path: str) -> None:
        """A staged file that the view masks: the same bytes must not be had from the index."""
        if id not in self._record.uncommitted:
            self._record.suspects.setdefault(id, set()).add(os.fsencode(path))
            self._record.uncommitted.add(id)
            self._save()

    def _save(self) -> None:
        folders.private(self.folder)
        files.replace(self._path, msgspec.msgpack.encode(self._record))

    def _headers(self, names: Set[str]) -> list[Header]:
        # Git packs the newest objects first, and loose ones are newer still.
        ids = (id for name in sorted(names) for id in objects.ids_in(self.repository, name))
        return [header for header in objects.headers(self.repository, ids) if header.kind != "tree"]

    def _current(self) -> dict[str, set[bytes]]:
        """The blobs of the index and of HEAD, with their paths."""
        staged = git.run(self.repository, "ls-files", "-z", "--stage")
        committed = git.run(self.repository, "ls-tree", "-rz", "--full-tree", "HEAD", ok=(0, 128))
        found: dict[str, set[bytes]] = {}
        for listing, column in ((staged, 1), (committed, 2)):
            for entry in listing.split(b"\0"):
                if entry.startswith(b"100"):
                    facts, _, path = entry.partition(b"\t")
                    found.setdefault(facts.split()[column].decode(), set()).add(path)
        return found

    def _named(self, commits: list[str], current: dict[str, set[bytes]]) -> Iterator[tuple[str, bytes]]:
        """The blobs at protected paths, in these commits and now."""
        verdicts: dict[bytes, bool] = {}
        now = ((id, path) for id, paths in current.items() for path in paths)
        for source in (now, changes(self.repository, commits)):
            for id, path in source:
                if path not in verdicts:
                    verdicts[path] = self._sight.goes_by_name(self._absolute(os.fsdecode(path)))
                if verdicts[path]:
                    yield id, path

    def _absolute(self, path: str) -> str:
        return os.path.normpath(f"{self.repository.top}/{path}")

    def _search(self, new: list[Header], current: dict[str, set[bytes]]) -> None:
        record, budget, wanted = self._record, SEARCHED_BYTES, []
        if record.searched is not None:
            new = objects.headers(self.repository, current.keys() - record.searched) + new
        for header in new:
            if header.size <= LARGEST_BLOB:
                budget -= 0 if header.id in current else header.size
                wanted += [header.id] * (budget >= 0 or header.id in current)
        for header, data in objects.contents(self.repository, dict.fromkeys(wanted)):
            if self._sight.redactor.scan(data, shapes=False):
                record.suspects.setdefault(header.id, set()).update(current.get(header.id, ()))
        if budget < 0 or record.searched is not None:
            record.searched = set(current)

    def mask(self, again: bool = False) -> None:
        record, sight = self._record, self._sight
        state = sight.redactor.generation, sum(map(len, record.suspects.values())), len(record.suspects)
        if state == self._masked_at and not again:
            return
        hidden = {}
        found = objects.headers(self.repository, record.suspects)
        for header in found:
            if header.size > LARGEST_BLOB:
                names = [os.fsdecode(path) for path in record.suspects[header.id]]
                if not all(sight.redactor.exempt(self._absolute(name)) for name in names):
                    hidden[header.id] = Hidden(header.kind, b"", [(name, "all of it") for name in names])
        for header, data in objects.contents(
            self.repository, (h.id for h in found if h.size <= LARGEST_BLOB)
        ):
            versions = [
                (name, *sight.version(self._absolute(name or "?"), data, header.id in record.uncommitted))
                for name in sorted(map(os.fsdecode, record.suspects[header.id])) or [""]
            ]
            if versions := [version for version in versions if version[1] != data]:
                _, text, _ = max(versions, key=lambda version: ("all of it" in version[2], len(version[2])))
                where = [(name, field) for name, _, fields in versions for field in fields]
                hidden[header.id] = Hidden(header.kind, text, where)
        self.hidden, self._masked_at = hidden, state
        if sight.redactor.generation != state[0]:  # One blob may hold a copy of what a later one taught.
            self.mask()


def changes(
    repository: Repository, commits: list[str], env: dict[str, str] | None = None, strict: bool = False
) -> Iterator[tuple[str, bytes]]:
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
                for entry in git.run(repository, "ls-tree", "-rz", commit, ok=(0, 1, 128)).split(b"\0"):
                    if entry.startswith(b"100"):
                        yield entry.split()[2].decode(), entry.partition(b"\t")[2]
            commits = commits[begun + 1 :]
    raise GitError(f"{folders.tilde(repository.top)} has too many broken commits", "run `git gc` there")
