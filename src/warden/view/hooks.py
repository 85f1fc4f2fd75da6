"""What the rest of Warden can plug into the view. `claims` is asked often, so it looks at the path alone."""

from typing import Literal, Protocol

Change = Literal["create", "edit", "attributes", "replace", "delete"]


class Filter(Protocol):
    """Shows other bytes than a file's own. A file that it alters is read-only."""

    def claims(self, path: str) -> bool: ...

    def show(self, path: str, data: bytes) -> bytes | None:
        """What the program sees, before masking. None leaves the file as it is."""


class Check(Protocol):
    """Sees a file's new content before it lands. Runs off the serving thread, so it may be slow."""

    def claims(self, path: str) -> bool: ...

    def check(self, path: str, before: bytes | None, after: bytes | None) -> None:
        """Raise WardenError to refuse. None stands for no file."""


class Keeper(Protocol):
    """Hears of each change to a real file before it is made. An OSError fails the change."""

    def before(self, change: Change, path: str, folder: int, name: str) -> None:
        """`edit` alters the inode in place; `replace` and `delete` only take its name away."""

    def before_move(self, old: str, new: str, folder: int, name: str) -> None:
        """A file or a whole folder, `name` in `folder`, is about to get the path `new`."""
