"""Git LFS objects, from a staged git folder to the real repository. All are taken as hostile.

A commit holds only a pointer to such a file. The content is in `lfs/objects`, under its SHA-256.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from typing import BinaryIO

from warden import git
from warden.base import files, folders
from warden.git import GitError, Repository, index, objects
from warden.history import staging
from warden.history.admission import HoldsPlaceholder, unpacked
from warden.history.pending import Pending, Work
from warden.redact.placeholders import placeholders_in

_POINTER = re.compile(rb"version https://\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024
_OVERLAP = 1024  # So that no placeholder is cut in two.


def keep(folder: str, pending: Pending) -> int:
    """Set aside the objects that the work points to and the real repository lacks. Gives their number."""
    folder, count = os.path.realpath(folder), 0
    for number, work in enumerate(pending.work):
        place = next(start.place for start in staging.starts(folder) if start.top == work.top)
        own, repository = f"own{os.fsdecode(place)}", git.at(os.fsdecode(work.top))
        if repository is None or not os.path.lexists(f"{folder}/{own}/lfs"):
            continue
        for oid in _pointed_to(repository, folder, work):
            if not _has(repository, oid):
                count += _set_aside(folder, f"{own}/{_folder_of(oid)}", oid, f"{folder}/lfs/{number}")
    return count


def _folder_of(oid: str) -> str:
    return f"lfs/objects/{oid[:2]}/{oid[2:4]}"


def _has(repository: Repository, oid: str) -> bool:
    return os.path.isfile(f"{repository.common}/{_folder_of(oid)}/{oid}")


def _pointed_to(repository: Repository, folder: str, work: Work) -> set[str]:
    """By the work's new blobs, and by the old ones that it has staged."""
    staged = objects.headers(repository, (entry.id for entry in index.blobs(work.added)))
    found = set(_oids(repository, staged))
    if work.pack:
        with unpacked(repository, f"{folder}/{work.pack}", strict=False) as (scratch, new):
            found.update(_oids(repository, new, objects.as_alternate(repository, scratch)))
    return found


def _oids(
    repository: Repository, headers: list[objects.Header], env: dict[str, str] | None = None
) -> Iterator[str]:
    small = (header.id for header in headers if header.kind == "blob" and header.size <= _LARGEST_POINTER)
    for _, data in objects.contents(repository, small, env):
        if pointer := _POINTER.match(data):
            yield pointer[1].decode()


def _set_aside(folder: str, parent: str, oid: str, target: str) -> bool:
    """Whether the program had the object. A commit that it fetched may point to one that it never got."""
    try:
        with files.folder_beneath(folder, parent) as at:
            if stat.S_ISREG(os.lstat(oid, dir_fd=at).st_mode):
                objects.share(f"{folder}/{parent}/{oid}", f"{target}/{oid}")
                return True
    except FileNotFoundError:
        return False
    except NotADirectoryError:
        pass
    raise GitError(f"the LFS object {oid[:12]} is behind a link, or is not a regular file")


def bring(folder: str, pending: Pending) -> None:
    """Check each object that was set aside, and put it in the real repository before any ref names it."""
    for number, work in enumerate(pending.work):
        kept, repository = f"{os.path.realpath(folder)}/lfs/{number}", git.at(os.fsdecode(work.top))
        if repository is None or not os.path.isdir(kept):
            continue
        for oid in sorted(os.listdir(kept)):
            if _has(repository, oid):
                continue
            try:
                with (
                    objects.open_regular(f"{kept}/{oid}") as source,
                    files.folder_beneath(repository.common, _folder_of(oid), create=True) as at,
                    files.replacing_at(at, oid, 0o644) as copy,
                ):
                    _copy_checked(source, copy, oid)
            except OSError as error:
                is_link = isinstance(error, NotADirectoryError)
                why = "a link or a file is in the way" if is_link else error.strerror
                where = folders.tilde(f"{repository.common}/lfs")
                raise GitError(f"the LFS object {oid[:12]} cannot be put in {where}: {why}") from None


def _copy_checked(source: BinaryIO, copy: BinaryIO, oid: str) -> None:
    """It is read once, so that `copy` gets the very bytes that were checked."""
    digest, window = hashlib.sha256(), b""
    while chunk := source.read(objects.CHUNK):
        digest.update(chunk)
        window = window[-_OVERLAP:] + chunk
        if found := placeholders_in(window):
            raise HoldsPlaceholder(f"an LFS file with the placeholder {min(found).decode()[:60]}")
        copy.write(chunk)
    if digest.hexdigest() != oid:
        raise GitError(f"the LFS object {oid[:12]} is damaged: its content has another hash")
