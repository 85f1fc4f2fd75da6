"""A scratch user with a real source tree as its project, and the ways to run a command beside it."""

import contextlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import measure
from tests.user import TOOLS, User

WARDEN = str(TOOLS / "wheel" / "bin" / "warden")
PYTHON = str(TOOLS / "wheel" / "bin" / "python")
DOTENV = "PORT=3000\nAPI_TOKEN=tok-9fQ2xLw7Zr4Vb8Nc1Md6\n"
SRT = str(TOOLS / "srt" / "node_modules" / ".bin" / "srt")


def user_with(tree: str | None) -> User:
    """`tree` names a folder of .tools, which becomes the project, committed."""
    user = User(Path(tempfile.mkdtemp(dir="/mnt")))
    if tree is None:
        user.write(".env", DOTENV)
        user.write(".git/info/exclude", ".env\n")
        return user
    if (TOOLS / tree / ".git").exists():  # It is large, so each benchmark takes it over from the last.
        shutil.rmtree(user.project / ".git")
        if earlier := next(Path("/mnt").glob(f"*/holds-{tree}"), None):
            (earlier.parent / "home" / "project").rename(user.project)
            earlier.rename(user.root / earlier.name)
            return user
        (user.root / f"holds-{tree}").touch()
    subprocess.run(["cp", "-a", f"{TOOLS / tree}/.", user.project], check=True)
    user.write(".env", DOTENV)
    user.write(".git/info/exclude", ".env\nnode_modules\n")
    if not (TOOLS / tree / ".git").exists():
        user.git("-c", "gc.auto=0", "add", "-A", timeout=600)
        user.git("-c", "gc.auto=0", "commit", "-qm", "Start", timeout=600)
        user.git("gc", "-q", timeout=600)
    # Git reads again each file that is as new as its index, until the index is newer.
    user.outside("sleep 1; touch .git/index; git status; sync", timeout=600)
    return user


def timed(
    user: User, command: list[str], expect: str | None = None, env: dict[str, str] | None = None
) -> float:
    options = {"cwd": user.project, "env": user.env | (env or {}), "start_new_session": True}
    return measure.timed(command, expect, **options)


def srt(user: User, hosts: tuple[str, ...] = ()) -> list[str]:
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings = {"network": {"allowedDomains": hosts, "deniedDomains": []}, "filesystem": files}
    return [SRT, "--settings", str(user.write("~/srt.json", json.dumps(settings))), "--"]


@contextlib.contextmanager
def bindfs(user: User) -> Iterator[Path]:
    """The project through bindfs, freshly mounted with default options."""
    mountpoint = user.home / "bound"
    mountpoint.mkdir(exist_ok=True)
    subprocess.run(["bindfs", "--no-allow-other", user.project, mountpoint], check=True, timeout=30)
    try:
        yield mountpoint
    finally:
        subprocess.run(["fusermount3", "-uz", mountpoint], check=True, timeout=30)
