"""Small versioned JSON records in Warden's state, safe with sessions that run at once."""

import contextlib
import os
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from warden.base import files, folders
from warden.base.errors import WardenError

R = TypeVar("R", bound=msgspec.Struct)
VERSION = 1


def read(path: str, kind: type[R]) -> R:
    """The record, or an empty one. The standard library's JSON carries file names that are not UTF-8."""
    try:
        with open(path, "rb") as file:
            import json

            plain = json.load(file)
        if plain["version"] > VERSION:
            raise WardenError(f"{folders.tilde(path)} was written by a newer Warden", "upgrade Warden")
        return msgspec.convert(plain, kind)
    except FileNotFoundError:
        return kind()
    except OSError as error:
        raise WardenError(f"cannot read {folders.tilde(path)}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise WardenError(f"{folders.tilde(path)} is damaged", "delete it; Warden will ask again") from None


@contextlib.contextmanager
def editing(path: str, kind: type[R]) -> Iterator[R]:
    import fcntl
    import json

    try:
        with files.folder_beneath(folders.private(os.path.dirname(path)), "") as folder:
            name = os.path.basename(path)
            with open(os.open(f"{name}.lock", os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=folder), "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                record = read(path, kind)
                yield record
                files.replace_at(folder, name, json.dumps(msgspec.to_builtins(record), indent=1).encode())
    except OSError as error:
        raise WardenError(f"cannot write {folders.tilde(path)}: {error.strerror}") from None
