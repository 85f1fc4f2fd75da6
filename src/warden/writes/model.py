"""What goes into `check`, and what comes out."""

import os
import stat
from collections.abc import Callable
from typing import BinaryIO, Literal

from msgspec import Struct

from warden.base.files import Signature
from warden.policy.action import Action, Decision, Gate
from warden.redact.model import Secret
from warden.secrets.vault import Vault
from warden.secrets.windows import Hidden, Patch

Kind = Literal["file", "link", "folder", "special"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}

# Where a change lands, if that brings a rule of its own.
#   package: a finished, installed package, whose keys are fixtures that the next install replaces
#   home:    a folder of the real home, which the program also uses when it runs unguarded
#   login:   the program's real login, in such a folder
Place = Literal["ordinary", "package", "home", "login"]


class Entry(Struct, frozen=True, kw_only=True, gc=False):
    """A file, symlink, folder or special file, as much of it as the rules need."""

    kind: Kind
    mode: int = 0
    size: int = 0
    names: int = 1  # Its number of hard links.
    owner: tuple[int, int] | None = None  # Given only when the owner may be what changes.
    target: str = ""  # Of a symlink.
    # Reads a file, and is called only if a rule needs the bytes. None: they are yet to be written.
    read: Callable[[], bytes] | None = None
    # For a real file that the program saw in a staged session: whether anything was hidden, and the text.
    masked: bool | None = None
    shown: bytes = b""
    # For a file that may be too large for `read` and `shown`. Safe to call from any thread.
    open: Callable[[], BinaryIO] | None = None
    open_shown: Callable[[], BinaryIO] | None = None
    version: Signature = (0, 0, 0, 0, 0)


Look = Callable[[str], Entry | None]  # What is at an absolute path, without following a last symlink.


class Source(Struct, frozen=True, gc=False):
    """The real entry that a change gives a new name."""

    path: str
    entry: Entry
    how: Literal["moved", "carried", "linked"]  # Renamed itself, renamed with its folder, or hard-linked.


class FileChange(Struct, frozen=True, kw_only=True, gc=False):
    """One path before and after. `after` is as the program made it, so it may hold placeholders."""

    path: str  # Absolute and normalised, as the program sees it.
    before: Entry | None
    after: Entry | None
    source: Source | None = None
    attributes: bool = False  # Only the mode, owner or times change.
    place: Place = "ordinary"


class Judges(Struct, frozen=True, kw_only=True):
    """What a session knows that the rules depend on."""

    gate: Gate
    vault: Vault
    git_folders: tuple[str, ...]


class Objection(Struct, frozen=True):
    """An action that the policy denies, or allows only with the user's consent."""

    action: Action
    decision: Decision


class Loss(Struct, frozen=True):
    """A real file that a change takes hidden values out of."""

    path: str
    real: bytes
    secrets: list[Secret]  # Empty if the file cannot be parsed, so that nobody knows what it holds.
    large: Entry | None = None  # The file, if it is too large for `real`.


class Verdict(Struct, frozen=True, kw_only=True):
    """The terms on which a change may land."""

    objections: tuple[Objection, ...] = ()  # Each must be settled first.
    pending: bool = False  # The content is yet to come, and must be checked before it lands.
    data: bytes | None = None  # The file's real bytes, if a rule has read them. These are what was judged.
    fresh: bool = False  # It must land as a new inode, which has no other name, reader or writer.
    losses: tuple[Loss, ...] = ()
    left: tuple[str, bytes] | None = None  # The path and real bytes of a masked file that moves away.
    patches: list[Patch] = []  # For a large file, in place of `data`: the values to write into it.
    places: tuple[tuple[str, list[Hidden]], ...] = ()  # By path: what the large files hid until now.


FREE = Verdict()


def kind_of(mode: int) -> Kind:
    return _KINDS.get(stat.S_IFMT(mode), "special")


def entry_at(folder: int, name: str, status: os.stat_result, read: Callable[[], bytes]) -> Entry:
    """The entry for a name in an open folder."""
    kind = kind_of(status.st_mode)
    if kind == "link":
        return Entry(kind=kind, target=os.readlink(name, dir_fd=folder))
    return Entry(
        kind=kind, mode=status.st_mode & 0o7777, size=status.st_size, names=status.st_nlink, read=read
    )
