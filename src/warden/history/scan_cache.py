"""What is remembered of a repository between sessions: names and ids, never a value."""

import glob
import os
from hashlib import blake2s
from typing import TypeVar

import msgspec
from msgspec import Struct

from warden import git
from warden.base import files, folders
from warden.git import GitError

VERSION = 1


class Record(Struct):
    version: int


R = TypeVar("R", bound=Record)


def path(git_folder: str, name: str) -> str:
    digest = blake2s(os.fsencode(git_folder), digest_size=10).hexdigest()
    return f"{folders.state()}/git/{digest}/{name}"


def everywhere(name: str) -> list[str]:
    """The paths of all repositories' records by this name."""
    return glob.glob(f"{glob.escape(folders.state())}/git/*/{name}")


def digest(*facts: object) -> bytes:
    return blake2s(ascii(facts).encode(), digest_size=16).digest()


def load(path: str, kind: type[R]) -> R:
    """A blank record, if there is none or it is damaged."""
    data = git.read(path, 1 << 30)
    try:
        if msgspec.msgpack.decode(data, type=Record).version > VERSION:
            raise GitError(f"{folders.tilde(path)} was written by a newer Warden", "upgrade, or delete it")
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError:
        return kind(VERSION)


def save(path: str, record: Record) -> None:
    folders.private(os.path.dirname(path))
    files.replace(path, msgspec.msgpack.encode(record))
