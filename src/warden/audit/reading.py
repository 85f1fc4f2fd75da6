"""Reads the audit log: from its end, from its start, or as it grows."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import Struct

from warden.audit import chain
from warden.audit.chain import Entry, Head
from warden.base import folders
from warden.base.errors import WardenError

POLL_SECONDS = 0.2


class Part(Struct):
    name: str
    file: BinaryIO
    size: int


class Snapshot(Struct):
    """The log as it was at one moment, whatever is appended or rotated afterwards. Oldest part first."""

    parts: list[Part] = []
    head: Head | None = None
    damaged: int = 0  # Lines that a reader had to pass over.


@contextlib.contextmanager
def snapshot(folder: str) -> Iterator[Snapshot]:
    taken = Snapshot()
    with contextlib.ExitStack() as opened:
        try:
            with contextlib.ExitStack() as locked:
                with contextlib.suppress(FileNotFoundError):
                    lock = locked.enter_context(open(os.path.join(folder, chain.HEAD), "rb"))
                    import fcntl  # Windows has none, and no log either.

                    fcntl.flock(lock, fcntl.LOCK_SH)
                    taken.head = chain.read_head(lock.fileno())
                for name in (*chain.rotated(folder), chain.CURRENT):
                    with contextlib.suppress(FileNotFoundError):
                        file = opened.enter_context(open(os.path.join(folder, name), "rb"))
                        taken.parts.append(Part(name, file, os.fstat(file.fileno()).st_size))
        except FileNotFoundError:
            pass
        except OSError as error:
            raise WardenError(
                f"cannot read the audit log in {folders.tilde(folder)}: {error.strerror}"
            ) from error
        yield taken


def lines(part: Part) -> Iterator[bytes]:
    """Each with its line end, if it has one."""
    part.file.seek(0)
    left = part.size
    while line := part.file.readline(left):
        left -= len(line)
        yield line


def _entries(log: Snapshot, raw: Iterator[bytes], clues: tuple[bytes, ...]) -> Iterator[Entry]:
    for clue in clues:
        raw = filter(re.compile(re.escape(clue)).search, raw)
    for line in raw:
        if entry := chain.parse(line):
            yield entry
        elif line.strip():
            log.damaged += 1


def oldest_first(log: Snapshot, clues: tuple[bytes, ...] = ()) -> Iterator[Entry]:
    """Only lines that hold every clue are parsed."""
    return _entries(log, (line for part in log.parts for line in lines(part)), clues)


def newest_first(log: Snapshot, clues: tuple[bytes, ...] = ()) -> Iterator[Entry]:
    parts = reversed(log.parts)
    return _entries(
        log, (line for p in parts for line in chain.lines_backward(p.file.fileno(), p.size)), clues
    )


def follow(folder: str, seq: int) -> Iterator[Entry]:
    """Every entry after number `seq`, for ever."""
    seen = None
    while True:
        try:
            status = os.stat(os.path.join(folder, chain.CURRENT))
            state = (status.st_ino, status.st_size)
        except FileNotFoundError:
            state = None
        if state == seen:
            time.sleep(POLL_SECONDS)
            continue
        seen = state
        with snapshot(folder) as log:
            if newest(log) < seq:  # The log was removed, and begun again.
                seq = 0
            fresh = []
            for entry in newest_first(log):
                if entry["seq"] <= seq:
                    break
                fresh.append(entry)
        for entry in reversed(fresh):
            seq = entry["seq"]
            yield entry


def newest(log: Snapshot) -> int:
    return next((entry["seq"] for entry in newest_first(log)), 0)


def find_session(log: Snapshot, wanted: str) -> str:
    """The newest session whose id starts or ends with `wanted`; for "last", the newest of all."""
    part = "" if wanted == "last" else wanted
    for entry in newest_first(log, (part.encode(errors="replace"),)):
        if entry["session"] and (entry["session"].startswith(part) or entry["session"].endswith(part)):
            return str(entry["session"])
    message = f"the audit log has no session {part}" if part else "the audit log has no session yet"
    raise WardenError(message, "`warden log --event session` lists them")
