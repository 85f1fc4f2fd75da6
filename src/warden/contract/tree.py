"""The files that checks read. The agent shaped them, so no link leads out and no read is unbounded."""

import contextlib
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from warden.base import files
from warden.base.errors import WardenError
from warden.base.patterns import matches

Kind = Literal["file", "folder", "link", "other"]

LARGEST_FILE = 64 << 20
MOST_LINKS = 40
# Tools fill these folders. A wildcard passes them over; a pattern that spells the name out does not.
GENERATED = frozenset(
    {".git", ".warden", "node_modules", "__pycache__", ".venv", "venv", ".tox", ".nox"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"}
)


class Tree:
    """Paths are relative and use `/`. The root is the empty path."""

    def entries(self, folder: str) -> dict[str, Kind]:
        """What is in a folder whose path has no links."""
        raise NotImplementedError

    def content(self, path: str) -> bytes:
        """The bytes of a file, or the target of a link, whose folder's path has no links."""
        raise NotImplementedError

    def fetch(self, paths: Iterable[str]) -> None:
        """Announce the files that will be read, for a tree that gets many faster than one by one."""

    def kind(self, path: str) -> Kind | None:
        folder, name = posixpath.split(path)
        return self.entries(folder).get(name) if path else "folder"

    def resolve(self, path: str) -> str | None:
        """The path with its links followed, or None if nothing is there."""
        here, ahead, links = "", path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            if name in ("", "."):
                continue
            if self.kind(here) != "folder":
                return None
            if name == ".." and here:
                here = posixpath.dirname(here)
                continue
            child = posixpath.join(here, name)
            if name != ".." and self.kind(child) != "link":
                here = child
                continue
            links += 1
            target = "/" if name == ".." else os.fsdecode(self.content(child))
            if target.startswith("/") or links > MOST_LINKS:
                raise WardenError(f"{path} is a link that does not end inside the checked folder")
            ahead += target.split("/")[::-1]
        return here if self.kind(here) else None

    def read(self, path: str) -> bytes:
        real = self.resolve(path)
        if real is None or self.kind(real) != "file":
            raise WardenError(f"{path} {'does not exist' if real is None else 'is not a file'}")
        return self.content(real)

    def text(self, path: str) -> str:
        return decoded(self.read(path), path)

    def walk(self, folder: str = "") -> Iterator[str]:
        """Everything below a folder. Links are listed and not followed."""
        folders = [folder]
        while folders:
            parent = folders.pop()
            for name, kind in self.entries(parent).items():
                if name not in GENERATED:
                    yield (path := posixpath.join(parent, name))
                    if kind == "folder":
                        folders.append(path)

    def glob(self, patterns: str | Iterable[str]) -> list[str]:
        """The entries that match. Links on the way to one are resolved."""
        found: set[str] = set()
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            paths = {""}
            parts = [part for part in pattern.split("/") if part not in ("", ".")]
            for number, part in enumerate(parts, 1):
                last = number == len(parts)
                if part == "**":
                    paths = self._descend(paths, last)
                else:
                    paths = {match for path in paths for match in self._step(path, part, last)}
            found |= paths
        return sorted(found)

    def _descend(self, paths: set[str], last: bool) -> set[str]:
        """What `**` makes of these paths. No folder is walked twice, however many of them it lies in."""
        resolved = (self.resolve(path) for path in paths)
        folders = {folder for folder in resolved if folder is not None and self.kind(folder) == "folder"}
        below: set[str] = set()
        for folder in sorted(folders):
            if folder not in below:
                below.update(self.walk(folder))
        return below if last else folders | {path for path in below if self.kind(path) == "folder"}

    def _step(self, path: str, part: str, last: bool) -> list[str]:
        folder = self.resolve(path)
        if folder is None or self.kind(folder) != "folder":
            return []
        return [
            posixpath.join(folder, name)
            for name, kind in self.entries(folder).items()
            if name == part
            or (matches(name, part) and (last or (kind == "folder" and name not in GENERATED)))
        ]

    def files(self, patterns: str | Iterable[str]) -> list[str]:
        """The matches that are files, or links to files."""
        found = self.glob(patterns)
        return [path for path in found if (real := self.resolve(path)) and self.kind(real) == "file"]

    def beneath(self, patterns: str | Iterable[str]) -> list[str]:
        """The matches, with all that lies below in place of each folder."""
        found: set[str] = set()
        for path in self.glob(patterns):
            if path not in found:
                found.update(self.walk(path) if self.kind(path) == "folder" else [path])
        return sorted(path for path in found if self.kind(path) != "folder")


class Folders(Tree):
    """A real folder, or the layers of a kernel overlay, top first. `prefix` is the root within them.

    Reading the layers from outside gives the real bytes of all that was not written inside, so a
    check that forbids a key is not fooled by the key's placeholder. Listings are read once.
    """

    def __init__(self, layers: Sequence[str], prefix: str = "") -> None:
        self.layers = list(layers)
        self.prefix = prefix
        self._listings: dict[str, dict[str, tuple[Kind, list[str]]]] = {}
        self._entries: dict[str, dict[str, Kind]] = {}

    def entries(self, folder: str) -> dict[str, Kind]:
        if folder not in self._entries:
            listing = self._listing(self._full(folder))
            self._entries[folder] = {name: kind for name, (kind, _) in listing.items()}
        return self._entries[folder]

    def content(self, path: str) -> bytes:
        layer, full = self.source(path)
        if self.kind(path) == "link":
            return os.fsencode(os.readlink(f"{layer}/{full}"))
        try:
            if os.name != "nt":
                return files.read_beneath(layer, full, LARGEST_FILE)
            with open(f"{layer}/{full}", "rb") as file:
                return file.read()
        except OSError as error:
            raise WardenError(f"{path} cannot be read: {error.strerror}") from None

    def status(self, path: str) -> os.stat_result:
        return os.lstat("/".join(self.source(path)))

    def _full(self, path: str) -> str:
        return posixpath.join(self.prefix, path).rstrip("/")

    def source(self, path: str) -> tuple[str, str]:
        folder, name = posixpath.split(full := self._full(path))
        return self._listing(folder)[name][1][0], full

    def _listing(self, folder: str) -> dict[str, tuple[Kind, list[str]]]:
        """Each name's kind, and the layers that supply it."""
        if folder not in self._listings:
            parent, name = posixpath.split(folder)
            kind, layers = (
                self._listing(parent).get(name, ("other", [])) if folder else ("folder", self.layers)
            )
            self._listings[folder] = self.merge(folder, layers if kind == "folder" else [])
        return self._listings[folder]

    def merge(self, folder: str, layers: list[str]) -> dict[str, tuple[Kind, list[str]]]:
        merged: dict[str, tuple[Kind, list[str]]] = {}
        for layer in reversed(layers):
            upper = len(self.layers) > 1 and layer != self.layers[-1]
            for entry in list(os.scandir(f"{layer}/{folder}")):
                kind = _kind(entry)
                below = merged.pop(entry.name, None)
                if upper and kind == "other" and stat.S_ISCHR(entry.stat().st_mode):
                    continue  # A whiteout: the name was deleted.
                joins = below and kind == below[0] == "folder" and not _opaque(entry.path)
                merged[entry.name] = (kind, [layer, *below[1]] if below and joins else [layer])
        return merged


def decoded(data: bytes, path: str) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise WardenError(f"{path} is UTF-16 text: save it as UTF-8")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def _kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_symlink():
        return "link"
    return "folder" if entry.is_dir() else "file" if entry.is_file() else "other"


def _opaque(path: str) -> bool:
    """Whether the folder was deleted and made again, and so hides the layers below."""
    with contextlib.suppress(OSError, AttributeError):
        return os.getxattr(path, "user.overlay.opaque", follow_symlinks=False) == b"y"
    return False
