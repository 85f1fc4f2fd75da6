"""Reading an open file, with its secrets masked wherever the read's edges fall."""

import os

from warden.base.files import Signature, signature
from warden.fuse import protocol as wire
from warden.fuse.binaries import OpenBinaries
from warden.fuse.lookups import Lookups
from warden.fuse.nodes import Handle, path_of
from warden.fuse.server import Server
from warden.redact.model import MAX_PARSED
from warden.secrets.blocks import Block, window_start
from warden.secrets.vault import Vault

_WHOLE = 1 << 20  # Up to this size, one search of the file costs less than those of overlapping windows.
_MOST_READERS = 4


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
        # By descriptor, oldest first: the version of the file, the block being read, and maybe the next.
        self._blocks: dict[int, tuple[tuple[str, Signature, int], list[Block]]] = {}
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
        node, descriptor, data = handle.node, handle.descriptor, b""
        while len(data) < size and (at := offset + len(data)) < status.st_size:
            block = self._block_at(handle, status, at, size - len(data))
            if block.secrets() and status.st_size <= MAX_PARSED:
                return self._lookups.shown(node, descriptor)[offset : offset + size]
            if not (part := block.read(at, size - len(data))):
                break
            data += part
        return data

    def _block_at(self, handle: Handle, status: os.stat_result, offset: int, size: int) -> Block:
        """The block in which a read starts. If the reader goes straight on, the next is searched too."""
        node, descriptor, vault = handle.node, handle.descriptor, self._vault
        version = node.path, signature(status), vault.redactor.generation
        known, blocks = self._blocks.pop(descriptor, (version, []))
        if known != version:
            blocks = []
        block = next((each for each in blocks if each.holds(descriptor, offset, size)), None)
        goes_on = block is not None or any(each.end == offset for each in blocks)
        if block is None:
            above = vault.headings.above(node.path, descriptor, window_start(node.mark, offset))
            block = Block(vault, node.path, node.mark, descriptor, offset, size, above)
        if block not in blocks[:-1]:
            blocks = [block]
            if goes_on and block.end < status.st_size:
                blocks.append(block.following(descriptor))
        if len(self._blocks) >= _MOST_READERS:
            del self._blocks[next(iter(self._blocks))]
        self._blocks[descriptor] = version, blocks
        return block
