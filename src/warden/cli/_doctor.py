"""Tries each thing that a session needs of the machine. A failure reads as it would at a start."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from warden.base import folders
from warden.base.errors import WardenError
from warden.base.runtime_folder import Scratch
from warden.fuse import mount
from warden.sandbox import bubblewrap, diagnosis, installation
from warden.sandbox.description import Mount, Sandbox
from warden.sandbox.running import start
from warden.sandbox.system import is_system, system_program

# The view takes a watch for each folder that the program visits, and an instance for each session.
INOTIFY = {"watches": (65536, 524288), "instances": (128, 1024)}


class Finding(Struct):
    state: Literal["ok", "note", "fail"]
    subject: str
    text: str
    fix: str = ""


def findings() -> Iterator[Finding]:
    if sys.platform != "linux":
        yield _other_system(sys.platform)
        return
    yield _place()
    yield _trial("state", _state)
    yield (found := _trial("bubblewrap", _version))
    if found.state == "ok":
        yield (found := _trial("user namespaces", _empty_sandbox))
    if found.state == "ok":
        yield _overlay()
        yield _apparmor()
    yield _trial("/dev/fuse", _mount)
    if not mount.available():
        yield Finding("note", "/dev/fuse", "until then every run is staged, on a copy of the project")
    for kind, (enough, plenty) in INOTIFY.items():
        yield _inotify(kind, enough, plenty)


def _inotify(kind: str, enough: int, plenty: int) -> Finding:
    names = (f"fs.inotify.max_user_{kind}", f"user.max_inotify_{kind}")  # The second is a container's own.
    values = {name: value for name in names if (value := diagnosis.setting(name)) is not None}
    if not values:
        return Finding("note", "inotify", f"the limit on {kind} cannot be read")
    name = min(values, key=values.__getitem__)
    if values[name] >= enough:
        return Finding("ok", "inotify", f"{name} is {values[name]}")
    text = f"{name} is only {values[name]}, and folders that cannot be watched are slower"
    return Finding("note", "inotify", text, f"run: {diagnosis.set_command(name, plenty)}")


def _other_system(platform: str) -> Finding:
    if platform == "darwin" and os.path.exists("/usr/bin/sandbox-exec"):
        return Finding("note", "system", "macOS has no view, so every run is staged, on a copy")
    return Finding("fail", "system", f"there is no sandbox for {platform}")


def _place() -> Finding:
    if diagnosis.wsl_version() and re.match("/mnt/[a-z](/|$)", os.getcwd()):
        text = "WSL, on a Windows drive, where edits made in Windows are not announced"
        return Finding("note", "system", text, "keep the project in your Linux home")
    place = f"WSL {diagnosis.wsl_version()}" if diagnosis.wsl_version() else "Linux"
    container = ", in a container" if diagnosis.in_container() else ""
    return Finding("ok", "system", f"{place}, kernel {os.uname().release}{container}")


def _trial(subject: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, attempt())
    except WardenError as error:
        return Finding("fail", subject, error.message, error.hint)


def _state() -> str:
    try:
        return f"kept in {folders.tilde(folders.private(folders.state()))}"
    except OSError as error:
        raise WardenError(f"{error.filename}: {error.strerror}", folders.advice(error)) from None


def _version() -> str:
    program = system_program("bwrap")
    said = subprocess.run([program, "--version"], capture_output=True, text=True, env={}).stdout
    return f"{said.removeprefix('bubblewrap').strip()} at {program}"


def _empty_sandbox(*more: Mount) -> str:
    mounts = [Mount("read", path, path) for path in installation.own_code() if not is_system(path)]
    with open(os.devnull, "r+b", buffering=0) as nothing:
        streams = [nothing.fileno()] * 3
        with start(Sandbox([], "/", {}, [*mounts, *more], resident=True), *streams):
            return "a sandbox starts"


def _overlay() -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        found = _trial("overlays", lambda: _empty_sandbox(Mount("throwaway", folder, "/mnt")))
    if found.state == "ok":
        return Finding("ok", "overlays", "staged runs start at once")
    cause = found.text if bubblewrap.supports_overlay() else "they need bubblewrap 0.11"
    return Finding("note", "overlays", f"{cause}, so staged runs work on a copy of the project")


def _apparmor() -> Finding:
    if diagnosis.apparmor_restricts():
        return Finding("ok", "AppArmor", "it restricts user namespaces, and lets bubblewrap through")
    return Finding("ok", "AppArmor", "it does not restrict user namespaces")


def _mount() -> str:
    if fault := diagnosis.fuse_fault():
        raise fault
    with contextlib.closing(Scratch()) as scratch:
        os.close(mount.Mounting(scratch.mountpoint).device())
    return "the view can be mounted"
