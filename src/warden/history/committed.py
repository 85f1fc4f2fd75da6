"""What a commit holds at a path, read through one running git so that a question costs no process."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator

from warden import git
from warden.git import GitError, Repository, objects
from warden.redact.model import MAX_PARSED

_MOST_TREES = 5000
_DEEPEST = 256
_STASH = rb"(?:WIP on|On|index on|untracked files on) (?:\S+|\(no branch\)): "
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize %d\n"

Tree = dict[bytes, tuple[bytes, str]]  # By name: the mode and the id.


class Commits:
    """One repository's commits. Each object is checked against its id, since a program can write the files.

    Raises GitError for an object that is missing or forged. The empty id is a commit with no files.
    """

    def __init__(self, repository: Repository) -> None:
        from subprocess import DEVNULL, PIPE

        self._cleanup = contextlib.ExitStack()
        self._git = self._cleanup.enter_context(
            git.start(repository, "cat-file", "--batch", stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        )
        self._roots: dict[str, tuple[str, bool]] = {"": ("", False)}
        self._trees: dict[str, Tree] = {}

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._cleanup.close()

    def is_running(self) -> bool:
        return self._git.poll() is None

    def blob_at(self, commit: str, name: str) -> str:
        """The id of a regular file, or nothing. A stash holds none: it is no decision to publish."""
        id, stashed = self._root(commit)
        mode = b"40000"
        for part in os.fsencode(name).split(b"/"):
            if not id or int(mode, 8) != 0o40000:
                return ""
            mode, id = self._tree(id).get(part, (b"0", ""))
        return id if mode.startswith(b"100") and not stashed else ""

    def content(self, blob: str) -> bytes:
        return self._read(blob, "blob")

    def changed(self, old: str, new: str) -> Iterator[tuple[str, str]]:
        """The name and blob of each regular file that `new` has and `old` has not."""
        before, stashed = self._root(old)
        return self._changed("" if stashed else before, self._root(new)[0], b"")

    def _changed(self, old: str, new: str, prefix: bytes) -> Iterator[tuple[str, str]]:
        if prefix.count(b"/") > _DEEPEST:
            return
        before = self._tree(old)
        for name, (mode, id) in self._tree(new).items():
            old_mode, old_id = before.get(name, (b"0", ""))
            if (old_mode, old_id) == (mode, id) or name in (b".", b"..") or b"/" in name:
                continue
            if int(mode, 8) == 0o40000:
                yield from self._changed(old_id if old_mode == mode else "", id, prefix + name + b"/")
            elif mode.startswith(b"100"):
                yield os.fsdecode(prefix + name), id

    def _root(self, commit: str) -> tuple[str, bool]:
        if commit not in self._roots:
            data = self._read(commit, "commit")
            tree = re.match(rb"tree ([0-9a-f]{40,64})\n", data)
            if tree is None:
                raise GitError(f"the commit {commit[:12]} is damaged")
            self._roots[commit] = tree[1].decode(), is_stash(data)
        return self._roots[commit]

    def _tree(self, id: str) -> Tree:
        if id and id not in self._trees:
            if len(self._trees) > _MOST_TREES:
                self._trees.clear()
            rows = re.findall(rb"(?s)([0-7]+) ([^\0]+)\0(.{%d})" % (len(id) // 2), self._read(id, "tree"))
            self._trees[id] = {name: (mode, raw.hex()) for mode, name, raw in rows}
        return self._trees.get(id, {})

    def _read(self, id: str, kind: str) -> bytes:
        question, answer = self._git.stdin, self._git.stdout
        assert question is not None and answer is not None
        try:
            question.write(f"{id}\n".encode())
            question.flush()
            header = answer.readline().split()
            if len(header) == 3 and int(header[2]) <= MAX_PARSED:
                data = answer.read(int(header[2]) + 1)[:-1]
                if objects.id_of(kind, data, id) == id:
                    return data
            if header[1:] != [b"missing"]:  # What follows in the pipe can no longer be told apart.
                self._git.kill()
                self._git.wait()
        except OSError:
            pass
        raise GitError(f"the {kind} {id[:12]} cannot be read")


def is_stash(commit: bytes) -> bool:
    """By its message, which still tells once the stash has been dropped."""
    return re.match(_STASH, commit.partition(b"\n\n")[2]) is not None


def is_checkout_of(blob: str, data: bytes) -> bool:
    """Whether git stores `data` as this blob: as it is, with other line endings, or as a pointer for LFS."""
    if objects.id_of("blob", data, blob) == blob:
        return True
    pointer = _LFS_POINTER % (hashlib.sha256(data).hexdigest().encode(), len(data))
    return any(
        objects.id_of("blob", stored, blob) == blob for stored in (data.replace(b"\r\n", b"\n"), pointer)
    )


def is_large_checkout_of(blob: str, path: str, size: int) -> bool:
    """`is_checkout_of`, for a file that is read piece by piece. Its line endings must be as committed."""
    content = hashlib.sha256()

    def pieces() -> Iterator[bytes]:
        with objects.open_regular(path) as file:
            while piece := file.read(objects.CHUNK):
                content.update(piece)
                yield piece

    if objects.id_of_pieces("blob", pieces(), size, blob) == blob:
        return True
    return objects.id_of("blob", _LFS_POINTER % (content.hexdigest().encode(), size), blob) == blob
