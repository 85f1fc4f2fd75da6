"""A change's text before and after, with secrets hidden."""

import os

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.changes import store
from warden.changes.change import Change, Node, is_a, same
from warden.changes.seal import Show
from warden.changes.store import Record
from warden.changes.tree import Tree, open_file


def with_renames_joined(changes: list[Change]) -> list[Change]:
    """One entry for each rename, whose `before` is the old file."""
    by_path = {change.path: change for change in changes}
    old = {c.path: by_path[c.moved_from] for c in changes if c.moved_from in by_path}
    moved = {change.path for change in old.values()}
    return [
        replace(c, before=old[c.path].before, shown=old[c.path].shown)
        if c.path in old
        else replace(c, moved_from="")
        for c in changes
        if c.path not in moved
    ]


def sides(record: Record, change: Change, show: Show, *, staged: bool) -> tuple[bytes, bytes]:
    """Raises WardenError, with the reason, for a file that cannot be shown."""

    folder = store.folder_of(record)

    def stored(source: str) -> bytes:
        with open_file(f"{folder}/{source}") as file:
            return file.read()

    def text(path: str, node: Node | None, masked: bool) -> bytes:
        if node is None or not is_a(node, "file"):
            return node.target.encode(errors="surrogateescape") if node else b""
        with Tree(record.root) as tree:
            is_dropped = node.source.endswith(".result") and not os.path.exists(f"{folder}/{node.source}")
            data = stored(node.source) if node.source and not is_dropped else tree.read(path)
        return data if masked else show(f"{record.root}/{path}", data)

    try:
        old_path = change.moved_from or change.path
        if not staged and change.before and change.before.kind == "file" and not change.before.source:
            if not same(
                replace(change.before, mode=change.after.mode) if change.after else None, change.after
            ):
                raise WardenError("only the blocks that were overwritten are kept")
            return (text(change.path, change.after, False),) * 2  # It was only moved, or given another mode.
        before = stored(change.shown) if change.shown else text(old_path, change.before, False)
        return before, text(change.path, change.after, staged)
    except OSError as error:
        raise WardenError(f"it cannot be read now ({error.strerror})") from None
