"""Finding a repository without running git, and running git without obeying the repository."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.base.programs import system_program
from warden.git.config import Setting, parse

if TYPE_CHECKING:
    from subprocess import Popen

LARGEST_CONFIG = 4 << 20
_MOST_CONFIG_FILES = 64
_COMPARISONS = ("status", "diff", "diff-files", "diff-index")
# The settings that say how the data is laid out, with the values that are copied. None names a program.
_LAYOUT = {
    "extensions.objectformat": ("sha256",),
    "extensions.refstorage": ("reftable",),
    "core.filemode": ("false",),
    "core.symlinks": ("false",),
    "core.ignorecase": ("true",),
    "core.autocrlf": ("true", "input"),
}


class GitError(WardenError):
    pass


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
    folder = os.path.realpath(start)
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
    folder = os.path.realpath(entry) if os.path.isdir(entry) else _pointer(entry, "gitdir: ")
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
        if not work_tree or os.path.realpath(os.path.join(folder, work_tree)) != top:
            return None
    return Repository(top, folder, folder, top)


def read(path: str, limit: int = LARGEST_CONFIG) -> bytes:
    """A small file of git's. Empty if it is missing, a link, a special file or too large."""
    try:
        return files.read_beneath(*os.path.split(path), limit)
    except OSError:
        return b""


def _pointer(path: str, prefix: str = "") -> str:
    text = os.fsdecode(read(path, 8192)).rstrip("\r\n")
    if not text or not text.startswith(prefix) or "\0" in text:
        return ""
    return os.path.realpath(os.path.join(os.path.dirname(path), text.removeprefix(prefix)))


def settings(path: str) -> list[Setting]:
    """What one configuration file says. Nothing, if git could not read it either."""
    try:
        return parse(read(os.path.realpath(path)))
    except ValueError:
        return []


def worktrees(repository: Repository) -> dict[str, str]:
    """Git's record of each linked worktree, and any folder that it names. A program can write these."""
    found = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(f"{repository.common}/worktrees"):
            record = f"{repository.common}/worktrees/{name}"
            back = os.fsdecode(read(f"{record}/gitdir", 8192)).strip().replace("\0", "")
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
    paths = {resolve(path) for path in found for resolve in (os.path.normpath, os.path.realpath)}
    return tuple(sorted(path for path in paths if not folders.within(path, repository.common)))


def program() -> str:
    """Git from a system folder: PATH may hold folders of the project, such as a virtual environment."""
    if path := system_program("git"):
        return path
    raise GitError("git is not installed in a system folder", "install it: sudo apt install git")


@contextlib.contextmanager
def start(
    repository: Repository, *arguments: str, env: Mapping[str, str] | None = None, **options: Any
) -> Iterator["Popen[bytes]"]:
    """A running git that obeys nothing the repository configures. `options` go to Popen.

    Overriding settings one by one cannot be complete, since filters and drivers have free names.
    Git looks for settings, hooks and attributes in GIT_COMMON_DIR, yet for refs in GIT_DIR, so it
    gets a common folder of our own. With nothing on its PATH it cannot start a submodule's git.
    """
    import subprocess
    import tempfile

    if arguments[0] in _COMPARISONS:
        arguments = (arguments[0], "--ignore-submodules=dirty", *arguments[1:])
    with tempfile.TemporaryDirectory(dir=folders.private(f"{folders.cache()}/git")) as blank:
        _furnish(blank, repository)
        environment = {
            "HOME": folders.home(),
            "LC_ALL": "C",
            "PATH": blank,
            "GIT_EXEC_PATH": blank,
            "GIT_COMMON_DIR": blank,
            "GIT_DIR": repository.folder,
            "GIT_WORK_TREE": repository.top,
            "GIT_OBJECT_DIRECTORY": f"{repository.common}/objects",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_COMMITTER_NAME": "Warden",
            "GIT_COMMITTER_EMAIL": "warden@localhost",
            **(env or {}),
        }
        command = [program(), "--no-pager", *arguments]
        # A session of its own: Ctrl-C, meant for the guarded program, must not end this one half way.
        with subprocess.Popen(
            command, cwd=repository.top, env=environment, start_new_session=True, **options
        ) as process:
            try:
                yield process
            except BaseException:
                process.terminate()
                raise


def _furnish(blank: str, repository: Repository) -> None:
    lines = ["[core]", "repositoryformatversion = 1", "commitGraph = false"]
    for key, value in dict(settings(f"{repository.common}/config")).items():
        if value.lower() in _LAYOUT.get(key, ()):
            lines.append("[{}] {} = {}".format(*key.split("."), value.lower()))
    os.mkdir(f"{blank}/refs")
    os.mkdir(f"{blank}/info")
    copied = {name: read(f"{repository.common}/{name}") for name in ("shallow", "info/exclude")}
    for name, data in {"config": "\n".join(lines).encode(), **copied}.items():
        if data:
            with open(f"{blank}/{name}", "wb") as file:
                file.write(data)


def run(
    repository: Repository,
    *arguments: str,
    input: bytes = b"",
    ok: tuple[int, ...] = (0,),
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> bytes:
    """What git prints. GitError if its exit code is not among `ok`."""
    from subprocess import PIPE, TimeoutExpired

    try:
        with start(repository, *arguments, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
            output, complaint = process.communicate(input, timeout)
    except TimeoutExpired:
        raise GitError(f"git {arguments[0]} did not end within {timeout:.0f} s in {repository.top}") from None
    if process.returncode not in ok:
        cause = complaint.decode(errors="replace").strip().partition("\n")[0]
        raise GitError(f"git {arguments[0]} failed in {repository.top}: {cause}")
    return output
