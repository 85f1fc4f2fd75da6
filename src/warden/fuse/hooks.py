"""What the rest of Warden can plug into the view. `claims` is asked often, so it looks at the path alone."""

from typing import Literal, NamedTuple, Protocol

Verb = Literal["open", "create", "leave", "arrive"]


class Use(NamedTuple):
    """`leave` is a delete, or the old name of a rename or link; `arrive` is the new name."""

    verb: Verb
    path: str  # As the program sees it.
    real: str  # Where the bytes are.
    pid: int
    source: str = ""  # For `arrive`: the real path of what is coming.


class Guard(Protocol):
    """Has the last word on a use that the policy has allowed."""

    def claims(self, use: Use) -> bool: ...

    def admit(self, use: Use) -> None:
        """Raise WardenError to refuse. Runs off the serving thread: it may be slow, and may add routes."""


class Keeper(Protocol):
    """Hears of each change to a real file before it is made. An OSError fails the change."""

    def before_write(self, path: str) -> None:
        """The path is about to be made, or its inode changed in place."""

    def before_remove(self, path: str) -> None:
        """The name is about to be deleted, or given to a new inode."""

    def before_rename(self, old: str, new: str) -> None: ...

    def after(self, *paths: str) -> None:
        """The change is complete."""
