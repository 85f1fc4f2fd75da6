"""The origins that were fixed when a program changed, moved or committed a file. No secret is stored here.

There is a small record for each such path, shared by all projects, since a folder can be offered to several.
"""

import contextlib
import os
from collections.abc import Iterator

from msgspec import Struct

from warden.base import atomic, files, folders, locks, state
from warden.base.digests import blake2s

EVERYTHING = b"*"  # Among `held`, for a file that could not be read when its origin had to be fixed.
IF_DAMAGED = "delete it; a secret that a program has moved or committed may then show"


class Fixed(Struct):
    """Both sets hold keyed digests."""

    version: int = 1
    held: set[bytes] = set()  # Values that stay hidden here, whatever is committed.
    clear: set[bytes] = set()  # Values, each at its offset, that stay shown, whatever is committed.


def folder() -> str:
    return f"{folders.state()}/origins"


def _file(path: str) -> str:
    return f"{folder()}/{blake2s(os.fsencode(path), digest_size=16).hexdigest()}"


def load(path: str) -> Fixed:
    return state.read(_file(path), Fixed, if_damaged=IF_DAMAGED)


def hold(path: str, values: set[bytes]) -> None:
    if not values <= load(path).held:
        with _changing(path) as record:
            record.held |= values


def set_clear(path: str, claims: set[bytes]) -> None:
    if claims != load(path).clear:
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
