"""Writing to an open file: in place where that leaves every secret hidden, otherwise through a draft."""

import errno
import math
import os
from typing import NamedTuple

from warden.base import files
from warden.base.files import signature
from warden.fuse import protocol as wire
from warden.fuse.binaries import OpenBinaries
from warden.fuse.discards import Discards
from warden.fuse.drafts import Drafts
from warden.fuse.guards import Guards
from warden.fuse.nodes import Handle, path_of
from warden.fuse.overwrites import Overwrites
from warden.fuse.recording import Recording
from warden.fuse.server import Server
from warden.fuse.shared_memory import SharedMemory
from warden.redact import utf16
from warden.redact.columns import Above, Table
from warden.redact.model import MAX_PARSED, REACH, Secret
from warden.redact.splicing import refusal


class _Around(NamedTuple):
    start: int
    window: bytes
    secrets: list[Secret]
    above: Above
    below: set[Table]  # The tables that run on past the window.


class Writing:
    def __init__(
        self,
        server: Server,
        handles: dict[int, Handle],
        guards: Guards,
        drafts: Drafts,
        overwrites: Overwrites,
        discards: Discards,
        binaries: OpenBinaries,
        shared: SharedMemory,
        recording: Recording,
    ) -> None:
        self.recording = recording
        self._shared = shared
        self._binaries = binaries
        self._overwrites = overwrites
        self._discards = discards
        self._handles = handles
        self._guards = guards
        self._vault = guards.vault
        self._written = guards.origins.written
        self._drafts = drafts
        server.handlers |= {wire.WRITE: self._write, wire.FALLOCATE: self._allocate}

    def _write(self, number: int, request: memoryview) -> bytes:
        descriptor, offset, size, how, flags = wire.WRITE_IN.unpack_from(request, wire.BODY)
        data = request[wire.BODY + wire.WRITE_IN.size :]
        handle = self._handles[descriptor]
        node = handle.node
        if how & wire.WRITE_FROM_CACHE:
            self._shared.admit_write_back(handle)
        append = flags & os.O_APPEND and not how & wire.WRITE_FROM_CACHE
        if handle.judged is not node.path or node.parent is None:
            self._judge_again(handle)
        if node.draft is not None and (len(node.draft.data) if append else offset) + size > MAX_PARSED:
            self._spill(handle)
        if node.draft is None:
            status = os.fstat(descriptor)
            start = status.st_size if append else offset
            safe = handle.safe
            recorded = self.recording.before(node, status, start, start + size)
            if self._binaries.writes_through(handle, status, start, data) or (
                safe is not None
                and safe[0] == signature(status)
                and safe[1] <= start
                and start + size <= safe[2]
            ):
                real: bytes | memoryview | None = data
            else:
                real = self._beside_secrets(handle, status, start, data)
                if real is None and max(status.st_size, start + size) > MAX_PARSED:
                    self._overwrites.before_disturbing(handle, min(start, status.st_size), start + size)
                    real, status = data, os.fstat(descriptor)
                    recorded = self.recording.before(node, status, start, start + size)
            if real is not None:
                size = os.pwritev(descriptor, [real], start, os.RWF_APPEND if append else 0)
                # Where a page was written back with its placeholders, the bytes are not the program's.
                chosen = size if real is data or real == data else 0
                after = self._changed(handle)
                self.recording.after(recorded, after)
                self._written.note(status, after, start, start + chosen)
                self._vault.headings.written(status, after, start, start + size)
                self._binaries.changed(node, status, after)
                return wire.WRITE_OUT.pack(size)
            self._drafts.begin(node, descriptor)
        self._drafts.write(node, None if append else offset, data)
        return wire.WRITE_OUT.pack(size)

    def _changed(self, handle: Handle) -> os.stat_result:
        node, status = handle.node, os.fstat(handle.descriptor)
        node.signature = node.own = signature(status)
        node.cached = node.shown = None
        if handle.safe is not None:
            handle.safe = node.own, handle.safe[1], handle.safe[2]
        return status

    def _judge_again(self, handle: Handle) -> None:
        """The file has been renamed since it was opened, perhaps to where other rules hold."""
        node = handle.node
        if node.parent is None:
            if node.draft is None and os.fstat(handle.descriptor).st_nlink:
                path = path_of(handle.descriptor)  # Moved outside; or deleted, and kept for undo.
                if not path.endswith(" (deleted)") and not self._guards.is_free(path):
                    raise OSError(errno.EACCES, "moved to a guarded path")
            return
        if self._guards.permit_writing(node.path) or node.special:
            self._drafts.begin(node, handle.descriptor)
        self._guards.fix_origin(node)
        handle.judged, handle.safe = node.path, None

    def _around(self, handle: Handle, status: os.stat_result, start: int, end: int) -> _Around:
        """The part of the file near a range. Notes a range where any write is harmless."""
        first, last = max(0, min(start, status.st_size) - 2 * REACH), min(end + 2 * REACH, status.st_size)
        first, mark, path = first & ~1, handle.node.mark, handle.node.path
        window = (
            utf16.as_window(mark, os.pread(handle.descriptor, last - first, first)) if last > first else b""
        )
        above = self._vault.headings.above(path, handle.descriptor, first)
        secrets = self._vault.scan(path, window, above)
        below = self._vault.headings.below(path, window, above) if last < status.st_size else set()
        until = math.inf if last == status.st_size else last - REACH
        handle.safe = None if secrets or below else (signature(status), first and first + REACH, until)
        return _Around(first, window, secrets, above, below)

    def _beside_secrets(
        self, handle: Handle, status: os.stat_result, start: int, data: memoryview
    ) -> bytes | None:
        """The real bytes to write in place, or None if the write would disturb something hidden."""
        first, window, secrets, above, below = self._around(handle, status, start, start + len(data))
        if not secrets and not below:
            return bytes(data)
        if start > status.st_size + REACH:
            return None
        low = start - first
        edited = bytearray(window.ljust(low, b"\0"))
        edited[low : low + len(data)] = data
        if below and not below <= self._vault.headings.below(handle.node.path, bytes(edited), above):
            if status.st_size <= MAX_PARSED:
                return None
            label = self._vault.redactor.label(handle.node.path)
            raise refusal(label, "the rows below would lose the heading by which their secrets are hidden")
        touched = [secret for secret in secrets if secret.start < low + len(data) and low < secret.end]
        if touched:  # A page written back with its placeholders where they were loses nothing.
            path = handle.node.path
            if status.st_size > MAX_PARSED:
                shown = self._vault.cover(path, window, secrets, first)
            else:
                shown = self._vault.show(path, os.pread(handle.descriptor, status.st_size, 0))[first:]
            for secret in touched:
                span = slice(max(secret.start, low), min(secret.end, low + len(data)))
                if edited[span] != shown[span]:
                    return None
                edited[span] = window[span]
        real = bytes(edited[low : low + len(data)])
        return None if self._vault.disturbs(window, bytes(edited), len(window), above) else real

    def resize(self, handle: Handle, size: int) -> None:
        node = handle.node
        if handle.judged is not node.path or node.parent is None:
            self._judge_again(handle)
        if size > MAX_PARSED:
            self._spill(handle)
        if node.draft is None:
            status = os.fstat(handle.descriptor)
            recorded = self.recording.before(node, status, *sorted((size, status.st_size)))
            if self._binaries.resizes_through(handle, status, size) or self._may_cut(handle, status, size):
                os.ftruncate(handle.descriptor, size)
                self.recording.after(recorded, after := os.fstat(handle.descriptor))
                self._binaries.changed(node, status, after)
                handle.safe = (signature(status), 0, math.inf) if size == 0 else None
                self._written.note(status, self._changed(handle), min(status.st_size, size), size)
                return
            self._drafts.begin(node, handle.descriptor)
        self._drafts.resize(node, size)

    def _may_cut(self, handle: Handle, status: os.stat_result, size: int) -> bool:
        """Whether the real file may be given this size, once all that it loses is saved."""
        node, seen = handle.node, signature(status)
        if handle.safe == (seen, 0, math.inf) or not status.st_size:
            return True
        if not size:
            if not self._discards.is_own(node.path, seen):
                self._overwrites.before_emptying(node)
            return True
        if max(status.st_size, size) <= MAX_PARSED:
            return not self._around(handle, status, size, status.st_size).secrets
        first, window, secrets, above, _ = self._around(handle, status, size, size)
        left = window[: size - first].ljust(min(size - first, len(window) + 1), b"\0")
        if secrets and self._vault.disturbs(window, left, size - first, above):
            raise refusal(self._vault.redactor.label(node.path), "a hidden value would be cut in two")
        if size < status.st_size and not self._discards.is_own(node.path, seen):
            self._overwrites.before_cutting(node, size)
        return True

    def _spill(self, handle: Handle) -> None:
        """A draft is about to outgrow memory. If no rule needs it whole, the real file takes its place."""
        node = handle.node
        if (
            node.draft is None
            or node.parent is None
            or node.special
            or self._guards.permit_writing(node.path)
        ):
            return
        self._overwrites.before_emptying(node)
        with self._guards.recording(node, "content"):
            os.ftruncate(handle.descriptor, 0)
            files.patch(handle.descriptor, [(0, bytes(node.draft.data))])
        node.draft = None
        status = self._changed(handle)
        self._written.note(status, status, 0, status.st_size)

    def closed(self, handle: Handle) -> None:
        seen = handle.node.signature
        if seen[2] > MAX_PARSED and handle.safe == (seen, 0, math.inf):
            self._discards.note_own(os.fstat(handle.descriptor))

    def _allocate(self, number: int, request: memoryview) -> bytes:
        descriptor, offset, length, mode = wire.FALLOCATE_IN.unpack_from(request, wire.BODY)
        if mode:  # Punching a hole could take a key's first line away.
            raise OSError(errno.EOPNOTSUPP, "only plain allocation")
        handle = self._handles[descriptor]
        draft = handle.node.draft
        if offset + length > (len(draft.data) if draft else os.fstat(descriptor).st_size):
            self.resize(handle, offset + length)
        if handle.node.draft is None:
            status = os.fstat(descriptor)
            recorded = self.recording.before(handle.node, status, 0, 0)
            os.posix_fallocate(descriptor, offset, length)
            self.recording.after(recorded, after := os.fstat(descriptor))
            self._binaries.changed(handle.node, status, after)
        return b""
