"""Works out what taking back some spans would leave. It changes nothing.

Each span is taken back only from the state that it left. Where someone else has changed a file since, the two
are merged, and on a conflict the file stays as it is.
"""

import os
import stat
from collections.abc import Mapping

from msgspec.structs import replace

from warden.base.folders import within
from warden.changes import versions
from warden.changes.change import Node, is_a, parents
from warden.changes.spans import Span
from warden.changes.tree import Tree, digest_of, with_attributes
from warden.changes.undoing.arrangement import Arrangement, Entry
from warden.changes.undoing.merge import merge
from warden.changes.versions import Contents, Version
from warden.git.paths import git_folder_of

CHANGED = "changed since"
NOT_KEPT = "its original is no longer kept"
GONE = "moved or deleted since"
_NEW_FOLDER = Node("folder", 0o755)
UNSAID = ""  # As a reason: it stays, and nobody would ask why.


class _Conflict(Exception):
    """The reason why a span cannot be taken back."""


class Reversal:
    """One try. The spans in `held` stay, each for its reason.

    If `also_held` is not empty afterwards, the result is not to be used: try again with those held too.
    """

    def __init__(
        self,
        tree: Tree,
        contents: Contents,
        session: str,
        spans: list[Span],
        held: Mapping[int, str],
    ) -> None:
        self._tree, self._contents, self._session = tree, contents, session
        self.spans, self._spans = spans, {span.id: span for span in spans}
        self._arrivals = {span.origin: span for span in spans if span.after and span.origin in self._spans}
        self._carried: dict[int, Version | None] = {}
        self._redirects: list[tuple[str, str]] = []  # The moves that stay.
        self._occupied: set[str] = set()  # The folders in which something of the program's stays.
        self.arrangement = Arrangement(tree)
        self.undone: set[int] = set()
        self.left: dict[int, str] = {}  # By span: why it stays.
        self.paths: dict[int, str] = {}  # By span: its path, as the moves that stay have made it.
        self.merged: set[str] = set()
        self.missing: dict[int, Entry] = {}  # By span: what it made, and someone else has taken away.
        self.absent: set[int] = set()  # The spans whose changes someone else has taken out already.
        self.also_held: dict[int, str] = {}
        for span in reversed(spans):
            path = self.paths[span.id] = self._redirected(span.path)
            if span.id in held:
                self._leave(span, path, held[span.id])
                continue
            try:
                (self._move_back if span.moved_from else self._take_back)(span, path)
                self.undone.add(span.id)
            except _Conflict as conflict:
                self._leave(span, path, str(conflict))
            except OSError as error:
                self._leave(span, path, f"it cannot be read ({error.strerror})")
        self._keep_renames_whole()
        self._check_folders()

    def _redirected(self, path: str) -> str:
        for old, new in reversed(self._redirects):
            if within(path, old):
                path = new + path[len(old) :]
        return path

    def _leave(self, span: Span, path: str, why: str) -> None:
        self.left[span.id] = why
        if span.after and why != GONE and git_folder_of(path) is None:
            self._occupied.update(parents(path))
        if span.moved_from:
            self._redirects.append((span.moved_from, span.path))
        elif why and not (is_a(span.before, "folder") or is_a(span.after, "folder")):
            try:
                entry = self.arrangement.at(path)
            except OSError:
                return
            entry.stuck = True
            if why.startswith(CHANGED) and entry.now and entry.now.real != entry.real:
                self.left[span.id] = "it went back only as far as someone else's change to it"

    def _move_back(self, span: Span, path: str) -> None:
        old = self._redirected(span.moved_from)
        entry, vacant = self.arrangement.at(path), self.arrangement.at(old)
        if entry.now is None or (span.after and entry.now.node.kind != span.after.kind):
            raise _Conflict(f"it was moved here from {old}, and has been moved or deleted since")
        if (vacant is not entry and (vacant.now or not self.arrangement.is_empty(vacant))) or within(
            old, path
        ):
            raise _Conflict(f"it was moved here from {old}, where something else is now")
        if path in self._occupied:  # Or undo would put it where the program may never have been allowed to.
            raise _Conflict(f"it was moved here from {old}, and one of the program's changes in it stays")
        self.arrangement.move(path, old)
        entry.spans.append(span)

    def _take_back(self, span: Span, path: str) -> None:
        entry = self.arrangement.at(path)
        if entry.stuck:
            raise _Conflict(UNSAID)
        if arrival := self._arrivals.get(span.id):
            self._carry(arrival, span)
        origin = self._spans[span.origin] if self._arrivals.get(span.origin) is span else None
        if origin:
            self._carry(span, origin)
            if entry.now is None and self._was_only_renamed(span, origin):
                raise _Conflict(GONE)
        if carried := self._carried.get(span.id):
            result: Version | None = carried
        elif origin and self._carried.get(origin.id):  # What is here has gone back to its old name.
            result = self._original(span, None)
        else:
            result = self._without(entry, span, span, path)
        if span.after and not (span.before or entry.now or origin):
            self.missing[span.id] = entry
        if result and entry.now is None:
            entry.name = path.rpartition("/")[2]
        entry.now = result
        entry.spans.append(span)

    def _was_only_renamed(self, arrival: Span, origin: Span) -> bool:
        """Whoever deletes such a file has deleted the original, unless that is back already."""
        before, after = origin.before, arrival.after
        if origin.after or not (before and after and self._contents.are_alike(before, after)):
            return False
        return origin.id in self.undone or not self.arrangement.at(self._redirected(origin.path)).now

    def _carry(self, arrival: Span, origin: Span) -> None:
        """A renamed file goes back to its old name with the edits that someone else has made to it."""
        if origin.id in self._carried:
            return
        self._carried[origin.id] = None
        path = self._redirected(arrival.path)
        entry = self.arrangement.at(path)
        now, before, after = entry.now, origin.before, arrival.after
        if entry.stuck or not (now and before and after) or now.node.kind != before.kind:
            return
        home = self.arrangement.at(self._redirected(origin.path))
        is_free = self._contents.is_like(home.now, origin.after)
        if not is_free or (home.now and origin.after and home.now.node.mode != origin.after.mode):
            return
        is_as_left = self._contents.is_like(now, after) and now.node.mode == after.mode
        if self._contents.are_alike(before, after) and (not is_as_left or self._is_original(now, origin)):
            self._carried[origin.id] = replace(
                now, node=replace(now.node, mode=_mode(now.node, before, after))
            )
        elif not is_as_left:
            try:
                self._carried[origin.id] = self._without(entry, origin, arrival, path)
            except _Conflict:
                return

    def _is_original(self, version: Version, span: Span) -> bool:
        """Whether it is the span's very original, and has other names: in the project or the session."""
        try:
            status = self._tree.status(version.real) if version.real else None
            if not (status and status.st_nlink > 1 and span.before and span.before.source):
                return False
            source = f"{self._session}/{span.before.source}"
            if os.path.samestat(status, os.lstat(source)):
                return True
        except OSError:
            return False
        kept = versions.whole(span.before, source)
        return status.st_ino == span.inode and self._contents.are_equal(version, kept)

    def _without(self, entry: Entry, first: Span, last: Span, path: str) -> Version | None:
        """The entry, less the change from the `first` span's original to the `last` one's result."""
        now, before, after = entry.now, first.before, last.after
        is_as_left = self._contents.is_like(now, after)
        base, entry.programs = now if is_as_left else self._result(entry, after), None
        if before is None:
            if now and after and (now.node.mode != after.mode or not is_as_left) and after.kind != "folder":
                raise _Conflict(CHANGED)
            return None if is_as_left else now
        if first is last and first.keeps_content and not (is_as_left and self._was_replaced(now, first)):
            result = now
            if now and base:
                entry.programs = replace(base, node=before)
                if is_as_left:
                    result = replace(now, node=replace(before, mode=now.node.mode), inode=first.inode)
        elif is_a(before, "folder") and entry.is_folder:
            result = now
        elif is_as_left:
            result = entry.programs = self._original(first, now)
        elif is_a(before, "folder") and is_a(after, "folder"):
            return now
        else:
            result = self._merged(entry, first, base, path)
        if result and now and after and result.node.kind == now.node.kind == before.kind == after.kind:
            attributes = dict(before.attributes)
            present = now.node.attributes
            if entry.real and entry.was and (now.real or now.node is entry.was):
                present = with_attributes(now.node, f"{self._tree.root}/{now.real or entry.real}").attributes
            attributes |= set(present).difference(after.attributes)
            mode = _mode(now.node, before, after)
            result = replace(
                result, node=replace(result.node, mode=mode, attributes=tuple(attributes.items()))
            )
        return result

    def _was_replaced(self, version: Version | None, span: Span) -> bool:
        """A new file with the same content lacks the old one's other names, and its extended attributes."""
        if span.kept is not None or not (version and span.before and span.after):
            return False
        status = self._tree.status(version.real) if version.real else None
        inode = status.st_ino if status else version.inode
        return inode != span.inode or span.before.attributes != span.after.attributes

    def _result(self, entry: Entry, after: Node | None) -> Version | None:
        """What the program left in a file that has been changed since, if that can still be had."""
        if after and after.source and after.digest:
            kept = versions.whole(after, f"{self._session}/{after.source}")
            if (data := self._contents.read(kept)) is not None and digest_of(data) == after.digest:
                return kept
        return entry.programs if entry.programs and self._contents.is_like(entry.programs, after) else None

    def _merged(self, entry: Entry, span: Span, base: Version | None, path: str) -> Version:
        now = entry.now
        if now is None:
            raise _Conflict(GONE)
        original = self._original(span, base) if base or span.kept is None else None
        if original is None or original.node.kind != now.node.kind:
            raise _Conflict(CHANGED)
        entry.programs = original
        if self._contents.are_equal(now, original) or now.node.target == original.node.target != "":
            self.absent.add(span.id)
            return now
        if base and git_folder_of(path) is None:
            old, ours, theirs = map(self._contents.read, (base, now, original))
            if old is not None and ours is not None and theirs is not None:
                if (data := merge(old, ours, theirs)) is None:
                    raise _Conflict(f"{CHANGED}, in the same lines")
                if data == ours:
                    self.absent.add(span.id)
                    return now
                self.merged.add(path)
                return versions.holding(data, original)
        raise _Conflict(CHANGED)

    def _original(self, span: Span, result: Version | None) -> Version | None:
        before = span.before
        if before is None:
            return None
        source = f"{self._session}/{before.source}"
        if before.kind != "file":  # A symlink is kept as a file only if it had several names.
            return versions.whole(before, source, span.inode) if before.source else Version(before)
        try:
            status = os.lstat(source) if span.kept != [] else None
        except FileNotFoundError:
            raise _Conflict(NOT_KEPT) from None
        if status and (not before.source or (status.st_size < before.size and status.st_nlink == 1)):
            raise _Conflict(NOT_KEPT)
        if span.kept is not None:
            if result is None:
                raise _Conflict(CHANGED)
            return versions.patched(result, before, source, span.kept, span.inode)
        if status and status.st_nlink > 1:  # What has been done under its other names holds for this one too.
            before = replace(before, mode=stat.S_IMODE(status.st_mode))
        if status and status.st_size != before.size:
            before = replace(before, size=status.st_size, mtime=status.st_mtime_ns, digest="")
        return versions.whole(before, source, span.inode)

    def _keep_renames_whole(self) -> None:
        for arrival in self._arrivals.values():
            origin = self._spans[arrival.origin]
            if arrival.id in self.undone and origin.id in self.left:
                why = self.left[origin.id] and f"it was {self.paths[origin.id]}, which cannot go back"
                self.also_held[arrival.id] = why
            elif (
                origin.id in self.undone
                and arrival.id in self.left
                and (origin.moved_from or not origin.after or self.left[arrival.id])
            ):
                self.also_held[origin.id] = self.left[arrival.id] and f"it is now {self.paths[arrival.id]}"

    def _check_folders(self) -> None:
        """A folder stays for as long as anything is in it, and nothing is put where no folder is."""
        for path, entry, _ in reversed(list(self.arrangement.walk())):
            if entry.is_folder or self.arrangement.is_empty(entry):
                continue
            moves = [span for span in entry.spans if span.moved_from]
            if moves:  # The program made it under a temporary name, which nobody wants back.
                self.also_held |= dict.fromkeys((span.id for span in moves), UNSAID)
            elif is_a(entry.was, "folder") and entry.was and entry.now is None:
                entry.now = Version(entry.was)
            elif is_a(entry.was, "folder") and entry.spans:
                self.also_held[entry.spans[-1].id] = "a folder with other files in it is in its place"
            elif entry.now is None:  # Something that comes back needs it.
                folders = [node for span in entry.spans for node in (span.before, span.after) if node]
                entry.now = Version(next((node for node in folders if node.kind == "folder"), _NEW_FOLDER))
            else:
                self._hold_below(entry, f"{path} is no longer a folder")

    def _hold_below(self, folder: Entry, why: str) -> None:
        for entry in folder.children.values():
            if entry.now and entry.spans:
                self.also_held[entry.spans[-1].id] = why
            self._hold_below(entry, why)


def _mode(now: Node, before: Node, after: Node) -> int:
    """Only the bits that the program changed go back."""
    changed = before.mode ^ after.mode
    return now.mode & ~changed | before.mode & changed
