"""A session's own folder, with the view's mount point in it. It goes however Warden ends."""

import contextlib
import os
import stat

from warden.base import files, locks
from warden.base.errors import WardenError
from warden.base.programs import SYSTEM_FOLDERS, spawn

# Waits for the end of its input, which is also what a killed Warden leaves it. While the mount point
# cannot be removed something may still be mounted there, and then nothing is deleted.
_JANITOR = """read -r _
for note in "$1"/.warden-tmp-*; do [ -L "$note" ] && rm -f -- "$(readlink "$note")"; done
fusermount3 -quz -- "$1/view"
rmdir "$1/view" || ! ls "$1" | grep -qx view || exit
rm -rf -- "$1" || { chmod -R u+rwX "$1"; rm -rf -- "$1"; }"""


def parent() -> str:
    """The folder of all this user's sessions."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    base = runtime if os.path.isabs(runtime) and os.access(runtime, os.W_OK) else "/tmp"
    return os.path.join(os.path.realpath(base), f"warden-{os.getuid()}")


class Scratch:
    def __init__(self) -> None:
        above = parent()
        os.makedirs(above, 0o700, exist_ok=True)
        status = os.lstat(above)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise WardenError(
                f"{above} is not a private folder of yours", "remove it, or set XDG_RUNTIME_DIR"
            )
        self.folder = os.path.join(above, os.urandom(8).hex())
        self.mountpoint = os.path.join(self.folder, "view")
        turn = locks.acquire(above)  # So that no folder is seen between its making and its locking.
        try:
            _clear_abandoned(above)
            os.mkdir(self.folder, 0o700)
            os.mkdir(self.mountpoint, 0o700)
            self._in_use = locks.acquire(self.folder)
            theirs, self._alive = os.pipe()
            self._janitor = _janitor(self.folder, {0: theirs, 3: self._in_use})
        except BaseException:
            for folder in (self.mountpoint, self.folder):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
            raise
        finally:
            os.close(turn)
        os.close(theirs)
        files.janitors.append(self.folder)

    def close(self) -> None:
        files.janitors.remove(self.folder)
        os.close(self._alive)
        if os.WIFSIGNALED(os.waitpid(self._janitor, 0)[1]):
            os.waitpid(_janitor(self.folder, {}), 0)
        os.close(self._in_use)


def _janitor(folder: str, descriptors: dict[int, int]) -> int:
    command = ["/bin/sh", "-c", _JANITOR, "warden-janitor", folder]
    return spawn(command, {"PATH": ":".join(SYSTEM_FOLDERS)}, descriptors)


def _clear_abandoned(above: str) -> None:
    """The folders of sessions whose janitor was killed with them."""
    for name in os.listdir(above):
        with contextlib.suppress(OSError):
            if len(name) == 16 and not name.strip("0123456789abcdef"):
                os.close(locks.acquire(f"{above}/{name}", wait=False))
                os.waitpid(_janitor(f"{above}/{name}", {}), 0)
