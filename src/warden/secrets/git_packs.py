"""The files in a git bundle or pack, read in memory. See gitformat-bundle(5) and gitformat-pack(5)."""

import hashlib
import io
import zlib
from collections.abc import Callable, Iterator

_COMMIT, _TREE, _BLOB, _TAG, _OFFSET_DELTA, _ID_DELTA = 1, 2, 3, 4, 6, 7
_NAMES = {_COMMIT: b"commit", _TREE: b"tree", _BLOB: b"blob", _TAG: b"tag"}

Spend = Callable[[int], None]  # Told of bytes before they are made. It raises when they are too many.
Object = tuple[int, bytes]


def blobs(data: bytes, spend: Spend) -> Iterator[tuple[str, bytes]]:
    """Each version of each file, under each path that it has had."""
    header = b"" if data.startswith(b"PACK") else data[: data.index(b"\n\nPACK") + 2]
    algorithm = "sha256" if b"@object-format=sha256" in header else "sha1"
    objects, thin = _objects(io.BytesIO(data[len(header) :]), algorithm, spend)
    unnamed = {id for id, (kind, _) in objects.items() if kind == _BLOB}
    roots = (content[5 : content.index(b"\n")] for kind, content in objects.values() if kind == _COMMIT)
    pending = [("", bytes.fromhex(root.decode())) for root in roots]
    seen = set(pending)
    while pending:
        path, id = pending.pop()
        kind, content = objects.get(id, (0, b""))
        if kind == _BLOB:
            unnamed.discard(id)
            yield path[1:], content
        elif kind == _TREE:
            entries = {(f"{path}/{name}", child) for name, child in _entries(content, len(id))} - seen
            seen |= entries
            pending += entries
    for id in unnamed:
        yield id.hex(), objects[id][1]
    for delta in thin:  # What it adds to a base that the pack lacks is in it as plain bytes.
        yield "delta", delta


def _entries(tree: bytes, width: int) -> Iterator[tuple[str, bytes]]:
    position = 0
    while position < len(tree):
        end = tree.index(b"\0", position)
        yield tree[position:end].partition(b" ")[2].decode(errors="replace"), tree[end + 1 : end + 1 + width]
        position = end + 1 + width


def _objects(pack: io.BytesIO, algorithm: str, spend: Spend) -> tuple[dict[bytes, Object], list[bytes]]:
    """The objects by id, and the deltas whose base is missing."""
    by_id: dict[bytes, Object] = {}
    ready: list[tuple[int, Object]] = []
    deltas: dict[int | bytes, list[tuple[int, bytes]]] = {}  # By the offset or id of their base.
    for _ in range(int.from_bytes(pack.read(12)[8:])):
        offset, first = pack.tell(), pack.read(1)[0]
        kind, size = first >> 4 & 7, first & 15 | (_number(pack) << 4 if first & 128 else 0)
        spend(size)
        if kind == _OFFSET_DELTA:
            deltas.setdefault(offset - _distance(pack), []).append((offset, _inflate(pack, size)))
        elif kind == _ID_DELTA:
            base = pack.read(hashlib.new(algorithm).digest_size)
            deltas.setdefault(base, []).append((offset, _inflate(pack, size)))
        else:
            ready.append((offset, (kind, _inflate(pack, size))))
    while ready:
        offset, (kind, content) = ready.pop()
        id = hashlib.new(algorithm, b"%b %d\0%b" % (_NAMES[kind], len(content), content)).digest()
        by_id[id] = kind, content
        for at, delta in (*deltas.pop(offset, ()), *deltas.pop(id, ())):
            ready.append((at, (kind, _patched(content, delta, spend))))
    return by_id, [delta for waiting in deltas.values() for _, delta in waiting]


def _number(stream: io.BytesIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) & 128:
        number, shift = number | (byte & 127) << shift, shift + 7
    return number | byte << shift


def _distance(stream: io.BytesIO) -> int:
    distance = 0
    while (byte := stream.read(1)[0]) & 128:
        distance = (distance | byte & 127) + 1 << 7
    return distance | byte


def _inflate(pack: io.BytesIO, size: int) -> bytes:
    inflater, content = zlib.decompressobj(), bytearray()
    while not inflater.eof:
        packed = pack.read(4096)
        content += inflater.decompress(packed)
        if not packed or len(content) > size:
            raise ValueError("an object is not of its stated size")
    pack.seek(-len(inflater.unused_data), io.SEEK_CUR)
    return bytes(content)


def _patched(base: bytes, delta: bytes, spend: Spend) -> bytes:
    orders, result = io.BytesIO(delta), bytearray()
    _, size = _number(orders), _number(orders)
    spend(size)
    while (order := orders.read(1)) and len(result) < size:
        if order[0] & 128:
            fields = b"".join(orders.read(1) if order[0] >> bit & 1 else b"\0" for bit in range(7))
            start = int.from_bytes(fields[:4], "little")
            result += base[start : start + (int.from_bytes(fields[4:], "little") or 1 << 16)]
        else:
            result += orders.read(order[0])
    return bytes(result)
