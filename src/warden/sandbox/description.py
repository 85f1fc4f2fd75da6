"""What a sandbox holds, whatever the mode or platform. A back end adds the system's own folders."""

import os
from typing import Literal

from msgspec import Struct

RUN = "/run/warden"  # Where Warden puts its own files inside.
STAGED = f"{RUN}/staged"  # There if the edits wait for review.
UNDER_POLICY = f"{RUN}/policy"  # A link that names the file given as --policy.

Kind = Literal["read", "write", "overlay", "throwaway", "tmpfs", "link", "file"]


class Mount(Struct, frozen=True):
    """Something at `target` inside.

    `read` and `write` bind `source`. `overlay` shows it and keeps writes in `upper`; `throwaway` forgets
    them. `link` points to `source`. `file` holds `data`, and belongs under RUN or /etc.
    """

    kind: Kind
    source: str
    target: str
    upper: str = ""
    work: str = ""
    layers: tuple[str, ...] = ()  # More read-only folders over an overlay's `source`, the lowest first.
    data: bytes = b""
    mode: int = 0o444


class Sandbox(Struct):
    command: list[str]  # Empty in a resident sandbox that only serves `spawn`.
    cwd: str
    env: dict[str, str]
    mounts: list[Mount]  # In any order. Of two with one target, the later counts.
    ports: list[int] = []  # Bound on loopback inside, and served from outside.
    resident: bool = False  # Keep a process inside that makes sockets and starts more commands.


def is_inside() -> bool:
    """Whether this process runs in a session. No variable tells: a repository's `.envrc` could set it."""
    return os.path.isfile(f"{RUN}/bin/warden")
