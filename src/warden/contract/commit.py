"""The checked folder as a git commit has it."""

import contextlib
import os
import posixpath
from collections.abc import Iterable

from warden import git
from warden.base.errors import WardenError
from warden.contract.tree import Kind, Tree

_KINDS: dict[bytes, Kind] = {b"040000": "folder", b"120000": "link", b"100644": "file", b"100755": "file"}


class NoCommit(WardenError):
    pass


class Commit(Tree):
    def __init__(self, workdir: str, ref: str) -> None:
        repository = git.find(workdir)
        if repository is None:
            raise NoCommit(f"there is no {ref} to compare with: {workdir} is not in a git repository")
        self.repository = repository
        self.ref = ref
        self.prefix = prefix_of(workdir, repository.top)
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        self.id = git.run(repository, *verify, ok=(0, 1)).decode().strip()
        if not self.id:
            raise NoCommit(f"there is no commit {ref} to compare with")
        self._folders: dict[str, dict[str, Kind]] = {}
        self._objects: dict[str, bytes] = {}
        self._contents: dict[str, bytes] = {}
        self.executable: set[str] = set()
        for row in self._rows("ls-tree", "-rtz", f"{self.id}:{self.prefix}", ok=(0, 128)):
            about, _, name = row.partition(b"\t")
            mode, _, self._objects[path := os.fsdecode(name)] = about.split()
            folder, base = posixpath.split(path)
            self._folders.setdefault(folder, {})[base] = _KINDS.get(mode, "other")
            if mode == b"100755":
                self.executable.add(path)

    def entries(self, folder: str) -> dict[str, Kind]:
        return self._folders.get(folder, {})

    def content(self, path: str) -> bytes:
        self.fetch([path])
        return self._contents[path]

    def fetch(self, paths: Iterable[str]) -> None:
        wanted = [
            path for path in paths if path not in self._contents and self.kind(path) in ("file", "link")
        ]
        if not wanted:
            return
        request = b"".join(self._objects[path] + b"\n" for path in wanted)
        output, at = git.run(self.repository, "cat-file", "--batch", input=request), 0
        for path in wanted:
            start = output.index(b"\n", at) + 1
            size = output[at:start].split()[-1]
            if not size.isdigit():
                raise WardenError(f"{path} of {self.ref} is not in this clone")
            self._contents[path] = output[start : start + int(size)]
            at = start + int(size) + 1

    def differences(self) -> list[str]:
        """The paths that the work tree has added, edited or deleted since. Ignored files do not count."""
        changed = self._rows("diff", "--name-only", "-z", "--no-renames", self.id, "--")
        added = self._rows("ls-files", "-z", "--others", "--exclude-standard")
        lead = f"{self.prefix}/" if self.prefix else ""
        paths = {os.fsdecode(path).rstrip("/") for path in changed + added}
        return sorted(path.removeprefix(lead) for path in paths if path.startswith(lead))

    def _rows(self, *arguments: str, ok: tuple[int, ...] = (0,)) -> list[bytes]:
        return git.run(self.repository, *arguments, ok=ok).split(b"\0")[:-1]


def prefix_of(workdir: str, top: str) -> str:
    return "" if workdir == top else os.path.relpath(workdir, top).replace(os.sep, "/")


def ignored(workdir: str, paths: list[str]) -> dict[str, str]:
    """The paths that git ignores, each with the file that says so: relative to `workdir`, or absolute."""
    repository = git.find(workdir)
    if repository is None or not paths:
        return {}
    prefix = prefix_of(workdir, repository.top)
    # The leading ./ keeps a name such as :(glob)x from being read as magic.
    asked = {os.fsencode(posixpath.join(".", prefix, path)): path for path in paths}
    request = b"\0".join(asked) + b"\0"
    found = {}
    with contextlib.suppress(git.GitError):  # Git will not answer for a path in a submodule.
        answer = git.run(repository, "check-ignore", "--no-index", "--stdin", "-vz", input=request, ok=(0, 1))
        fields = answer.split(b"\0")
        for source, pattern, path in zip(fields[0::4], fields[2::4], fields[3::4], strict=False):
            if not pattern.startswith(b"!"):
                origin = os.fsdecode(source)
                found[asked[path]] = (
                    origin if os.path.isabs(origin) else posixpath.relpath(origin, prefix or ".")
                )
    return found
