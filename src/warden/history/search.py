"""Which of a repository's objects hold a secret.

Every object counts, reachable or not: `git cat-file --batch-all-objects` prints them all. An object
never changes, so the record of what was searched is kept, and only new files are searched again.
"""

import os
import re
from collections.abc import Set

import msgspec
from msgspec import Struct

from warden.git import Repository, names, objects
from warden.git.objects import Header
from warden.history import scan_cache, tracked
from warden.history.committed import is_stash
from warden.history.visibility import Sight
from warden.redact.origins import Origin, committed_at
from warden.secrets import ledger
from warden.secrets.vault import Vault

LARGEST_BLOB = 64 << 20  # A larger one is hidden whole if its name is protected, and otherwise not searched.
SEARCHED_BYTES = 128 << 20  # Of older versions of unprotected files, searched by content at one time.
_MOST_VALUES = 10_000
_LARGEST_DOTENV = 1 << 16
_DOTENV = rb"(?:\xef\xbb\xbf)?(?:[ \t]*+(?:(?:export +)?\w+ *=.*|#.*|\r)?(?:\n|\Z))+"

Named = dict[str, set[bytes]]  # The paths of blobs.


class Hidden(Struct, frozen=True):
    kind: str
    text: bytes  # What is shown in its place.
    places: list[tuple[str, str]]  # Path and field. The path is empty if the object has no known name.


class _Record(Struct):
    """Which files of objects have been searched for which secrets, and what was found.

    Each search gets the next number. A file keeps that of its first search and a secret that of its
    last, so a file has been searched for a secret if its number is no greater than the secret's.
    """

    version: int = 1
    rules: bytes = b""
    searches: int = 0
    values: dict[bytes, int] = {}  # By fingerprint.
    covered: dict[str, int] = {}  # Files of objects.
    suspects: dict[str, set[bytes]] = {}  # Objects to be masked, with the paths that they are known by.
    searched: dict[int, bytes] | None = None  # If the budget ran out: the current blobs, searched anyway.
    checkout: bytes = b""  # The state of HEAD and the index at the last search.
    uncommitted: set[str] = set()  # Blobs with a finding that no commit of the user's is known to have.
    holds_blobs: bool = False  # Whether the ledger knows which of them a program has committed.
    cleared: set[bytes] = set()  # Suspects in which there was nothing to hide,
    cleared_on: frozenset[bytes] = frozenset()  # for all that was known then.


class _Keys(Struct):
    """One field of `_Record`, which is quicker to read alone."""

    version: int = 1
    uncommitted: set[str] = set()


def uncommitted() -> set[str]:
    """The blobs with a secret that no commit of the user's has. An id from one repository fits any other."""
    return {
        id for path in scan_cache.everywhere("history") for id in scan_cache.load(path, _Keys).uncommitted
    }


def places(repository: Repository, vault: Vault) -> list[tuple[str, str]]:
    """The path and field of each secret in the repository's objects."""
    history = History(repository, Sight(vault, purpose="report"))
    history.update()
    return sorted({place for hidden in history.hidden.values() for place in hidden.places})


class History:
    """One repository's objects that hold a secret, each with its masked text."""

    def __init__(self, repository: Repository, sight: Sight) -> None:
        self.repository = repository
        self.hidden: dict[str, Hidden] = {}
        self._sight = sight
        self._path = scan_cache.path(repository.common, sight.purpose)
        self._record = record = scan_cache.load(self._path, _Record)
        self._masked_at: object = None
        rules = scan_cache.digest(sight.rules, repository.top)
        if record.rules != rules:
            if not record.holds_blobs:
                for id in record.uncommitted:
                    ledger.hold_blob(id)
            kept = {id: record.suspects.get(id, set()) for id in record.uncommitted}
            self._record = _Record(rules=rules, suspects=kept, uncommitted=set(kept), holds_blobs=True)

    @property
    def covered(self) -> Set[str]:
        return self._record.covered.keys()

    @property
    def folder(self) -> str:
        """For what is worth keeping between sessions."""
        return os.path.dirname(self._path)

    def paths(self) -> set[str]:
        """Every path at which a secret has been."""
        return {path for hidden in self.hidden.values() for path, _ in hidden.places if path}

    def expect(self, id: str, path: bytes) -> None:
        """Warden is about to store this blob, whose placeholders are to be those of `path`."""
        self._record.suspects.setdefault(id, set()).add(path)

    def note_named(self, id: str) -> None:
        """The program is giving this blob a path in a commit, which does not make it committed."""
        if id in self._record.uncommitted:
            ledger.hold_blob(id)

    def update(self, harmless: Set[str] = frozenset()) -> None:
        """Search what is new. `harmless` are files of objects that the program made itself."""
        record, repository = self._record, self.repository
        before = msgspec.msgpack.encode(record)
        checkout = scan_cache.digest(
            objects.signature(f"{repository.folder}/index"), names.head_state(repository)
        )
        present = objects.listing(repository.common) - harmless
        fresh = present - record.covered.keys()
        new = self._headers(fresh)
        current = names.current(repository) if new else None
        named = self._name(new, current) if current is not None else {}
        self.mask()  # First, since it learns the values whose copies are to be found.
        values = self._sight.redactor.fingerprints()
        since = min((record.values.get(value, 0) for value in values), default=record.searches)
        stale = {name for name in present if record.covered.get(name, 0) > since}
        unsure = record.searched is not None and (
            checkout != record.checkout or max(record.searched, default=0) > since
        )
        if fresh or stale or unsure:
            record.searches += 1
            searched = self._search(
                new + self._headers(stale), current or names.current(repository), since, named
            )
            self.mask()
            # Listed again, which fails if the folder was made unreadable while git was looking in it.
            present &= objects.listing(repository.common)
            others = [entry for entry in record.values.items() if entry[0] not in values][-_MOST_VALUES:]
            record.values = dict(others) | dict.fromkeys(values, record.searches)
            record.searched, record.checkout = searched, checkout
        record.covered = {name: record.covered.get(name, record.searches) for name in sorted(present)}
        if msgspec.msgpack.encode(record) != before:
            scan_cache.save(self._path, record)

    def _headers(self, listed: Set[str]) -> list[Header]:
        # Git packs the newest objects first, and loose ones are newer still.
        ids = (id for name in sorted(listed) for id in objects.ids_in(self.repository, name))
        return [header for header in objects.headers(self.repository, ids) if header.kind != "tree"]

    def _name(self, new: list[Header], current: names.Current) -> Named:
        """Note the blobs at protected paths, and judge those that no commit has. Gives the paths met."""
        record = self._record
        paths = {path for _, path in (*current.staged, *current.committed)}
        verdicts = dict.fromkeys(paths - tracked.notable(self.repository, self._sight, paths), False)
        nameless = {header.id for header in new if header.kind == "blob" and header.size <= LARGEST_BLOB}
        loose, named = set(nameless), Named()
        commits = [header.id for header in new if header.kind == "commit"]
        stashes = {header.id for header, data in objects.contents(self.repository, commits) if is_stash(data)}
        for source, committed in (
            (current.staged, False),
            (current.committed, False),  # HEAD may be a stash. The commit that brought each file tells.
            (names.changes(self.repository, [id for id in commits if id in stashes]), False),
            (names.changes(self.repository, [id for id in commits if id not in stashes]), True),
        ):
            for id, path in source:
                nameless.discard(id)
                named.setdefault(id, set()).add(path)
                if committed and not (id in record.uncommitted and ledger.is_held_blob(id)):
                    loose.discard(id)
                    record.uncommitted.discard(id)
                if path not in verdicts:
                    verdicts[path] = self._sight.goes_by_name(self._absolute(os.fsdecode(path)))
                if verdicts[path]:
                    record.suspects.setdefault(id, set())
        for header, data in objects.contents(self.repository, loose):
            # `git add -A` and then `git reset` leaves blobs that were never meant to be committed.
            if header.id in nameless and len(data) < _LARGEST_DOTENV and re.fullmatch(_DOTENV, data):
                named[header.id] = {b".env"}
            if any(
                self._sight.redactor.findings(path, data) for path in self._paths(named.get(header.id, set()))
            ):
                record.suspects.setdefault(header.id, set())
                record.uncommitted.add(header.id)
            elif header.id in named and header.id in nameless:
                record.suspects.setdefault(header.id, set())
        for id in named.keys() & record.suspects.keys():
            record.suspects[id] |= named[id]
        return named

    def _paths(self, known: set[bytes]) -> list[str]:
        return [self._absolute(os.fsdecode(name)) for name in known or {b"?"}]

    def _absolute(self, path: str) -> str:
        return os.path.normpath(f"{self.repository.top}/{path}")

    def _search(
        self, new: list[Header], now: names.Current, since: int, named: Named
    ) -> dict[int, bytes] | None:
        """Search by content. Gives the record's next `searched`."""
        record, budget, wanted = self._record, SEARCHED_BYTES, []
        current = {id for id, _ in (*now.staged, *now.committed)}
        earlier = {
            n: current.intersection(ids.decode().split()) for n, ids in (record.searched or {}).items()
        }
        if record.searched is not None:
            wanted_now = current.difference(*(ids for number, ids in earlier.items() if number <= since))
            new = objects.headers(self.repository, wanted_now - {header.id for header in new}) + new
        for header in new:
            if header.size <= LARGEST_BLOB:
                budget -= 0 if header.id in current else header.size
                if budget >= 0 or header.id in current:
                    wanted.append(header.id)
        contents = objects.contents(self.repository, dict.fromkeys(wanted))
        scan = self._sight.redactor.scan
        found = {
            header.id
            for header, data in contents
            if any(scan(data, path=path) for path in self._paths(named.get(header.id, set())))
        }
        for id in found:
            record.suspects.setdefault(id, set()).update(named.get(id, ()))
        if found:
            for id, path in (*now.staged, *now.committed):
                if id in found:
                    record.suspects[id].add(path)
        if budget >= 0 and record.searched is None:
            return None
        groups = earlier | {record.searches: current.difference(*earlier.values())}
        return {number: objects.lines(ids) for number, ids in groups.items() if ids}

    def mask(self, again: bool = False) -> None:
        record, sight = self._record, self._sight
        state = sight.redactor.generation, sum(map(len, record.suspects.values())), len(record.suspects)
        if state == self._masked_at and not again:
            return
        hidden = {}
        basis = sight.basis(self.repository.top) | sight.redactor.fingerprints()
        cleared = record.cleared if basis <= record.cleared_on else set()
        found = objects.headers(
            self.repository, (id for id in record.suspects if self._case(id) not in cleared)
        )
        for header in found:
            if header.size > LARGEST_BLOB:
                paths = [os.fsdecode(path) for path in record.suspects[header.id]]
                if not all(sight.redactor.exempt(self._absolute(name)) for name in paths):
                    hidden[header.id] = Hidden(header.kind, b"", [(name, "all of it") for name in paths])
        for header, data in objects.contents(
            self.repository, (h.id for h in found if h.size <= LARGEST_BLOB)
        ):
            versions = [
                (name, *sight.version(self._absolute(name or "?"), data, self._origin(header.id, name)))
                for name in sorted(map(os.fsdecode, record.suspects[header.id])) or [""]
            ]
            # The hash is checked, since the program could have put other bytes under the object's name.
            if not any(fields for _, _, fields in versions):
                if objects.id_of(header.kind, data, header.id) == header.id:
                    cleared.add(self._case(header.id))
                    record.cleared, record.cleared_on = cleared, basis
            elif versions := [version for version in versions if version[1] != data]:
                _, text, _ = max(versions, key=lambda version: ("all of it" in version[2], len(version[2])))
                where = [(name, field) for name, _, fields in versions for field in fields]
                hidden[header.id] = Hidden(header.kind, text, where)
        self.hidden, self._masked_at = hidden, state
        if sight.redactor.generation != state[0]:  # One blob may hold a copy of what a later one taught.
            self.mask()

    def _origin(self, id: str, name: str) -> Origin:
        if id in self._record.uncommitted:
            return "local"
        # By the path, and not by the values: a blob can be the program's guess at one that is held.
        return "local" if name and ledger.load(self._absolute(name)).held else committed_at(name)

    def _case(self, id: str) -> bytes:
        return scan_cache.digest(id, sorted(self._record.suspects[id]), id in self._record.uncommitted)
