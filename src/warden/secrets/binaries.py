"""Files that are not text. A mask would damage them, so one with a secret is shown whole or not at all."""

import os
import re
import stat
from collections.abc import Iterator
from functools import partial
from typing import Protocol

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.policy import wording
from warden.policy.action import Answer, Context
from warden.policy.consent_key import ConsentKey
from warden.redact import forms, keys
from warden.redact.forms import Form
from warden.redact.model import MAX_PARSED, REACH, Secret, Unreadable
from warden.redact.placeholders import SHORTEST
from warden.secrets import bytecode, windows
from warden.secrets.databases import Unit, Units
from warden.secrets.vault import Vault

NEAR = 8 << 10  # How far from a read or a write a secret that it touches can start or end.
_WINDOW = 4 << 20
_MOST_FILES = 100_000
_MOST_VALUES = 1_000_000
_ANSWERS: tuple[Answer, ...] = ("run", "always", "no", "never")
# A tool that cannot read its cache does the work again, so no question is needed.
_CACHE = r"/(?:__pycache__|\.?cache|\.\w+[_-]cache)/"

Stamp = tuple[int, int]  # Size and time of the last write. A rename or a chmod changes neither.


class Consent(Protocol):
    """The gate."""

    program: str

    @property
    def context(self) -> Context: ...

    def answered(self, key: ConsentKey) -> bool | None: ...

    def allowed_keys(self) -> list[ConsentKey]: ...

    def confirm(self, text: str, reason: str, key: ConsentKey, offered: tuple[Answer, ...]) -> bool: ...


class Withheld(WardenError):
    """A file that is not text holds a secret, and the user has not said that the program may have it."""


class Record:
    """What is known of one inode."""

    __slots__ = ("generation", "holding", "own", "shown", "stamp")

    def __init__(self) -> None:
        self.stamp: Stamp | None = None  # The version that `holding` is about. None before any search.
        self.generation = -1
        self.holding = ""  # Why it counts as holding a secret, as in "it holds a secret (GitHub token)".
        self.own = False  # The program has written all of that version.
        self.shown: set[int] = set()  # Hashes of values that are no secret in this file.


def stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


class Binaries:
    """Searches such files, remembers what it found, and has the user's answers. Safe in any thread."""

    def __init__(self, vault: Vault, consent: Consent) -> None:
        self._vault, self._redactor, self._consent = vault, vault.redactor, consent
        self.units = Units((self._redactor.project, self._redactor.home))
        self._records: dict[tuple[int, int], Record] = {}
        self._written: set[int] = set()  # Hashes of the program's values that are too long to be guesses.

    def form(self, path: str, head: bytes) -> Form:
        """How the file is treated. One with a rule for its name is left to that rule."""
        form = forms.form_of(head, path)
        if form == "text" or self._redactor.exempt(path) or self._vault.is_special(path):
            return "text"
        return "data" if self._redactor.is_installed(path) else form

    def record(self, status: os.stat_result) -> Record:
        key = status.st_dev, status.st_ino
        record = self._records.get(key)
        if record is None:
            if len(self._records) >= _MOST_FILES:
                self._records = {}
            record = self._records[key] = Record()
        return record

    def known(self, status: os.stat_result) -> Record | None:
        return self._records.get((status.st_dev, status.st_ino))

    def is_current(self, record: Record, status: os.stat_result) -> bool:
        return record.stamp == stamp(status) and (
            record.own or record.generation == self._redactor.generation
        )

    def secrets(self, path: str, window: bytes, record: Record) -> list[Secret]:
        """What a part of a data file holds, less what the program has written or may see."""
        self._redactor.finish_learning()
        found = self._redactor.scan_binary(path, window)
        return [s for s in found if hash(s.value) not in record.shown and hash(s.value) not in self._written]

    def note_written(self, secrets: list[Secret], record: Record) -> None:
        """A short value counts in this file alone: elsewhere it could confirm a guess at a password."""
        for secret in secrets:
            known = self._written if len(secret.value) >= SHORTEST else record.shown
            if len(known) < _MOST_VALUES:
                known.add(hash(secret.value))

    def search(self, path: str, descriptor: int) -> str:
        """Why one file counts as holding a secret, or nothing. Slow for a large one, the first time."""
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return ""
        head = windows.head_of(descriptor)
        form, record = self.form(path, head), self.record(status)
        if form == "text":
            return ""
        if not self.is_current(record, status):
            self._redactor.finish_learning()
            generation = self._redactor.generation
            holding = self._holding(path, descriptor, head, record)
            record.holding, record.generation, record.own = holding, generation, False
            record.stamp = stamp(status)
        return record.holding

    def _holding(self, path: str, descriptor: int, head: bytes, record: Record) -> str:
        if forms.is_git_crypt_key(head, path):
            return "" if self._is_public(path, descriptor) else "it is git-crypt's key"
        if self.form(path, head) == "archive":
            from warden.secrets import archives

            is_public = partial(self._is_public, path, descriptor)
            return archives.holding(descriptor, path, self._redactor, is_public=is_public)
        return self._search_source(path) or self._search_data(path, descriptor, record)

    def show(self, path: str, real: bytes) -> bytes:
        """What the view would show of any file with this content. It asks nothing, and raises Withheld."""
        head = real[: forms.HEAD]
        if self.form(path, head) == "text":
            return self._vault.show(path, real)
        unit = self.units.of(path, path)
        if self.is_allowed(unit):
            return real
        import tempfile

        with tempfile.TemporaryFile(dir=folders.private(folders.state())) as file:
            file.write(real)
            file.flush()
            if holding := self._holding(path, file.fileno(), head, Record()):
                raise self.refusal(unit, holding)
        return real

    def search_unit(self, unit: Unit) -> str:
        for path, real in unit.files():
            if holding := self.search_at(path, real):
                return holding
        return ""

    def search_at(self, path: str, real: str) -> str:
        try:
            descriptor = os.open(real, os.O_RDONLY | files.NO_SURPRISES)
        except OSError:  # Then the program cannot read it either.
            return ""
        try:
            return self.search(path, descriptor)
        finally:
            os.close(descriptor)

    def _search_source(self, path: str) -> str:
        """In bytecode a password stands apart from the name that gives it away, so its source is asked."""
        source = bytecode.source_of(path)
        if not source or self._redactor.is_installed(path):
            return ""
        try:
            data = files.read_beneath(*os.path.split(os.path.realpath(source)), MAX_PARSED)
            secrets = self._vault.mask(source, data).secrets if self._vault.scan(source, data) else []
        except (OSError, Unreadable):
            return ""
        return holding_of(secrets[0]) if secrets else ""

    def _search_data(self, path: str, descriptor: int, record: Record) -> str:
        is_public = None
        for secret in self._everywhere(path, descriptor, record):
            if is_public is None:
                is_public = self._is_public(path, descriptor)
            if secret.kind == "copy" or not is_public:
                return holding_of(secret)
            record.shown.add(hash(secret.value))
        return ""

    def _everywhere(self, path: str, descriptor: int, record: Record) -> Iterator[Secret]:
        for start in range(0, os.fstat(descriptor).st_size, _WINDOW):
            yield from self.read(path, descriptor, record, start, _WINDOW)[1]

    def read(
        self, path: str, descriptor: int, record: Record, start: int, size: int
    ) -> tuple[bytes, list[Secret]]:
        """A part of a data file, and the secrets that reach into it."""
        lead = min(start, REACH)
        window = os.pread(descriptor, lead + size + REACH, start - lead)
        data = window[lead : lead + size]
        if keys.ANCHOR not in window:  # Nothing else reaches so far, and a database reads page by page.
            window, lead = window[max(lead - NEAR, 0) : lead + size + NEAR], min(lead, NEAR)
        return data, [s for s in self.secrets(path, window, record) if s.start < lead + size and lead < s.end]

    def hidden_in_text(self, path: str, descriptor: int) -> str:
        """The name of a value that a text file hides, or nothing."""
        with open(descriptor, "rb", closefd=False) as file:
            above = windows.tables_in(self._redactor, path, file)
            found = (
                secret
                for at, window, _ in windows.windows(file)
                for secret in self._vault.scan(path, window, above(at))
            )
            return next((secret.field for secret in found), "")

    def _is_public(self, path: str, descriptor: int) -> bool:
        size = os.fstat(descriptor).st_size
        if size > MAX_PARSED:
            return self._redactor.shows_all(path)
        return self._redactor.shows_whole(path, os.pread(descriptor, size, 0))

    def _key(self, unit: Unit) -> ConsentKey:
        return ConsentKey("unmasked", (wording.short(unit.path, self._consent.context),))

    def is_allowed(self, unit: Unit) -> bool:
        return self._consent.answered(self._key(unit)) is True

    def allows_near(self, path: str) -> bool:
        """Whether a yes could cover a file that comes to this path, or below it."""
        allowed = [key.targets[0] for key in self._consent.allowed_keys() if key.topic == "unmasked"]
        if not allowed:
            return False
        name = wording.short(path, self._consent.context)
        names = {name.removesuffix(ending) for ending in forms.JOURNALS}
        return any(t in names or folders.within(name, t) or folders.within(t, name) for t in allowed)

    def ask(self, unit: Unit, holding: str) -> bool:
        """Whether the program may have it. This waits for the user."""
        key = self._key(unit)
        if is_cache(unit.path.removeprefix(self._redactor.project)):
            return self.is_allowed(unit)
        text = f"{self._consent.program} wants to open {key.targets[0]}, which cannot be masked"
        reason = f"{holding[0].upper()}{holding[1:]}. Saying yes shows the program all that is in it"
        return self._consent.confirm(text, reason, key, _ANSWERS)

    def refusal(self, unit: Unit, holding: str) -> Withheld:
        key = self._key(unit)
        message = f"{key.targets[0]} is unreadable, since only text can be masked: {holding}"
        return Withheld(printable(message), wording.allow_hint(key))


def pipe_refusal(path: str) -> Withheld:
    return Withheld(
        f"{printable(folders.tilde(path))} is unreadable: it is a named pipe, which cannot be masked",
        "put its values in a file, or in the environment from which you start Warden",
    )


def holding_of(secret: Secret) -> str:
    return f"it holds a secret ({secret.field})"


def is_cache(path: str) -> bool:
    return re.search(_CACHE, path) is not None
