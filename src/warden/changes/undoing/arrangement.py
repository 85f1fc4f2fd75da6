"""The project as undo would leave it: the real tree, read on need, with entries changed and moved."""

from collections.abc import Iterator

from warden.base.spelling import fold
from warden.base.stored_names import IGNORING_CASE, Comparisons, stored_name
from warden.changes.change import Node, is_a
from warden.changes.spans import Span
from warden.changes.tree import Tree
from warden.changes.versions import Part, Version


class Entry:
    __slots__ = ("children", "ignores_case", "name", "now", "programs", "real", "spans", "stuck", "was")

    def __init__(
        self, name: str, ignores_case: bool, real: str | None = None, was: Node | None = None
    ) -> None:
        self.name = name
        self.ignores_case = ignores_case  # Of the names in it.
        self.real = real  # Its path in the project today, and what is there.
        self.was = was
        self.now: Version | None = None  # What is to be there.
        if was and real is not None:
            self.now = Version(was, (Part(real, 0, was.size),), real if was.kind != "folder" else "")
        self.programs: Version | None = None  # What would be there, had nobody else changed it.
        self.children: dict[str, Entry] = {}
        self.spans: list[Span] = []  # Those that have been taken back in it.
        self.stuck = False  # One could not be, so the earlier ones stay too.

    @property
    def is_folder(self) -> bool:
        return self.now is not None and self.now.node.kind == "folder"

    def key(self, name: str) -> str:
        return fold(name) if self.ignores_case else name


class Arrangement:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._comparisons = Comparisons()
        self.top = Entry("", self._ignores_case(""), "", Node("folder", 0o700))
        self.displaced: list[Entry] = []  # Entries whose name another one has been moved to.
        self._folders = {"": self.top}

    def at(self, path: str) -> Entry:
        """Raises OSError if the project cannot be read there."""
        folder, name = self._place(path)
        return self._child(folder, name)

    def move(self, old: str, new: str) -> None:
        entry, vacant = self.at(old), self.at(new)
        (source, old_name), (target, name) = self._place(old), self._place(new)
        source.children[source.key(old_name)] = Entry(old_name, source.ignores_case)
        target.children[target.key(name)], entry.name = entry, name
        if vacant is not entry:
            self.displaced.append(vacant)
        self._folders = {"": self.top}

    def is_empty(self, entry: Entry) -> bool:
        """Whether nothing at all is to be below it."""
        if any(child.now or not self.is_empty(child) for child in entry.children.values()):
            return False
        if not is_a(entry.was, "folder") or entry.real is None:
            return True
        try:
            return all(entry.key(name) in entry.children for name in self._tree.names(entry.real))
        except PermissionError:
            return False

    def walk(self) -> Iterator[tuple[str, Entry, Entry]]:
        """Each entry that has been looked at, with its future path and its folder. Folders come first."""
        folders = [("", self.top)]
        for prefix, folder in folders:
            for entry in folder.children.values():
                yield prefix + entry.name, entry, folder
                if entry.children:
                    folders.append((f"{prefix}{entry.name}/", entry))

    def _place(self, path: str) -> tuple[Entry, str]:
        parent, _, name = path.rpartition("/")
        if (folder := self._folders.get(parent)) is None:
            folder = self._folders[parent] = self.at(parent)
        return folder, name

    def _child(self, folder: Entry, name: str) -> Entry:
        if (entry := folder.children.get(folder.key(name))) is not None:
            return entry
        entry = Entry(name, folder.ignores_case)
        if is_a(folder.was, "folder") and folder.real is not None:
            prefix = folder.real and folder.real + "/"
            if was := self._tree.look(prefix + name):
                if folder.ignores_case:
                    name = stored_name(f"{self._tree.root}/{folder.real}", name)
                ignores_case = was.kind == "folder" and self._ignores_case(prefix + name)
                entry = Entry(name, ignores_case, prefix + name, was)
        folder.children[folder.key(name)] = entry
        return entry

    def _ignores_case(self, folder: str) -> bool:
        return self._comparisons.of(f"{self._tree.root}/{folder}".rstrip("/")) in IGNORING_CASE
