"""Reading an open file, with its secrets masked wherever the read's edges fall."""

import os

from warden.fuse import protocol as wire
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import Handle, path_of
from warden.fuse.server import Server
from warden.redact.model import REACH
from warden.secrets.vault import MAX_PROTECTED, Vault


class Reading:
    def __init__(self, server: Server, handles: dict[int, Handle], vault: Vault, lookups: Lookups) -> None:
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
        if node.special or node.shown is not None:
            return self._lookups.shown(node, descriptor)[offset : offset + size]
        start = offset - REACH if offset > REACH else 0
        wanted = offset - start + size + REACH
        window = os.pread(descriptor, wanted, start)
        if secrets := self._vault.scan(node.path, window):
            if os.fstat(descriptor).st_size <= MAX_PROTECTED:
                return self._lookups.shown(node, descriptor)[offset : offset + size]
            window = self._vault.cover(node.path, window, secrets, start)
        return window[offset - start : offset - start + size]
