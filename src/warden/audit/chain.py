"""The log's format: JSON lines, each holding the hash of the one before, in files of bounded size.

`hash` is the last key of a line, and is the SHA-256 of the bytes before `,"hash":`. The file `head` is the
lock. It names the newest entry and the oldest one kept, so that a log cut short at either end is noticed.
"""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from warden.base import folders
from warden.base.digests import sha256
from warden.base.errors import WardenError

VERSION = 1
CURRENT = "audit.jsonl"
HEAD = "head"
NO_HASH = "0" * 64
SEAL = len(f',"hash":"{NO_HASH}"}}')

Entry = dict[str, Any]


class Head(msgspec.Struct):
    v: int = VERSION
    seq: int = 0
    hash: str = NO_HASH
    first: int = 1


def default_folder() -> str:
    return os.path.join(folders.state(), "audit")


def rotated_name(last_seq: int) -> str:
    return f"audit-{last_seq:012}.jsonl"


def rotated(folder: str) -> list[str]:
    """The names of the full files, oldest first."""
    names = os.listdir(folder)
    return sorted(name for name in names if name[6:18].isdecimal() and name == rotated_name(int(name[6:18])))


def seal(entry: Entry) -> tuple[bytes, str]:
    """The entry's line and hash."""
    body = msgspec.json.encode(entry)[:-1]
    digest = sha256(body).hexdigest()
    return b'%s,"hash":"%s"}\n' % (body, digest.encode()), digest


def hash_of(line: bytes) -> str:
    return sha256(line[:-SEAL]).hexdigest()


def check_version(version: object) -> None:
    if isinstance(version, int) and version > VERSION:
        raise WardenError(f"the audit log has format {version}, from a newer Warden", "upgrade Warden")


def parse(line: bytes) -> Entry | None:
    """None for a line that is no entry."""
    try:
        entry = msgspec.json.decode(line, type=dict)
    except (ValueError, RecursionError):
        return None
    check_version(entry.get("v"))
    kinds = {"v": int, "seq": int, "time": str, "session": str, "event": str, "prev": str, "hash": str}
    return entry if all(isinstance(entry.get(key), kind) for key, kind in kinds.items()) else None


def read_head(descriptor: int) -> Head | None:
    try:
        head = msgspec.json.decode(os.pread(descriptor, 4096, 0), type=Head)
    except ValueError:
        return None
    check_version(head.v)
    return head


def lines_backward(descriptor: int, end: int) -> Iterator[bytes]:
    """The lines before the offset `end`, last first. The very first is what follows the last line end."""
    pieces: list[bytes] = []
    size = 4096
    while end:
        start = max(0, end - size)
        first, *others = os.pread(descriptor, end - start, start).split(b"\n")
        if others:
            yield others.pop() + b"".join(reversed(pieces))
            yield from reversed(others)
            pieces.clear()
        pieces.append(first)
        end, size = start, min(size * 4, 1 << 20)
    yield b"".join(reversed(pieces))
