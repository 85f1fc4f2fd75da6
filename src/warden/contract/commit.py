"""The checked folder as a git commit has it."""

import os
import posixpath
from collections.abc import Iterable

from warden import git
from warden.base.errors import WardenError
from warden.contract.tree import Kind, Tree
from warden.git import ignores, objects, trees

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
        self._objects: dict[str, str] = {}
        self._contents: dict[str, bytes] = {}
        self.executable: set[str] = set()
        for entry in trees.entries(repository, f"{self.id}:{self.prefix}", folders=True):
            path = os.fsdecode(entry.path)
            folder, base = posixpath.split(path)
            self._objects[path] = entry.id
            self._folders.setdefault(folder, {})[base] = _KINDS.get(entry.mode, "other")
            if entry.mode == b"100755":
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
        ids = {self._objects[path] for path in wanted}
        found = {header.id: data for header, data in objects.contents(self.repository, ids)}
        for path in wanted:
            if self._objects[path] not in found:
                raise WardenError(f"{path} of {self.ref} is not in this clone")
            self._contents[path] = found[self._objects[path]]

    def differences(self) -> list[str]:
        """The paths that the work tree has added, edited or deleted since. Ignored files do not count."""
        changed = self._rows("diff", "--name-only", "-z", "--no-renames", self.id, "--")
        added = self._rows("ls-files", "-z", "--others", "--exclude-standard")
        lead = f"{self.prefix}/" if self.prefix else ""
        paths = {os.fsdecode(path).rstrip("/") for path in changed + added}
        return sorted(path.removeprefix(lead) for path in paths if path.startswith(lead))

    def _rows(self, *arguments: str) -> list[bytes]:
        return git.run(self.repository, *arguments).split(b"\0")[:-1]


def prefix_of(workdir: str, top: str) -> str:
    return "" if workdir == top else os.path.relpath(workdir, top).replace(os.sep, "/")


def ignored(workdir: str, paths: list[str]) -> dict[str, str]:
    """The paths that git ignores, each with the file that says so: relative to `workdir`, or absolute."""
    repository = git.find(workdir)
    if repository is None or not paths:
        return {}
    prefix = prefix_of(workdir, repository.top)
    asked = {posixpath.join(prefix, path): path for path in paths}
    try:
        sources = ignores.ignored(repository, asked)
    except git.GitError:  # Git will not answer for a path in a submodule.
        return {}
    return {
        asked[path]: source if os.path.isabs(source) else posixpath.relpath(source, prefix or ".")
        for path, source in sources.items()
    }
