"""The work so far, as a diff for an agent that remembers nothing of it."""

import difflib
from collections.abc import Callable
from hashlib import blake2b

from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.contract.commit import ignored
from warden.contract.tree import Folders

LARGEST_SHOWN = 256 << 10
MOST_KEPT = 128 << 20
MOST_COMPARED = 50
MOST_LINES = 8000  # Comparing takes their square, at worst.


class Snapshot:
    """Each file's bytes. Past the limits, its size and time stand in for them."""

    def __init__(self, tree: Folders, workdir: str) -> None:
        self.files: dict[str, bytes | tuple[int, int]] = {}
        paths = [path for path in tree.walk() if tree.kind(path) in ("file", "link")]
        room, output = MOST_KEPT, ignored(workdir, paths)
        self.output = set(output)
        for path in sorted(paths):
            try:
                status = tree.status(path)
                if path in output or status.st_size > min(LARGEST_SHOWN, room):
                    self.files[path] = (status.st_size, status.st_mtime_ns)
                else:
                    self.files[path] = tree.content(path)
                    room -= status.st_size
            except (OSError, WardenError):
                continue

    def digest(self) -> bytes:
        state = blake2b()
        for item in self.files.items():
            if item[0] not in self.output:
                state.update(repr(item).encode())
        return state.digest()


def diff(before: Snapshot, after: Snapshot, mask: Callable[[str, bytes], bytes]) -> str:
    paths = sorted((before.files.keys() | after.files.keys()) - before.output - after.output)
    changed = [path for path in paths if before.files.get(path) != after.files.get(path)]
    parts = []
    for number, path in enumerate(changed):
        old, new = before.files.get(path), after.files.get(path)
        verb = "added" if old is None else "deleted" if new is None else "edited"
        try:
            hunks = (
                _hunks(*(_lines(path, data, mask) for data in (old, new))) if number < MOST_COMPARED else []
            )
        except WardenError:
            hunks = []
        parts += [f"=== {printable(path)} ({verb})", *(printable(line, keep="\t") for line in hunks)]
    return "\n".join(parts)


def _lines(path: str, data: bytes | tuple[int, int] | None, mask: Callable[[str, bytes], bytes]) -> list[str]:
    if data is None:
        return []
    if isinstance(data, tuple) or b"\0" in data:
        raise WardenError("not shown")
    return mask(path, data).decode(errors="replace").splitlines()


def _hunks(old: list[str], new: list[str]) -> list[str]:
    if len(old) * len(new) > MOST_LINES**2:
        return []
    return list(difflib.unified_diff(old, new, lineterm=""))[2:]
