"""Finding a repository and reading its settings, without running git."""

import contextlib
import os

from msgspec import Struct

from warden.base import folders
from warden.base.small_files import read_or_empty
from warden.base.stored_names import real_path
from warden.git.config import Setting, parse

_MOST_CONFIG_FILES = 64


class Repository(Struct, frozen=True):
    top: str  # The work tree.
    folder: str  # Holds HEAD and the index.
    common: str  # Holds objects, refs and config. Differs from `folder` in a linked worktree.
    main: str  # The top of the main checkout.

    @property
    def folders(self) -> tuple[str, ...]:
        return (self.common,) if self.folder == self.common else (self.folder, self.common)


def top_level(start: str) -> str | None:
    """The nearest folder, from `start` upwards, that has a git folder or a file that names one."""
    folder = real_path(start)
    while not (os.path.isfile(f"{folder}/.git/HEAD") or os.path.isfile(f"{folder}/.git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def find(start: str) -> Repository | None:
    top = top_level(start)
    return at(top) if top else None


def at(top: str) -> Repository | None:
    """The repository checked out at `top`.

    Anyone can ship a `.git` file, so a git folder outside `top` counts only if it points back.
    """
    entry = os.path.join(top, ".git")
    folder = real_path(entry) if os.path.isdir(entry) else _pointer(entry, "gitdir: ")
    if not folder or not os.path.isfile(f"{folder}/HEAD"):
        return None
    if os.path.lexists(f"{folder}/commondir"):
        common = _pointer(f"{folder}/commondir")
        if os.path.dirname(folder) != f"{common}/worktrees" or _pointer(f"{folder}/gitdir") != entry:
            return None
        main = os.path.dirname(common) if os.path.basename(common) == ".git" else common
        return Repository(top, folder, common, main)
    if not folders.within(folder, top):
        work_tree = dict(settings(f"{folder}/config")).get("core.worktree")  # A submodule's way back.
        if not work_tree or real_path(os.path.join(folder, work_tree)) != top:
            return None
    return Repository(top, folder, folder, top)


def repository_of(folder: str) -> Repository:
    """The repository whose git folder this is. With no work tree that points to it, it is its own top."""
    back = os.path.dirname(os.fsdecode(read_or_empty(f"{folder}/gitdir", 8192)).strip())
    configured = dict(settings(f"{folder}/config")).get("core.worktree", "")
    for top in filter(None, ("..", back.replace("\0", ""), configured)):
        repository = at(real_path(os.path.join(folder, top)))
        if repository and repository.folder == folder:
            return repository
    return Repository(folder, folder, folder, folder)


def _pointer(path: str, prefix: str = "") -> str:
    text = os.fsdecode(read_or_empty(path, 8192)).rstrip("\r\n")
    if not text or not text.startswith(prefix) or "\0" in text:
        return ""
    return real_path(os.path.join(os.path.dirname(path), text.removeprefix(prefix)))


def settings(path: str) -> list[Setting]:
    """What one configuration file says. Nothing, if git could not read it either."""
    try:
        return parse(read_or_empty(real_path(path)))
    except ValueError:
        return []


def worktrees(repository: Repository) -> dict[str, str]:
    """Git's record of each linked worktree, and any folder that it names. A program can write these."""
    found = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(f"{repository.common}/worktrees"):
            record = f"{repository.common}/worktrees/{name}"
            back = os.fsdecode(read_or_empty(f"{record}/gitdir", 8192)).strip().replace("\0", "")
            found[record] = back and os.path.dirname(os.path.normpath(os.path.join(record, back)))
    return found


def steering_paths(repository: Repository) -> tuple[str, ...]:
    """Hook folders and included settings: they decide what git runs, and may lie in the work tree."""
    user = os.path.join(os.path.dirname(folders.config()), "git/config")
    configs = [f"{repository.common}/config", f"{repository.folder}/config.worktree"]
    own = [f"{folders.home()}/.gitconfig", user]  # The project may be the user's dotfiles.
    configs += [*own, "/etc/gitconfig"]
    found = [f"{repository.common}/hooks", *own]
    for config in configs:
        for key, value in settings(config):
            if key == "core.hookspath" and value:
                found.append(os.path.join(repository.top, os.path.expanduser(value)))
            elif key == "include.path" or (key.startswith("includeif.") and key.endswith(".path")):
                found.append(os.path.join(os.path.dirname(config), os.path.expanduser(value)))
                if len(configs) < _MOST_CONFIG_FILES:
                    configs.append(found[-1])
    with contextlib.suppress(OSError):  # A hook is often a link to a script in the work tree.
        found += [entry.path for entry in os.scandir(found[0]) if entry.is_symlink()]
    paths = {resolve(path) for path in found for resolve in (os.path.normpath, real_path)}
    return tuple(sorted(path for path in paths if not folders.within(path, repository.common)))
