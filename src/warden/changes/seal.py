"""Turns a scan into the staged change set, while the session still knows what it hid from the program."""

import contextlib
import os
from collections.abc import Callable, Container, Iterator

from msgspec.structs import replace

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.changes.change import Change, is_a, vendored
from warden.changes.tree import Tree, digest, open_file
from warden.redact.model import MAX_PARSED, Unreadable
from warden.secrets import windows
from warden.secrets.vault import Vault

Show = Callable[[str, bytes], bytes]  # An absolute path and its real bytes, to what the program is shown.
MAX_IN_MEMORY = MAX_PARSED


class Seal:
    def __init__(self, real: Tree, staged: Tree, vault: Vault, session: str) -> None:
        """Each original that hid something is stored in the `session` folder as it was shown."""
        self._real, self._staged, self._vault, self._session = real, staged, vault, session
        self._stored = 0

    def changes(self, scanned: list[Change], restaged: Container[str]) -> list[Change]:
        """A masked file that git has `restaged` and written may differ in nothing but a hidden value."""
        new = [c for c in scanned if c.before is None and c.after and c.after.size]
        hints = {hint for c in new if c.after for hint in (c.after.size, os.path.basename(c.path))}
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
            elif sealed := self._compare(change, deleted, change.path in restaged):
                found.append(sealed)
        sizes = {size for size, _ in deleted}
        return [
            self._pair(c, deleted) if c.after and not c.before and c.after.size in sizes else c for c in found
        ]

    def _compare(
        self, change: Change, deleted: dict[tuple[int, str], list[str]], is_restaged: bool
    ) -> Change | None:
        before, after, path = change.before, change.after, change.path
        assert before
        try:
            with self._real.open(path) as file:
                real_digest = digest(file)
            staged_digest = self._digest(path) if is_a(after, "file") else ""
            shown = "" if staged_digest == real_digest else self._store(self._shown(path))
            shown_size, shown_digest = before.size, real_digest
            if shown:
                with open_file(f"{self._session}/{shown}") as file:
                    shown_size, shown_digest = os.fstat(file.fileno()).st_size, digest(file)
        except OSError as error:
            return replace(change, refusal=f"it cannot be read ({error.strerror})")
        except WardenError as error:
            return replace(change, refusal=error.message)
        is_same = after and staged_digest == shown_digest and after.mode == before.mode & 0o777
        if is_same and not (shown and is_restaged):
            if shown:
                os.unlink(f"{self._session}/{shown}")
            return None
        if after is None and before.size:
            deleted.setdefault((shown_size, shown_digest), []).append(path)
        return replace(change, before=replace(before, digest=real_digest), shown=shown)

    def _shown(self, path: str) -> Iterator[bytes]:
        """The file as the program saw it, piece by piece. Nothing if it saw the real bytes, or none."""
        seen, redactor = f"{self._real.root}/{path}", self._vault.redactor
        with self._real.open(path) as file:
            if os.fstat(file.fileno()).st_size > MAX_PARSED:
                if not self._vault.is_special(seen) and (found := list(windows.hidden(redactor, seen, file))):
                    yield from windows.patched(file, windows.masks(found))
                return
            real = file.read()
        try:
            shown = self._vault.show(seen, real)
        except Unreadable:  # It could be deleted or replaced all the same. Apply then saves it.
            return
        if shown != real:
            yield shown

    def _digest(self, path: str) -> str:
        with self._staged.open(path) as file:
            return digest(file)

    def _store(self, pieces: Iterator[bytes]) -> str:
        first = next(pieces, None)
        if first is None:
            return ""
        self._stored += 1
        with (
            files.folder_beneath(folders.private(f"{self._session}/shown"), "") as folder,
            files.replacing_at(folder, str(self._stored), 0o600) as file,
        ):
            file.write(first)
            file.writelines(pieces)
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
