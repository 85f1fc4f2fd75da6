"""The real blob for a masked text that git has stored.

Git inside hashes what it is shown, and so can never name the real blob. Warden works that blob out, stores
it, and puts its id where git put the masked one's. Only values that the path has had in a commit go into it.
"""

import os
from collections.abc import Iterable, Iterator

from warden import git
from warden.git import Repository, objects
from warden.history import search
from warden.history.admission import NotCommittable
from warden.history.search import LARGEST_BLOB, History
from warden.history.visibility import Sight
from warden.redact.model import Refused, Unreadable
from warden.redact.placeholders import placeholders_in

_MOST_VERSIONS = 50
_NOBODY = b"Warden <warden@localhost> 0 +0000"


class Unmasker:
    """For one work tree. Names are relative to its top."""

    def __init__(self, repository: Repository, history: History, sight: Sight) -> None:
        self._repository = repository
        self._history = history
        self._sight = sight

    def has_only_committed(self, name: str, real: bytes) -> bool:
        """Whether each value that the view hides in `real` has been committed at this path."""
        path, redactor = f"{self._repository.top}/{name}", self._sight.redactor
        if self._sight.conceals(path) is not None or self._sight.vault.filtered(path, real) is not None:
            return False
        try:
            missing = {_lf(secret.value) for secret in self._sight.vault.mask(path, real).secrets}
            for version in self._committed(name):
                found = redactor.mask(path, version, origin="local", learn=False).secrets
                if not (missing := missing - {_lf(secret.value) for secret in found}):
                    break
        except Unreadable:
            return False
        return not missing

    def _committed(self, name: str) -> Iterator[bytes]:
        """HEAD's version, then others. A stash is no commit here: its values were never meant to be."""
        never_meant = search.uncommitted()  # Staged by the user, and at most committed by a program.
        yield from self.versions(self.blobs_at(["HEAD"], name) - never_meant)
        log = ("log", f"-{_MOST_VERSIONS}", "--format=%H", "--ignore-missing", "HEAD", "ORIG_HEAD")
        refs = ("--branches", "--tags", "--remotes", "--", f":(literal){name}")
        commits = git.run(self._repository, *log, *refs, ok=(0, 128)).decode().split()
        yield from self.versions(self.blobs_at(commits, name) - never_meant)

    def blobs_at(self, commits: Iterable[str], name: str, env: dict[str, str] | None = None) -> set[str]:
        found = set()
        for commit in commits:
            command = ("ls-tree", "-z", "--full-tree", commit, "--", f":(literal){name}")
            row = git.run(self._repository, *command, ok=(0, 128), env=env)
            if row.startswith(b"100"):
                found.add(row.split(b"\t")[0].split()[2].decode())
        return found

    def versions(self, ids: Iterable[str]) -> list[bytes]:
        """Those of the blobs that the real repository has."""
        small = (h.id for h in objects.headers(self._repository, sorted(ids)) if h.size <= LARGEST_BLOB)
        return [data for _, data in objects.contents(self._repository, small)]

    def values(self, name: str, ids: Iterable[str]) -> set[tuple[bytes, bytes]]:
        """Each placeholder of these versions of the file, with its value."""
        path, redactor = f"{self._history.repository.top}/{name}", self._sight.redactor
        try:
            masked = [redactor.mask(path, data, origin="local", learn=False) for data in self.versions(ids)]
        except Unreadable:
            raise uncommitted(name) from None
        return {(secret.placeholder, secret.value) for each in masked for secret in each.secrets}

    def is_rotated(self, name: str) -> bool:
        """Whether one placeholder stands for different values in the file's versions."""
        ids = [id for id, each in self._history.hidden.items() if name in dict(each.places)]
        try:
            values = self.values(name, ids) if len(ids) > 1 else set()
        except NotCommittable:
            return True
        return len(dict(values)) < len(values)

    def paths_of(self, text: bytes) -> list[str]:
        """The paths in history whose masked versions share a placeholder with `text`."""
        wanted = placeholders_in(text)
        sharing = (each for each in self._history.hidden.values() if wanted & placeholders_in(each.text))
        return sorted({path for each in sharing for path, _ in each.places if path})

    def merged(self, name: str, text: bytes) -> bytes:
        """The real bytes for a text that git may have put together from any versions of the file."""
        hidden = [id for id, each in self._history.hidden.items() if name in dict(each.places)]
        return self.restored(name, text, self.versions(hidden))

    def offer_all(self, name: str, text: bytes, versions: list[bytes]) -> bool:
        """Whether each placeholder of `text` is in one of `versions`, as it is shown."""
        shown = (self._sight.shown(f"{self._repository.top}/{name}", version) or b"" for version in versions)
        return not placeholders_in(text).difference(*map(placeholders_in, shown))

    def restored(self, name: str, text: bytes, versions: list[bytes]) -> bytes:
        """`text` with the values of `versions`, which must agree: a placeholder does not say which it was."""
        path = f"{self._history.repository.top}/{name}"
        values: dict[bytes, set[bytes]] = {}
        restored = None
        for version in versions:
            try:
                for secret in self._sight.vault.mask(path, version).secrets:
                    values.setdefault(secret.placeholder, set()).add(secret.value)
                if restored is None:
                    data = self._sight.redactor.restore(path, version, text).data
                    if placeholders_in(data) <= placeholders_in(version):
                        restored = data
            except (Refused, Unreadable):
                continue
        if any(len(each) > 1 and placeholder in text for placeholder, each in values.items()):
            raise NotCommittable(f"{name}: its versions differ in a hidden value, which git cannot merge")
        if restored is None or not self.has_only_committed(name, restored):
            raise uncommitted(name)
        return restored

    def store(self, name: str, real: bytes, like: str) -> str:
        """Put the blob in the real repository, and give its id, by the same hash as the id `like`.

        A commit that no ref reaches comes with it, in one pack. So every later search finds the blob's
        path, which may be all that hides its values, even if git inside never commits it.
        """
        blob = id = objects.id_of("blob", real, like)
        if id in self._history.hidden and name in dict(self._history.hidden[id].places):
            return blob
        made, mode = [("blob", real)], b"100644"
        for part in reversed(os.fsencode(name).split(b"/")):
            made.append(("tree", b"%b %b\0%b" % (mode, part, bytes.fromhex(id))))
            id, mode = objects.id_of(*made[-1], like), b"40000"
        head = b"tree %b\nauthor %b\ncommitter %b\n" % (id.encode(), _NOBODY, _NOBODY)
        made.append(("commit", head + b"\nAn edit that was staged under Warden\n"))
        self._history.expect(blob, os.fsencode(name))
        objects.write_pack(self._repository, made, like)
        return blob


def uncommitted(name: str) -> NotCommittable:
    return NotCommittable(f"{name}: it has a placeholder for a value that is not committed there")


def _lf(value: bytes) -> bytes:
    return value.replace(b"\r\n", b"\n")
