"""Reads YAML files from disk. Parsing them is `policy.yamlfile`, which does no I/O."""

import os
import stat
from typing import TypeVar

from warden.base.errors import WardenError
from warden.base.folders import tilde
from warden.policy import yamlfile

T = TypeVar("T")


def read(path: str) -> bytes:
    """The file's bytes, up to one past the parser's limit, so that the parser refuses a larger file."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise WardenError(f"{tilde(path)} is not a file")
        with open(path, "rb") as file:
            return file.read(yamlfile.MAX_BYTES + 1)
    except OSError as error:
        raise WardenError(f"cannot read {tilde(path)}: {error.strerror}") from None


def load(path: str, kind: type[T]) -> T:
    return yamlfile.parse(read(path), kind, tilde(path))
