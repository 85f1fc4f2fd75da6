"""Reading an open file, with its secrets masked wherever the read's edges fall."""

import os

from msgspec import Struct

from warden.base.files import Signature, signature
from warden.fuse import protocol as wire
from warden.fuse.binaries import OpenBinaries
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import Handle, Node, path_of
from warden.fuse.server import Server
from warden.redact import utf16
from warden.redact.columns import Above
from warden.redact.model import MAX_PARSED, REACH
from warden.secrets.vault import Vault

_WHOLE = 1 << 20  # Up to this size, one search of the file costs less than those of overlapping windows.
_AHEAD = 1 << 20  # How much is searched at once for a reader that goes straight on.
_MOST_BLOCKS = 4


class _Block(Struct, frozen=True):
    """The part of a large file that was searched last."""

    version: tuple[str, Signature, int]
    at: int  # The offset of `real` and `shown`.
    real: bytes
    shown: bytes
    start: int  # From here to `end` they have their full context, and may be read.
    end: int
    following: Above  # What the search of the next part must be told.


class Reading:
    def __init__(
        self,
        server: Server,
        handles: dict[int, Handle],
        vault: Vault,
        lookups: Lookups,
        binaries: OpenBinaries,
    ) -> None:
        self._binaries = binaries
        self._handles = handles
        self._vault = vault
        self._lookups = lookups
        self._blocks: dict[int, _Block] = {}  # By descriptor, oldest first.
        server.handlers[wire.READ] = self._read

    def _read(self, number: int, request: memoryview) -> bytes:
        descriptor, offset, size = wire.READ_IN.unpack_from(request, wire.BODY)
        return self.read(self._handles[descriptor], offset, size)

    def read(self, handle: Handle, offset: int, size: int) -> bytes:
        node, descriptor = handle.node, handle.descriptor
        if node.draft is not None:
            return bytes(node.draft.data[offset : offset + size])
        if node.parent is None and not node.special and self._vault.is_special(path := path_of(descriptor)):
            node.path, node.special = path, True  # Renamed outside, as in `mv .env.example .env`.
        status = os.fstat(descriptor)
        self._binaries.classify(node, descriptor, status)
        if node.binary is not None:
            return self._binaries.read(handle, offset, size)
        if node.special or node.shown is not None or status.st_size <= _WHOLE:
            return self._lookups.shown(node, descriptor)[offset : offset + size]
        return self._read_large(handle, status, offset, size)

    def _read_large(self, handle: Handle, status: os.stat_result, offset: int, size: int) -> bytes:
        node, descriptor = handle.node, handle.descriptor
        version = node.path, signature(status), self._vault.redactor.generation
        last = self._blocks.get(descriptor)
        if last is not None and last.version != version:
            last = None
        if last is not None and last.start <= offset < last.end:
            end = min(offset + size, last.end)
            part = slice(offset - last.at, end - last.at)
            # A time can lag behind a write, so the bytes themselves must be those that were searched.
            if os.pread(descriptor, end - offset, offset) == last.real[part]:
                if end in (offset + size, status.st_size):
                    return last.shown[part]
                return last.shown[part] + self._read_large(handle, status, end, offset + size - end)
        if offset >= status.st_size:
            return b""
        at = _window_start(node, offset)
        if last is not None and offset == last.end:
            end, above = offset + max(size, _AHEAD), last.following
        else:
            end, above = offset + size, self._vault.headings.above(node.path, descriptor, at)
        real = shown = utf16.as_window(node.mark, os.pread(descriptor, end + _reach(node) - at, at))
        if secrets := self._vault.scan(node.path, real, above):
            if status.st_size <= MAX_PARSED:
                return self._lookups.shown(node, descriptor)[offset : offset + size]
            shown = self._vault.cover(node.path, real, secrets, at)
        end = min(end, at + len(real))
        following = self._vault.redactor.tables_at(node.path, real, above, _window_start(node, end) - at)
        self._blocks.pop(descriptor, None)
        if len(self._blocks) >= _MOST_BLOCKS:
            del self._blocks[next(iter(self._blocks))]
        self._blocks[descriptor] = _Block(version, at, real, shown, offset, end, following)
        return shown[offset - at : offset - at + size]


def _reach(node: Node) -> int:
    return 2 * REACH if node.mark else REACH


def _window_start(node: Node, offset: int) -> int:
    return max(offset - _reach(node), 0) & ~1
