"""Reading an open file, with its secrets masked wherever the read's edges fall."""

import os

from warden.fuse import protocol as wire
from warden.fuse.binaries import OpenBinaries
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import Handle, path_of
from warden.fuse.server import Server
from warden.redact import utf16
from warden.redact.model import MAX_PARSED, REACH
from warden.secrets.vault import Vault

_WHOLE = 1 << 20  # Up to this size, one search of the file costs less than those of overlapping windows.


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
        reach = 2 * REACH if node.mark else REACH
        start = (offset - reach) & ~1 if offset > reach else 0
        window = utf16.as_window(node.mark, os.pread(descriptor, offset - start + size + reach, start))
        above = self._vault.headings.above(node.path, descriptor, start)
        if secrets := self._vault.scan(node.path, window, above):
            if status.st_size <= MAX_PARSED:
                return self._lookups.shown(node, descriptor)[offset : offset + size]
            window = self._vault.cover(node.path, window, secrets, start)
        return window[offset - start : offset - start + size]
