"""Rewriting, in place, a file that is masked only for its content.

A draft would keep a log from growing until its last close. So the old file is saved, the writes go straight
to the real file, and at fsync or last close each value returns to where its stand-in has been written.
"""

import contextlib
import os
import stat
from functools import partial

from msgspec import Struct

from warden.base import files
from warden.fuse.drafts import Drafts
from warden.fuse.guards import Guards
from warden.fuse.nodes import Handle, Node, Tree
from warden.redact import utf16
from warden.redact.model import MAX_PARSED, REACH, Refused, Secret
from warden.redact.placeholders import holds_placeholder
from warden.redact.splicing import refusal
from warden.secrets import windows
from warden.secrets.windows import Hidden
from warden.writes import large
from warden.writes.model import Entry, FileChange
from warden.writes.patches import PutBack, put_back


class _Rewrite(Struct):
    saved: list[tuple[str, str, list[Hidden]]] = []  # Each old version's path, its copy, and what it hid.
    is_final: bool = False  # If not, it is taken back if a value cannot return.


class Overwrites:
    def __init__(self, tree: Tree, guards: Guards, drafts: Drafts) -> None:
        self._tree = tree
        self._guards = guards
        self._vault = guards.vault
        self._drafts = drafts
        self._open: dict[Node, _Rewrite] = {}

    def created(self, node: Node) -> None:
        """The file has the name of one that hid something."""
        self._open[node] = _Rewrite(is_final=True)

    def before_emptying(self, node: Node) -> None:
        if node.parent is None:
            return
        self._save(node, 0)
        if self._vault.remembers(node.path):
            self._open.setdefault(node, _Rewrite()).is_final = True

    def before_cutting(self, node: Node, size: int) -> None:
        """A large file is about to lose its end."""
        if node.parent is not None and node not in self._open:
            self._save(node, size)

    def before_disturbing(self, handle: Handle, start: int, end: int) -> None:
        """Put stand-ins in place of the values near a range of a large file, so that no write shows one."""
        node, descriptor = handle.node, handle.descriptor
        if node.parent is None:
            raise refusal(self._vault.redactor.label(node.path), "a value would no longer be hidden")
        if node not in self._open:
            self._save(node, 0)
        first = max(start - 3 * REACH, 0) & ~1
        window = utf16.as_window(node.mark, os.pread(descriptor, end + 4 * REACH - first, first))
        redactor, near = self._vault.redactor, range(start - 2 * REACH, end + 2 * REACH)
        above = self._vault.headings.above(node.path, descriptor, first)
        secrets = redactor.by_offset(node.path, self._vault.scan(node.path, window, above), first)
        found = windows.described(redactor, node.path, window, secrets, first, above)
        found = [each for each in found if each.secret.start in near]
        known = {each.real for _, _, version in self._open.get(node, _Rewrite()).saved for each in version}
        if any(each.real not in known for each in found):  # It has come since the file was saved.
            self._vault.note_places(node.path, [*found, *next(iter(self._vault.places(node.path)), [])])
            copy = self._vault.save(node.path, window)
            rewrite = self._open.setdefault(node, _Rewrite())
            rewrite.saved.append((node.path, copy, found))
            rewrite.is_final = True  # No whole copy has this value, so none may take the file's place.
        before = os.fstat(descriptor)
        with self._guards.recording(node, "content"):
            files.patch(descriptor, windows.masks(found))
        self._vault.headings.written(before, os.fstat(descriptor), near.start, near.stop)

    def _entry(self, node: Node) -> Entry:
        status = os.fstat(node.handles[0].descriptor)
        return self._guards.entry(*self._tree.locate_node(node), node.path, status, searched=True)

    def _save(self, node: Node, start: int) -> None:
        """Save the file if it hides anything from an offset on."""
        entry, path, vault = self._entry(node), node.path, self._vault

        def save() -> tuple[str, str, list[Hidden]] | None:
            if start:
                with large.opened(entry) as file:
                    if not any(windows.hidden(vault.redactor, path, file, start)):
                        return None
            if not (found := large.hidden(path, entry, vault)):
                return None
            vault.note_places(path, found)
            if large.is_large(entry):
                with large.opened(entry) as file:
                    copy = vault.save_large(path, file)
            else:
                with large.opened(entry) as file:
                    copy = vault.keep(path, file.read(), [each.secret for each in found])
            vault.saved.thin_out(path)
            return path, copy, found

        # Keyed by name alone, since a log may never stop growing.
        if saved := self._guards.slowly(("save", path), save) if large.is_large(entry) else save():
            self._open.setdefault(node, _Rewrite()).saved.append(saved)

    def restore(self, node: Node) -> None:
        """Put the values back, and withdraw each copy whose values are all in the file again."""
        rewrite = self._open.get(node)
        if rewrite is None or node.parent is None or node.draft is not None or node.special:
            return
        if os.fstat(node.handles[0].descriptor).st_size <= MAX_PARSED:
            self._restore_whole(node)
        entry = self._entry(node)
        search = partial(self._search, node.path, entry, rewrite)
        slow = large.is_large(entry)
        result, present = self._guards.slowly(("restore", entry.version), search) if slow else search()
        if result.failed and not rewrite.is_final and rewrite.saved:
            self._take_back(node, rewrite, result.failed[0].secret)
        if result.patches:
            self._drafts.patch(node, result.patches)
        for path, copy, found in list(rewrite.saved):
            if all(each.real in present for each in found):
                rewrite.saved.remove((path, copy, found))
                self._vault.saved.withdraw(path, copy)
        if not rewrite.saved and not rewrite.is_final:
            del self._open[node]

    def _restore_whole(self, node: Node) -> None:
        """By the rule for any save, which also knows git's versions of the file."""
        with large.opened(entry := self._entry(node)) as file:
            written = file.read()
        if not holds_placeholder(written) or self._vault.mask(node.path, written).secrets:
            return
        with contextlib.suppress(Refused):  # The file has landed. Each value that can return still does.
            data = self._guards.check(FileChange(path=node.path, before=None, after=entry)).data
            if data is not None and data != written:
                self._drafts.replace(node, data)

    def _search(self, path: str, entry: Entry, rewrite: _Rewrite) -> tuple[PutBack, set[bytes]]:
        """What can be put back, and the values that the file then holds."""
        with large.opened(entry) as file:
            result = put_back(self._vault.redactor, path, file, self._vault.places(path))
        present = {each.real for each in result.placed}
        if any(each.real not in present for _, _, found in rewrite.saved for each in found):
            present |= {each.real for each in large.hidden(path, entry, self._vault)}
        return result, present

    def _take_back(self, node: Node, rewrite: _Rewrite, secret: Secret) -> None:
        path, copy, _ = rewrite.saved[0]
        folder, name = self._tree.locate_node(node)
        mode = stat.S_IMODE(os.fstat(node.handles[0].descriptor).st_mode)
        with (
            self._guards.recording(node, "inode"),
            open(copy, "rb") as old,
            files.replacing_at(folder, name, mode) as file,
        ):
            file.writelines(windows.patched(old, []))
        self._guards.origins.saved(node.path, as_judged=False)
        self._drafts.follow(node, folder)
        self._vault.saved.withdraw(path, copy)
        del self._open[node]
        raise refusal(
            self._vault.redactor.label(path), f"the value of {secret.field} would no longer be hidden"
        )

    def forget(self, node: Node) -> None:
        """The last writer is gone."""
        self._open.pop(node, None)
