"""Starting the system's own programs. PATH plays no part, since a guarded program may have shaped it."""

import _thread
import os
import sys

from warden.base.errors import WardenError

SYSTEM_FOLDERS = (
    "/run/wrappers/bin",
    "/usr/bin",
    "/bin",
    "/usr/local/bin",
    "/run/current-system/sw/bin",
    "/opt/homebrew/bin",
)


def system_program(name: str) -> str | None:
    paths = (f"{folder}/{name}" for folder in SYSTEM_FOLDERS)
    return next((path for path in paths if os.access(path, os.X_OK)), None)


def spawn(command: list[str], env: dict[str, str], descriptors: dict[int, int]) -> int:
    """Start a process out of the terminal's reach. `descriptors` maps its numbers to ours."""
    import fcntl

    # Copies above every target, so that placing one descriptor cannot overwrite the next.
    copies = {theirs: fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, 10) for theirs, ours in descriptors.items()}
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in copies.items()
    ]
    actions += [(os.POSIX_SPAWN_OPEN, n, os.devnull, os.O_RDWR, 0) for n in (0, 1, 2) if n not in copies]
    try:
        return os.posix_spawn(command[0], command, env, file_actions=actions, setpgroup=0)
    finally:
        for copy in copies.values():
            os.close(copy)


def spawn_module(module: str, descriptors: dict[int, int], *arguments: str) -> int:
    """`spawn` for the `main` of one of Warden's own modules."""
    packages = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    code = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main(*sys.argv[2:])"
    return spawn([sys.executable, "-ISc", code, packages, *arguments], {}, descriptors)


def close_elsewhere(descriptor: int) -> None:
    """For a file whose last close is slow: leave that one to a process for which nobody waits."""
    theirs, ours = os.pipe()
    try:
        process = spawn(["/bin/sh", "-c", "read -r _"], {}, {0: theirs, 3: descriptor})
        _thread.start_new_thread(os.waitpid, (process, 0))
    finally:
        for each in (descriptor, theirs, ours):
            os.close(each)


def require_platform() -> None:
    if os.name != "posix":
        raise WardenError("the sandbox needs Linux or macOS", "on Windows, run Warden in WSL2: wsl --install")
