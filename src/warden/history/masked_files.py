"""Which files of a work tree git would misread through the view."""

import os
from collections.abc import Iterable, Set
from typing import NamedTuple

from warden import git
from warden.base import files, folders
from warden.git import Repository, index, objects
from warden.git.trees import TreeEntry
from warden.history.tracked import Tracked
from warden.history.visibility import Sight
from warden.redact.model import MAX_PARSED
from warden.redact.placeholders import holds_placeholder


class Standing(NamedTuple):
    """How the tracked files that the view alters stand to the real index."""

    withheld: set[str]  # Absent, unreadable or filtered inside, so that git must leave them alone.
    clean: dict[str, str]  # With the blob of each.
    edited: dict[str, bytes]  # With its row in the index, but for the file's own mode.


class MaskedFiles:
    """The files of a work tree that the view alters, or that hold a placeholder, as far as examined."""

    def __init__(self, repository: Repository, sight: Sight) -> None:
        self._repository = repository
        self._sight = sight
        self._plain: dict[str, object] = {}  # Files found to be shown as they are, and in which state.
        self._rows: tuple[object, dict[str, bytes]] = None, {}
        self.tracked = Tracked(repository, sight)
        self.takeable: set[str] = set()  # Changed or new, and not ignored.
        self.altered: set[str] = set()  # Tracked or not.
        self.copies: set[str] = set()  # Not altered, but with a placeholder written in them.

    def read(self, name: str) -> bytes | None:
        try:
            return files.read_beneath(self._repository.top, name, MAX_PARSED)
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

    def source_of(self, name: str, id: str) -> bytes | None:
        """The file's real bytes, if the blob is the view's altered text of them."""
        data = self.read(name)
        shown = None if data is None else self._sight.shown(f"{self._repository.top}/{name}", data)
        if data is None or shown is None or shown == data:
            return None
        pairs = zip(_as_stored(data), _as_stored(shown), strict=True)
        return next((real for real, text in pairs if objects.id_of("blob", text, id) == id), None)

    def untracked(self) -> set[str]:
        names = self.altered | self.copies
        return names - self.tracked.among(names).keys()

    def standing(self) -> Standing:
        found = Standing(set(), {}, {})
        for name, row in self._rows_of(self.tracked.among(self.altered).keys()).items():
            path, id = f"{self._repository.top}/{name}", index.id_of(row)
            if self._is_withheld(path, self.read(name)):
                found.withheld.add(name)
                continue
            mode = self._mode(path, row)
            if self.holds(name, id) and row.startswith(b"%b %b 0" % (mode, id.encode())):
                found.clean[name] = id
            else:
                found.edited[name] = index.row_of(TreeEntry(mode, id, os.fsencode(name)))
        return found

    def holds(self, name: str, id: str) -> bool:
        """Whether the file is the blob `id`."""
        data = self.read(name)
        return data is not None and id in (objects.id_of("blob", each, id) for each in _as_stored(data))

    def as_git_stores(self, name: str, real: bytes, id: str) -> bytes:
        """With the line ends that git would store, where the index has the blob `id`."""
        if b"\r\n" not in real:
            return real
        was_crlf = any(b"\r\n" in data for _, data in objects.contents(self._repository, [id]))
        attributes = git.run(self._repository, "check-attr", "-z", "text", "eol", "--", name).split(b"\0")
        text, eol = attributes[2], attributes[5]
        if text in (b"set", b"unset"):
            return _as_stored(real)[text == b"set"]
        converts = (
            text == b"auto" or eol != b"unspecified" or self._setting("core.autocrlf") in ("true", "input")
        )
        return _as_stored(real)[converts and not was_crlf]

    def _is_withheld(self, path: str, data: bytes | None) -> bool:
        if self._sight.conceals(path) is not None:
            return True
        return data is not None and (
            self._sight.vault.filtered(path, data) is not None or self._sight.shown(path, data) is None
        )

    def _rows_of(self, names: Set[str]) -> dict[str, bytes]:
        file = f"{self._repository.folder}/index"
        state = objects.signature(file), set(names)
        if names and state != self._rows[0]:
            rows = {os.fsdecode(index.path_of(row)): row for row in index.read(self._repository, file).rows}
            self._rows = state, {name: rows[name] for name in names if name in rows}
        return self._rows[1] if names else {}

    def _mode(self, path: str, row: bytes) -> bytes:
        """The mode that git would give the file."""
        try:
            mode = b"100755" if os.lstat(path).st_mode & 0o100 else b"100644"
        except OSError:
            return row[:6]
        return row[:6] if mode != row[:6] and self._setting("core.filemode") == "false" else mode

    def _setting(self, key: str) -> str:
        user = f"{os.path.dirname(folders.config())}/git/config", f"{folders.home()}/.gitconfig"
        configs = "/etc/gitconfig", *user, f"{self._repository.common}/config"
        return dict(each for config in configs for each in git.settings(config)).get(key, "").lower()


def _as_stored(data: bytes) -> tuple[bytes, bytes]:
    """What git may store for a file, as its settings for line ends have it."""
    return data, data.replace(b"\r\n", b"\n")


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
