"""The values in build output that the program can read anyway, in a commit or an installed package.

Nothing is searched until build output has a finding. Git's grep then names the files that may have the same
value, and each of them is judged as a read of it would be.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence

from warden import git
from warden.base import files, folders
from warden.git import GitError
from warden.redact import builds, forms
from warden.redact.model import MAX_PARSED, Secret
from warden.redact.origins import is_installed

_SECONDS = 20
_TRACKED = ("--", ".")
_PACKAGES = ("--untracked", "--no-exclude-standard", "--", "node_modules")


class Embedded:
    """`is_readable` says whether the policy lets the program read a path. The caller holds a lock."""

    def __init__(self, project: str, is_readable: Callable[[str], bool]) -> None:
        self._project = project
        self._is_readable = is_readable
        self._public: set[bytes] = set()
        self._asked: set[tuple[tuple[str, ...], bytes]] = set()
        self._examined: set[str] = set()

    def public(
        self,
        path: str,
        real: str,
        findings: Sequence[Secret],
        committed: Callable[[str, bytes], list[Secret]],
    ) -> list[Secret]:
        """Those of a file's findings. `committed` gives the findings that a commit shows in another file."""
        if not folders.within(path, self._project):
            return []
        in_output = builds.is_in_output(os.path.relpath(path, self._project))
        if not (in_output or is_compiled(real)):
            return []
        long = [finding for finding in findings if builds.is_unguessable(finding)]
        eligible = [*long, *filter(builds.is_well_known, findings)] if in_output else long
        for source, data in self._sources(eligible, _TRACKED):
            self._public.update(builds.bare(finding.value) for finding in committed(source, data))
        for _, data in self._sources(long, _PACKAGES):
            self._public |= builds.tokens_in(data)
        return [finding for finding in eligible if builds.bare(finding.value) in self._public]

    def _sources(self, findings: list[Secret], where: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
        """The path and content of each file that may have one of these values, and was not given before."""
        unknown = (each.value for each in findings if builds.bare(each.value) not in self._public)
        clues = {clue for clue in map(builds.clue, unknown) if clue and (where, clue) not in self._asked}
        self._asked.update((where, clue) for clue in clues)
        if not clues or (repository := git.find(self._project)) is None:
            return
        grep = ("-C", self._project, "grep", "-lzIF", "--no-full-name", "--no-recurse-submodules", "-f", "-")
        try:
            names = git.run(repository, *grep, *where, input=b"\n".join(clues), ok=(0, 1), timeout=_SECONDS)
        except GitError:
            return
        for name in map(os.fsdecode, names.split(b"\0")[:-1]):
            path = f"{self._project}/{name}"
            is_source = where is _PACKAGES or not (builds.is_in_output(name) or is_installed(f"/{name}"))
            if is_source and path not in self._examined and self._is_readable(path):
                self._examined.add(path)
                with contextlib.suppress(OSError):
                    yield path, files.read_beneath(self._project, name, MAX_PARSED)


def is_compiled(real: str) -> bool:
    """A program can forge the header, so this alone must never show a value."""
    try:
        descriptor = os.open(real, os.O_RDONLY | files.NO_SURPRISES)
        try:
            return os.pread(descriptor, 16, 0).startswith(forms.COMPILED)
        finally:
            os.close(descriptor)
    except OSError:
        return False
