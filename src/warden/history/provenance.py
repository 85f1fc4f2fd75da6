"""Where the bytes of the files on disk came from: the redactor's `Origins`.

A finding is shown if the program wrote it, or if the user's commit has it as a default or in a fixture.
Before a program can make a hidden value look like either, the value is held in the ledger, for good.
"""

import contextlib
import errno
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from warden import git
from warden.base import files, folders
from warden.base.digests import blake2b
from warden.git import GitError, Repository
from warden.history import head_moves
from warden.history.head_moves import Move
from warden.redact.model import MAX_PARSED, Secret
from warden.redact.origins import Edit, Search, committed_at, is_among_tools, shows
from warden.secrets import ledger
from warden.secrets.written import Written

if TYPE_CHECKING:
    from warden.history.committed import Commits
    from warden.history.embedded import Embedded

_MOST_GITS = 4
_MOST_PROPOSALS = 100_000
_RECENT = 0.05  # Seconds for which a settled HEAD is used again. A program's later move cannot alter it.

Claims = dict[
    bytes, bool
]  # A value at its offset, as a digest, and whether it is shown in later sessions too.


class Provenance:
    """Safe to call from any thread. `released` is the span of times that the files of a release have."""

    def __init__(
        self, key: bytes, project: str, released: tuple[int, int] | None, is_readable: Callable[[str], bool]
    ) -> None:
        self.written = Written()
        self._key = blake2b(key, person=b"origins").digest()
        self._project = project
        self._released = released
        self._lock = threading.RLock()
        self._claims: dict[str, set[bytes]] = {}
        self._proposed: dict[
            str, tuple[bytes, Claims]
        ] = {}  # With a digest of the content that they are for.
        self._served_from: dict[str, str] = {}
        self._gits: dict[Repository, Commits] = {}
        self._settled: set[Move] = set()
        self._recent: tuple[float, Repository | None, str] = 0.0, None, ""
        self._large: dict[files.Signature, bool] = {}
        self._is_readable = is_readable
        self._embedded: Embedded | None = None

    def shown(self, path: str, data: bytes, findings: Sequence[Secret], search: Search) -> set[int]:
        with self._lock:
            own = self._own(path, data, findings)
            if len(own) == len(findings):
                return own
            return own | self._public(path, data, findings, search)

    def is_own(self, path: str) -> bool:
        try:
            return self.written.is_whole(os.lstat(self.real(path)))
        except OSError:
            return False

    def shows_all(self, path: str, search: Search) -> bool:
        try:
            status = os.lstat(self.real(path))
        except OSError:
            return False
        if self.written.is_whole(status):
            return True
        if status.st_size <= MAX_PARSED or not self.is_among_fixtures(path):
            return False
        with self._lock:
            version = files.signature(status)
            if version not in self._large:
                self._large[version] = self._is_large_fixture(path, status.st_size, search)
            return self._large[version] and not ledger.load(path).held

    def is_fixture(self, path: str, data: bytes, search: Search) -> bool:
        if committed_at(path) != "fixture":
            return False
        from warden.history.committed import is_checkout_of

        with self._lock:
            try:
                blob = self._fixture_blob(path, search)
            except (OSError, GitError):
                return False
            return bool(blob) and is_checkout_of(blob, data) and not ledger.load(path).held

    def embedded(self, path: str, findings: Sequence[Secret], search: Search) -> list[Secret]:
        from warden.history.embedded import Embedded, is_compiled

        def committed(source: str, data: bytes) -> list[Secret]:
            found = search(source, data)
            starts = self._public(source, data, found, search) - self._cleared(source, found)
            return [finding for finding in found if finding.start in starts]

        # An installed command's passwords are examples. Any other file there has a hold once it is changed.
        if is_among_tools(path) and is_compiled(self.real(path)) and not ledger.load(path).held:
            return [finding for finding in findings if finding.kind == "value"]
        with self._lock:
            self._embedded = self._embedded or Embedded(self._project, self._is_readable)
            return self._embedded.public(path, self.real(path), findings, committed)

    def propose(self, edit: Edit, search: Search) -> None:
        with self._lock:
            if edit.hidden:
                exposed = self._public(edit.path, edit.data, edit.hidden, search, among=edit.findings)
                holds_all = edit.moved or is_among_tools(edit.path)
                self._hold(edit.path, [s for s in edit.hidden if holds_all or s.start in exposed])
            public: set[bytes] = set()
            for path, data in edit.sources if edit.clear else ():
                findings = search(path, data)
                starts = self._public(path, data, findings, search)
                public.update(finding.value for finding in findings if finding.start in starts)
            origin = committed_at(self._name(edit.path))
            claims = {self._claim(s): s.value in public or shows(origin, s) for s in edit.clear}
            if len(self._proposed) > _MOST_PROPOSALS:
                self._proposed.clear()
            self._proposed[edit.path] = self._digest(edit.data), claims

    def landed(self, path: str, source: str = "") -> None:
        """The file has been replaced, by the edit that was proposed last or by one that hides nothing.

        With `source`, that file is about to take the name, which is free.
        """
        with self._lock:
            content, claims = self._proposed.pop(path, (b"", {}))
            with contextlib.suppress(OSError):
                if claims and self._digest(self.read(source or path)) == content:
                    self._claims[path] = set(claims)
                    ledger.set_clear(path, {claim for claim, lasts in claims.items() if lasts})
                    return
            self._claims.pop(path, None)
            ledger.set_clear(path, set())

    def hold(self, path: str, values: Iterable[bytes]) -> None:
        ledger.hold(path, set(map(self._digest, values)))

    def withdraw(self, path: str) -> None:
        """What was proposed for this path is not what is about to land there."""
        self._proposed.pop(path, None)

    def serve(self, path: str, real: str) -> None:
        """The view shows the file `real` at `path`."""
        if real != path:
            self._served_from[path] = real

    def real(self, path: str) -> str:
        return self._served_from.get(path, path)

    def read(self, path: str) -> bytes:
        return files.read_beneath("/", self.real(path).lstrip("/"), MAX_PARSED)

    def is_among_fixtures(self, path: str) -> bool:
        """Runs at every close. The whole path is tried first, since that needs no look at the disk."""
        return committed_at(path) == "fixture" and committed_at(self._name(path)) == "fixture"

    def fix(self, path: str, search: Search) -> None:
        """The program is about to change a file in place, which can change how it is judged."""
        if is_among_tools(path) and not self.is_own(path):
            from warden.history.embedded import is_compiled

            if not is_compiled(self.real(path)):  # It could be given an executable's header.
                self._hold(path, self._examine(path, search, large_too=True)[1])
        in_release = self._released is not None and folders.within(path, self._project)
        if not (in_release or self.is_among_fixtures(path)) or self.is_own(path):
            return
        with self._lock:
            data, findings = self._examine(path, search, large_too=False)
            if not findings:
                return
            shown = self.shown(path, data, findings, search)
            if in_release or self._is_tracked(path):
                self._hold(path, [finding for finding in findings if finding.start not in shown])
            if self._is_as_released(path):
                ledger.set_clear(
                    path, {self._claim(finding) for finding in findings if finding.start in shown}
                )

    def keep_own(self, path: str, search: Search) -> None:
        """Let later sessions read the fixtures that the program has written in place."""
        with self._lock, contextlib.suppress(OSError):
            if self.written.spans(os.lstat(self.real(path))):
                data = self.read(path)
                findings = search(path, data)
                own = self._own(path, data, findings)
                if claims := {self._claim(finding) for finding in findings if finding.start in own}:
                    ledger.set_clear(path, claims | ledger.load(path).clear)

    def settle(self, top: str, search: Search) -> None:
        """Hold what was hidden in each file that the program's moves of HEAD have given another blob."""
        with self._lock:
            moves = [move for move in head_moves.waiting(top) if move not in self._settled]
            if moves and (repository := git.at(top)):
                head_moves.forget([move for move in moves if self._settle(repository, move, search)])

    def close(self) -> None:
        with self._lock:
            while self._gits:
                self._gits.popitem()[1].close()

    def _settle(self, repository: Repository, move: Move, search: Search) -> bool:
        """False if git lacks a part of the new commit, which the program could supply later."""
        from warden.history.search import uncommitted

        try:
            try:
                old, changed = move.old, list(self._commits(repository).changed(move.old, move.new))
            except GitError:
                old, changed = "", list(self._commits(repository).changed("", move.new))
        except GitError:
            return False
        for id in uncommitted().intersection(id for _, id in changed):
            ledger.hold_blob(id)
        for name, _ in changed:
            path = f"{repository.top}/{name}"
            data, findings = (b"", []) if self.is_own(path) else self._examine(path, search, large_too=True)
            if findings:
                shown = self._own(path, data, findings) | self._cleared(path, findings)
                shown |= self._as_released(path, findings)
                shown |= self._as_committed(repository, old, path, data, findings, search)
                self._hold(path, [finding for finding in findings if finding.start not in shown])
        self._settled.add(move)
        return True

    def _examine(self, path: str, search: Search, *, large_too: bool) -> tuple[bytes, list[Secret]]:
        """A file and its findings. One that the program has locked is held whole."""
        try:
            data = self.read(path)
        except OSError as error:
            if error.errno == errno.EACCES or (error.errno == errno.EFBIG and large_too):
                ledger.hold(path, {ledger.EVERYTHING})
            return b"", []
        return data, search(path, data)

    def _own(self, path: str, data: bytes, findings: Sequence[Secret]) -> set[int]:
        claims = self._claims.get(path)
        own = {finding.start for finding in findings if claims and self._claim(finding) in claims}
        with contextlib.suppress(OSError):
            spans = self.written.spans(os.lstat(self.real(path)))
            if spans and self.read(path) == data:
                own.update(s.start for s in findings if any(a <= s.start and s.end <= b for a, b in spans))
        return own

    def _cleared(self, path: str, findings: Sequence[Secret]) -> set[int]:
        clear = ledger.load(path).clear
        return {finding.start for finding in findings if clear and self._claim(finding) in clear}

    def _public(
        self, path: str, data: bytes, findings: Sequence[Secret], search: Search, among: Sequence[Secret] = ()
    ) -> set[int]:
        """The findings that any session shows. With `among`, they are only some of the file's."""
        shown = self._as_released(path, findings)
        if repository := git.find(os.path.dirname(path)):
            origin = committed_at(os.path.relpath(path, repository.top))
            if any(shows(origin, finding) for finding in findings):
                head = head_moves.head_of(repository)  # First, so that no move slips in unsettled.
                self.settle(repository.top, search)
                shown |= self._as_committed(repository, head, path, data, among or findings, search)
        if shown and (held := ledger.load(path).held):
            free = (
                s for s in findings if ledger.EVERYTHING not in held and self._digest(s.value) not in held
            )
            shown &= {finding.start for finding in free}
        return shown | self._cleared(path, findings)

    def _is_as_released(self, path: str) -> bool:
        if self._released is not None and folders.within(path, self._project):
            with contextlib.suppress(OSError):
                return self._released[0] <= os.lstat(path).st_mtime_ns <= self._released[1]
        return False

    def _as_released(self, path: str, findings: Sequence[Secret]) -> set[int]:
        if not self._is_as_released(path):
            return set()
        origin = committed_at(self._name(path))
        return {finding.start for finding in findings if shows(origin, finding)}

    def _as_committed(
        self,
        repository: Repository,
        commit: str,
        path: str,
        data: bytes,
        findings: Sequence[Secret],
        search: Search,
    ) -> set[int]:
        if not commit:
            return set()
        from warden.history.committed import is_checkout_of

        name = os.path.relpath(path, repository.top)
        origin = committed_at(name)
        try:
            blob = self._commits(repository).blob_at(commit, name)
            if not blob or ledger.is_held_blob(blob):
                return set()
            if is_checkout_of(blob, data):
                return {finding.start for finding in findings if shows(origin, finding)}
            committed = search(path, self._commits(repository).content(blob))
        except GitError:
            return set()
        places = {place for finding, place in _places(committed) if shows(origin, finding)}
        return {
            finding.start
            for finding, place in _places(findings)
            if place in places and shows(origin, finding)
        }

    def _is_large_fixture(self, path: str, size: int, search: Search) -> bool:
        """A file that is too large to be judged finding by finding must be just as it was committed."""
        from warden.history.committed import is_large_checkout_of

        try:
            blob = self._fixture_blob(path, search)
            return bool(blob) and is_large_checkout_of(blob, path, size)
        except (OSError, GitError):
            return False

    def _fixture_blob(self, path: str, search: Search) -> str:
        """What the user has committed at a path among fixtures, or nothing."""
        expiry, repository, head = self._recent
        if expiry < time.monotonic() or repository is None or not folders.within(path, repository.top):
            repository = git.find(os.path.dirname(path))
            head = head_moves.head_of(repository) if repository else ""
            if repository is None or not head:
                return ""
            self.settle(repository.top, search)
            self._recent = time.monotonic() + _RECENT, repository, head
        name = os.path.relpath(path, repository.top)
        blob = self._commits(repository).blob_at(head, name) if committed_at(name) == "fixture" else ""
        return "" if blob and ledger.is_held_blob(blob) else blob

    def _is_tracked(self, path: str) -> bool:
        repository = git.find(os.path.dirname(path))
        if repository is None or not (head := head_moves.head_of(repository)):
            return False
        try:
            return bool(self._commits(repository).blob_at(head, os.path.relpath(path, repository.top)))
        except GitError:
            return True

    def _commits(self, repository: Repository) -> "Commits":
        from warden.history.committed import Commits

        commits = self._gits.pop(repository, None)
        if commits is not None and not commits.is_running():
            commits.close()
            commits = None
        if len(self._gits) >= _MOST_GITS:
            self._gits.pop(next(iter(self._gits))).close()
        self._gits[repository] = commits or Commits(repository)
        return self._gits[repository]

    def _name(self, path: str) -> str:
        """The path from the top of the project, or else of its own checkout."""
        if folders.within(path, self._project):
            return path[len(self._project) :].lstrip("/")
        top = git.top_level(os.path.dirname(path))
        return os.path.relpath(path, top) if top else ""

    def _hold(self, path: str, findings: Iterable[Secret]) -> None:
        self.hold(path, (finding.value for finding in findings))

    def _claim(self, finding: Secret) -> bytes:
        return self._digest(b"%d %d %b" % (finding.start, finding.end, finding.value))

    def _digest(self, data: bytes) -> bytes:
        return blake2b(data, key=self._key, digest_size=12).digest()


def _places(findings: Sequence[Secret]) -> Iterator[tuple[Secret, tuple[str, int, bytes]]]:
    """Each finding under its name, counted from both ends, so that a line added between them moves none.

    Values alone are not compared: a commit could then hold a million guesses at what the user will type.
    """
    total = Counter(finding.field for finding in findings)
    seen: Counter[str] = Counter()
    for finding in findings:
        value = finding.value.replace(b"\r\n", b"\n")
        yield finding, (finding.field, seen[finding.field], value)
        yield finding, (finding.field, seen[finding.field] - total[finding.field], value)
        seen[finding.field] += 1
