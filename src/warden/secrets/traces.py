"""What a project's earlier sessions found out, so that the program cannot make the next one forget it."""

import contextlib
import os
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.changes import store

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int = VERSION


class Dropped(_Versioned):
    """Values that left their files inside a session. Their copies elsewhere must stay hidden."""

    values: list[tuple[str, bytes]] = []


class Traces(_Versioned):
    """It holds no value."""

    files: list[tuple[str, str]] = []  # Where a file really is, and the name that it is protected by.
    first: int = -1  # How many of them were there before any program had run.
    planted: set[bytes] = set()  # Keyed digests of the values that a program may have chosen.
    worktrees: list[str] = []  # Other checkouts of the project, in which its policy's paths hold too.


Record = TypeVar("Record", Dropped, Traces)


def _path(project: str, kind: type[Record]) -> str:
    return os.path.join(folders.project_state(project), f"{kind.__name__.lower()}.json")


def load(project: str, kind: type[Record]) -> Record:
    path = _path(project, kind)
    try:
        with open(path, "rb") as file:
            value = store.decode(file.read())
        if msgspec.convert(value, _Versioned).version > VERSION:
            raise WardenError(f"{path} was written by a newer Warden", "upgrade Warden")
        return msgspec.convert(value, kind)
    except FileNotFoundError:
        return kind()
    except (OSError, ValueError, msgspec.ValidationError):
        raise WardenError(
            f"{path} is damaged", "delete it; what only earlier sessions knew to hide will then show"
        ) from None


@contextlib.contextmanager
def changing(project: str, kind: type[Record]) -> Iterator[Record]:
    import fcntl

    path = _path(project, kind)
    with files.folder_beneath(folders.private(os.path.dirname(path)), "") as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)  # Two sessions may share the project.
        record = load(project, kind)
        before = store.encode(record)
        yield record
        if (after := store.encode(record)) != before:
            files.replace(path, after)
