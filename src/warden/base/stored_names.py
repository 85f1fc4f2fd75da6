"""The name under which a folder really stores a file.

Many file systems open `README.md` when asked for `readme.md`, `README.md.` or an 8.3 short name. Rules go by
path, so each is given the one spelling that the folder lists.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from warden.base.spelling import fold, is_plain, loses_its_ending, may_be_short_name

# How a folder compares names:
#   exact     byte for byte
#   casefold  without regard to case, but it stores each name as given: a Linux folder with `chattr +F`
#   cased     with regard to case, though it may know short names or normal forms: NFS, ZFS, ntfs-3g
#   loose     without regard to case, by rules of its own: FAT, exFAT, a drive of Windows or macOS
Comparison = Literal["exact", "casefold", "cased", "loose"]
IGNORING_CASE = ("casefold", "loose")

# By their numbers in linux/magic.h, those that are exact unless a folder has the casefold flag: ext4, Btrfs,
# tmpfs, overlayfs, F2FS, bcachefs, SquashFS, EROFS, proc and sysfs.
_FLAGGED = frozenset(
    {0xEF53, 0x9123683E, 0x01021994, 0x794C7630, 0xF2F52010, 0xCA451A4E, 0x73717368, 0xE0F5E1E2, 0x9FA0}
    | {0x62656572}
)
_XFS = 0x58465342
_GET_FLAGS, _CASEFOLD_FLAG = 0x80086601, 0x40000000
_PROBED = 64  # Entries among which a name with letters is sought.


@contextlib.contextmanager
def _readable(path: str, folder: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _exists(name: str, folder: int | None) -> bool:
    try:
        os.lstat(name, dir_fd=folder)
    except (OSError, ValueError):
        return False
    return True


def kind_of_file_system(folder: int) -> int:
    if sys.platform != "linux":
        return 0
    from warden.base import libc

    answer = (libc.Word * 32)()  # A struct statfs, which starts with the type.
    return 0 if libc.call("fstatfs", folder, answer) else int(answer[0]) & 0xFFFFFFFF


def _has_casefold_flag(folder: int) -> bool:
    import fcntl

    try:
        flags = fcntl.ioctl(folder, _GET_FLAGS, bytes(8))
    except OSError:  # This file system has no flags.
        return False
    return bool(int.from_bytes(flags[:4], sys.byteorder) & _CASEFOLD_FLAG)


def _probe(folder: int) -> Comparison | None:
    """Ask for an entry in the other case. None if no entry can tell."""
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, _PROBED)]
    for name in names:
        other = "".join(char.swapcase() if char.isascii() else char for char in name)
        if other != name and other not in names:
            found = _exists(other, folder)
            # On FUSE and 9p a folder takes the spelling of its last look-up, so this also gives its own back.
            if _exists(name, folder):
                return "loose" if found and other not in os.listdir(folder) else "cased"
    return None


class Comparisons:
    """Finds out how folders compare names, and remembers what holds for a whole device."""

    def __init__(self) -> None:
        self._kinds: dict[int, int] = {}
        self._first: dict[int, Comparison] = {}

    def of(self, path: str, folder: int | None = None) -> Comparison:
        """A folder that cannot be read, and one of which nothing can be learnt, counts as loose."""
        try:
            with _readable(path, folder) as descriptor:
                return self._of(descriptor)
        except OSError:
            return "loose"

    def _of(self, folder: int) -> Comparison:
        device = os.fstat(folder).st_dev
        if device not in self._kinds:
            self._kinds[device] = kind_of_file_system(folder)
        kind = self._kinds[device]
        if kind in _FLAGGED:
            return "casefold" if _has_casefold_flag(folder) else "exact"
        # NTFS decides folder by folder, and XFS once, when it is made.
        if (kind != _XFS or device not in self._first) and (found := _probe(folder)):
            found = "exact" if kind == _XFS and found == "cased" else found
            if device not in self._first or found == "loose":
                self._first[device] = found
            return found
        return self._first.get(device) or self._of_parent(folder, device)

    def _of_parent(self, folder: int, device: int) -> Comparison:
        above = os.stat("..", dir_fd=folder)
        if above.st_dev != device or os.path.samestat(above, os.fstat(folder)):
            return "loose"
        return self.of("..", folder)


class Listing:
    """A folder's names at one moment."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(names)
        self._folded: dict[str, list[str]] = {}

    def stored(self, name: str, folder: int) -> str:
        """The entry that answers to `name`, which exists. PermissionError if there is no telling which."""
        if name in self.names:
            return name
        if not self._folded:
            for entry in self.names:
                self._folded.setdefault(fold(entry), []).append(entry)
        found = self._folded.get(fold(name)) or self._folded.get(fold(name.rstrip(". ")), [])
        if len(found) > 1 or may_be_short_name(name):  # Only the inode shows which is meant.
            inode = _inode(name, folder)
            found = [entry for entry in found or self.names if inode and _inode(entry, folder) == inode]
        if len(found) != 1:
            raise PermissionError(errno.EACCES, "cannot tell which file has this name", name)
        _exists(found[0], folder)  # As in `_probe`, this gives a folder its own spelling back.
        return found[0]


def _inode(name: str, folder: int) -> int | None:
    try:
        return os.lstat(name, dir_fd=folder).st_ino
    except OSError:
        return None


def listing(folder: int) -> Listing:
    with _readable(".", folder) as descriptor:
        return Listing(os.listdir(descriptor))


def answers_to_others(path: str, folder: int | None = None) -> bool:
    """Whether another spelling of the last name exists too. It needs no right to list the folder."""
    head, name = os.path.split(path)
    others = {name.swapcase(), fold(name), name.rstrip(". ") if loses_its_ending(name) else name}
    if not name.isascii():
        from unicodedata import normalize

        others |= {normalize("NFC", name), normalize("NFD", name)}
    return any(_exists(os.path.join(head, other), folder) for other in others - {name, ""})


def stored_name(folder: str, name: str) -> str:
    """The folder's own spelling of a name. One that it does not hold, or will not tell, stays as it is."""
    path = os.path.join(folder, name)
    if is_plain(name) and not answers_to_others(path):
        return name
    with contextlib.suppress(OSError), _readable(folder) as descriptor:
        if _exists(name, descriptor):
            return listing(descriptor).stored(name, descriptor)
    return name


def stored_path(path: str, known: str = "/") -> str:
    """A normal, absolute path in its stored spelling. `known`, a folder on its way, is in it already."""
    for name in filter(None, path[len(known) :].split("/")):
        known = os.path.join(known, stored_name(known, name))
    return known


def real_path(path: str) -> str:
    """A file's one identity: `os.path.realpath`, which follows links, in the stored spelling."""
    return stored_path(os.path.realpath(path))


def ignoring_case(paths: Iterable[str]) -> tuple[str, ...]:
    """For each absolute path, the outermost folder on the way to it that ignores case, itself included."""
    comparisons, found, asked = Comparisons(), [], set()
    for path in paths:
        folder = "/"
        for name in (*filter(None, path.split("/")), ""):
            if folder in found or not os.path.isdir(folder):
                break
            if folder not in asked:
                asked.add(folder)
                if os.access(folder, os.R_OK):
                    ignores = comparisons.of(folder) in IGNORING_CASE
                else:
                    ignores = bool(name) and answers_to_others(os.path.join(folder, name))
                if ignores:
                    found.append(folder)
                    break
            folder = os.path.join(folder, name)
    return tuple(found)
