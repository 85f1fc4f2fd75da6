"""What a project's earlier sessions found out, so that the program cannot make the next one forget it."""

import contextlib
import os
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from warden.base import folders, locks, state


class Dropped(msgspec.Struct):
    """Values that left their files inside a session. Their copies elsewhere must stay hidden."""

    version: int = 1
    values: list[tuple[str, bytes]] = []


class Traces(msgspec.Struct):
    """Where earlier sessions found secrets, and which values a program chose. No secret is stored here."""

    version: int = 1
    files: list[tuple[str, str]] = []  # Where a file really is, and the name that it is protected by.
    first: int = -1  # How many of them were there before any program had run.
    planted: set[bytes] = set()  # Keyed digests of the values that a program may have chosen.
    worktrees: list[str] = []  # Other checkouts of the project, in which its policy's paths hold too.
    released: tuple[int, int] | None = None  # For an unpacked release: the span of its files' times.


Record = TypeVar("Record", Dropped, Traces)


def _path(project: str, kind: type[Record]) -> str:
    return os.path.join(folders.project_state(project), f"{kind.__name__.lower()}.json")


def load(project: str, kind: type[Record]) -> Record:
    hint = "delete it; what only earlier sessions knew to hide will then show"
    return state.read(_path(project, kind), kind, if_damaged=hint)


@contextlib.contextmanager
def changing(project: str, kind: type[Record]) -> Iterator[Record]:
    """Read, change and write a record under a lock, since two sessions may share the project."""
    path = _path(project, kind)
    with locks.on_folder(folders.private(os.path.dirname(path))):
        record = load(project, kind)
        before = state.encode(record)
        yield record
        if state.encode(record) != before:
            state.write(path, record)
