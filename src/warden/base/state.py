"""The one reader and writer of Warden's versioned records.

A record is a Struct with a `version` field, whose default is that type's current version. A file of a
newer version is refused. One of an older version goes through the type's `upgrade(plain)`, a static or
class method that gets the file's plain data, old `version` included, and returns it in the current shape.
A type that has only gained fields with defaults needs none. Reading never rewrites a file.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import msgspec

from warden.base import files, folders, locks
from warden.base.errors import WardenError

R = TypeVar("R", bound=msgspec.Struct)
T = TypeVar("T")
Format = Literal["json", "msgpack"]
_ASKS_AGAIN = "delete it; Warden will ask again"


class Unreadable(WardenError):
    """A record's file is damaged, or cannot be opened."""


class _Header(msgspec.Struct):
    version: int


def encode(value: object, format: Format = "json") -> bytes:
    if format == "msgpack":
        return msgspec.msgpack.encode(value)
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Only the slower module can carry a file name that is not UTF-8.
        import json

        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def decode(data: bytes, kind: type[T], format: Format = "json") -> T:
    """The reverse of `encode`, with no regard to versions. ValueError if `data` is not a `kind`."""
    try:
        if format == "msgpack":
            return msgspec.msgpack.decode(data, type=kind)
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(data, type=kind)
        import json

        return msgspec.convert(json.loads(data), kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"not a {kind.__name__}") from error


def _current_version(kind: type[msgspec.Struct]) -> int:
    defaults = dict(zip(reversed(kind.__struct_fields__), reversed(kind.__struct_defaults__), strict=False))
    return int(defaults["version"])


def load(path: str, kind: type[R], *, format: Format = "json", if_damaged: str = _ASKS_AGAIN) -> R:
    """The record at `path`, or FileNotFoundError. `if_damaged` tells the user what to do about damage."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Unreadable(f"cannot read {folders.tilde(path)}: {error.strerror}") from None
    current = _current_version(kind)
    try:
        version = decode(data, _Header, format).version
        if version > current:
            raise WardenError(f"{folders.tilde(path)} was written by a newer Warden", "upgrade Warden")
        if version == current:
            return decode(data, kind, format)
        plain: dict[str, Any] = decode(data, dict, format)
        if upgrade := getattr(kind, "upgrade", None):
            plain = upgrade(plain)
        return msgspec.convert({**plain, "version": current}, kind)
    except (ValueError, LookupError, TypeError, AttributeError, msgspec.ValidationError):
        raise Unreadable(f"{folders.tilde(path)} is damaged", if_damaged) from None


def read(path: str, kind: type[R], *, format: Format = "json", if_damaged: str = _ASKS_AGAIN) -> R:
    """The record at `path`, or an empty one if there is no file."""
    try:
        return load(path, kind, format=format, if_damaged=if_damaged)
    except FileNotFoundError:
        return kind()


def read_cache(path: str, kind: type[R], *, format: Format = "json") -> R:
    """`read`, for what can be worked out again: a damaged file gives an empty record too."""
    try:
        return read(path, kind, format=format)
    except Unreadable:
        return kind()
    except WardenError as error:
        raise WardenError(error.message, f"{error.hint}, or delete that file") from None


def write(path: str, record: msgspec.Struct, *, format: Format = "json") -> None:
    """Replace the file durably and all at once. Its folder must exist."""
    files.replace(path, encode(record, format))


@contextlib.contextmanager
def editing(path: str, kind: type[R]) -> Iterator[R]:
    """Read, change and write a record under a lock. It is indented, since people look into these."""
    import json

    try:
        folders.private(os.path.dirname(path))
        with locks.on_file(f"{path}.lock"):
            record = read(path, kind)
            yield record
            files.replace(path, json.dumps(msgspec.to_builtins(record), indent=1).encode())
    except OSError as error:
        raise WardenError(f"cannot write {folders.tilde(path)}: {error.strerror}") from None


def create_once(path: str, data: bytes) -> None:
    """Write a file unless it exists. Of Wardens that start at once the first wins, and all use its file."""
    draft = f"{path}.{os.urandom(8).hex()}"
    files.replace(draft, data)
    try:
        with contextlib.suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)
