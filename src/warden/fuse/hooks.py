"""What the rest of Warden can plug into the view. `claims` is asked often, so it looks at the path alone."""

import os
from collections.abc import Callable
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


Job = Callable[[], None]


class Recorder(Protocol):
    """Hears of each change to a real file before it is made, and again after. An OSError fails the change.

    With `may_wait`, it gives back any slow work as a job. The caller has that done elsewhere, and asks again.
    """

    def before_write(
        self,
        path: str,
        start: int = ...,
        end: int = ...,
        status: os.stat_result | None = None,
        *,
        may_wait: bool = False,
    ) -> Job | None:
        """The path is about to be made, or changed in this range. An empty range is a new mode or time.

        With an empty path, `status` is that of a file which has no name in the project.
        """

    def before_remove(self, path: str, *, may_wait: bool = False) -> Job | None:
        """The name is about to be given to a new inode, or its file moved away."""

    def before_delete(self, path: str, *, may_wait: bool = False) -> Job | None:
        """The program deletes the name. On a full disk, the job may be a question to the user."""

    def before_rename(self, old: str, new: str, *, may_wait: bool = False) -> Job | None: ...

    def before_sync(self) -> None:
        """The program flushes a file or folder. On Btrfs, that reaches the disk ahead of earlier changes."""

    def after(self, path: str, status: os.stat_result | None = None) -> None:
        """The change has been made. The program must not have its answer yet."""

    def closed(self, path: str) -> None:
        """The program has closed the file, which someone else may have changed since its last write."""
