"""The files of an object folder, and the objects in them."""

import contextlib
import hashlib
import os
import re
import stat
import sys
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from warden import git
from warden.base import atomic, files, folders
from warden.git import GitError, Repository

LOOSE = r"[0-9a-f]{2}/(?:[0-9a-f]{38}|[0-9a-f]{62})"
CHUNK = 1 << 20
NO_ID = "0" * 40  # In a SHA-1 repository.
_KINDS = ("commit", "tree", "blob", "tag")  # In the order of their numbers in a pack.


class Header(NamedTuple):
    id: str
    kind: str
    size: int


def listing(common: str) -> set[str]:
    """Each loose object and each pack that has its index, relative to the object folder."""
    found: set[str] = set()
    is_loose = re.compile(LOOSE).fullmatch
    for part, _ in stamp(common):
        with contextlib.suppress(FileNotFoundError), files.folder_beneath(common, f"objects/{part}") as at:
            entries = list(os.scandir(at))
            if any(entry.is_symlink() for entry in entries):
                raise _linked(common)
            names = {f"{part}/{entry.name}" for entry in entries}
            found.update(n for n in names if is_loose(n) or (n.endswith(".pack") and f"{n[:-4]}idx" in names))
    return found


def stamp(common: str) -> list[tuple[str, int]]:
    """The folders that hold objects, each with a time that moves when an object comes or goes."""
    try:
        with files.folder_beneath(common, "objects") as folder:
            parts = [e for e in os.scandir(folder) if len(e.name) == 2 or e.name in ("pack", "info")]
            if any(entry.is_symlink() for entry in parts):
                raise _linked(common)
            return [(entry.name, entry.stat().st_ctime_ns) for entry in parts if entry.is_dir()]
    except FileNotFoundError:
        return []
    except NotADirectoryError:
        raise _linked(common) from None


def _linked(common: str) -> GitError:
    return GitError(f"{folders.tilde(common)} keeps objects behind a link, which is not searched for secrets")


def ids_in(repository: Repository, name: str, folder: str = "") -> list[str]:
    """The objects in one file of a listing."""
    if not name.endswith(".pack"):
        return [name.replace("/", "")]
    index = files.read_beneath(folder or f"{repository.common}/objects", f"{name[:-4]}idx", 1 << 31)
    lines = git.run(repository, "show-index", input=index).decode().splitlines()
    return [id for _, id in sorted((int(line.split()[0]), line.split()[1]) for line in lines)]


def lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


def headers(repository: Repository, ids: Iterable[str], env: Mapping[str, str] | None = None) -> list[Header]:
    """Those of `ids` that exist."""
    if not (request := lines(ids)):
        return []
    with conversation(repository, ["cat-file", "--batch-check", "--buffer"], request, env) as answer:
        rows = (line.decode().split() for line in answer)
        return [Header(row[0], sys.intern(row[1]), int(row[2])) for row in rows if len(row) == 3]


@contextlib.contextmanager
def conversation(
    repository: Repository, arguments: list[str], request: bytes, env: Mapping[str, str] | None = None
) -> Iterator[BinaryIO]:
    """What git answers to a request, for when either is too long to wait for."""
    from subprocess import DEVNULL, PIPE

    with git.start(repository, *arguments, env=env, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process:

        def ask() -> None:
            with contextlib.suppress(OSError, ValueError), process.stdin as pipe:  # type: ignore[union-attr]
                pipe.write(request)

        threading.Thread(target=ask, daemon=True).start()
        yield process.stdout  # type: ignore[misc]
    if process.returncode:
        raise GitError(
            f"git {arguments[0]} failed in {folders.tilde(repository.top)}", "try `git fsck` there"
        )


def contents(
    repository: Repository, ids: Iterable[str], env: Mapping[str, str] | None = None
) -> Iterator[tuple[Header, bytes]]:
    """Those of `ids` that exist, one at a time."""
    if not (wanted := list(ids)):
        return
    with concatenated(repository, wanted, env) as answer:
        while line := answer.readline():
            if len(row := line.decode().split()) == 3:
                yield Header(row[0], row[1], int(row[2])), answer.read(int(row[2]))
                answer.read(1)


def concatenated(
    repository: Repository, ids: Iterable[str], env: Mapping[str, str] | None = None
) -> AbstractContextManager[BinaryIO]:
    """Each object after its header line, as one stream. For objects that may not fit in memory."""
    return conversation(repository, ["cat-file", "--batch", "--buffer"], lines(ids), env)


def _prefix(kind: str, size: int) -> bytes:
    return b"%b %d\0" % (kind.encode(), size)


def hasher(like: str) -> "hashlib._Hash":
    """A new hash of the kind that made the id `like`."""
    return hashlib.new("sha1" if len(like) == len(NO_ID) else "sha256", usedforsecurity=False)


def id_of(kind: str, data: bytes, like: str) -> str:
    """An object's id, by the same hash as the id `like`."""
    return id_of_pieces(kind, [data], len(data), like)


def id_of_pieces(kind: str, pieces: Iterable[bytes], size: int, like: str) -> str:
    digest = hasher(like)
    digest.update(_prefix(kind, size))
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def write_loose(folder: str, id: str, kind: str, data: bytes) -> None:
    atomic.write(f"{folder}/{id[:2]}/{id[2:]}", zlib.compress(_prefix(kind, len(data)) + data, 1))


def read_loose(path: str, id: str, most: int) -> tuple[str, bytes] | None:
    """The kind and content of a loose object. None unless it is intact, and about `most` bytes or less."""
    with open_regular(path) as file, contextlib.suppress(zlib.error):
        head, _, data = zlib.decompressobj().decompress(file.read(2 * most), most + 32).partition(b"\0")
        kind = head.partition(b" ")[0].decode(errors="replace")
        if head + b"\0" == _prefix(kind, len(data)) and id_of(kind, data, id) == id:
            return kind, data
    return None


def write_pack(repository: Repository, made: list[tuple[str, bytes]], like: str) -> None:
    """Add objects, each a kind and a content, to the repository all at once."""
    pack = bytearray(b"PACK" + (2).to_bytes(4) + len(made).to_bytes(4))
    for kind, data in made:
        byte, size = _KINDS.index(kind) + 1 << 4 | len(data) & 15, len(data) >> 4
        while size:
            pack.append(byte | 128)
            byte, size = size & 127, size >> 7
        pack += bytes([byte]) + zlib.compress(data)
    digest = hasher(like)
    digest.update(pack)
    git.run(repository, "index-pack", "--stdin", input=bytes(pack) + digest.digest())


def open_regular(path: str) -> BinaryIO:
    """A file that the program may have shaped. No link is followed, anywhere on the way."""
    with files.folder_beneath("/", os.path.dirname(path)) as folder:
        file = open(os.open(os.path.basename(path), files.NO_SURPRISES, dir_fd=folder), "rb")  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise GitError(f"{folders.tilde(path)} is not a regular file")
    return file


def copy(source: str, target: str) -> None:
    """The time is kept, since git compares an index's time with those of its entries."""
    import shutil

    folders.private(os.path.dirname(target))
    with open_regular(source) as old:
        status = os.fstat(old.fileno())
        with open(target, "wb") as new:
            shutil.copyfileobj(old, new, CHUNK)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def signature(path: str) -> files.Signature | None:
    try:
        return files.signature(os.lstat(path))
    except OSError:
        return None


def share(source: str, target: str) -> None:
    """A second name for a file that nobody will write, or else a copy."""
    folders.private(os.path.dirname(target))
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        pass
    except OSError:
        copy(source, target)


def as_alternate(repository: Repository, folder: str = "") -> dict[str, str]:
    """The variable that lets git read an object folder beside its own: by default the repository's."""
    path = (folder or f"{repository.common}/objects").replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{path}"'}
