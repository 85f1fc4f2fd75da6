"""Whether changes still fit the project as it is now."""

from msgspec.structs import replace

from warden.changes.change import Change, Node, is_a, parents, same
from warden.changes.tree import Tree, digest

CHANGED = "it was also changed outside the session"


def fit(root: str, changes: list[Change]) -> tuple[list[Change], dict[str, str]]:
    """What is left to do, each with today's state as its `before`; and the obstacles, by path."""
    fitting: dict[str, Change] = {}
    obstacles: dict[str, str] = {}
    gone: dict[str, Node | None] = {}
    folders: dict[str, str] = {"": ""}  # Why nothing can be put there; empty if it can.
    missing: set[str] = set()  # Folders yet to be made, in which nothing can be in the way.
    with Tree(root) as tree:
        for change in sorted(changes, key=lambda change: (change.after is not None, change.path)):
            path, parent = change.path, change.path.rpartition("/")[0]
            try:
                if change.after and parent not in folders:
                    folders[parent] = _closed(tree, parent)
                now = None if parent in missing else tree.look(path)
                if now is None and is_a(change.after, "folder"):
                    missing.add(path)
                if now and not change.before and _is_alias(tree, path, now, gone):
                    now = None
                if change.after and folders[parent]:
                    obstacles[path] = folders[parent]
                elif now is None and change.after is None:
                    continue
                elif (
                    is_a(now, "folder") and is_a(change.after, "folder") and not is_a(change.before, "folder")
                ):
                    folders[path] = ""
                elif not _unchanged(tree, change, now):
                    obstacles[path] = CHANGED
                else:
                    fitting[path] = change if change.before is now else replace(change, before=now)
                    if is_a(change.after, "folder"):
                        folders[path] = ""
                    elif change.after is None:
                        gone[path.casefold()] = now
            except OSError as error:
                obstacles[path] = f"it cannot be read ({error.strerror})"
        _spare_full_folders(tree, fitting, obstacles)
    return sorted(fitting.values(), key=lambda change: change.path), obstacles


def _closed(tree: Tree, folder: str) -> str:
    for path in (*parents(folder), folder):
        node = tree.look(path)
        if is_a(node, "link"):
            return f"it would be written through the link {path}, which may lead out of the project"
        if not is_a(node, "folder"):
            return f"its folder {path} is gone"
    return ""


def _is_alias(tree: Tree, path: str, now: Node, gone: dict[str, Node | None]) -> bool:
    """Where letter case is ignored, the new `readme` is found while the old `README` is still there."""
    if not same(gone.get(path.casefold()), now):
        return False
    return any(p.rpartition("/")[2] not in tree.names(p.rpartition("/")[0]) for p in (*parents(path), path))


def _unchanged(tree: Tree, change: Change, now: Node | None) -> bool:
    before = change.before
    if before and now and before.kind == now.kind == "folder":
        return True
    if (
        before
        and now
        and before.digest
        and (now.kind, now.mode, now.size) == ("file", before.mode, before.size)
    ):
        with tree.open(change.path) as file:
            return digest(file) == before.digest
    return same(before, now)


def _spare_full_folders(tree: Tree, fitting: dict[str, Change], obstacles: dict[str, str]) -> None:
    """A folder goes only if all that is in it goes."""
    for path in sorted(fitting, reverse=True):
        change = fitting[path]
        if is_a(change.before, "folder") and not is_a(change.after, "folder"):
            try:
                full = any(f"{path}/{name}" not in fitting for name in tree.names(path))
            except PermissionError:
                full = True
            if full:
                del fitting[path]
                if change.after:
                    obstacles[path] = "a folder with other files in it is in its place"
