"""The sandbox in which checks run the agent's code. Nothing written there outlives it."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.base.programs import require_platform
from warden.contract.commit import Commit, prefix_of
from warden.contract.context import Placed, Process, Site
from warden.contract.process import capture
from warden.contract.tree import LARGEST_FILE, Folders, Kind
from warden.plan.options import Options
from warden.policy.action import Action, Question
from warden.sandbox.description import RUN, Mount, Sandbox

if TYPE_CHECKING:
    from warden.sandbox.running import Running
    from warden.session.setting import Setting
    from warden.workspace.staged import Staging

_WITHOUT = "to run the checks with no sandbox, as in a CI container: --no-sandbox, or sandbox=False"
_PLACE = """
import base64, json, os, shutil, sys
for path, file in sorted(json.load(sys.stdin).items(), key=lambda item: item[1] is not None):
    if os.path.lexists(path):
        shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)
    if file:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, file[1]), "wb") as out:
            out.write(base64.b64decode(file[0]))
"""


class _Nobody:
    """A verdict must not hang on who happens to be at the terminal."""

    def ask(self, question: Question) -> None:
        return None


class _Unmasked(Folders):
    """Staged files, with the real bytes of each that is only a masked copy, and what was absent."""

    def __init__(self, staging: "Staging", top: list[str], workdir: str) -> None:
        self._session = session = staging.session
        self._copied = bool(staging.copy)
        layers = (top or [staging.copy]) if staging.copy else [*top, *staging.layers, session.project]
        super().__init__(layers, prefix_of(workdir, session.project))

    def merge(self, folder: str, layers: list[str]) -> dict[str, tuple[Kind, list[str]]]:
        merged, project = super().merge(folder, layers), self._session.project
        if not folder:
            merged.pop(".warden", None)
        real = os.path.join(project, folder).rstrip("/")
        if self._copied and layers and os.path.realpath(real) == real and os.path.isdir(real):
            for name, entry in super().merge(folder, [project]).items():
                look = Action("view", "read", (f"{real}/{name}",), look=True)
                if name not in merged and self._session.gate.decide(look).verdict != "allow":
                    merged[name] = entry
        return merged

    def content(self, path: str) -> bytes:
        data, session = super().content(path), self._session
        layer, relative = self.source(path)
        if layer != session.project:
            with contextlib.suppress(OSError, WardenError):
                real = files.read_beneath(session.project, relative, LARGEST_FILE)
                if real != data and session.vault.show(f"{session.project}/{relative}", real) == data:
                    return real
        return data


class Sandboxed:
    def __init__(self, running: "Running", workdir: str, scratch: str, tree: Callable[[], Folders]) -> None:
        self._running, self._workdir, self.scratch, self._tree = running, workdir, scratch, tree
        self.scratch_inside = f"{RUN}/scratch"

    def tree(self) -> Folders:
        return self._tree()

    def spawn(
        self, command: list[str], env: Mapping[str, str], stdin: int, stdout: int, stderr: int
    ) -> Process:
        variables = {**self._running.sandbox.env, "PWD": self._workdir, **env}
        return self._running.spawn(command, self._workdir, variables, stdin, stdout, stderr)

    def place(self, files: Placed) -> None:
        """From inside: an overlay's layers must not change under it."""
        command = [sys.executable, "-IS", "-c", _PLACE]
        ran = capture(
            lambda *streams: self.spawn(command, {}, *streams), msgspec.json.encode(files), 600, 4096
        )
        if ran.exit_code != 0:
            raise WardenError(f"cannot prepare the checks' files: {ran.output.rpartition(chr(10))[2]}")


@contextlib.contextmanager
def _opened(staging: "Staging", sandbox: Sandbox, top: list[str], workdir: str) -> Iterator[Sandboxed]:
    from warden.changes.tree import remove_tree

    session = staging.session
    scratch = folders.private(f"{session.folder}/checks-{os.urandom(4).hex()}")
    sandbox.mounts = [_forgetful(mount, staging) for mount in sandbox.mounts]
    sandbox.mounts.append(Mount("write", scratch, f"{RUN}/scratch"))
    sandbox.command, sandbox.resident = [], True
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(remove_tree, scratch)
        nothing = cleanup.enter_context(open(os.devnull, "r+b")).fileno()
        running = cleanup.enter_context(session.start(sandbox, nothing, nothing, nothing))
        yield Sandboxed(running, workdir, scratch, lambda: _Unmasked(staging, top, workdir))


def _forgetful(mount: Mount, staging: "Staging") -> Mount:
    """Caches and state too are thrown away, or the code could leave held-out inputs there for the agent."""
    if mount.kind != "write" or mount.target == staging.session.project:
        return mount
    overlaid = not staging.copy and os.path.isdir(mount.source)
    return Mount("throwaway" if overlaid else "read", mount.source, mount.target)


@contextlib.contextmanager
def fresh(options: Options, workdir: str, commit: Commit | None = None) -> Iterator[Sandboxed]:
    """On the real folder, or on the folder as `commit` has it."""
    with contextlib.ExitStack() as cleanup:
        try:
            require_platform()
            if sys.platform != "linux":
                raise WardenError("checks run in a sandbox on Linux only")
            from warden.workspace.staged import Staging

            staging = cleanup.enter_context(Staging(options, _Nobody(), keep=False))
            if not folders.within(workdir, staging.session.project):
                raise WardenError(f"{folders.tilde(workdir)} is outside the policy's workspace")
            workshop = cleanup.enter_context(_opened(staging, staging.describe([]), [], workdir))
        except WardenError as error:
            raise WardenError(error.message, f"{error.hint}\n{_WITHOUT}".strip()) from None
        if commit:
            workshop.place(_rewound(staging, workdir, commit))
        yield workshop


def _rewound(staging: "Staging", workdir: str, commit: Commit) -> Placed:
    """What turns the work tree into the commit's. A file that is hidden or masked by name stays as it is."""
    session, placed = staging.session, dict[str, tuple[bytes, int] | None]()
    commit.fetch(paths := commit.differences())
    for path in paths:
        full = f"{workdir}/{path}"
        if (
            session.redactor.rule(full)
            or session.gate.decide(Action("view", "read", (full,))).verdict != "allow"
        ):
            continue
        if commit.kind(path) is None:
            placed[path] = None
        elif commit.kind(path) == "file":
            mode = 0o755 if path in commit.executable else 0o644
            placed[path] = session.vault.show(full, commit.content(path)), mode
    return placed


def staged_site(staging: "Staging", real: Site) -> Site:
    workdir = real.workdir

    @contextlib.contextmanager
    def workshop() -> Iterator[Sandboxed]:
        with staging.throwaway([]) as (sandbox, own), _opened(staging, sandbox, [own], workdir) as opened:
            yield opened

    return msgspec.structs.replace(real, tree=_Unmasked(staging, [], workdir), workshop=workshop)


def masked(setting: "Setting", path: str, data: bytes) -> bytes:
    """A file's bytes as a guarded program would see them. WardenError if it would not see the file."""
    from warden.policy import decide

    if decide(Action("view", "read", (path,)), setting.context, setting.policies).verdict != "allow":
        raise WardenError(f"{folders.tilde(path)} is hidden by the policy")
    return setting.vault.show(path, data)
