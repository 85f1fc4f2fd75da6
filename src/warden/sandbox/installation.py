"""Finds what a program needs in order to run, wherever it is installed. Warden itself is one such program."""

import os
import stat
import sys
from collections.abc import Callable, Iterator

import msgspec

from warden.base import folders
from warden.sandbox.description import RUN, Mount

PARTS = ("bin", "sbin", "lib", "lib64", "libexec", "include")  # Of a prefix. Its settings are in `etc`.
FILES = ("pyvenv.cfg", "ssl/openssl.cnf")  # Its programs fail without these. Conda keeps the second there.
MOST_LINKS = 40

Shaped = Callable[[str], bool]  # Whether a sandboxed program can have written this path.


def interpreter() -> str:
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _import_roots() -> list[str]:
    """Warden's package, and the folder that holds its libraries."""
    package = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    return [package, os.path.dirname(os.path.dirname(os.path.realpath(msgspec.__file__)))]


def own_code() -> list[str]:
    environment = [os.path.realpath(sys.prefix)] if sys.prefix != sys.base_prefix else []
    return [*_import_roots(), *environment, *prefix_parts(os.path.realpath(sys.base_prefix)), interpreter()]


def own_command(name: str = "warden", statement: str = "import warden.__main__", first: str = "") -> Mount:
    """`warden` inside. It ignores PYTHONPATH and the current folder, which the program controls."""
    package, libraries = _import_roots()
    code = f"import sys; sys.path += {[os.path.dirname(package), libraries]!a}; {statement}"
    words = " ".join("'" + word.replace("'", "'\\''") + "'" for word in (interpreter(), "-ISBc", code))
    script = os.fsencode(f'#!/bin/sh\nexec {words} {first}"$@"\n')
    return Mount("file", "", f"{RUN}/bin/{name}", data=script, mode=0o555)


def trail(path: str, shaped: Shaped) -> tuple[list[str], str] | None:
    """The links on the way to `path`, and where it really is.

    None if it is missing, or if the way leads through a place where a link could have been planted.
    """
    links: list[str] = []
    real, ahead = "", path.split("/")[::-1]
    while ahead:
        name = ahead.pop()
        if name == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            step = f"{real}/{name}"
            try:
                is_link = stat.S_ISLNK(os.lstat(step).st_mode)
            except OSError:
                return None
            if shaped(step) or len(links) > MOST_LINKS:
                return None
            if is_link:
                links.append(step)
                target = os.readlink(step)
                ahead += target.split("/")[::-1]
                step = "" if target.startswith("/") else real
            real = step
    return links, real or "/"


def prefix_parts(prefix: str) -> list[str]:
    # In the home or ~/.local, `share` is every application's data.
    personal = prefix == folders.home() or prefix.endswith("/.local")
    paths = (f"{prefix}/{part}" for part in (*PARTS, *([] if personal else ["share"])))
    parts = [path for path in paths if os.path.isdir(path) and _stays_beside(path)]
    files = (f"{prefix}/{name}" for name in FILES)
    return parts + [path for path in files if os.path.isfile(path) and _stays_beside(path)]


def _stays_beside(path: str) -> bool:
    """`lib64` is often a link to `lib`. Any other link might lead to the user's secrets."""
    return not os.path.islink(path) or os.readlink(path) == "lib"


def installation(folder: str) -> list[str]:
    """The folders that belong with the programs in `folder`."""
    before, found, _ = f"{folder}/".partition("/node_modules/")
    if found:  # A package's native binary lives in a sibling package.
        return [f"{before}/node_modules"]
    prefix, name = os.path.split(folder)
    if name in ("bin", "sbin") and prefix != "/":
        return prefix_parts(prefix)
    return []


def holds_packages(folder: str) -> bool:
    return folder.endswith("/node_modules") or os.path.isfile(f"{os.path.dirname(folder)}/pyvenv.cfg")


def which(name: str, search: str, cwd: str) -> str | None:
    paths = (os.path.join(cwd, folder, name) for folder in ([""] if "/" in name else search.split(":")))
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def needs(name: str, search: str, cwd: str, shaped: Shaped, depth: int = 0) -> Iterator[str]:
    """Paths to show so that the command `name` runs: its file, its installation, and its interpreter's."""
    path = which(name, search, cwd)
    found = trail(path, shaped) if path else None
    if not path or not found:
        return
    links, real = found
    yield from installation(os.path.dirname(real))
    for link in links:  # A virtual environment's python is a link.
        if os.path.isfile(f"{(prefix := os.path.dirname(os.path.dirname(link)))}/pyvenv.cfg"):
            yield from prefix_parts(prefix)
    yield path
    if depth < 2 and (runner := _runner(real)):
        yield from needs(runner, search, cwd, shaped, depth + 1)


def _runner(script: str) -> str | None:
    try:
        with open(script, "rb") as file:
            line = file.readline(512)
    except PermissionError:
        return None
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") and b"\0" not in line else []
    if words and os.path.basename(words[0]) == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[0] if words else None
