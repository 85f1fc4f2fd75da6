"""The parts of the system that every sandbox sees. It is an allow-list, so the host's sockets are absent."""

import os
import stat

from warden.base import folders, programs
from warden.base.errors import WardenError
from warden.sandbox.description import Mount
from warden.sandbox.stub import TEMPORARY

FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store")
PACKAGES = {"bwrap": "bubblewrap", "fusermount3": "fuse3"}
INSTALLERS = {"apt-get": "install", "dnf": "install", "zypper": "install", "pacman": "-S", "apk": "add"}

# Nothing here holds a credential. Settings that may (gitconfig, npmrc) come through the view.
# `profile` is left out: it resets PATH, and the user's start-up files that would restore it are absent.
ETC = (
    *("alternatives", "bash.bashrc", "ca-certificates", "crypto-policies", "debian_version", "fonts"),
    *("gai.conf", "group", "inputrc", "ld.so.cache", "locale.alias", "localtime", "manpath.config"),
    *("mime.types", "os-release", "pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs", "pki/tls/openssl.cnf"),
    *("protocols", "services", "shells", "ssl/ca-bundle.pem", "ssl/cert.pem", "ssl/certs"),
    *("ssl/openssl.cnf", "terminfo", "timezone"),
)
ETC_PREFIXES = ("java", "ld-musl", "python3.", "php", "perl", "texmf", "chromium")  # Runtimes link to these.


def install_command(name: str) -> str:
    installer = next((each for each in INSTALLERS if os.path.exists(f"/usr/bin/{each}")), "apt-get")
    return f"sudo {installer} {INSTALLERS[installer]} {PACKAGES.get(name, name)}"


def system_program(name: str) -> str:
    if path := programs.system_program(name):
        return path
    raise WardenError(f"{name} is not installed", f"to install it: {install_command(name)}")


def is_system(path: str) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in FOLDERS))


def system_mounts() -> list[Mount]:
    mounts = [Mount("tmpfs", "", path) for path in (*TEMPORARY, runtime_folder())]
    for folder in FOLDERS:
        if os.path.islink(folder):
            mounts.append(Mount("link", os.readlink(folder), folder))
        elif os.path.isdir(folder):
            mounts.append(Mount("read", folder, folder))
    if os.geteuid() == 0:  # The kernel's settings check only the user id, and some name programs to run.
        mounts.append(Mount("read", "/proc/sys", "/proc/sys"))
    names = [*ETC, *(name for name in os.listdir("/etc") if name.startswith(ETC_PREFIXES))]
    mounts += filter(None, (_from_etc(f"/etc/{name}") for name in names))
    return [*mounts, *_identity(), Mount("link", "/proc/self/mounts", "/etc/mtab")]


def runtime_folder() -> str:
    return f"/run/user/{os.getuid()}"


def _from_etc(path: str) -> Mount | None:
    """A file is copied, since each mount costs start-up time."""
    try:
        if os.path.islink(path) and is_system(real := os.path.realpath(path)):
            return Mount("link", real, path)  # The time zone's name is read from its link.
        if stat.S_ISDIR(os.stat(path).st_mode):
            return Mount("read", path, path)
        with open(path, "rb") as file:
            return Mount("file", "", path, data=file.read())
    except (FileNotFoundError, PermissionError):
        return None


def _identity() -> list[Mount]:
    """Written afresh: the user may come from a directory service, and only local names resolve inside."""
    import pwd

    try:
        user = pwd.getpwuid(os.getuid())
        name, shell = user.pw_name, user.pw_shell
    except KeyError:
        name, shell = "user", "/bin/sh"
    own = f"{name}:x:{os.getuid()}:{os.getgid()}::{folders.home()}:{shell}"
    files = {
        "passwd": f"{own}\nnobody:x:65534:65534::/:/bin/false\n",
        "hosts": f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }
    return [Mount("file", "", f"/etc/{name}", data=os.fsencode(text)) for name, text in files.items()]
