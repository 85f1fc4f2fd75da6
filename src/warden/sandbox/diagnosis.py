"""Why a sandbox cannot start on this machine, and the command that mends it."""

import os
import stat

from warden.base.errors import WardenError
from warden.sandbox.system import install_command, system_program

APPARMOR_PROFILE = "/etc/apparmor.d/warden-bwrap"
CONTAINER_FLAGS = (
    "--device /dev/fuse --cap-add SYS_ADMIN --security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined"
)
SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


def setting(name: str) -> int | None:
    try:
        with open(f"/proc/sys/{name.replace('.', '/')}") as file:
            return int(file.read())
    except OSError:
        return None


def set_command(name: str, value: int) -> str:
    return f"echo {name}={value} | sudo tee -a /etc/sysctl.d/60-warden.conf && sudo sysctl --system"


def in_container() -> bool:
    marks = ("/.dockerenv", "/run/.containerenv")
    return any(map(os.path.exists, marks)) or "KUBERNETES_SERVICE_HOST" in os.environ


def wsl_version() -> int:
    release = os.uname().release
    return 1 if release.endswith("-Microsoft") else 2 if "microsoft" in release.lower() else 0


def apparmor_restricts() -> bool:
    return setting("kernel.apparmor_restrict_unprivileged_userns") == 1


def apparmor_command() -> str:
    rule = f"profile warden-bwrap {system_program('bwrap')} flags=(unconfined) {{ userns, }}"
    write = f"echo 'abi <abi/4.0>, {rule}' | sudo tee {APPARMOR_PROFILE}"
    return f"{write} && sudo apparmor_parser -r {APPARMOR_PROFILE}"


def namespace_fault() -> WardenError | None:
    """The likely reason why bubblewrap was refused its namespaces."""
    if wsl_version() == 1:
        return WardenError("WSL 1 has no namespaces", "in PowerShell: wsl --set-version DISTRIBUTION 2")
    for name, value in SWITCHES.items():
        if setting(name) == 0:
            return WardenError(f"user namespaces are off ({name} is 0)", f"run: {set_command(name, value)}")
    if in_container():
        return WardenError("this container forbids namespaces", f"start it with: {CONTAINER_FLAGS}")
    if apparmor_restricts():
        cause = "AppArmor keeps bubblewrap from using user namespaces"
        return WardenError(cause, f"to allow it, once: {apparmor_command()}")
    return None


def fuse_fault() -> WardenError | None:
    if not os.path.exists("/dev/fuse"):
        fix = f"start the container with: {CONTAINER_FLAGS}" if in_container() else "run: sudo modprobe fuse"
        return WardenError("/dev/fuse is missing", fix)
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return WardenError("you may not open /dev/fuse", "run: sudo chmod 666 /dev/fuse")
    try:
        system_program("fusermount3")
    except WardenError as missing:
        return missing
    return None


def _own_status() -> dict[str, str]:
    with open("/proc/self/status", errors="replace") as file:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in file)}


def _set_uid_fault() -> WardenError | None:
    """Why fusermount3 does not get the rights of root, which it needs in order to mount."""
    if os.geteuid() == 0:
        return None
    program, status = system_program("fusermount3"), _own_status()
    if not os.stat(program).st_mode & stat.S_ISUID:
        return WardenError("fusermount3 is not set-uid", f"run: sudo chmod u+s {program}")
    lost = "fusermount3 loses its set-uid privilege"
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        return WardenError(f"{lost} on a nosuid mount", f"mount the file system of {program} without nosuid")
    if status.get("NoNewPrivs") == "1":
        hint = "start Warden without it: see NoNewPrivileges in systemd, or no-new-privileges in a container"
        return WardenError(f"{lost} under no_new_privs", hint)
    if status.get("TracerPid", "0") != "0":
        return WardenError(f"{lost} when traced", "run Warden without the tracer, or: sudo strace -u $USER")
    return None


def _mount_fault(said: str) -> WardenError | None:
    fault = fuse_fault()
    if fault or not any(sign in said for sign in ("Operation not permitted", "Permission denied")):
        return fault
    fault = _set_uid_fault()
    if not fault and in_container():
        return WardenError("this container forbids FUSE mounts", f"start it with: {CONTAINER_FLAGS}")
    return fault


def explain(complaint: str) -> WardenError:
    """Turn what bubblewrap or fusermount3 printed into a cause and a fix."""
    said = complaint.strip().splitlines()[-1] if complaint.strip() else "it ended without a word"
    fault = None
    if "fusermount" in said or "/dev/fuse" in said:
        fault = _mount_fault(said)
    elif "Unknown option" in said:
        fault = WardenError("bubblewrap is too old", f"to update it: {install_command('bwrap')}")
    elif "cannot listen on port" in said:
        fault = WardenError(said, "ports below 1024 cannot be bridged: move the service to a higher one")
    elif any(sign in said for sign in ("namespace", "uid map", "RTM_NEW", "mount proc", "make / slave")):
        fault = namespace_fault()
    if fault:
        cause = fault.message if fault.message == said else f"{fault.message} ({said})"
        return WardenError(f"cannot start the sandbox: {cause}", fault.hint)
    return WardenError(f"cannot start the sandbox: {said}", "to check this machine: warden doctor")
