"""Which files of a work tree git would misread through the view."""

import os
from collections.abc import Iterable

from warden import git
from warden.base import files
from warden.git import Repository, objects
from warden.history.tracked import Tracked
from warden.history.visibility import Sight
from warden.redact.placeholders import holds_placeholder
from warden.secrets.vault import MAX_PROTECTED


class MaskedFiles:
    """The files of a work tree that the view alters, or that hold a placeholder, as far as examined."""

    def __init__(self, repository: Repository, sight: Sight) -> None:
        self._repository = repository
        self._sight = sight
        self._plain: dict[str, object] = {}  # Files found to be shown as they are, and in which state.
        self.tracked = Tracked(repository, sight)
        self.takeable: set[str] = set()  # Changed or new, and not ignored.
        self.altered: set[str] = set()  # Tracked or not.
        self.copies: set[str] = set()  # Not altered, but with a placeholder written in them.

    def read(self, name: str) -> bytes | None:
        try:
            return files.read_beneath(self._repository.top, name, MAX_PROTECTED)
        except OSError:
            return None

    def by_name(self) -> None:
        """The tracked files that their names protect. History tells of those that hold a secret otherwise."""
        is_special, top = self._sight.vault.is_special, self._repository.top
        special = {name for name in self.tracked.notable() if is_special(f"{top}/{name}")}
        self.examine(special | self.altered | self.copies)

    def differing(self) -> None:
        """The files that `git add -A` would take."""
        listing = git.run(self._repository, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
        self.takeable = set(os.fsdecode(listing).split("\0")[:-1])
        self.examine(self.takeable)

    def examine(self, names: Iterable[str]) -> None:
        for name in names:
            path = f"{self._repository.top}/{name}"
            state = objects.signature(path), self._sight.redactor.generation
            if self._plain.get(name) == state:
                continue
            self.altered.discard(name)
            self.copies.discard(name)
            data = self.read(name)
            if self._sight.conceals(path) is not None:
                self.altered.update([name] if state[0] else [])
            elif data is not None and self._sight.shown(path, data) != data:
                self.altered.add(name)
            elif data is not None and holds_placeholder(data):
                self.copies.add(name)
            else:
                self._plain[name] = state

    def is_as_shown(self, name: str, id: str) -> bool:
        """Whether the blob is the view's altered text of the file."""
        data = self.read(name)
        shown = None if data is None else self._sight.shown(f"{self._repository.top}/{name}", data)
        return shown is not None and shown != data and objects.id_of("blob", shown, id) == id

    def marks(self) -> set[str]:
        return set(self.tracked.among(self.altered))

    def untracked(self) -> set[str]:
        names = self.altered | self.copies
        return names - self.tracked.among(names).keys()

    def edited(self) -> set[str]:
        """The masked files that differ from the index, which `git status` outside would list."""
        found = set()
        for name, id in self.tracked.among(self.altered).items():
            path, data = f"{self._repository.top}/{name}", self.read(name)
            if self._sight.conceals(path) is not None:
                continue
            if data is None or id not in (
                objects.id_of("blob", d, id) for d in (data, data.replace(b"\r\n", b"\n"))
            ):
                found.add(name)
        return found


_BEGIN = b"# Warden: masked files, left out for this session\n"


def excluding(real: bytes, names: Iterable[str]) -> bytes:
    """An exclude file that also lists `names`. The list comes first, since people append their lines."""
    patterns = [
        "/" + "".join(c if c.isalnum() or c == "/" else f"\\{c}" for c in name) for name in sorted(names)
    ]
    listed = b"".join(
        os.fsencode(pattern.replace("\\\n", "?").replace("\\\r", "?")) + b"\n" for pattern in patterns
    )
    return _BEGIN + listed + b"\n" + real.removeprefix(b"\xef\xbb\xbf")


def without_list(exclude: bytes) -> bytes:
    before, found, rest = exclude.partition(_BEGIN)
    return before + (b"\n" + rest).partition(b"\n\n")[2] if found else exclude
