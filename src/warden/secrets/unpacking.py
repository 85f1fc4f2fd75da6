"""The child process that unpacks archives. Its standard input is a socket, on which it is sent one at a time.

It answers with records, each a member's name and a piece of its bytes. One with no name ends the answer: its
bytes say why the archive could not be read to its end, if it could not. Nothing is written to disk.
"""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import resource
import signal
import socket
import struct
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from warden.redact.forms import HEAD, Packing, packing_of
from warden.secrets import git_packs
from warden.secrets.unpacking_limits import (
    MAX_DEPTH,
    MAX_MEMBERS,
    MEMORY,
    OVERLAP,
    PIECE,
    RECORD,
    SECONDS,
    allowance,
)

_LOOSE_OBJECT = r"(?:^|/)objects/[0-9a-f]{2}/[0-9a-f]{38,62}$"
_ZIPPED_PACKAGE = r"^META-INF/MANIFEST\.MF$|^[^/]+\.(?:dist-info/WHEEL|nuspec)$"
_CODE = (".class", ".so", ".dll", ".dylib", ".pyd", ".jar")

Piece = tuple[str, bytes]


class Stopped(Exception):
    """The archive cannot be read to its end, for the reason given."""


class _Rejoined(io.RawIOBase):
    """A stream whose first bytes were taken to tell its kind."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _decompressed(packing: Packing, stream: IO[bytes]) -> Any:
    if packing == "zstd":
        import zstandard

        return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True))
    if packing == "gzip":
        return gzip.GzipFile(fileobj=stream)
    return bz2.BZ2File(stream) if packing == "bzip2" else lzma.LZMAFile(stream)


class Unpacker:
    def __init__(self, allowance: int) -> None:
        self._allowance = allowance  # Bytes that may yet be unpacked.
        self._members = 0

    def pieces(self, name: str, stream: IO[bytes], depth: int, layers: int = 0) -> Iterator[Piece]:
        """`depth` counts the archives around the stream, and `layers` the compressions inside the last."""
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise Stopped(f"it has more than {MAX_MEMBERS:,} members")
        head = stream.read(HEAD)
        packing = packing_of(head)
        if not depth and not layers:
            stream.seek(0)
        else:
            stream = io.BufferedReader(_Rejoined(head, stream))
        if packing == "unknown":
            raise Stopped("it is packed in a format that Warden does not read")
        if packing in ("gzip", "bzip2", "xz", "zstd") and layers < MAX_DEPTH:
            inner = re.sub(r"\.(?:gz|bz2|xz|zst)$", "", name)
            yield from self.pieces(inner, _decompressed(packing, stream), depth, layers + 1)
        elif packing and (depth >= MAX_DEPTH or layers >= MAX_DEPTH):
            raise Stopped(f"it nests archives more than {MAX_DEPTH} deep")
        elif packing:
            for member, content in self._members_of(packing, stream):
                yield from self.pieces(f"{name}/{member}" if depth else member, content, depth + 1)
        elif head.startswith(b"x") and re.search(_LOOSE_OBJECT, name):
            content = io.BytesIO(self._inflated(stream.read()).partition(b"\0")[2])
            yield from self.pieces(f"{name}.blob", content, depth)
        else:
            yield from self._plain(name, stream)

    def _members_of(self, packing: Packing, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        if packing == "tar":
            with tarfile.open(fileobj=stream, mode="r|", ignore_zeros=True) as tar:
                for member in tar:
                    if member.isfile() and (content := tar.extractfile(member)):
                        yield member.name, content
        elif packing == "zip":
            yield from self._zipped(stream if stream.seekable() else io.BytesIO(self._whole(stream)))
        else:
            for name, data in git_packs.blobs(self._whole(stream), self._spend):
                yield name, io.BytesIO(data)

    def _zipped(self, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        with zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if marks := [member for member in members if re.search(_ZIPPED_PACKAGE, member.filename)]:
                # Most of a package is compiled code, which would take long to search.
                members = [*marks, *(member for member in members if not member.filename.endswith(_CODE))]
            if sum(member.file_size for member in members) > self._allowance:
                yield from ((mark.filename, io.BytesIO()) for mark in marks)
                raise Stopped("it unpacks to too much")
            for member in members:
                if member.flag_bits & 1:
                    raise Stopped("it is encrypted")
                with archive.open(member) as content:
                    yield member.filename, content

    def _plain(self, name: str, stream: IO[bytes]) -> Iterator[Piece]:
        data = stream.read(PIECE)
        self._spend(len(data))
        yield name, data
        while more := stream.read(PIECE - OVERLAP):
            self._spend(len(more))
            data = data[-OVERLAP:] + more
            yield name, data

    def _whole(self, stream: IO[bytes]) -> bytes:
        data = stream.read(MEMORY // 4 + 1)
        if len(data) > MEMORY // 4:
            raise MemoryError
        self._spend(len(data))
        return data

    def _inflated(self, data: bytes) -> bytes:
        inflated = zlib.decompressobj().decompress(data, self._allowance + 1)
        self._spend(len(inflated))
        return inflated

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise Stopped("it unpacks to too much")


def _send(name: str, data: bytes) -> None:
    spelled = name.encode(errors="replace")[-4096:]
    sys.stdout.buffer.writelines((struct.pack(RECORD, len(spelled), len(data)), spelled, data))


def _unpack(name: str, archive: IO[bytes]) -> str:
    """Sends the members. Gives the reason why there are no more, unless the archive has ended."""
    try:
        for member, data in Unpacker(allowance(os.fstat(archive.fileno()).st_size)).pieces(name, archive, 0):
            _send(member or "?", data)
    except Stopped as stopped:
        return str(stopped)
    except MemoryError:
        return "it unpacks to too much"
    except Exception:  # Each library has errors of its own, and their text could quote the content.
        return "it is damaged"
    return ""


def main() -> None:
    with contextlib.suppress(ValueError, OSError):  # macOS does not enforce it.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests = socket.socket(fileno=0)
    while (request := socket.recv_fds(requests, 4096, 1))[1]:
        signal.alarm(SECONDS)
        with open(request[1][0], "rb") as archive:
            _send("", _unpack(os.fsdecode(request[0]), archive).encode())
        sys.stdout.buffer.flush()
        signal.alarm(0)
    os._exit(0)
