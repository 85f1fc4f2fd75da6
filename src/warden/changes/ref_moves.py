"""What has been done in git, by value. Files will not do for that, since git packs and rewrites them."""

import re

from msgspec import Struct

from warden.git import refs

INDEX = "index"
STASH = "stash "  # Each stash counts as a ref of its own. Its name is this and its line of the reflog.
BRANCH = "refs/heads/"


class RefMove(Struct, array_like=True, omit_defaults=True, gc=False):
    """One change to a ref, a HEAD, a stash, an index or a reflog.

    A value is an id, the name of another ref, or empty where there is none. An index's is a kept copy.
    """

    folder: str  # The git folder: relative to the project, or absolute if it is outside.
    name: str
    old: str
    new: str
    id: int = 0  # Negative, so that no span has it.
    checkpoint: int = 0
    tip: str = ""  # The commit that was checked out: after a move of HEAD, or before a change to the index.
    is_checked_out: bool = False  # Of a branch, at the time.
    mark: str = ""  # Identifies the last line that its reflog then had.
    place: int = 0  # Of a stash, counted from the oldest.
    old_tip: str = ""  # Of a switch of branches: the commit that it left.
    last_span: int = 0  # The last that began before it.

    @property
    def is_of_a_ref(self) -> bool:
        """Even `git status` writes the index."""
        return self.name != INDEX and self.old != self.new


class Staging(Struct):
    """One change to an index. A path's rows go and come together."""

    folder: str
    tip: str  # The commit that was checked out before it.
    removed: list[bytes]
    added: list[bytes]


class Past(Struct):
    """What is to be taken back in git."""

    moves: list[RefMove] = []
    marks: set[str] = set()  # Of the reflogs' lines that the program wrote.
    stagings: list[Staging] = []  # Besides those among the moves.
    renames: list[tuple[str, str]] = []  # To be reversed. See `Updates`.


class Updates(Struct):
    """What an undo does to refs and indexes. A redo takes these back as an undo takes back the program's."""

    moves: list[RefMove] = []
    stagings: list[Staging] = []
    renames: list[tuple[str, str]] = []  # Of the files of a merge or rebase that an apply had ended.

    def __bool__(self) -> bool:
        return bool(self.moves or self.stagings or self.renames)


def short(name: str) -> str:
    """A ref as people name it, or the start of an id."""
    if re.fullmatch(refs.ID, name):
        return name[:7]
    return re.sub("^refs/(?:heads/|remotes/)?", "", re.sub("^refs/tags/", "tag ", name))
