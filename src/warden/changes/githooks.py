"""The hooks and settings that an install gave its own git folder, as changes to the real one."""

import contextlib
import os
import re
from collections.abc import Callable

from warden import git
from warden.base import files
from warden.changes.change import Change, Node, look
from warden.changes.store import TREE
from warden.changes.tree import Tree
from warden.history.staging import OWN_HOOK

_LARGEST = 1 << 20
_WARDENS = re.compile(rb"\n\[include\]\npath = warden(?:-ready|/0)/settings\n")


def read(own: str) -> dict[str, tuple[bytes, int]]:
    """Content and mode, by the name in the git folder."""
    found = {}
    with contextlib.suppress(OSError), Tree(own) as tree:
        for name in (
            "config",
            *(f"hooks/{hook}" for hook in (tree.names("hooks") if tree.look("hooks") else ())),
        ):
            with contextlib.suppress(OSError):
                if (node := tree.look(name)) and not name.endswith(".sample"):
                    found[name] = (
                        _WARDENS.sub(b"", files.read_beneath(own, name, _LARGEST)),
                        node.mode & 0o777,
                    )
    return found


def altered(
    real: str, own: str, first: bytes, shown: Callable[[str, bytes], bytes | None]
) -> dict[str, tuple[bytes, int]]:
    """`first` is the settings file that the program was given."""
    given = {name: shown(f"{real}/{name}", data) or b"" for name, (data, _) in read(real).items()}
    given["config"] = first
    return {
        name: (data, mode)
        for name, (data, mode) in read(own).items()
        if data != given.get(name)
        and not (name != "config" and (os.path.islink(f"{real}/{name}") or data.startswith(OWN_HOOK)))
    }


def stage(root: str, staged: str, found: dict[str, tuple[bytes, int]], started: float) -> list[Change]:
    """All but those that were also changed outside."""
    changes = []
    repository = git.at(root)
    if repository is None or repository.common != f"{root}/.git":
        return []
    if any(name != "config" for name in found) and not look(f"{root}/.git/hooks"):
        changes.append(Change(".git/hooks", None, Node("folder", 0o755)))
    for name, (data, mode) in found.items():
        path = f".git/{name}"
        before = look(f"{root}/{path}")
        if before and os.lstat(f"{root}/{path}").st_ctime > started:
            continue
        mode = before.mode if before and name == "config" else mode | 0o600
        with files.folder_beneath(staged, os.path.dirname(path), create=True) as folder:
            files.replace_at(folder, os.path.basename(path), data, mode)
            written = os.lstat(os.path.basename(path), dir_fd=folder).st_mtime_ns
        changes.append(Change(path, before, Node("file", mode, len(data), written, source=f"{TREE}/{path}")))
    return changes
