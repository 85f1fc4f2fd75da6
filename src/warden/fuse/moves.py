"""Moves that a program makes by copying a file and deleting the original, in either order.

The copy was made of stand-ins. Once the original is gone and saved, the pair is judged as a rename, and if
that is allowed the values go into the copy.
"""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.fuse.drafts import Drafts
from warden.fuse.guards import Guards
from warden.fuse.nodes import Node, Tree
from warden.git.paths import is_below_git_folder
from warden.redact.placeholders import placeholders_in
from warden.secrets import windows
from warden.writes import large
from warden.writes.copies import common_ending, is_alike
from warden.writes.model import Entry, FileChange, Loss, Source, Verdict

_RECENT = 200  # Of the files with another name, how many are looked into.
_ROOM = 64 << 10  # How much an edit may add to a small copy.


class Gone(Struct, frozen=True):
    """A deleted file that hid something."""

    path: str
    copy: str  # Where it is saved.
    entry: Entry
    marks: set[bytes]


class Move(Struct, frozen=True):
    gone: Gone
    node: Node
    verdict: Verdict


class Moves:
    def __init__(self, tree: Tree, guards: Guards, drafts: Drafts) -> None:
        self._tree = tree
        self._guards = guards
        self._vault = guards.vault
        self._drafts = drafts
        self._written: dict[Node, None] = {}  # Oldest first.
        self._most = 1000
        self._gone: dict[str, Gone] = {}

    def written(self, node: Node) -> None:
        """The program has finished a file, or has renamed it. Its original may be gone already."""
        if self._vault.hidden:
            self._written[node] = None
            if len(self._written) > self._most:
                self._written = {each: None for each in self._written if each.parent is not None}
                self._most = 1000 + 2 * len(self._written)
        if self._gone:
            self._gone.pop(node.path, None)
            if move := self._best(list(islice(reversed(self._gone.values()), _RECENT)), [node]):
                self._land(move)

    @contextlib.contextmanager
    def deleting(self, losses: tuple[Loss, ...], copies: list[str]) -> Iterator[None]:
        """Around the deletion of a file, which has been saved. It may have to wait before that."""
        if not (losses and losses[0].secrets and losses[0].path in self._vault.hidden):
            yield  # What the program has not seen, it cannot have copied.
            return
        gone = self._described(losses[0], copies[0])
        name = os.path.basename(gone.path)
        nodes = [node for node in self._written if node.name == name]
        nodes += (node for node in islice(reversed(self._written), _RECENT) if node.name != name)
        move = self._best([gone], [node for node in nodes if not any(each.writing for each in node.handles)])
        with self._drafts.turn if move else contextlib.nullcontext():
            yield
            self._gone[gone.path] = gone
            if move:
                self._land(move)

    def _described(self, loss: Loss, copy: str) -> Gone:
        entry = Entry(kind="file", size=os.path.getsize(copy), open=lambda: open(copy, "rb"))  # noqa: SIM115
        if loss.large is None:
            shown = self._vault.mask(loss.path, loss.real).text
            entry = replace(entry, read=lambda: loss.real, masked=True, shown=shown)
        marks = {mark for secret in loss.secrets for mark in placeholders_in(secret.placeholder)}
        return Gone(loss.path, copy, entry, marks)

    def _best(self, originals: list[Gone], nodes: list[Node]) -> Move | None:
        pairs = [(gone, node) for gone in originals for node in nodes if _could_be_copy(gone, node)]
        pairs.sort(key=lambda pair: -common_ending(pair[0].path, pair[1].path))
        contents: dict[Node, bytes] = {}
        for gone, node in pairs:
            with contextlib.suppress(OSError, WardenError):  # The original stays saved, and the user is told.
                folder, name = self._tree.locate_node(node)
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                entry = self._guards.entry(folder, name, node.path, status, searched=True)
                if entry.kind != "file" or entry.names > 1:
                    continue
                if large.is_large(entry) or large.is_large(gone.entry):
                    key = "copy", gone.copy, entry.version
                    is_copy = self._guards.slowly(key, partial(_shares_marks, gone, entry))
                else:
                    if node not in contents:
                        with large.opened(entry) as file:
                            contents[node] = file.read()
                    is_copy = self._is_copy(gone, node.path, contents[node])
                if is_copy:
                    self._guards.holds.require_free(node)
                    if verdict := self._judge(gone, node, entry):
                        return Move(gone, node, verdict)
        return None

    def _is_copy(self, gone: Gone, path: str, data: bytes) -> bool:
        """A file with hidden values of its own is no mere copy."""
        if gone.marks.isdisjoint(placeholders_in(data)):
            return False
        return is_alike(gone.entry.shown, data) and not self._vault.mask(path, data).secrets

    def _judge(self, gone: Gone, node: Node, entry: Entry) -> Verdict | None:
        source = Source(gone.path, gone.entry, "moved")
        place = self._guards.place_of_file(node.path)
        verdict = self._guards.check(
            FileChange(path=node.path, before=None, after=entry, source=source, place=place)
        )
        # The write and the deletion have each been allowed, by the user if need be.
        if any(
            each.decision.verdict == "deny" or each.action.effect == "read" for each in verdict.objections
        ):
            return None
        return verdict if verdict.data is not None or verdict.patches else None

    def _land(self, move: Move) -> None:
        gone, node, verdict = move.gone, move.node, move.verdict
        try:
            if verdict.data is not None:
                self._drafts.replace(node, verdict.data, keep_times=True)
            else:
                self._drafts.patch(node, verdict.patches)
        except OSError:  # The original stays saved.
            return
        self._guards.done(node.parent, node.name)
        del self._gone[gone.path]
        for path, found in verdict.places:
            self._vault.note_places(path, found)
        if not verdict.losses:
            self._vault.saved.withdraw(gone.path, gone.copy)


def _could_be_copy(gone: Gone, node: Node) -> bool:
    size = gone.entry.size
    return (
        node.parent is not None
        and node.path != gone.path
        and size // 2 - _ROOM < node.signature[2] <= 2 * size + _ROOM
        and not is_below_git_folder(node.path)
    )


def _shares_marks(gone: Gone, entry: Entry) -> bool:
    with large.opened(entry) as file:
        return not gone.marks.isdisjoint(windows.marks_in(file))
