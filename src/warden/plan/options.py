"""What the caller asks of a session."""

from msgspec import Struct


class Options(Struct, frozen=True, kw_only=True):
    command: list[str] = []
    profile: str | None = None  # By default the program's own, or else the generic one.
    policy: str | None = None
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    publish: tuple[int, ...] = ()
    cwd: str | None = None
    project: str | None = None  # By default the git top level, or else `cwd`.
    debug: bool = False
    review: bool = False  # Stage the edits, whatever the policy says.
    copy: bool = False  # Stage them in a sanitized copy, not an overlay.
    throwaway: bool = False  # Staged edits are dropped at the end.
    editor: bool = False  # An ACP session.
    transient: bool = False  # The project is a scratch folder: nothing about it is kept.
    shown: dict[str, bytes] = {}  # Files that are read-only, and the bytes shown in their place.
    absent: tuple[str, ...] = ()  # Paths that look as if they did not exist.
