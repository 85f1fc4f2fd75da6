"""A session's own folder, with the view's mount point in it. It goes however Warden ends."""

import os
import stat

from warden.errors import WardenError
from warden.programs import SYSTEM_FOLDERS, spawn

# Waits for the end of its input, which is also what a killed Warden leaves it. While the mount point
# cannot be removed something may still be mounted there, and then nothing is deleted.
_JANITOR = """read -r _
fusermount3 -quz -- "$1/view"
rmdir "$1/view" || exit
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
        os.mkdir(self.folder, 0o700)
        os.mkdir(self.mountpoint, 0o700)
        theirs, self._alive = os.pipe()
        command = ["/bin/sh", "-c", _JANITOR, "warden-janitor", self.folder]
        self._janitor = spawn(command, {"PATH": ":".join(SYSTEM_FOLDERS)}, {0: theirs})
        os.close(theirs)

    def close(self) -> None:
        os.close(self._alive)
        os.waitpid(self._janitor, 0)
