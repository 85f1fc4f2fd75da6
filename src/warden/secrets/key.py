"""The key behind placeholders. It is kept, so that they are the same from one run to the next."""

import os

from warden.base import folders, state
from warden.base.errors import WardenError

_SIZE = 32


def placeholder_key() -> bytes:
    path = os.path.join(folders.private(folders.state()), "placeholder-key.v1")
    if not os.path.exists(path):
        state.create_once(path, os.urandom(_SIZE))
    with open(path, "rb") as file:
        key = file.read(_SIZE + 1)
    if len(key) != _SIZE:
        raise WardenError(
            f"{folders.tilde(path)} is damaged", "delete it; work that is still staged will not apply"
        )
    return key
