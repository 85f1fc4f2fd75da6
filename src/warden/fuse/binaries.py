"""Open files that are not text. Their bytes pass unchanged in both directions, or not at all.

The question comes at an open, before any write. From then on no write waits, and only a read that would show
somebody else's secret fails.
"""

import errno
import os
from functools import partial

from warden.base.folders import tilde
from warden.fuse.nodes import Binary, Handle, Node, Tree
from warden.fuse.server import Server, Wait
from warden.redact import utf16
from warden.redact.forms import HEAD, SQLITE
from warden.redact.splicing import refusal
from warden.secrets.binaries import NEAR, Binaries, Record, holding_of, stamp
from warden.secrets.databases import Unit
from warden.secrets.windows import head_of

_QUICK = 256 << 10  # A search of this much is not worth a thread.
_LARGE = 32 << 20  # A search of this much is done once, and only where it can spare a writer a failed read.


class OpenBinaries:
    def __init__(self, server: Server, handles: dict[int, Handle], tree: Tree, binaries: Binaries) -> None:
        self._server = server
        self._handles = handles
        self._tree = tree
        self._binaries = binaries
        self._cleared: set[Unit] = set()  # Folders that were searched whole and held nothing.

    def admit(self, node: Node, descriptor: int, status: os.stat_result, *, writing: bool) -> None:
        """Return only if the file may be opened. It has no handle for `descriptor` yet."""
        self.classify(node, descriptor, status)
        binary = node.binary
        if binary is None or self._binaries.is_allowed(binary.unit):
            return
        unit, record = binary.unit, binary.record
        outcome = self._server.results.get(unit)
        if outcome is None and self._needs_verdict(binary, descriptor, status, writing=writing):
            is_alone = not unit.is_folder and unit.path == node.path and not _has_journal(unit)
            is_known = self._binaries.is_current(record, status)
            if is_alone and (is_known or (status.st_size <= _QUICK and not binary.is_archive)):
                outcome = self._binaries.search(node.path, descriptor)
            if outcome != "":
                raise Wait(unit, partial(self._decide, unit))
        if (
            outcome and "/__pycache__/" in node.path
        ):  # Python compiles the source again, and nothing is amiss.
            raise OSError(errno.EACCES, "holds a secret")
        if outcome:
            raise self._binaries.refusal(unit, outcome)

    def _needs_verdict(
        self, binary: Binary, descriptor: int, status: os.stat_result, *, writing: bool
    ) -> bool:
        unit, record = binary.unit, binary.record
        if binary.is_archive:
            return True
        if unit.is_folder and unit not in self._cleared:
            return True
        is_doubted = bool(record.holding) or not self._binaries.is_current(record, status)
        if unit.is_folder and not is_doubted:
            return False
        if any(other.node.binary and other.node.binary.unit == unit for other in self._handles.values()):
            return False
        if status.st_size > _LARGE and not record.holding:
            # SQLite opens for writing even to read one row, and rolls back if it meets a refusal.
            may_be_torn = writing and not self._head(descriptor).startswith(SQLITE)
            return record.stamp is None and (may_be_torn or _has_journal(unit))
        return True

    def _decide(self, unit: Unit) -> str:
        """Why the unit is unreadable, or nothing. Runs off the serving thread."""
        holding = self._binaries.search_unit(unit)
        if holding:
            self._cleared.discard(unit)
        elif unit.is_folder:
            self._cleared.add(unit)
        return "" if not holding or self._binaries.ask(unit, holding) else holding

    def classify(self, node: Node, descriptor: int, status: os.stat_result) -> None:
        """Bring `node.binary` and `node.mark` up to date. A database in use does not turn into text."""
        if node.classified == (stamp(status), node.path) and (node.handles or node.binary is None):
            return
        if node.special or not status.st_size:
            node.binary, node.mark, node.classified = None, b"", None
            return
        try:
            head = head_of(descriptor)
        except OSError as error:
            if error.errno != errno.EBADF:  # A file that can only be written.
                raise
            return
        self._classify_by(node, status, head)

    def _classify_by(self, node: Node, status: os.stat_result, head: bytes) -> None:
        form = self._binaries.form(node.path, head)
        node.classified = stamp(status), node.path
        if form == "text" and not (node.handles and node.binary):
            node.binary, node.mark = None, utf16.mark_of(head)
            return
        real = self._tree.real_path(node.parent, node.name) if node.parent else node.path
        record = node.binary.record if node.handles and node.binary else self._binaries.record(status)
        node.binary = Binary(self._binaries.units.of(node.path, real), record, is_archive=form == "archive")

    def read(self, handle: Handle, offset: int, size: int) -> bytes:
        """A time can lag behind a write, as with mmap, so each read of data is searched whatever it says."""
        node, binary = handle.node, handle.node.binary
        assert binary is not None
        if self._binaries.is_allowed(binary.unit):
            return os.pread(handle.descriptor, size, offset)
        record = binary.record
        if binary.is_archive:
            data = os.pread(handle.descriptor, size, offset)
            is_same = record.stamp == stamp(os.fstat(handle.descriptor))
            holding = record.holding if is_same else "it has changed since it was opened"
        else:
            data, secrets = self._binaries.read(node.path, handle.descriptor, record, offset, size)
            holding = holding_of(secrets[0]) if secrets else ""
            if holding:
                _ask_next_time(record, holding)
        if holding:
            raise self._binaries.refusal(binary.unit, holding)
        return data

    def writes_through(self, handle: Handle, status: os.stat_result, start: int, data: memoryview) -> bool:
        """Whether the bytes are to land as they are. Call `changed` after any write."""
        node = handle.node
        if not status.st_size:
            self._emptied(node)
            self._classify_by(node, status, bytes(min(start, HEAD)) + data[:HEAD])
            if node.binary is not None:
                _begin_own(node.binary.record, status)
        else:
            self.classify(node, handle.descriptor, status)
        binary = node.binary
        if binary is None and status.st_size and start < HEAD:
            head = self._head(handle.descriptor)
            self._require_same_form(
                handle, head[:start].ljust(start, b"\0") + data[:HEAD] + head[start + len(data) :]
            )
        elif binary is None and 0 < status.st_size < min(start, HEAD):
            self._require_same_form(handle, self._head(handle.descriptor).ljust(HEAD, b"\0"))
        if binary is not None and not binary.is_archive and not self._binaries.is_allowed(binary.unit):
            self._watch(handle, binary, status, start, data)
        return binary is not None

    def _head(self, descriptor: int) -> bytes:
        try:
            return os.pread(descriptor, HEAD, 0)
        except OSError:  # It can only be written.
            return b""

    def _require_same_form(self, handle: Handle, head: bytes) -> None:
        """Text that hides something keeps its form and its byte order mark, by which it is searched."""
        node = handle.node
        if head.startswith(node.mark) and self._binaries.form(node.path, head) == "text":
            return
        if field := self._binaries.hidden_in_text(node.path, handle.descriptor):
            raise refusal(tilde(node.path), f"it would no longer be the text in which {field} is hidden")

    def _watch(
        self, handle: Handle, binary: Binary, status: os.stat_result, start: int, data: memoryview
    ) -> None:
        """Learn the values that the program writes, so that it can read them back."""
        path, first, end = handle.node.path, max(start - NEAR, 0), start + len(data)
        before = os.pread(handle.descriptor, end + NEAR - first, first) if first < status.st_size else b""
        after = before[: start - first].ljust(start - first, b"\0") + data + before[end - first :]
        others = self._binaries.secrets(path, before, binary.record)
        found = self._binaries.secrets(path, after, binary.record)
        if others:
            spans = {(secret.start, secret.end) for secret in found}
            for secret in others:
                is_replaced = start <= first + secret.start and first + secret.end <= end
                # No database changes a part of a row that it could not read. The rest would then show.
                if not is_replaced and (secret.start, secret.end) not in spans:
                    _ask_next_time(binary.record, holding_of(secret))
                    raise self._binaries.refusal(binary.unit, holding_of(secret))
            found = [
                secret for secret in found if start <= first + secret.start and first + secret.end <= end
            ]
        self._binaries.note_written(found, binary.record)

    def resizes_through(self, handle: Handle, status: os.stat_result, size: int) -> bool:
        """Whether the file is to be cut or extended as it is."""
        node, binary = handle.node, handle.node.binary
        if binary is None:
            if size and 0 < min(size, status.st_size) < HEAD:
                self._require_same_form(
                    handle, self._head(handle.descriptor)[:size].ljust(min(size, HEAD), b"\0")
                )
            return False
        if not size:
            self._emptied(node)
        elif size < status.st_size and not binary.is_archive and not self._binaries.is_allowed(binary.unit):
            _, secrets = self._binaries.read(node.path, handle.descriptor, binary.record, size - 1, 1)
            if secrets:
                raise self._binaries.refusal(binary.unit, holding_of(secrets[0]))
        return True

    def _emptied(self, node: Node) -> None:
        node.binary, node.mark, node.classified = None, b"", None

    def changed(self, node: Node, before: os.stat_result, after: os.stat_result) -> None:
        """The program has written to the file, or set its times. What was known of it still holds."""
        record = node.binary.record if node.binary else self._binaries.known(before)
        if record is not None and record.stamp is not None:
            # After a change from outside, no time that the program sets may match again.
            record.stamp = stamp(after) if record.stamp == stamp(before) else (-1, -1)
        is_settled = before.st_size >= HEAD and node.classified == (stamp(before), node.path)
        node.classified = (stamp(after), node.path) if is_settled else None


def _ask_next_time(record: Record, holding: str) -> None:
    record.holding, record.generation, record.own = holding, -1, False


def _begin_own(record: Record, status: os.stat_result) -> None:
    record.stamp, record.holding, record.own = stamp(status), "", True


def _has_journal(unit: Unit) -> bool:
    return unit.is_folder or any(os.access(real, os.F_OK) for _, real in unit.files()[1:])
