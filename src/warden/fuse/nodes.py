"""The names that the kernel knows, and where each one really is.

The program shapes the tree while Warden has the user's full rights, so every real file is reached
from its folder's descriptor by a single name, and no link is followed.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from warden.base import folders, patterns
from warden.base.files import Signature, signature
from warden.base.stored_names import Comparison, Comparisons, Listing, stored_path
from warden.fuse import protocol as wire
from warden.fuse.inotify import Inotify
from warden.fuse.routes import Route
from warden.secrets.binaries import Record, Stamp
from warden.secrets.databases import Unit

MAX_DEPTH = 200
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW

Version = tuple[Signature, int]  # A file's signature, and the generation of the known secrets.


def stale() -> OSError:
    """The kernel answers ESTALE by looking the path up afresh and trying once more."""
    return OSError(errno.ESTALE, "changed outside")


class Draft:
    """The masked text of a file, while the program edits it."""

    __slots__ = ("accepted", "created", "data", "dirty", "refused", "times")

    def __init__(self, data: bytes, *, created: bool = False) -> None:
        self.data = bytearray(data)
        self.created = created
        self.dirty = created
        self.refused = False
        self.accepted: tuple[str, bytes | None, bytes] | None = None  # The change that the guards passed.
        self.times: tuple[int, int] | None = None


class Binary(NamedTuple):
    """What the view knows of a file that is not text."""

    unit: Unit
    record: Record
    is_archive: bool


class Handle:
    """An open file."""

    __slots__ = ("descriptor", "judged", "node", "safe", "writing")

    def __init__(self, node: "Node", descriptor: int, writing: bool) -> None:
        self.node = node
        self.descriptor = descriptor
        self.writing = writing
        self.judged = node.path  # The path under which writing was allowed.
        self.safe: tuple[Signature, int, float] | None = None  # A range with nothing hidden in or near it.


class Node:
    __slots__ = (
        *("cached", "draft", "generation", "handles", "id", "lookups", "name", "own", "parent", "path"),
        *("key", "opened", "shown", "signature", "special", "binary", "classified", "mark"),
    )

    def __init__(self, number: int, parent: "Folder | None", name: str, path: str, seen: Signature) -> None:
        self.id = number
        self.parent = parent  # None once the name is gone.
        self.name = name  # As its folder stores it.
        self.key = name  # Among its parent's children: the name, or under an overlay another spelling of it.
        self.path = path
        self.signature = seen  # As the kernel was last told.
        self.lookups = 0
        self.opened = False
        self.special = False  # Masked or filtered by its name, so that its size is not the real one.
        self.own: Signature | None = None  # As the view's own last change left it.
        self.cached: Version | None = None  # What the kernel's page cache holds.
        self.generation = -1  # Of the redactor, when `special` was last worked out.
        self.shown: tuple[Version, bytes] | None = None
        self.draft: Draft | None = None
        self.classified: tuple[Stamp, str] | None = None  # The version and path that the next two are about.
        self.binary: Binary | None = None
        self.mark = b""  # The byte order mark, if it is UTF-16.
        self.handles: tuple[Handle, ...] = ()


class Folder(Node):
    __slots__ = ("children", "comparison", "exact", "listing", "prefix", "real", "watch")

    def __init__(self, number: int, parent: "Folder | None", name: str, path: str, seen: Signature) -> None:
        super().__init__(number, parent, name, path, seen)
        self.prefix = path.rstrip("/") + "/"
        self.children: dict[str, Node] = {}
        self.real = path.rstrip("/")
        self.watch = -1
        self.comparison: Comparison | None = None  # Found out when a name in it is first needed.
        self.exact = False  # Whether it is known to compare names byte for byte.
        self.listing: tuple[Signature, Listing] | None = (
            None  # If it is not, and the folder's signature then.
        )


class Lingering(Protocol):
    """Under an overlay, a name keeps its node for as long as the kernel knows it. See `LowerLayer`."""

    def covers(self, path: str) -> bool: ...

    def keep(self, node: Node) -> None: ...

    def drop(self, node: Node) -> None: ...

    def take_over(self, parent: Folder, key: str, mode: int) -> Node | None: ...


class Tree:
    def __init__(self, scratch: str, inotify: Inotify, is_fixed: Callable[[str], bool]) -> None:
        self.scratch = scratch
        self._inotify = inotify
        self._is_fixed = is_fixed  # Whether the program is unable to change what is at a path.
        self._descriptors: dict[int | str, int] = {}
        self._elsewhere: dict[str, str] = {}  # Pinned paths, and the folder that stands in for each.
        self._count = wire.ROOT
        self._comparisons = Comparisons()
        self.most_open = 512  # Folders whose descriptor is kept.
        self.root = Folder(wire.ROOT, None, "", "/", signature(os.stat("/")))
        self.nodes: dict[int, Node] = {wire.ROOT: self.root}
        self.watched: dict[int, list[Folder]] = {}
        self.routes: dict[str, list[Route]] = {}
        self.pinned: set[str] = set()
        self.lingering: Lingering | None = None
        self.shared: set[int] = set()  # Inodes with several names that the program changes.

    def pin(self, path: str) -> None:
        """Keep a mount point, and the way to it, in existence: the kernel unmounts what loses its name."""
        while path != "/":
            self.pinned.add(path)
            path = os.path.dirname(path)

    def add_route(self, route: Route) -> None:
        self.routes.setdefault(route.folder, []).append(route)

    def node(self, number: int) -> Node:
        """Each request starts here, so this is the one moment at which no folder's descriptor is in use."""
        if len(self._descriptors) > self.most_open:
            for key in list(self._descriptors)[: -self.most_open // 2]:
                os.close(self._descriptors.pop(key))
        return self.nodes[number]

    def folder(self, number: int) -> Folder:
        node = self.node(number)
        if not isinstance(node, Folder):
            raise OSError(errno.ENOTDIR, "not a folder")
        return node

    def find(self, path: str) -> Node | None:
        node: Node | None = self.root
        for name in filter(None, path.split("/")):
            node = node.children.get(name) if isinstance(node, Folder) else None
        return node

    def comparison(self, folder: Folder) -> Comparison:
        if folder.comparison is None:
            folder.comparison = self._comparisons.of(".", self.descriptor(folder))
            for source in {route.source for route in self.routes.get(folder.path, ())}:
                if folder.comparison == "exact" and os.path.isdir(source):
                    folder.comparison = self._comparisons.of(source)
            folder.exact = folder.comparison == "exact"
        return folder.comparison

    def source(self, parent: Folder, name: str) -> str | None:
        """The real folder that a route gives for this name."""
        return self._source(parent.path, name) if parent.path in self.routes else None

    def _source(self, folder: str, name: str) -> str | None:
        routes = self.routes.get(folder, ())
        return next((route.source for route in routes if patterns.matches(name, route.pattern)), None)

    def routed(self, path: str) -> str | None:
        """The real path, if a route covers this one or a folder above it."""
        folder, rest = path, ""
        while folder != "/":
            folder, name = os.path.split(folder)
            rest = f"/{name}{rest}"
            if source := self._source(folder, name):
                return source + rest
        return None

    def locate(self, parent: Folder, name: str) -> tuple[int, str]:
        """A folder's descriptor, and the name in it, at which an entry really is."""
        if parent.path in self.routes or parent.prefix + name in self.pinned:
            return self._locate_far(parent, name)
        return self._descriptors.get(parent.id) or self.descriptor(parent), name

    def locate_node(self, node: Node) -> tuple[int, str]:
        if isinstance(node, Folder):
            return self.descriptor(node), "."
        if node.parent is None:
            raise stale()
        return self.locate(node.parent, node.name)

    def locate_for_change(self, parent: Folder, name: str) -> int:
        """The folder's descriptor, once it is certain that it still has the path that was judged."""
        if parent.prefix + name in self.pinned:
            raise OSError(errno.EBUSY, "a mount point, or on the way to one")
        source = self.source(parent, name)
        if source is not None:
            return self._trusted(folders.private(source))
        descriptor = self.descriptor(parent)
        # The kernel may know a folder by the spelling with which somebody first asked for it.
        if (now := path_of(descriptor)) != (parent.real or "/") and stored_path(now) != parent.real:
            self.detach(parent)
            raise stale()
        return descriptor

    def real_path(self, parent: Folder, name: str) -> str:
        source = self._source(parent.path, name) if parent.path in self.routes else None
        return f"{source or parent.real}/{name}"

    def descriptor(self, folder: Folder) -> int:
        descriptor = self._descriptors.get(folder.id)
        if descriptor is not None:
            return descriptor
        if folder is self.root:
            return self._keep(folder.id, os.open("/", _FOLDER))
        if folder.parent is None:
            raise stale()
        above, name = self.locate(folder.parent, folder.name)
        try:
            descriptor = os.open(name, _FOLDER, dir_fd=above)
        except (FileNotFoundError, NotADirectoryError):
            raise stale() from None
        if os.fstat(descriptor).st_ino != folder.signature[1]:
            os.close(descriptor)
            raise stale()
        return self._keep(folder.id, descriptor)

    def _keep(self, key: int | str, descriptor: int) -> int:
        self._descriptors[key] = descriptor
        return descriptor

    def _trusted(self, real: str) -> int:
        descriptor = self._descriptors.get(real)
        if descriptor is not None and not os.fstat(descriptor).st_nlink:  # Deleted, and perhaps made anew.
            os.close(self._descriptors.pop(real))
            descriptor = None
        return descriptor or self._keep(real, os.open(real, os.O_PATH | os.O_DIRECTORY))

    def _locate_far(self, parent: Folder, name: str) -> tuple[int, str]:
        path = parent.prefix + name
        if path in self.pinned and path not in self._elsewhere:
            self._elsewhere[path] = self._stand_in(parent, name, path)
        if stand_in := self._elsewhere.get(path):
            return self._trusted(stand_in), "."
        source = self.source(parent, name)
        return self._trusted(source) if source else self.descriptor(parent), name

    def _stand_in(self, parent: Folder, name: str, path: str) -> str:
        """Another folder for a pinned path that is a link or is missing; otherwise nothing."""
        source = self.source(parent, name)
        real = self.real_path(parent, name)
        try:
            above = self._trusted(source) if source else self.descriptor(parent)
            if not stat.S_ISLNK(os.lstat(name, dir_fd=above).st_mode):
                return ""
            if real == path and self._is_fixed(path) and os.path.isdir(real):
                return os.path.realpath(real)
        except FileNotFoundError:
            if folders.within(real, folders.state()):
                os.mkdir(name, 0o700, dir_fd=self._trusted(folders.private(source)) if source else above)
                return ""
        empty = f"{self.scratch}/empty-{len(self._elsewhere)}"
        os.mkdir(empty, 0o500)
        return empty

    def add(self, parent: Folder, name: str, path: str, seen: Signature, key: str) -> Node:
        self._count += 1
        kind = Folder if stat.S_ISDIR(seen[0]) else Node
        if kind is Folder and path.count("/") > MAX_DEPTH:
            raise OSError(errno.ENAMETOOLONG, "nested too deep")
        old = self.lingering.take_over(parent, key, seen[0]) if self.lingering else None
        number = old.id if old else self._count
        node = self.nodes[number] = parent.children[key] = kind(number, parent, name, path, seen)
        if old:
            node.lookups, node.opened = old.lookups, old.opened
        node.key = key
        if isinstance(node, Folder):
            try:
                descriptor = self.descriptor(node)
            except OSError:
                self.forget(node.id, 0)
                raise
            node.real = (
                _stored_place(descriptor, path)
                if parent.path in self.routes or path in self.pinned
                else (f"{parent.real}/{name}")
            )
            node.watch = self._inotify.watch(descriptor)
            if node.watch >= 0:
                self.watched.setdefault(node.watch, []).append(node)
        return node

    def move(self, node: Node, parent: Folder, name: str) -> list[Node]:
        """Gives the nodes whose `special` must be worked out now.

        A folder never carries a file in under a rule, so for the others the next open will do.
        """
        if node.parent is not None:
            del node.parent.children[node.key]
        parent.children[name] = node
        node.parent, node.name, node.key = parent, name, name
        doubted = [node]
        pending: list[tuple[Folder, Iterable[Node]]] = [(parent, [node])]
        while pending:
            above, children = pending.pop()
            prefix = above.prefix
            for moved in children:
                moved.path = prefix + moved.name
                moved.cached = moved.shown = None
                moved.generation = -1
                if moved.special or moved.handles:
                    doubted.append(moved)
                if isinstance(moved, Folder):
                    moved.prefix, moved.real = moved.path + "/", self.real_path(above, moved.name)
                    pending.append((moved, moved.children.values()))
        return doubted

    def detach(self, node: Node) -> None:
        """Take a node's name away. It lives on, for those who have it open, until the kernel forgets it."""
        if node.parent is None:
            return
        del node.parent.children[node.key]
        lingering = self.lingering if self.lingering and self.lingering.covers(node.parent.prefix) else None
        for gone in list(family(node)):
            if lingering:
                lingering.keep(gone)
            gone.parent = None
            if isinstance(gone, Folder):
                gone.children = {}
                self._close(gone)

    def _close(self, folder: Folder) -> None:
        if descriptor := self._descriptors.pop(folder.id, None):
            os.close(descriptor)
        if watchers := self.watched.get(folder.watch):
            watchers.remove(folder)
            if not watchers:
                del self.watched[folder.watch]
                self._inotify.unwatch(folder.watch)
        folder.watch = -1

    def forget(self, number: int, lookups: int) -> None:
        node: Node | None = self.nodes[number]
        assert node is not None
        node.lookups -= lookups
        # The kernel may forget a folder before the entries in it.
        while node is not None and node is not self.root and node.lookups <= 0:
            if isinstance(node, Folder) and node.children:
                return
            parent = node.parent
            self.detach(node)
            del self.nodes[node.id]
            if self.lingering:
                self.lingering.drop(node)
            node = parent

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])


def family(node: Node) -> Iterator[Node]:
    """A node and all that the kernel knows below it, parents first."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Folder):
            pending += node.children.values()


def _stored_place(descriptor: int, expected: str) -> str:
    place = path_of(descriptor)
    return place if place == expected else stored_path(place)


def path_of(descriptor: int) -> str:
    return os.readlink(f"/proc/self/fd/{descriptor}")
