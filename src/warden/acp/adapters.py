"""The adapters that `warden setup` installs: one folder a harness, and in it one a version."""

import os

from msgspec import Struct

from warden.acp.harnesses import Harness
from warden.base import folders, locks, state
from warden.base.errors import WardenError


class Installed(Struct, frozen=True):
    version: int = 1  # Of this record's format.
    pin: str = ""


def root() -> str:
    return os.path.join(folders.data(), "adapters")


def folder(harness: Harness) -> str:
    return os.path.join(root(), harness.id)


def _record(harness: Harness) -> str:
    return os.path.join(folder(harness), "installed.json")


def _executable(harness: Harness, pin: str) -> str:
    programs = "node_modules/.bin" if harness.registry == "npm" else "bin"
    return os.path.join(folder(harness), pin, programs, harness.command[0])


def installed(harness: Harness) -> str | None:
    """The version that is installed. A damaged installation counts as none, so that setup mends it."""
    pin = state.read_cache(_record(harness), Installed).pin
    return pin if pin and os.path.exists(_executable(harness, pin)) else None


def executable(harness: Harness) -> str | None:
    pin = installed(harness)
    return _executable(harness, pin) if pin else None


def install(harness: Harness) -> None:
    """Install the pinned version beside the present one, and only then switch to it."""
    import shutil

    target = os.path.join(folders.private(folder(harness)), harness.pin)
    with locks.on_folder(folder(harness)):
        if installed(harness) == harness.pin:
            return
        shutil.rmtree(target, ignore_errors=True)
        os.mkdir(target)
        try:
            for step in _steps(harness, target):
                _run(step, target, harness)
            if not os.path.exists(_executable(harness, harness.pin)):
                raise WardenError(
                    f"{harness.package} {harness.pin} has no program called {harness.command[0]}"
                )
        except BaseException:
            shutil.rmtree(target, ignore_errors=True)
            raise
        state.write(_record(harness), Installed(pin=harness.pin))
        for entry in os.scandir(folder(harness)):
            if entry.is_dir() and entry.name != harness.pin:
                shutil.rmtree(entry.path)


def _steps(harness: Harness, target: str) -> list[list[str]]:
    import shutil

    if harness.registry == "npm":
        if (node_version() or 0) < harness.node or not shutil.which("npm"):
            hint = "install it from https://nodejs.org, then run `warden setup` again"
            raise WardenError(
                f"{harness.title}'s adapter needs Node.js {harness.node} or later, with npm", hint
            )
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--no-update-notifier"]
        steps = [["npm", "install", "--prefix", target, *flags, f"{harness.package}@{harness.pin}"]]
        if harness.install_script:
            steps.append(["node", os.path.join("node_modules", harness.package, harness.install_script)])
        return steps
    requirement, python = f"{harness.package}=={harness.pin}", os.path.join(target, "bin", "python")
    if shutil.which("uv"):
        return [
            ["uv", "venv", "--no-project", "--python", harness.python, target],
            ["uv", "pip", "install", "--compile-bytecode", "--python", python, requirement],
        ]
    if shutil.which(f"python{harness.python}"):
        return [
            [f"python{harness.python}", "-m", "venv", target],
            [python, "-m", "pip", "install", requirement],
        ]
    raise WardenError(
        f"{harness.title} needs uv or Python {harness.python}", "see https://docs.astral.sh/uv/"
    )


def _run(command: list[str], cwd: str, harness: Harness) -> None:
    """In the adapter's own folder, so that no project's .npmrc or uv.toml picks the registry."""
    import subprocess

    from warden.base.messages import say

    with subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=2) as process:
        seconds = 0
        while True:
            try:
                code = process.wait(10)
                break
            except subprocess.TimeoutExpired:
                seconds += 10
                say(f"still installing {harness.package} ({seconds} s)")
    if code:
        name = os.path.basename(command[0])
        raise WardenError(
            f"could not install {harness.package} {harness.pin}: {name} exited with code {code}"
        )


def node_version() -> int | None:
    import subprocess

    try:
        output = subprocess.run(["node", "--version"], capture_output=True, timeout=30, cwd="/").stdout
        return int(output.removeprefix(b"v").partition(b".")[0])
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
