"""The few tracked files that matter, found without going through all the others in each session."""

import os
from collections.abc import Iterable, Set

from msgspec import Struct

from warden.base.files import Signature
from warden.git import Repository, names, objects
from warden.history import scan_cache
from warden.history.visibility import Sight


class _Plain(Struct):
    """The tracked paths that no rule applies to by name."""

    version: int = 1
    basis: frozenset[bytes] = frozenset()
    names: bytes = b""  # With a NUL between them.


class _Entries(Struct):
    """The part of the index that has been needed so far."""

    version: int = 1
    basis: frozenset[bytes] = frozenset()
    index: Signature | None = None
    # Of each notable name, and each that was asked for: empty if it is not tracked.
    blobs: dict[bytes, str] = {}


def notable(repository: Repository, sight: Sight, paths: Set[bytes]) -> set[bytes]:
    """Those of `paths` that a rule applies to by name. The rest are remembered, and not judged again."""
    file = scan_cache.path(repository.folder, f"{sight.purpose}-plain")
    record, basis = scan_cache.load(file, _Plain), sight.basis(repository.top)
    plain = set(record.names.split(b"\0")) if basis <= record.basis else set()
    unknown = paths - plain
    found = {path for path in unknown if sight.is_notable(repository.top, path)}
    if len(found) < len(unknown):
        kept = plain | paths if len(plain) < 2 * len(paths) else paths
        scan_cache.save(file, _Plain(basis=basis, names=b"\0".join(kept - found)))
    return found


class Tracked:
    """Git is run only if the index has changed, or for a name that has not come up before."""

    def __init__(self, repository: Repository, sight: Sight) -> None:
        self._repository = repository
        self._sight = sight
        self._file = scan_cache.path(repository.folder, f"{sight.purpose}-entries")
        self._record = scan_cache.load(self._file, _Entries)

    def notable(self) -> set[str]:
        """All the tracked names that a rule applies to, and perhaps a few more."""
        return {os.fsdecode(path) for path, id in self._blobs(set()).items() if id}

    def among(self, wanted: Iterable[str]) -> dict[str, str]:
        """The blob of each of these names that is tracked."""
        paths = set(map(os.fsencode, wanted))
        blobs = self._blobs(paths) if paths else {}
        return {os.fsdecode(path): id for path in paths if (id := blobs.get(path))}

    def _blobs(self, wanted: set[bytes]) -> dict[bytes, str]:
        repository, sight, record = self._repository, self._sight, self._record
        index, basis = objects.signature(f"{repository.folder}/index"), sight.basis(repository.top)
        # A special name would be there if it were tracked.
        absent = (f"{repository.top}/{os.fsdecode(path)}" for path in wanted - record.blobs.keys())
        if not all(map(sight.vault.is_special, absent)) or index != record.index or not basis <= record.basis:
            entries = names.staged(repository)
            asked = wanted | (record.blobs.keys() & entries.keys())
            kept = asked | notable(repository, sight, entries.keys())
            blobs = {path: entries.get(path, b"").decode() for path in kept}
            self._record = _Entries(basis=basis, index=index, blobs=blobs)
            scan_cache.save(self._file, self._record)
        return self._record.blobs
