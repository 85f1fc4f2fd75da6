"""The cache of each repository's scans, kept between sessions. It holds names and ids, never a secret."""

import glob
import os
from hashlib import blake2s
from typing import TypeVar

from msgspec import Struct

from warden.base import folders, state

R = TypeVar("R", bound=Struct)


def path(git_folder: str, name: str) -> str:
    digest = blake2s(os.fsencode(git_folder), digest_size=10).hexdigest()
    return f"{folders.state()}/git/{digest}/{name}"


def everywhere(name: str) -> list[str]:
    """The paths of all repositories' records by this name."""
    return glob.glob(f"{glob.escape(folders.state())}/git/*/{name}")


def digest(*facts: object) -> bytes:
    return blake2s(ascii(facts).encode(), digest_size=16).digest()


def load(path: str, kind: type[R]) -> R:
    return state.read_cache(path, kind, format="msgpack")


def save(path: str, record: Struct) -> None:
    folders.private(os.path.dirname(path))
    state.write(path, record, format="msgpack")
