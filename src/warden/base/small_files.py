"""Reading a settings file or a pointer for which "cannot be read" means the same as "says nothing"."""

import os

from warden.base import files

LARGEST = 4 << 20


def read_or_empty(path: str, limit: int = LARGEST) -> bytes:
    """A regular file's bytes. Empty if it is missing, a symlink, a special file or larger than `limit`."""
    try:
        return files.read_beneath(*os.path.split(path), limit)
    except OSError:
        return b""
