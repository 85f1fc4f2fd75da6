"""Running git so that it obeys nothing that the repository configures."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.programs import system_program
from warden.base.small_files import read_or_empty
from warden.git.repository import Repository, settings

if TYPE_CHECKING:
    from subprocess import Popen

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
    """Git failed, or a repository is in a state that Warden cannot work with."""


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
        _fill_common_folder(blank, repository)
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


def _fill_common_folder(blank: str, repository: Repository) -> None:
    lines = ["[core]", "repositoryformatversion = 1", "commitGraph = false"]
    for key, value in dict(settings(f"{repository.common}/config")).items():
        if value.lower() in _LAYOUT.get(key, ()):
            lines.append("[{}] {} = {}".format(*key.split("."), value.lower()))
    os.mkdir(f"{blank}/refs")
    os.mkdir(f"{blank}/info")
    copied = {name: read_or_empty(f"{repository.common}/{name}") for name in ("shallow", "info/exclude")}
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
