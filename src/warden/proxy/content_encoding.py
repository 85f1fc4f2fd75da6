"""Undoes a body's Content-Encoding, a bounded piece at a time, so that the text in it can be checked."""

import zlib
from collections.abc import Iterable, Iterator

from warden.proxy.stream import CHUNK


def _inflate(pieces: Iterable[bytes]) -> Iterator[bytes]:
    inflater = None
    try:
        for data in pieces:
            full = False
            while data or full:
                inflater = inflater or zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either header.
                yield (text := inflater.decompress(data, CHUNK))
                data, full = inflater.unconsumed_tail, len(text) == CHUNK
                if inflater.eof:  # Another gzip member may follow.
                    data, full, inflater = inflater.unused_data, False, None
    except zlib.error as error:
        raise ValueError("its compressed body is damaged") from error
    if inflater:
        raise ValueError("its compressed body is cut short")


def _unzstd(pieces: Iterable[bytes]) -> Iterator[bytes]:
    import zstandard

    inflater = zstandard.ZstdDecompressor(max_window_size=1 << 27).decompressobj(read_across_frames=True)
    try:
        for data in pieces:
            # This call takes no bound, and four bytes can stand for 128 KiB.
            for at in range(0, len(data), 256):
                yield inflater.decompress(data[at : at + 256])
    except zstandard.ZstdError as error:
        raise ValueError("its compressed body is damaged") from error


_DECODERS = {b"gzip": _inflate, b"x-gzip": _inflate, b"deflate": _inflate, b"zstd": _unzstd}


def codings(headers: Iterable[tuple[bytes, bytes]]) -> list[bytes]:
    listed = b",".join(value for name, value in headers if name.lower() == b"content-encoding")
    return [coding for coding in listed.lower().replace(b",", b" ").split() if coding != b"identity"]


def decoded(pieces: Iterable[bytes], applied: list[bytes]) -> Iterable[bytes]:
    """ValueError, at once for an unknown coding and later for damage."""
    if not applied:
        return pieces
    if len(applied) > 1 or applied[0] not in _DECODERS:
        raise ValueError("its body has a Content-Encoding other than gzip, deflate or zstd")
    return _DECODERS[applied[0]](pieces)
