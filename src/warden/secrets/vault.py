"""What was hidden in this session: shows files masked, puts their values back, and saves what is dropped."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO, Protocol

from warden.base import files, folders
from warden.redact import keys, utf16
from warden.redact.columns import Above
from warden.redact.model import MAX_PARSED, Masked, Refused, Restored, Secret, Unreadable
from warden.redact.origins import Origin
from warden.redact.placeholders import holds_placeholder, splice
from warden.redact.redactor import Redactor
from warden.redact.table import KEY_STORE
from warden.secrets import windows
from warden.secrets.headings import OpenHeadings
from warden.secrets.saved import SavedCopies
from warden.secrets.windows import Hidden

_EARLIER_VERSIONS = 8


class Filter(Protocol):
    """Shows other bytes than a file's own. A file that it alters is read-only."""

    def claims(self, path: str) -> bool:
        """Asked for every name, so it looks at the path alone."""

    def show(self, path: str, data: bytes) -> bytes | None:
        """What the program sees, before masking. None leaves the file as it is."""


class FixedContent:
    """A filter that shows given bytes."""

    def __init__(self, shown: Mapping[str, bytes]) -> None:
        self._shown = shown

    def claims(self, path: str) -> bool:
        return path in self._shown

    def show(self, path: str, data: bytes) -> bytes:
        return self._shown[path]


class GitVersions(Protocol):
    """What git knows of a file."""

    def suspect(self, path: str) -> None:
        """The file was shown with other bytes than its own."""

    def versions(self, path: str, text: bytes) -> list[bytes]:
        """The real bytes of each version of the file that git shows as `text`."""

    def versions_elsewhere(self, path: str, text: bytes) -> list[tuple[str, bytes]]:
        """`versions` for a file in a linked worktree, each with the path whose placeholders `text` has."""


class Vault:
    def __init__(
        self,
        redactor: Redactor,
        *,
        filters: Sequence[Filter],
        git: GitVersions,
    ) -> None:
        self.redactor = redactor
        self.filters = tuple(filters)
        self.git = git
        self.hidden: dict[str, list[str]] = {}
        self.key_files: set[str] = set()  # Those of `hidden` in which a private key was replaced.
        self.saved = SavedCopies(redactor.project)
        self.headings = OpenHeadings(redactor)
        self._project = redactor.project
        # A place outlives its file, since editors delete and recreate. Newest version first.
        self._earlier: dict[str, list[bytes]] = {}
        self._places: dict[str, list[list[Hidden]]] = {}
        self._foreseen: dict[str, tuple[list[bytes], Callable[[], bool]]] = {}

    def is_special(self, path: str) -> bool:
        """Whether the name alone says that the file may be shown with other bytes, and another size."""
        if self.redactor.rule(path) is not None:
            return True
        for candidate in self.filters:  # noqa: SIM110 - runs for each name, and any() costs twice as much
            if candidate.claims(path):
                return True
        return False

    def is_absent(self, path: str) -> bool:
        rule = self.redactor.rule(path)
        return (
            rule is not None and rule.absent and not (rule.why == KEY_STORE and self._is_public_store(path))
        )

    def _is_public_store(self, path: str) -> bool:
        """Whether a key store is a fixture or the program's own, or the name is free for one."""
        if not folders.within(path, self._project):
            return False
        try:
            self.redactor.mask(path, files.read_beneath("/", path[1:], MAX_PARSED), learn=False)
        except FileNotFoundError:
            return True
        except (OSError, Unreadable):
            return False
        return True

    def filtered(self, path: str, real: bytes) -> bytes | None:
        shown = None
        for candidate in self.filters:
            if (
                candidate.claims(path)
                and (result := candidate.show(path, real if shown is None else shown)) is not None
            ):
                shown = result
        return shown

    def mask(self, path: str, real: bytes) -> Masked:
        self.redactor.finish_learning()
        return self.redactor.mask(path, real)

    def show(self, path: str, real: bytes) -> bytes:
        """The file as the program sees it."""
        filtered = self.filtered(path, real)
        masked = self.mask(path, real if filtered is None else filtered)
        if masked.secrets or filtered is not None:
            self._tell(path, masked.secrets)
        return masked.text

    def size(self, path: str, real: bytes) -> int:
        """The length of `show`. It need not wait for more values, since a copy's stand-in is as long."""
        filtered = self.filtered(path, real)
        return len(self.redactor.mask(path, real if filtered is None else filtered).text)

    def scan(self, path: str, window: bytes, above: Above = None) -> list[Secret]:
        """What a part of a file hides by its content alone."""
        self.redactor.finish_learning()
        secrets = self.redactor.scan_file(path, window, above)
        return [] if secrets and self.redactor.exempt(path) else secrets

    def disturbs(self, before: bytes, after: bytes, end: int, above: Above) -> bool:
        """Whether a secret that starts before `end` is no longer found, now or in the next session."""
        for memory in (True, False):
            found = {
                (secret.start, secret.end) for secret in self.redactor.scan(after, memory=memory, above=above)
            }
            had = self.redactor.scan(before, memory=memory, above=above)
            if any(secret.start < end and (secret.start, secret.end) not in found for secret in had):
                return True
        return False

    def cover(self, path: str, window: bytes, secrets: list[Secret], at: int) -> bytes:
        """The window at an offset of a large file, as the program sees it."""
        self._tell(path, secrets)
        return splice(window, self.redactor.by_offset(path, secrets, at))

    def _tell(self, path: str, secrets: list[Secret]) -> None:
        if secrets:
            self.hidden[path] = [secret.field for secret in secrets]
            if any(secret.kind == "key" or keys.ANCHOR in secret.placeholder for secret in secrets):
                self.key_files.add(path)
        self.git.suspect(path)

    def remembers(self, path: str) -> bool:
        return path in self._earlier or path in self._places

    def last_version(self, path: str) -> bytes | None:
        return self._earlier[path][0] if path in self._earlier else None

    def restored(self, path: str, real: bytes | None, edited: bytes, source: str = "") -> Restored:
        """An edit with the hidden values put back. With `source`, `edited` is that file, moving to `path`.

        Nothing is saved: give the result to `keep` before the real file changes.
        """
        current = real or b""
        masked = holds_placeholder(edited)
        if masked and not source:  # Git may be checking the file out in another worktree.
            for masked_as, version in self.git.versions_elsewhere(path, edited):
                if self.redactor.stays_hidden(masked_as, path, version):
                    return self._in_place_of(path, current, version)
        original = self._made_from(path, current, edited) if masked else current
        # What the program has written here since must have no say in what an earlier version hides.
        origin: Origin | None = None if original is current else "local"
        if source:
            result = self.redactor.move(source, edited, path, original, origin=origin)
        else:
            result = self.redactor.restore(path, original, edited, origin=origin)
        return result if original is current else self._in_place_of(path, current, result.data)

    def foresee(self, path: str, versions: list[bytes], lasts: Callable[[], bool]) -> None:
        """Git is about to check these versions out. Their values come with them, for as long as it runs."""
        self._foreseen[path] = versions, lasts

    def _as_foreseen(self, path: str, text: bytes) -> bytes | None:
        if path in self._foreseen:
            versions, lasts = self._foreseen[path]
            for version in versions:
                with contextlib.suppress(Unreadable):
                    shown = self.redactor.mask(path, version, origin="committed", learn=False).text
                    if shown == text and lasts():
                        return version
        return None

    def _in_place_of(self, path: str, current: bytes, data: bytes) -> Restored:
        kept = {secret.value for secret in self.mask(path, data).secrets}
        return Restored(data, [s for s in self.mask(path, current).secrets if s.value not in kept])

    def _made_from(self, path: str, current: bytes, edited: bytes) -> bytes:
        """The version of a place that has most of an edit's placeholders, or at least had values."""
        if not current and (version := self._as_foreseen(path, edited)):
            return version
        text = utf16.narrow(edited)

        def fit(version: bytes) -> tuple[int, bool]:
            masked = self.redactor.mask(
                path, version, origin=None if version is current else "local", learn=False
            )
            offered = {secret.placeholder for secret in masked.secrets}
            return sum(placeholder in text for placeholder in offered), bool(offered)

        others = [*self._earlier.get(path, ()), *self.git.versions(path, edited)]
        return max([current, *others], key=fit) if others else current

    def restore(self, path: str, real: bytes | None, edited: bytes) -> bytes:
        result = self.restored(path, real, edited)
        self.keep(path, real or b"", result.dropped)
        return result.data

    def drop(self, path: str, real: bytes) -> None:
        """The file is about to be deleted."""
        self.keep(path, real, self.mask(path, real).secrets)

    def move_away(self, path: str, real: bytes) -> None:
        """The file is about to get another name. The values that are back in it are not lost."""
        for name, copy in self.saved:
            if name == path and self._is_back(path, copy, real):
                self.saved.unlist(path, copy)
        self._leave(path, real, self.mask(path, real).secrets)

    def _leave(self, path: str, real: bytes, secrets: list[Secret]) -> None:
        """The values may be written here again, and their copies elsewhere are to stay hidden."""
        if secrets:
            self.redactor.memory.note_leaving(secrets)
            versions = self._earlier.setdefault(path, [])
            versions[:] = [real, *(version for version in versions if version != real)][:_EARLIER_VERSIONS]

    def keep(self, path: str, real: bytes, dropped: list[Secret]) -> str:
        """Save the old file privately if the change takes a secret out of it. Gives the copy's path."""
        if not dropped:
            return ""
        copy = self.save(path, real)
        self._leave(path, real, dropped)
        return copy

    def lost(self) -> list[tuple[str, str]]:
        """Those of `saved` with a value that its file no longer has. Git deletes a file to write it anew."""
        return [(path, copy) for path, copy in self.saved if not self._is_back(path, copy)]

    def _is_back(self, path: str, copy: str, new: bytes | None = None) -> bool:
        try:
            old = files.read_beneath(*os.path.split(copy), MAX_PARSED)
            if new is None:
                new = files.read_beneath(*os.path.split(path), MAX_PARSED)
            had = self.redactor.mask(path, old, origin="local", learn=False).secrets
            has = self.redactor.mask(path, new, origin="local", learn=False).secrets
        except (OSError, Unreadable):
            return False
        return bool(had) and {(s.field, s.value) for s in had} <= {(s.field, s.value) for s in has}

    def save(self, path: str, real: bytes) -> str:
        return self.saved.add(path, [real], real)

    def save_large(self, path: str, file: BinaryIO) -> str:
        version = repr(files.signature(os.fstat(file.fileno()))[1:4]).encode()
        return self.saved.add(path, windows.patched(file, []), version)

    def described(self, path: str, real: bytes) -> list[Hidden]:
        return windows.described(self.redactor, path, real, self.mask(path, real).secrets)

    def note_places(self, path: str, found: list[Hidden]) -> None:
        """What a file that is masked by its content hid, for stand-ins that are written there later."""
        others = (version for version in self._places.get(path, ()) if version != found)
        self._places[path] = [found, *others][:_EARLIER_VERSIONS]

    def places(self, path: str) -> list[list[Hidden]]:
        """What earlier versions of such a file hid. Newest first."""
        whole = [self.described(path, version) for version in self._earlier.get(path, ())[:1]]
        return [*self._places.get(path, ()), *whole]


def too_large(path: str) -> Refused:
    return Refused(
        f"{folders.tilde(path)} is protected and larger than {MAX_PARSED >> 20} MiB",
        "make this change outside Warden",
    )
