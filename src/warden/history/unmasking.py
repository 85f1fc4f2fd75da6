"""The real blob for a masked text that git has stored.

Git inside hashes what it is shown, and so can never name the real blob. Warden works that blob out, stores
it, and puts its id where git put the masked one's. Only values that the file has had in a commit go into it,
under this name or under the one that it has just left.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from warden import git
from warden.base import files
from warden.git import Repository, objects
from warden.history import search
from warden.history.admission import NotCommittable
from warden.history.search import LARGEST_BLOB, History
from warden.history.visibility import Sight
from warden.redact.model import MAX_PARSED, Refused, Secret, Unreadable
from warden.redact.origins import committed_at, shows
from warden.redact.placeholders import placeholders_in
from warden.secrets import ledger

_MOST_VERSIONS = 50
_NOBODY = b"Warden <warden@localhost> 0 +0000"
_NEVER_COMMITTED = "it has a hidden value that was never committed in that file"
_WOULD_SHOW = "under that name, history would show a hidden value"


class Unmasker:
    """For one work tree. Names are relative to its top."""

    def __init__(self, repository: Repository, history: History, sight: Sight) -> None:
        self._repository = repository
        self._history = history
        self._sight = sight

    def has_only_committed(self, name: str, real: bytes) -> bool:
        """Whether each value that the view hides in `real` has been committed in this file."""
        return not self.objection(name, real)

    def objection(self, name: str, real: bytes) -> str:
        """Why `real` may not be committed under this name, or nothing."""
        path, redactor = f"{self._repository.top}/{name}", self._sight.redactor
        if self._sight.conceals(path) is not None or self._sight.vault.filtered(path, real) is not None:
            return "it is not shown as it is inside"
        try:
            missing = {_lf(secret.value) for secret in self._sight.vault.mask(path, real).secrets}
            for version in self._committed(name):
                found = redactor.mask(path, version, origin="local", learn=False).secrets
                if not (missing := missing - {_lf(secret.value) for secret in found}):
                    break
        except Unreadable:
            return "it cannot be masked"
        if not missing:
            return ""
        for old, secrets in self._departed.items():
            left = {_lf(secret.value) for secret in secrets}
            if missing <= left and self._head[old] not in search.uncommitted():
                return "" if self._hides_in_history(name, real, missing) else _WOULD_SHOW
        return _NEVER_COMMITTED

    def is_renamed(self, name: str, real: bytes) -> bool:
        """Whether an untracked file is a masked one of HEAD under another name, with whichever values."""
        if not self._departed:
            return False
        path = f"{self._repository.top}/{name}"
        secrets, gone = self._hidden(name, real), [each for some in self._departed.values() for each in some]
        if {_lf(secret.value) for secret in secrets} & {_lf(secret.value) for secret in gone}:
            return True
        was_moved = bool(ledger.load(path).held)
        return was_moved and bool({secret.field for secret in secrets} & {secret.field for secret in gone})

    @cached_property
    def _head(self) -> dict[str, str]:
        """The blobs of HEAD that hold a secret, by name."""
        return {name: id for name, id in self.files_of("HEAD").items() if id in self._history.hidden}

    @cached_property
    def _departed(self) -> dict[str, list[Secret]]:
        """By name: the secrets that a file has at HEAD, and no longer in the work tree."""
        found = {}
        for name, id in self._head.items():
            try:
                now = files.read_beneath(self._repository.top, name, MAX_PARSED)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                now = b""
            except OSError:
                continue
            if objects.id_of("blob", now, id) != id:
                kept = {_lf(secret.value) for secret in self._hidden(name, now)}
                secrets = [secret for data in self.versions([id]) for secret in self._hidden(name, data)]
                if gone := [secret for secret in secrets if _lf(secret.value) not in kept]:
                    found[name] = gone
        return found

    def _hidden(self, name: str, data: bytes) -> list[Secret]:
        path = f"{self._repository.top}/{name}"
        try:
            return self._sight.redactor.mask(path, data, origin="local", learn=False).secrets
        except Unreadable:
            return []

    def _hides_in_history(self, name: str, real: bytes, values: set[bytes]) -> bool:
        """Whether a commit of `real` under this name would hide these values from any session."""
        path, origin = f"{self._history.repository.top}/{name}", committed_at(name)
        findings = self._sight.redactor.findings(path, real)
        if any(shows(origin, finding) and _lf(finding.value) in values for finding in findings):
            return False
        try:
            masked = self._sight.redactor.mask(path, real, origin=origin, learn=False)
        except Unreadable:
            return False
        return values <= {_lf(secret.value) for secret in masked.secrets}

    def renamed(self, old: str, name: str, text: bytes, versions: list[bytes]) -> bytes:
        """`restored`, for a text that has the name `name` and still the placeholders of `old`."""
        real, top = self.restored(old, text, versions), self._history.repository.top
        values = {_lf(secret.value) for secret in self._hidden(old, real) if secret.placeholder in text}
        if not (
            self._sight.conceals(f"{top}/{name}") is None
            and self._hides_in_history(name, real, values)
            and self._sight.redactor.stays_hidden(f"{top}/{old}", f"{top}/{name}", real)
        ):
            raise NotCommittable(f"{name}: {_WOULD_SHOW}")
        return real

    def files_of(self, commit: str, env: dict[str, str] | None = None) -> dict[str, str]:
        """The blob of each regular file, by name."""
        listing = git.run(self._repository, "ls-tree", "-rz", "--full-tree", commit, ok=(0, 128), env=env)
        rows = re.findall(rb"(\d+) \w+ (\w+)\t([^\0]*)\0", listing)
        return {os.fsdecode(path): id.decode() for mode, id, path in rows if mode.startswith(b"100")}

    def lineages(self) -> dict[str, set[str]]:
        """By name: the blobs with a secret that have had it."""
        found: dict[str, set[str]] = {}
        for id, each in self._history.hidden.items():
            for name, _ in each.places:
                found.setdefault(name, set()).add(id)
        return found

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
        ids = self.lineages().get(name, set())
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
        return self.restored(name, text, self.versions(self.lineages().get(name, ())))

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
