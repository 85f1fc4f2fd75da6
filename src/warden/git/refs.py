"""Refs, reflogs and stashes, read from their files. No process is started, since git may be waiting."""

import contextlib
import os
import re
import zlib

from warden.base.small_files import read_or_empty
from warden.git import GitError, objects

ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_LARGEST = 256 << 20
_TAIL = 100  # Bytes, fewer than any line of a reflog has.
_FORBIDDEN = r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(?:/|$)|[./]$"


def is_name(name: str) -> bool:
    return name.startswith("refs/") and not re.search(_FORBIDDEN, name)


def common_of(folder: str) -> str:
    """The git folder that holds the refs which this one shares."""
    above = os.path.dirname(folder)
    is_linked = os.path.basename(above) == "worktrees" and os.path.lexists(f"{folder}/commondir")
    return os.path.dirname(above) if is_linked else folder


def checkouts(common: str) -> list[str]:
    """The git folders that share these refs, each with a HEAD of its own."""
    with contextlib.suppress(OSError):
        return [common, *(f"{common}/worktrees/{name}" for name in sorted(os.listdir(f"{common}/worktrees")))]
    return [common]


def packed_text(folder: str) -> bytes:
    return read_or_empty(f"{folder}/packed-refs", _LARGEST)


def packed(text: bytes) -> dict[str, str]:
    return {name: id for id, name in re.findall(rf"(?m)^({ID}) (.+)$", os.fsdecode(text))}


def loose(folder: str, name: str) -> str:
    found = re.fullmatch(rf"({ID})\s*|ref: (\S+)\s*", os.fsdecode(read_or_empty(f"{folder}/{name}", 4096)))
    return (found[1] or (found[2] if is_name(found[2]) else "")) if found else ""


def value_of(folder: str, name: str) -> str:
    """An id, or the name of another ref. Empty if there is no such ref."""
    if (value := loose(folder, name)) or name == "HEAD":
        return value
    text = packed_text(folder)
    end = text.find(b" %b\n" % os.fsencode(name))
    value = os.fsdecode(text[text.rfind(b"\n", 0, end) + 1 : end]) if end > 0 else ""
    return value if re.fullmatch(ID, value) else ""


def tip_of(folder: str) -> str:
    """The commit that is checked out. Empty on a branch that has none yet."""
    head = value_of(folder, "HEAD")
    tip = value_of(common_of(folder), head) if "/" in head else head
    return "" if "/" in tip else tip


def log_of(folder: str, name: str) -> list[tuple[str, bytes]]:
    """Each line of a reflog after its mark, which holds for as long as the log is only added to."""
    lines, end = [], 0
    for line in re.findall(rb".*\n", read_or_empty(f"{folder}/logs/{name}", _LARGEST)):
        end += len(line)
        lines.append((_mark(end, line), line))
    return lines


def last_mark(folder: str, name: str) -> str:
    with contextlib.suppress(OSError, GitError), objects.open_regular(f"{folder}/logs/{name}") as file:
        size = os.fstat(file.fileno()).st_size
        return _mark(size, os.pread(file.fileno(), _TAIL, max(0, size - _TAIL)))
    return ""


def _mark(end: int, text: bytes) -> str:
    return f"{end}:{zlib.crc32(text[-_TAIL:]):x}"


def stashes(folder: str) -> list[str]:
    """Oldest first: each one's line of the reflog from its id on. What precedes that is the id before it."""
    text = os.fsdecode(read_or_empty(f"{folder}/logs/refs/stash", _LARGEST))
    return re.findall(rf"(?m)^{ID} ({ID} .*)\n", text)
