"""What a program did in git, as a change set stores it: the refs and index rows to move, forward or back."""

from typing import Literal

from msgspec import Struct


class Move(Struct, frozen=True):
    """One ref's change."""

    ref: bytes
    old: str  # Empty for a ref that does not exist.
    new: str


class Work(Struct, frozen=True):
    """What the program did in one repository."""

    top: bytes
    heads: tuple[bytes, bytes]  # Before and after.
    moves: list[Move]
    stashes: list[tuple[str, bytes]]  # Id and message, oldest first.
    removed: list[bytes]  # Rows of the index.
    added: list[bytes]
    finished: list[str]  # The state of a merge or rebase that it brought to an end.
    pack: str  # Its new objects, in the session's folder.


class Pending(Struct, frozen=True):
    """What the program did in the project's repository and its submodules."""

    work: list[Work] = []
    lines: list[str] = []  # For the review. They quote the program, so print them through `printable`.
    committed: list[tuple[bytes, str]] = []  # The absolute path and blob of each file that they change.
    problem: str = ""  # Why none of it can land.
    version: Literal[1] = 1  # A new shape needs new versions of the records that hold this one.

    def __bool__(self) -> bool:
        return bool(self.work or self.problem)
