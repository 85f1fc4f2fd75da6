"""The steps that turn the real tree into an arrangement of it."""

import os

from msgspec.structs import replace

from warden.base.folders import within
from warden.changes.change import Change, Node, is_a, look
from warden.changes.steps import Step
from warden.changes.tree import Tree, with_attributes
from warden.changes.undoing.arrangement import Arrangement, Entry
from warden.changes.versions import Contents, SameFile, Version

MOVING = ".warden-moving-"  # Not a temporary file's name: what has it is the only copy.


class Steps:
    """First all that goes, by today's paths and from the inside out. Then all that comes, by its new path."""

    def __init__(self, tree: Tree, contents: Contents, arrangement: Arrangement) -> None:
        self._tree, self._contents = tree, contents
        self._token = os.urandom(4).hex()
        self._leaving: dict[str, Step] = {}
        self._arriving: list[Step] = []
        self._touching: list[Step] = []
        self._closing: list[Step] = []
        self._opening: dict[str, Step] = {}
        self._moved: dict[str, str] = {}
        self._names: dict[tuple[int, object], SameFile] = {}
        self.sources: dict[str, Version | SameFile] = {}  # By path: what is put there.
        self.entries: dict[str, Entry] = {}  # By today's path: the files that are replaced or removed.
        self.changes: list[Change] = []
        entries = list(arrangement.walk())
        for _, entry, _ in entries:
            if (now := entry.now) and now.real and now.inode:
                self._names.setdefault(_identity(now), SameFile(now.real, True))
        self._kept = {now.real for _, entry, _ in entries if (now := entry.now) and now.real}
        for path, entry, folder in entries:
            self._visit(path, entry, folder)
        for entry in arrangement.displaced:
            self._remove_all(entry)
        self._open_folders(entries)
        for old, new in self._moved.items():
            self._touch_if_replacing(old, new)
        leaving = [self._leaving[path] for path in sorted(self._leaving, reverse=True)]
        opening = [self._opening[path] for path in sorted(self._opening)]
        closing = sorted(self._closing, key=lambda step: step.path, reverse=True)
        self.all = [*opening, *leaving, *self._arriving, *self._touching, *closing]

    def _visit(self, path: str, entry: Entry, folder: Entry) -> None:
        now, was, real = entry.now, entry.was, entry.real
        in_kept_folder = folder.is_folder and is_a(folder.was, "folder")
        stays = in_kept_folder and real == (folder.real and folder.real + "/") + entry.name  # type: ignore[operator]
        if now is None:
            self._remove(entry)
        elif entry.is_folder and was and real and was.kind == "folder":
            self._keep(real, path, was, now.node, stays)
        elif now.real and (there := was if now.real == real else self._tree.look(now.real)):
            self._keep(now.real, path, there, now.node, stays and now.real == real)
            self._remove(entry)
        elif stays and real and was and real not in self._kept and self._is_there(now, entry):
            self._keep(real, path, was, now.node, True)
        elif (
            stays
            and real == path
            and was
            and real not in self._kept
            and "folder" not in (was.kind, now.node.kind)
        ):
            self.entries[real] = entry
            self._put(path, was, now)
        else:
            self._remove(entry)
            self._put(path, None, now)

    def _is_there(self, version: Version, entry: Entry) -> bool:
        """Whether the real file needs no rewriting. One that may have to be a hard link again does."""
        was, real, node = entry.was, entry.real, version.node
        if was is None or real is None or (was.kind, was.target) != (node.kind, node.target):
            return False
        status = self._tree.status(real)
        if was.kind != "file":
            return True
        present = with_attributes(was, f"{self._tree.root}/{real}").attributes
        is_same_file = status and status.st_ino == version.inode and set(node.attributes) <= set(present)
        return bool(is_same_file) and self._contents.are_equal(
            version, Entry("", False, real, was).now or version
        )

    def _keep(self, real: str, path: str, was: Node, node: Node, stays: bool) -> None:
        if not stays:
            status, temporary = self._tree.status(real), f"{MOVING}{self._token}-{len(self._moved)}"
            inode = status.st_ino if status else 0
            self._leaving[real] = Step("rename", real, was, to=temporary, inode=inode)
            self._arriving.append(Step("rename", temporary, was, to=path, inode=inode))
            self._moved[real] = path
            self.changes += [Change(real, was, None), Change(path, None, node, real)]
        wanted = replace(was, mode=node.mode)
        if was.kind == "folder" and node is not was:  # It may have been removed and made anew.
            was = with_attributes(was, f"{self._tree.root}/{real}")
            wanted = replace(wanted, attributes=node.attributes)
        if was.mode != wanted.mode or set(was.attributes) != set(wanted.attributes):
            self._closing.append(Step("chmod", path, was, wanted))
            if stays:
                self.changes.append(Change(path, was, node))

    def _remove(self, entry: Entry) -> None:
        if entry.was and entry.real and entry.real not in self._kept:
            self._leaving[entry.real] = Step(
                "rmdir" if entry.was.kind == "folder" else "take", entry.real, entry.was
            )
            self.entries[entry.real] = entry
            self.changes.append(Change(entry.real, entry.was, None))

    def _remove_all(self, entry: Entry) -> None:
        self._remove(entry)
        for child in entry.children.values():
            self._remove_all(child)

    def _put(self, path: str, was: Node | None, version: Version) -> None:
        node = version.node
        self.changes.append(Change(path, was, node))
        if node.kind == "folder":
            self._arriving.append(Step("mkdir", path, None, node))
            self._closing.append(Step("chmod", path, Node("folder", 0o700), node))
            return
        self._arriving.append(Step("put", path, was, node))
        own = SameFile(path, False)
        is_linkable = version.inode and node.kind == "file"
        first = self._names.setdefault(_identity(version), own) if is_linkable else own
        self.sources[path] = version if first is own else first
        if is_linkable:
            self._adjust_shared(path, version, first)

    def _adjust_shared(self, path: str, version: Version, first: SameFile) -> None:
        """An original with other names may be in the project too, so it changes only once it is in place."""
        source, shared = self.sources.get(first.path), None
        if first.is_there:
            shared = self._tree.look(first.path)
        elif isinstance(source, Version) and source.kept_file and os.lstat(source.kept_file).st_nlink > 1:
            shared = look(source.kept_file)
            self._touching.append(Step("touch", path, shared, shared))
        if shared and shared.mode != version.node.mode:
            self._closing.append(Step("chmod", path, shared, replace(shared, mode=version.node.mode)))

    def _open_folders(self, entries: list[tuple[str, Entry, Entry]]) -> None:
        """A folder is its owner's to write in until all else is done."""
        needed = {path.rpartition("/")[0] for path in self._leaving} | self._moved.keys()
        filled = {(step.to or step.path).rpartition("/")[0] for step in self._arriving}
        closed = {step.path: step for step in self._closing}
        for path, entry, _ in entries:
            was, real = entry.was, entry.real
            if not (was and real and was.kind == "folder") or was.mode & 0o700 == 0o700:
                continue
            if real in needed or path in filled:
                opened = Node("folder", was.mode | 0o700)
                self._opening[real] = Step("chmod", real, was, opened)
                if entry.is_folder and path not in closed:
                    self._closing.append(Step("chmod", path, opened, was))

    def _touch_if_replacing(self, old: str, new: str) -> None:
        """Files that take the place of others get the present time, or `make` would not see the change."""
        if self._tree.look(new) is None:
            return
        paths = [old]
        for path in paths:
            node = self._tree.look(path)
            if path != old and path in self._leaving:
                continue
            if node and node.kind == "file":
                self._touching.append(Step("touch", new + path[len(old) :], node, node))
            elif is_a(node, "folder") and not within(new, path):
                paths += (f"{path}/{name}" for name in self._tree.names(path))


def _identity(version: Version) -> tuple[int, object]:
    node = version.node
    is_merged = any(isinstance(part.source, bytes) for part in version.parts)
    return version.inode, (node.mode, node.digest if is_merged else (node.size, node.mtime))
