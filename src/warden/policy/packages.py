"""The package gate: which commands it holds, and what they may read unasked."""

import json
import os
from collections.abc import Iterator

from warden import files, profiles
from warden.folders import within
from warden.policy.globs import escape
from warden.profiles import Profile

# Sub-commands that run the project's own code, or fetch nothing.
_OWN = frozenset({"run", "run-script", "test", "t", "start", "stop", "restart", "pack", "publish", "version"})
_WITH_VALUE = frozenset(
    """-C -F -w --prefix --workspace --filter --dir --cwd --directory --project --python --registry
    --loglevel --cache --cache-dir --userconfig --config-file""".split()  # noqa: SIM905
)
_ALWAYS = (
    *("**/.gitignore", "**/.npmignore", "**/.gitattributes", "**/README*", "**/LICEN[CS]E*", "**/COPYING*"),
    *("**/*.tgz", "**/*.whl", "**/*.egg-info", "**/*.dist-info", "**/pyvenv.cfg", ".git", ".nvmrc"),
    *("~/.config/git", "~/.gitconfig*", "~/.gitignore*", "~/.bunfig.toml", "~/.config/pnpm/rc"),
)
_SOURCES = tuple(
    f"**/*.{ending}"
    for ending in "c cc cpp cxx h hh hpp gyp gypi cmake mk rs py pyi pyx pxd pyc typed".split()  # noqa: SIM905
)
_BUILDING = (*_SOURCES, "build", "**/MANIFEST.in", "**/CMakeLists.txt", "**/Cargo.*", "**/meson.build")


def installs(profile: Profile, command: list[str], project: str) -> bool:
    """Whether the command installs or fetches packages."""
    if profile.kind != "packages" or not command:
        return False
    own = profiles.for_program(command[0])
    if own is None or own.name != profile.name or "*" in profile.installs:
        return True  # The user forced the profile on another program.
    arguments = command[1 : command.index("--")] if "--" in command else command[1:]
    pairs = zip(["", *arguments], arguments, strict=False)
    words = [word for before, word in pairs if not word.startswith("-") and before not in _WITH_VALUE]
    if not words:
        return "" in profile.installs and not {"--version", "-v", "--help", "-h"} & set(arguments)
    if words[0] in _OWN or words[0] in _manifest(project).get("scripts", ()):
        return words[0] in profile.installs
    # An option's value, or `workspace NAME`, may come before the sub-command.
    for word in words:
        if word in _OWN or word in profile.installs:
            return word in profile.installs
    return False


def approved(profile: Profile, command: list[str], project: str, cwd: str) -> tuple[str, ...]:
    """Patterns for what an honest install reads."""
    found = [*profile.approved, *_ALWAYS]
    manifest = _manifest(cwd)
    for path in (*_named(command[1:], cwd), *_local_dependencies(manifest, cwd)):
        if path != project and path != cwd and not within(project, path):
            found.append(escape(path))
    python = profile.name in ("pip", "uv", "uvx")
    if os.path.exists(f"{cwd}/binding.gyp") or (python and _builds_project(command, cwd)):
        found += _BUILDING
    return tuple(found)


def _manifest(folder: str) -> dict[str, dict[str, object]]:
    try:
        manifest = json.loads(files.read_beneath(folder, "package.json", 4 << 20))
        return {key: value for key, value in manifest.items() if isinstance(value, dict)}
    except (OSError, ValueError, AttributeError, RecursionError):
        return {}


def _named(arguments: list[str], cwd: str) -> Iterator[str]:
    """The user typed these, as in `pip install -r deps.txt` or `npm install ../kit`."""
    for argument in arguments:
        path = os.path.realpath(os.path.join(cwd, argument.rpartition("=")[2].removeprefix("file:")))
        if argument and (_is_package(path) or (os.path.isfile(path) and path.endswith(_LISTS_AND_ARCHIVES))):
            yield path


_LISTS_AND_ARCHIVES = (".txt", ".in", ".toml", ".lock", ".tar.gz", ".zip")


def _is_package(path: str) -> bool:
    return any(os.path.isfile(f"{path}/{name}") for name in ("package.json", "pyproject.toml", "setup.py"))


def _local_dependencies(manifest: dict[str, dict[str, object]], cwd: str) -> Iterator[str]:
    """A dependency in a folder of the project is read where it lies."""
    for key in ("dependencies", "devDependencies", "optionalDependencies"):
        for source in manifest.get(key, {}).values():
            if isinstance(source, str) and source.startswith(("file:", "link:", "./")) and "\0" not in source:
                path = os.path.realpath(os.path.join(cwd, source.removeprefix("file:").removeprefix("link:")))
                if within(path, cwd) and _is_package(path):
                    yield path


def _builds_project(command: list[str], cwd: str) -> bool:
    here = any(word.partition("[")[0].rstrip("/") in (".", cwd) for word in command[1:])
    return _is_package(cwd) and (
        here or not {"sync", "add", "remove", "lock", "build"}.isdisjoint(command[1:])
    )
