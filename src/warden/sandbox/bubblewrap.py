"""Turns a description into a running bubblewrap, with the stub as its command."""

import contextlib
import os
from collections.abc import Callable, Iterator

from warden.base.errors import WardenError
from warden.sandbox import seccomp, stub
from warden.sandbox.description import Mount, Sandbox
from warden.sandbox.installation import interpreter
from warden.sandbox.system import system_mounts, system_program

MFD_CLOEXEC = 1
WALLS = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"),
    *("--unshare-cgroup-try", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--chdir", "/"),
)
# Imported, not run as a script, so that its compiled form is used.
STUB = "import sys; sys.path.append(sys.argv[1]); import stub; stub.main(*map(int, sys.argv[2:]))"


def supports_overlay() -> bool:
    """Whether bubblewrap is 0.11 or later, and not set-uid, which turns overlays off."""
    path = system_program("bwrap")
    with open(path, "rb") as file:  # Quicker than running it.
        return b"--tmp-overlay" in file.read() and not os.stat(path).st_mode & 0o4000


def memory_file(data: bytes) -> int:
    if (descriptor := stub.libc("memfd_create", b"warden", MFD_CLOEXEC)) < 0:
        raise WardenError("cannot make a file in memory", "too many files may be open: see `ulimit -n`")
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], written)
    return descriptor


def launch(sandbox: Sandbox, channel: int, errors: int, resident: bool, terminal: bool) -> int:
    """Start bubblewrap and return its process id. It dies when the calling thread ends."""
    program = system_program("bwrap")
    if any(mount.kind in ("overlay", "throwaway") for mount in sandbox.mounts) and not supports_overlay():
        raise WardenError("this bubblewrap cannot mount overlays", "install bubblewrap 0.11 or later")
    passed = [channel]
    with contextlib.ExitStack() as cleanup:

        def share(data: bytes) -> str:
            passed.append(memory_file(data))
            cleanup.callback(os.close, passed[-1])
            return str(passed[-1])

        options = [*WALLS, *["--as-pid-1"] * resident, "--seccomp", share(seccomp.program())]
        options += ["--proc", "/proc", "--dev", "/dev"]
        for mount in _in_order(sandbox.mounts):
            options += _options(mount, share)
        options += ["--remount-ro", "/"]
        # Inside, process 1 shows bubblewrap's own arguments and environment: both are kept bare.
        arguments = ["bwrap", "--args", share(os.fsencode("\0".join(options) + "\0"))]
        arguments += [interpreter(), "-ISBc", STUB, os.path.dirname(os.path.realpath(__file__))]
        arguments += [str(int(number)) for number in (channel, resident, terminal, *sandbox.ports)]
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_CLOSE, each) for each in _inherited()]
        actions += [(os.POSIX_SPAWN_DUP2, each, each) for each in passed]
        actions += [(os.POSIX_SPAWN_DUP2, errors, 2)]
        actions += [(os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_RDWR, 0) for each in (0, 1)]
        return os.posix_spawn(program, arguments, {}, file_actions=actions, setpgroup=0, setsigmask=())


def _in_order(mounts: list[Mount]) -> Iterator[Mount]:
    """Parents first. Nothing is created in a bound folder: what is really there shows instead."""
    by_target = {mount.target: mount for mount in (*system_mounts(), *mounts)}
    if "/" in by_target:
        raise WardenError("the whole file system cannot be shared", "name the folders that the program needs")
    for target in sorted(by_target, key=lambda target: target.count("/")):
        parent = os.path.dirname(target)
        while parent != "/" and parent not in by_target:
            parent = os.path.dirname(parent)
        fresh = parent == "/" or by_target[parent].kind == "tmpfs"
        if fresh or by_target[target].kind not in ("link", "file"):
            yield by_target[target]
        elif by_target[target].kind == "file" and by_target[target] in mounts:
            raise WardenError(f"Warden needs {target} for itself, so {parent} cannot be shared")


def _options(mount: Mount, share: Callable[[bytes], str]) -> list[str]:
    lower = [word for layer in (mount.source, *mount.layers) for word in ("--overlay-src", layer)]
    match mount.kind:
        case "read":
            return ["--ro-bind", mount.source, mount.target]
        case "write":
            return ["--bind", mount.source, mount.target]
        case "overlay":
            return [*lower, "--overlay", mount.upper, mount.work, mount.target]
        case "throwaway":
            return [*lower, "--tmp-overlay", mount.target]
        case "tmpfs":
            return ["--perms", "1777" if mount.target.endswith("/tmp") else "0700", "--tmpfs", mount.target]
        case "link":
            return ["--symlink", mount.source, mount.target]
        case "file":
            return ["--perms", f"{mount.mode:04o}", "--file", share(mount.data), mount.target]


def _inherited() -> list[int]:
    """The descriptors that Warden's own parent left open."""
    found = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return found
