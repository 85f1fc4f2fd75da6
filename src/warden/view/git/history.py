"""Which of a repository's objects hold a secret.

Every object counts, reachable or not: `git cat-file --batch-all-objects` prints them all. An object
never changes, so the record of what was searched is kept, and only new files are searched again.
"""

import os
import re
from collections.abc import Set
from hashlib import blake2s

import msgspec
from msgspec import Struct

from warden import files, folders, git
from warden.git import GitError, Repository
from warden.redact.redactor import Redactor
from warden.view.git import names, objects
from warden.view.git.objects import Header
from warden.view.git.sight import Sight
from warden.view.vault import Vault

VERSION = 1
LARGEST_BLOB = 64 << 20  # A larger one is hidden whole if its name is protected, and otherwise not searched.
SEARCHED_BYTES = 128 << 20  # Of older versions of unprotected files, searched by content at one time.
_LARGEST_DOTENV = 1 << 16
_DOTENV = rb"(?:\xef\xbb\xbf)?(?:[ \t]*+(?:(?:export +)?\w+ *=.*|#.*|\r)?(?:\n|\Z))+"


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
    uncommitted: set[str] = set()  # Blobs with a vendor's key that are not known to be committed.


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
        fresh = present - record.covered
        new = self._headers(fresh)
        current = names.current(self.repository) if new else None
        if current is not None:
            self._name(new, current)
        self.mask()  # First, since it learns the values whose copies are to be found.
        values = redactor.fingerprints()
        if not values <= record.values and record.covered:
            new, record.searched = self._headers(present), None
        if new or record.searched is not None:
            self._search(new, current or names.current(self.repository))
            record.values = values if new else record.values
            self.mask()
        # Listed again, which fails if the folder was made unreadable while git was looking for things in it.
        record.covered = present & objects.listing(self.repository.common) if fresh else present
        if msgspec.msgpack.encode(record) != before:
            self._save()

    def _save(self) -> None:
        folders.private(self.folder)
        files.replace(self._path, msgspec.msgpack.encode(self._record))

    def _headers(self, listed: Set[str]) -> list[Header]:
        # Git packs the newest objects first, and loose ones are newer still.
        ids = (id for name in sorted(listed) for id in objects.ids_in(self.repository, name))
        return [header for header in objects.headers(self.repository, ids) if header.kind != "tree"]

    def _name(self, new: list[Header], current: names.Current) -> None:
        """Note the blobs at protected paths, and judge those that no commit has."""
        record = self._record
        verdicts: dict[bytes, bool] = {}
        nameless = {header.id for header in new if header.kind == "blob" and header.size <= LARGEST_BLOB}
        uncommitted: dict[str, set[bytes]] = {id: set() for id in nameless}
        commits = [header.id for header in new if header.kind == "commit"]
        stashes = names.stashes(self.repository) if commits else set()
        for source, committed in (
            (current.staged, False),
            (current.committed, True),
            (names.changes(self.repository, [id for id in commits if id in stashes]), False),
            (names.changes(self.repository, [id for id in commits if id not in stashes]), True),
        ):
            for id, path in source:
                nameless.discard(id)
                if committed:
                    uncommitted.pop(id, None)
                elif id in uncommitted:
                    uncommitted[id].add(path)
                if path not in verdicts:
                    verdicts[path] = self._sight.goes_by_name(self._absolute(os.fsdecode(path)))
                if verdicts[path]:
                    record.suspects.setdefault(id, set()).add(path)
        for header, data in objects.contents(self.repository, uncommitted):
            # `git add -A` and then `git reset` leaves blobs that were never meant to be committed.
            if header.id in nameless and len(data) < _LARGEST_DOTENV and re.fullmatch(_DOTENV, data):
                record.suspects.setdefault(header.id, set()).add(b".env")
            if any(secret.kind == "shape" for secret in self._sight.redactor.scan(data)):
                record.suspects.setdefault(header.id, set()).update(uncommitted[header.id])
                record.uncommitted.add(header.id)

    def _absolute(self, path: str) -> str:
        return os.path.normpath(f"{self.repository.top}/{path}")

    def _search(self, new: list[Header], now: names.Current) -> None:
        record, budget, wanted = self._record, SEARCHED_BYTES, []
        current: dict[str, set[bytes]] = {}
        for id, path in (*now.staged, *now.committed):
            current.setdefault(id, set()).add(path)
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
                paths = [os.fsdecode(path) for path in record.suspects[header.id]]
                if not all(sight.redactor.exempt(self._absolute(name)) for name in paths):
                    hidden[header.id] = Hidden(header.kind, b"", [(name, "all of it") for name in paths])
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
