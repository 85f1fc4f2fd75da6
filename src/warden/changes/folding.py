"""Which changes are generated output, and so get one line for each folder in a review."""

import os

from warden import git
from warden.base.errors import WardenError
from warden.changes.change import Change, parents, vendored
from warden.git import ignores
from warden.git.paths import git_folder_of

_CODE = (
    ".js .mjs .cjs .jsx .ts .tsx .node .wasm .py .pyc .pth .so .dylib .dll .sh .bash .rb .php .pl .lua .jar "
    ".class .go .rs .c .h .cc .cpp .mk"
)


def is_code(change: Change) -> bool:
    if change.after is None or change.after.kind == "folder":
        return False
    runs = change.after.kind == "link" or bool(change.after.mode & 0o111)
    return runs or change.path.endswith((*_CODE.split(), "/package.json"))


def folds(root: str, changes: list[Change]) -> dict[str, str]:
    """The folder that each foldable path goes under.

    The real project's ignore rules decide, so a program cannot hide its work by editing `.gitignore`.
    """
    folders = {c.path if c.folder else c.path.rpartition("/")[0] for c in changes}
    candidates = {parent for folder in folders - {""} for parent in parents(folder + "/")}
    asked = sorted(c for c in candidates if git_folder_of(c) is None)
    ignored = _ignored(root, asked)
    tops = ignored | {c for c in candidates if vendored(c + "/") or git_folder_of(c)}
    top_of = {f: next((p for p in parents(f + "/") if p in tops), "") for f in folders}
    found = {c.path: top_of[c.path if c.folder else c.path.rpartition("/")[0]] for c in changes}
    tracked = _tracked(root) if asked and any(found.values()) else set()
    return {path: top for path, top in found.items() if top and tracked is not None and path not in tracked}


def _ignored(root: str, folders: list[str]) -> set[str]:
    repository = git.find(root)
    if repository is None or not folders:
        return set()
    prefix = (root + "/")[len(repository.top) + 1 :]
    # Git gives up on a path beyond a symlink.
    real = [folder for folder in folders if os.path.realpath(f"{root}/{folder}") == f"{root}/{folder}"]
    try:
        ignored = ignores.ignored(repository, (f"{prefix}{folder}/" for folder in real))
    except WardenError:
        return set()
    return {name[len(prefix) : -1] for name in ignored}


def _tracked(root: str) -> set[str] | None:
    """None if git cannot say. All is then shown."""
    repository = git.find(root)
    if repository is None:
        return set()
    prefix = (root + "/")[len(repository.top) + 1 :]
    try:
        tracked = git.run(repository, "ls-files", "-z")
    except WardenError:
        return None
    return {name[len(prefix) :] for name in os.fsdecode(tracked).split("\0") if name.startswith(prefix)}
