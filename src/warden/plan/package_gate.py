"""The package gate: which commands it holds, and what they may read unasked."""

import contextlib
import os
import re
from collections.abc import Iterator
from glob import glob
from typing import Any

from warden import profiles
from warden.base import files
from warden.base.folders import within
from warden.policy import formats
from warden.policy.globs import escape
from warden.profiles import Profile
from warden.trust import scripts

_LIFECYCLE = ("preinstall", "install", "postinstall", "prepare")
_CODE = (".js", ".cjs", ".mjs", ".ts", ".sh", ".py")
_LISTS_AND_ARCHIVES = (".txt", ".in", ".toml", ".lock", ".tar.gz", ".zip")


def installs(profile: Profile, command: list[str], project: str) -> bool:
    """Whether the command installs or fetches packages."""
    if profile.kind != "packages" or not command:
        return False
    own = profiles.for_program(command[0])
    if own is None or own.name != profile.name:
        return True  # The user forced the profile on another program.
    arguments, table = command[1:], profiles.package_table()
    valued = table.valued_options
    pairs = zip(["", *arguments], arguments, strict=False)
    words = [word for before, word in pairs if not word.startswith("-") and before not in valued]
    if "*" in profile.installs:
        return not (profile.runs_installed and _runs_installed_tool(arguments, project))
    if not words:
        return "" in profile.installs and not {"--version", "-v", "--help", "-h"} & set(arguments)
    may_run = profile.runs_installed and arguments[0] in profile.runs
    if may_run and _runs_installed_tool(arguments[1:], project):
        return False
    if words[0] in _table(_manifest(project), "scripts"):
        return words[0] in profile.installs
    # An option's value, or `workspace NAME`, may come before the sub-command.
    known = (*table.own_commands, *profile.installs)
    return next((word for word in words if word in known), None) in profile.installs


def _runs_installed_tool(arguments: list[str], project: str) -> bool:
    """As in `npx tsc`, which fetches nothing if the project has it."""
    tool = next((word for word in arguments if word not in ("--", "--no", "--no-install")), "-")
    return tool[:1].isalnum() and "/" not in tool and os.path.isfile(f"{project}/node_modules/.bin/{tool}")


def runs_projects_package(command: list[str], cwd: str) -> str:
    """The name that a command like `npx NAME` finds in node_modules, and would fetch were that not there."""
    runner = profiles.for_program(command[0])
    if not (runner and runner.runs_installed):
        return ""
    name = next((word for word in command[1:] if not word.startswith("-") and word not in runner.runs), "")
    while name and cwd != "/":
        if any(os.path.lexists(f"{cwd}/node_modules/{place}{name}") for place in ("", ".bin/")):
            return name
        cwd = os.path.dirname(cwd)
    return ""


def approved(profile: Profile, command: list[str], project: str, cwd: str) -> tuple[str, ...]:
    """Patterns for what an honest install reads."""
    table, ecosystem = profiles.package_table(), profiles.ecosystem_of(profile)
    trees = [*_named(command[1:], cwd), *_local_dependencies(_manifest(cwd), cwd)]
    trees += map(os.path.dirname, glob(f"{escape(cwd)}/*/pyvenv.cfg", include_hidden=True))
    found = [*ecosystem.approved, *table.approved, *(escape(tree) for tree in trees if not within(cwd, tree))]
    for folder in dict.fromkeys((cwd, *_workspaces(project))):
        manifest = _manifest(folder)
        run = scripts.words([_table(manifest, "scripts").get(event) for event in _LIFECYCLE])
        words = [*scripts.strings(manifest.get("bin")), *(word for word in run if word.endswith(_CODE))]
        found += map(escape, scripts.named(words, (folder,), project))
    builds = ecosystem.builds_from_source and _builds_project(profile, command, cwd)
    if builds or os.path.exists(f"{cwd}/binding.gyp"):
        found += table.build_files
    return tuple(found)


def _table(manifest: dict[str, Any], key: str) -> dict[str, Any]:
    return manifest[key] if isinstance(manifest.get(key), dict) else {}


def _workspaces(project: str) -> Iterator[str]:
    patterns = list(scripts.strings(_manifest(project).get("workspaces")))
    with contextlib.suppress(OSError):
        text = files.read_beneath(project, "pnpm-workspace.yaml", 1 << 20).decode(errors="replace")
        patterns += re.findall(r"(?m)^ *- *[\"']?([\w@./*-]+)", text)
    for pattern in patterns[:100]:
        if "\0" not in pattern:
            folders = map(os.path.normpath, glob(os.path.join(escape(project), pattern)))
            yield from (folder for folder in folders if within(folder, project))


def _manifest(folder: str) -> dict[str, Any]:
    try:
        return formats.parse("json", files.read_beneath(folder, "package.json", formats.MAX_BYTES))
    except (OSError, ValueError):
        return {}


def _named(arguments: list[str], cwd: str) -> Iterator[str]:
    """The user typed these, as in `pip install -r deps.txt` or `npm install ../kit`."""
    for argument in arguments:
        path = os.path.realpath(os.path.join(cwd, argument.rpartition("=")[2].removeprefix("file:")))
        if argument and (_is_package(path) or (os.path.isfile(path) and path.endswith(_LISTS_AND_ARCHIVES))):
            yield path


def _is_package(path: str) -> bool:
    return any(os.path.isfile(f"{path}/{name}") for name in ("package.json", "pyproject.toml", "setup.py"))


def _local_dependencies(manifest: dict[str, Any], cwd: str) -> Iterator[str]:
    """A dependency in a folder of the project is read where it lies."""
    for key in ("dependencies", "devDependencies", "optionalDependencies"):
        for source in _table(manifest, key).values():
            if isinstance(source, str) and source.startswith(("file:", "link:", "./")) and "\0" not in source:
                path = os.path.realpath(os.path.join(cwd, source.removeprefix("file:").removeprefix("link:")))
                if within(path, cwd) and _is_package(path):
                    yield path


def _builds_project(profile: Profile, command: list[str], cwd: str) -> bool:
    here = any(word.partition("[")[0].rstrip("/") in (".", cwd) for word in command[1:])
    return _is_package(cwd) and (here or any(word in profile.builds for word in command[1:]))
