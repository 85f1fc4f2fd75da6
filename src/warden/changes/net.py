"""What a row of spans comes to: the changes to show, count and log."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from warden.changes.change import Change, Node, is_a, look, same
from warden.changes.spans import Span
from warden.git.paths import git_folder_of


class _Entry:
    __slots__ = ("children", "first_path", "spans")

    def __init__(self, first_path: str) -> None:
        self.first_path = first_path  # Where it was at the start.
        self.children: dict[str, _Entry] = {}
        self.spans: list[Span] = []


def net(spans: list[Span]) -> list[Change]:
    """A folder that was moved is one rename. Of what is in it, only what also changed is listed.

    A file that someone else changed in between has one change for each side of that.
    """
    sides: dict[str, Change] = {}
    earlier: list[Change] = []
    for first_path, path, all_own in _by_file(spans):
        *runs, own = _runs(all_own)
        earlier += (Change(first_path, *_ends(run)) for run in runs if _differ(*_ends(run), run))
        before, after = _ends(own)
        if first_path != path:
            _add(sides, Change(first_path, before, None))
            _add(sides, Change(path, None, after, first_path if before and after else ""))
        elif _differ(before, after, own):
            _add(sides, Change(path, before, after))
    changes = sorted([*earlier, *sides.values()], key=lambda change: change.path)
    gone = {change.path for change in changes if change.after is None}
    return with_renames(
        [
            replace(c, moved_from="") if c.moved_from and (c.before or c.moved_from not in gone) else c
            for c in changes
        ]
    )


def _runs(spans: list[Span]) -> list[list[Span]]:
    runs = [spans[:1]]
    for span in spans[1:]:
        left, found = runs[-1][-1].after, span.before
        if same(left, found) or (left and found and left.digest and left.digest == found.digest):
            runs[-1].append(span)
        elif git_folder_of(span.path) is None and not (span.moved_from or is_a(left or found, "folder")):
            runs.append([span])
        else:
            runs[-1].append(span)
    return runs


def _ends(spans: list[Span]) -> tuple[Node | None, Node | None]:
    """The original has no source if it is not kept whole."""
    first = next((span for span in spans if span.kept is None or not span.keeps_content), spans[0])
    before = spans[0].before
    if before and before.kind == "file":
        before = replace(before, source=first.before.source if first.before and first.kept is None else "")
    return before, spans[-1].after


def _add(sides: dict[str, Change], change: Change) -> None:
    if other := sides.get(change.path):
        before, after = change.before or other.before, change.after or other.after
        change = Change(change.path, before, after, change.moved_from or other.moved_from)
    if change.before or change.after:
        sides[change.path] = change


def _differ(before: Node | None, after: Node | None, spans: list[Span]) -> bool:
    if before is None or after is None:
        return before is not after
    if (before.kind, before.mode, before.target) != (after.kind, after.mode, after.target):
        return True
    if before.kind != "file" or (before.digest and before.digest == after.digest):
        return False
    return not all(span.keeps_content for span in spans)


def _by_file(spans: list[Span]) -> Iterator[tuple[str, str, list[Span]]]:
    """Each file's first path, its last path and its spans."""
    if not any(span.moved_from for span in spans):
        by_path: dict[str, list[Span]] = {}
        for span in spans:
            by_path.setdefault(span.path, []).append(span)
        yield from ((path, path, own) for path, own in by_path.items())
        return
    top = _Entry("")
    pending = [("", top)]
    for span in spans:
        folder, name = _place(top, span.path)
        if span.moved_from:
            source, old_name = _place(top, span.moved_from)
            pending.append((span.path, folder.children[name]))  # What was there is gone by now.
            folder.children[name], source.children[old_name] = (
                source.children[old_name],
                _Entry(span.moved_from),
            )
        folder.children[name].spans.append(span)
    for path, entry in pending:
        if entry.spans:
            yield entry.first_path, path, entry.spans
        pending += ((f"{path}/{name}" if path else name, child) for name, child in entry.children.items())


def _place(top: _Entry, path: str) -> tuple[_Entry, str]:
    folder = entry = top
    for name in path.split("/"):
        folder = entry
        if name not in folder.children:
            folder.children[name] = _Entry(f"{folder.first_path}/{name}" if folder.first_path else name)
        entry = folder.children[name]
    return folder, name


def with_renames(changes: list[Change]) -> list[Change]:
    """A renamed file keeps its size and time."""
    taken = {change.moved_from for change in changes}
    deleted: dict[tuple[int, int], list[str]] = {}
    for change in reversed(changes):
        if change.before and change.before.size and not change.after and change.path not in taken:
            deleted.setdefault((change.before.size, change.before.mtime), []).append(change.path)
    return [
        Change(c.path, None, c.after, paths.pop())
        if c.after
        and not (c.before or c.moved_from)
        and (paths := deleted.get((c.after.size, c.after.mtime)))
        else c
        for c in changes
    ]


def with_moved_files(root: str, changes: list[Change]) -> list[Change]:
    """Each file in a moved folder as a rename of its own, for a reader that knows no folders."""
    known, found = {change.path for change in changes}, list(changes)
    for move in sorted(changes, key=lambda change: change.path, reverse=True):
        if move.moved_from and is_a(move.after, "folder"):
            top = f"{root}/{move.path}"
            for full in (f"{at}/{name}" for at, inner, names in os.walk(top) for name in inner + names):
                path, old = move.path + full[len(top) :], move.moved_from + full[len(top) :]
                if path not in known and (node := look(full)):
                    known.add(path)
                    found += [Change(old, node, None), Change(path, None, node, old)]
    return found
