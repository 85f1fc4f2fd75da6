"""What the rest of Warden can plug into the view. `claims` is asked often, so it looks at the path alone."""

from typing import Protocol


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

    def before_write(self, path: str) -> None:
        """The path is about to be made, or its inode changed in place."""

    def before_remove(self, path: str) -> None:
        """The name is about to be deleted, or given to a new inode."""

    def before_rename(self, old: str, new: str) -> None: ...

    def after(self, *paths: str) -> None:
        """The change is complete."""
