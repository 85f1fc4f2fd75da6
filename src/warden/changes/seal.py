"""Turns a scan into the staged change set, while the session still knows what it hid from the program."""

import contextlib
import io
import os
from collections.abc import Callable

from msgspec.structs import replace

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.changes.change import Change, is_a, vendored
from warden.changes.tree import Tree, chunks, digest
from warden.redact.model import MAX_PARSED, Unreadable
from warden.redact.placeholders import OVERLAP, count_marks

Show = Callable[[str, bytes], bytes]  # An absolute path and its real bytes, to what the program is shown.
MAX_IN_MEMORY = MAX_PARSED


class Seal:
    def __init__(self, real: Tree, staged: Tree, show: Show, session: str = "") -> None:
        """With a `session` folder, each original that hid something is stored there as it was shown."""
        self._real, self._staged, self._show, self._session = real, staged, show, session
        self._stored = 0
        self._new_sizes: set[int] = set()

    def changes(self, scanned: list[Change]) -> list[Change]:
        new = [c for c in scanned if c.before is None and c.after and c.after.size]
        hints = {hint for c in new if c.after for hint in (c.after.size, os.path.basename(c.path))}
        self._new_sizes = {c.after.size for c in new if c.after}
        deleted: dict[tuple[int, str], list[str]] = {}
        found = []
        for change in scanned:
            before, after = change.before, change.after
            if before and before.kind == "link" and before == after:
                continue
            if before is None or before.kind != "file" or change.refusal:
                found.append(change)
            elif (
                not after
                and vendored(change.path)
                and not hints & {before.size, os.path.basename(change.path)}
            ):
                found.append(change)  # Nothing new can be its twin, so it need not be read.
            elif sealed := self._compare(change, deleted):
                found.append(sealed)
        sizes = {size for size, _ in deleted}
        return [
            self._pair(c, deleted) if c.after and not c.before and c.after.size in sizes else c for c in found
        ]

    def _compare(self, change: Change, deleted: dict[tuple[int, str], list[str]]) -> Change | None:
        before, after, path = change.before, change.after, change.path
        assert before
        try:
            with self._real.open(path) as file:
                real_digest = digest(file)
            staged_digest = self._digest(path) if is_a(after, "file") else ""
            shown = None if staged_digest == real_digest else self._shown(change)
        except OSError as error:
            return replace(change, refusal=f"it cannot be read ({error.strerror})")
        except WardenError as error:
            return replace(change, refusal=error.message)
        shown_digest = real_digest if shown is None else digest(io.BytesIO(shown))
        if after and staged_digest == shown_digest and after.mode == before.mode & 0o777:
            return None
        if after is None and before.size:
            deleted.setdefault((before.size if shown is None else len(shown), shown_digest), []).append(path)
        return replace(change, before=replace(before, digest=real_digest), shown=self._store(shown))

    def _shown(self, change: Change) -> bytes | None:
        """None if the program saw the real bytes, or none at all."""
        if change.before and change.before.size > MAX_PARSED and not self._holds_mark(change):
            return None
        real = self._real.read(change.path)
        try:
            shown = self._show(f"{self._real.root}/{change.path}", real)
        except Unreadable:  # It could be deleted or replaced all the same. Apply then saves it.
            return None
        return None if shown == real else shown

    def _holds_mark(self, change: Change) -> bool:
        """Whether a large file's placeholders may be staged, in it or in a file that it was renamed to."""
        if not is_a(change.after, "file"):
            return change.before is not None and change.before.size in self._new_sizes
        tail = b""
        with self._staged.open(change.path) as file:
            for chunk in chunks(file):
                if count_marks(tail + chunk):
                    return True
                tail = chunk[-OVERLAP:]
        return False

    def _digest(self, path: str) -> str:
        with self._staged.open(path) as file:
            return digest(file)

    def _store(self, shown: bytes | None) -> str:
        if shown is None or not self._session:
            return ""
        self._stored += 1
        files.replace(f"{folders.private(self._session + '/shown')}/{self._stored}", shown)
        return f"shown/{self._stored}"

    def _pair(self, change: Change, deleted: dict[tuple[int, str], list[str]]) -> Change:
        if change.after and change.after.size and not change.refusal:
            with contextlib.suppress(OSError):
                if twins := deleted.get((change.after.size, self._digest(change.path))):
                    name = os.path.basename(change.path)
                    twin = next((path for path in twins[:64] if os.path.basename(path) == name), twins[0])
                    twins.remove(twin)
                    return replace(change, moved_from=twin)
        return change
