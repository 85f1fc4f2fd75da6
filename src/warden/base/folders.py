"""Where Warden keeps its own files. None of these folders is visible inside."""

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache

from warden.base.digests import blake2s
from warden.base.stored_names import real_path

SYSTEM_CONFIG = "/etc/warden"


_resolved = lru_cache(maxsize=32)(real_path)  # A start asks for these folders about eighty times.


def home() -> str:
    return _resolved(os.path.expanduser("~"))


def _xdg(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    folder = os.path.join(base if os.path.isabs(base) else f"{home()}/{default}", "warden")
    return _resolved(folder)


def config() -> str:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state() -> str:
    return _xdg("XDG_STATE_HOME", ".local/state")


def cache() -> str:
    return _xdg("XDG_CACHE_HOME", ".cache")


def data() -> str:
    return _xdg("XDG_DATA_HOME", ".local/share")


def project_state(project: str) -> str:
    """The folder for all that Warden keeps about one project."""
    digest = blake2s(os.fsencode(project), digest_size=8).hexdigest()
    return os.path.join(state(), "projects", f"{os.path.basename(project)[:40]}-{digest}")


def private(path: str) -> str:
    """Make the folder, and each missing parent, for the user alone."""
    if not os.path.isdir(path):
        private(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def advice(error: OSError) -> str:
    """The fix, if what failed was the making of the state folder."""
    if isinstance(error.filename, str) and within(state(), error.filename):
        return f"Warden keeps its files in {state()}: make that writable, or set XDG_STATE_HOME"
    return ""


def within(path: str, folder: str) -> bool:
    """Whether the normalised absolute `path` is `folder` or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@lru_cache(maxsize=512)
def _prefixes(trees: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(tree.rstrip("/") + "/" for tree in trees)


def under(path: str, trees: Sequence[str]) -> bool:
    """Whether `path` is within any of the folders."""
    return bool(trees) and (path + "/").startswith(_prefixes(tuple(trees)))


def tilde(path: str) -> str:
    """The path as people write it."""
    base = home()
    return "~" + path[len(base) :] if within(path, base) else path


def outermost(paths: Iterable[str]) -> list[str]:
    """Those of the paths that are not below another of them."""
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept


def guarded_around(path: str) -> list[str]:
    """The folders at and above `path` that have been a session's project, innermost first."""
    found = []
    while path != os.path.dirname(path):
        if os.path.isdir(project_state(path)):
            found.append(path)
        path = os.path.dirname(path)
    return found
