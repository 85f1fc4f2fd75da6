"""What the redactor must know before the program's first read."""

import glob
import os
from collections.abc import Iterable, Iterator

import msgspec

from warden import files, folders
from warden.errors import WardenError
from warden.messages import printable
from warden.redact import table
from warden.redact.finder import readings
from warden.redact.model import MAX_PARSED, Declared, Secret, Unreadable
from warden.redact.redactor import Redactor

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class Dropped(_Versioned):
    """Values that left their files inside a session. Their copies elsewhere must stay hidden."""

    values: list[tuple[str, bytes]] = []


def _expand(start: str, pattern: str) -> list[str]:
    if not pattern:
        return [start] if os.path.isfile(start) else []
    matches = glob.glob(pattern, root_dir=start, recursive=True, include_hidden=True)
    return [path for name in sorted(matches) if os.path.isfile(path := os.path.join(start, name))]


def _read(path: str) -> bytes:
    folder, name = os.path.split(os.path.realpath(path))
    return files.read_beneath(folder, name, MAX_PARSED)


def declared_files(redactor: Redactor, entry: Declared) -> dict[str, bytes]:
    paths = _expand(*redactor.declared_glob(entry))
    if not paths:
        selectors = printable(", ".join(entry.fields))
        raise WardenError(
            f"{printable(entry.path)}: no such file, so the field {selectors} does not exist",
            "correct the path under agent.redaction.files",
        )
    try:
        return {path: _read(path) for path in paths}
    except OSError as error:
        raise WardenError(
            f"cannot read the declared file {printable(entry.path)}: {error.strerror}"
        ) from None


def usual_paths(redactor: Redactor) -> Iterator[str]:
    """The home folder's credential files, and the protected files at the project's root."""
    present = set(_names(redactor.home))
    for pattern in table.home_globs():
        first = pattern.partition("/")[0]
        if first in present or "*" in first:
            yield from _expand(
                *((redactor.home, pattern) if "*" in pattern else (f"{redactor.home}/{pattern}", ""))
            )
    for name in sorted(_names(redactor.project)):
        path = f"{redactor.project}/{name}"
        if redactor.rule(path) and os.path.isfile(path):
            yield path


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _learn(redactor: Redactor, path: str, data: bytes) -> None:
    target = os.path.realpath(path)
    if target != path:
        redactor.alias(target, path)
    redactor.mask(target, data, shapes=False)


def _refuse_locked(redactor: Redactor, path: str) -> None:
    """A program could lock a file of the project in one session, to read its copies in the next."""
    if folders.within(path, redactor.project) and os.stat(path).st_uid == os.getuid():
        name = printable(folders.tilde(path))
        raise WardenError(
            f"cannot read {name}, so copies of its secrets could not be hidden", f"chmod u+r {name}"
        )


def learn_at_start(redactor: Redactor) -> None:
    """Raises WardenError if a declared selector names nothing."""
    for entry in redactor.declared:
        contents = declared_files(redactor, entry)
        redactor.check_declared(entry, contents)
        for path, data in contents.items():
            _learn(redactor, path, data)
    if not os.access(redactor.project, os.R_OK):
        _refuse_locked(redactor, redactor.project)
    for path in usual_paths(redactor):
        try:
            _learn(redactor, path, _read(path))
        except PermissionError:
            _refuse_locked(redactor, path)
        except (OSError, Unreadable):
            continue  # The view gives the reason, if the program ever asks for the file.
    for name, value in _load(redactor).values:
        redactor.learn(value, name)
    redactor.begin()


def _store(redactor: Redactor) -> str:
    return os.path.join(folders.project_state(redactor.project), "dropped.json")


def _load(redactor: Redactor) -> Dropped:
    path = _store(redactor)
    try:
        with open(path, "rb") as file:
            data = file.read()
        if msgspec.json.decode(data, type=_Versioned).version > VERSION:
            raise WardenError(f"{path} was written by a newer Warden", "upgrade Warden")
        return msgspec.json.decode(data, type=Dropped)
    except FileNotFoundError:
        return Dropped(VERSION)
    except (OSError, msgspec.DecodeError):
        raise WardenError(
            f"{path} is damaged", "delete it; copies of secrets dropped earlier will then show"
        ) from None


def remember(redactor: Redactor, secrets: Iterable[Secret]) -> None:
    """Keep the values of fields that are about to be dropped, replaced or deleted."""
    values = [
        (f"an earlier {secret.field}", value)
        for secret in secrets
        if secret.holder
        for value in readings(secret, secret.value)
    ]
    if not values:
        return
    import fcntl

    path = _store(redactor)
    with files.folder_beneath(folders.private(os.path.dirname(path)), "") as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)  # Two sessions may share the project.
        merged = list(dict.fromkeys([*_load(redactor).values, *values]))
        files.replace(path, msgspec.json.encode(Dropped(VERSION, merged)))
