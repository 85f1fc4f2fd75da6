"""The origins that were fixed when a program changed, moved or committed a file. No secret is stored here.

There is a small record for each such path, shared by all projects, since a folder can be offered to several.
"""

import contextlib
import os
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from warden.base import atomic, files, folders, locks, state
from warden.base.digests import blake2s

EVERYTHING = b"*"  # Among `held`, for a file that could not be read when its origin had to be fixed.
IF_DAMAGED = "delete it; a secret that a program has moved or committed may then show"
_RENAMES = "renames.json"


class Fixed(Struct):
    """Both sets hold keyed digests."""

    version: int = 1
    held: set[bytes] = set()  # Values that stay hidden here, whatever is committed.
    clear: set[bytes] = set()  # Values, each at its offset, that stay shown, whatever is committed.


class Renames(Struct):
    """A record's name is a digest of its path, so those of a renamed folder are found under its old one."""

    version: int = 1
    folders: list[tuple[str, str]] = []  # The old path and the new, oldest first.


def folder() -> str:
    return f"{folders.state()}/origins"


def _file(path: str) -> str:
    return f"{folder()}/{blake2s(os.fsencode(path), digest_size=16).hexdigest()}"


def _read(path: str) -> Fixed:
    return state.read(_file(path), Fixed, if_damaged=IF_DAMAGED)


def load(path: str) -> Fixed:
    """What was held under an earlier path still is. What was clear is not: that path may be another's now."""
    record = _read(path)
    paths = {path}
    for old, new in reversed(_renames()):
        paths |= {old + each[len(new) :] for each in paths if folders.within(each, new)}
    for earlier in paths - {path}:
        record.held |= _read(earlier).held
    return record


def _renames() -> list[tuple[str, str]]:
    path = f"{folder()}/{_RENAMES}"
    try:
        return _read_renames(path, files.signature(os.stat(path)))
    except FileNotFoundError:
        return []


@lru_cache(maxsize=1)
def _read_renames(path: str, _version: files.Signature) -> list[tuple[str, str]]:
    return state.read(path, Renames, if_damaged=IF_DAMAGED).folders


def note_rename(old: str, new: str) -> None:
    with locks.on_folder(folders.private(folder())):
        if (known := _renames())[-1:] != [(old, new)]:
            state.write(f"{folder()}/{_RENAMES}", Renames(folders=[*known, (old, new)]))


def hold(path: str, values: set[bytes]) -> None:
    if not values <= load(path).held:
        with _changing(path) as record:
            record.held |= values


def set_clear(path: str, claims: set[bytes]) -> None:
    if claims != _read(path).clear:
        with _changing(path) as record:
            record.clear = claims


@contextlib.contextmanager
def _changing(path: str) -> Iterator[Fixed]:
    with locks.on_folder(folders.private(folder())):
        record = load(path)
        yield record
        if record.held:
            state.write(_file(path), record)
        elif record.clear:  # Losing it would only hide more, and a checkout writes thousands.
            atomic.write(_file(path), state.encode(record))
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(_file(path))


def hold_blob(id: str) -> None:
    """A program has committed this blob of the user's, so no commit of it counts."""
    if not is_held_blob(id):
        files.replace(f"{folders.private(folder())}/blob-{id}", b"")


def is_held_blob(id: str) -> bool:
    return os.path.exists(f"{folder()}/blob-{id}")
