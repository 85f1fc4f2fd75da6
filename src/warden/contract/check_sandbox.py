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
from warden.contract.context import Placed, Site
from warden.contract.process import Process, capture
from warden.contract.tree import LARGEST_FILE, Folders, Kind
from warden.plan.options import Options
from warden.policy.action import Action
from warden.sandbox.description import RUN, Mount
from warden.secrets.binaries import Withheld

if TYPE_CHECKING:
    from warden.sandbox.running import Running
    from warden.session.session import Session
    from warden.workspace.project import GuardedProject
    from warden.workspace.staged import Staged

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


class _Unmasked(Folders):
    """Staged files, with the real bytes of each that is only a masked copy, and what was absent."""

    def __init__(self, guarded: "GuardedProject", staging: "Staged", top: list[str], workdir: str) -> None:
        self._guarded, project = guarded, guarded.plan.project
        self._copied = bool(staging.copy)
        layers = (top or [staging.copy]) if staging.copy else [*top, *staging.layers, project]
        super().__init__(layers, prefix_of(workdir, project))

    def merge(self, folder: str, layers: list[str]) -> dict[str, tuple[Kind, list[str]]]:
        merged, project = super().merge(folder, layers), self._guarded.plan.project
        if not folder:
            merged.pop(".warden", None)
        real = os.path.join(project, folder).rstrip("/")
        if self._copied and layers and os.path.realpath(real) == real and os.path.isdir(real):
            for name, entry in super().merge(folder, [project]).items():
                if name not in merged and not self._guarded.gate.is_visible(f"{real}/{name}"):
                    merged[name] = entry
        return merged

    def content(self, path: str) -> bytes:
        data, project = super().content(path), self._guarded.plan.project
        layer, relative = self.source(path)
        if layer != project:
            with contextlib.suppress(OSError, WardenError):
                real = files.read_beneath(project, relative, LARGEST_FILE)
                if real != data and self._guarded.vault.show(f"{project}/{relative}", real) == data:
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
def _opened(session: "Session", mounts: list[Mount], top: list[str], workdir: str) -> Iterator[Sandboxed]:
    from warden.changes.tree import remove_tree

    staging, sandbox = _staging(session), session.describe([], mounts)
    scratch = folders.private(f"{session.folder}/checks-{os.urandom(4).hex()}")
    sandbox.mounts = [_forgetful(mount, session.plan.project, staging) for mount in sandbox.mounts]
    sandbox.mounts.append(Mount("write", scratch, f"{RUN}/scratch"))
    sandbox.resident = True
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(remove_tree, scratch)
        nothing = cleanup.enter_context(open(os.devnull, "r+b")).fileno()
        running = cleanup.enter_context(session.start(sandbox, nothing, nothing, nothing))
        yield Sandboxed(running, workdir, scratch, lambda: _Unmasked(session.project, staging, top, workdir))


def _staging(session: "Session") -> "Staged":
    from warden.workspace.staged import Staged

    assert isinstance(session.workspace, Staged)
    return session.workspace


def _forgetful(mount: Mount, project: str, staging: "Staged") -> Mount:
    """Caches and state too are thrown away, or the code could leave held-out inputs there for the agent."""
    if mount.kind != "write" or mount.target == project:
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
            from warden.consent.questions import Nobody
            from warden.plan.plan import make_plan
            from warden.session.session import open_session

            plan = make_plan(msgspec.structs.replace(options, review=True, throwaway=True))
            if not folders.within(workdir, plan.project):
                raise WardenError(f"{folders.tilde(workdir)} is outside the policy's workspace")
            # A verdict must not depend on who happens to be at the terminal.
            session = cleanup.enter_context(open_session(plan, Nobody()))
            workshop = cleanup.enter_context(_opened(session, session.workspace.mounts(), [], workdir))
        except WardenError as error:
            raise WardenError(error.message, f"{error.hint}\n{_WITHOUT}".strip()) from None
        if commit:
            workshop.place(_rewound(session.project, workdir, commit))
        yield workshop


def _rewound(project: "GuardedProject", workdir: str, commit: Commit) -> Placed:
    """What turns the work tree into the commit's. A file that is hidden or masked by name stays as it is."""
    placed: dict[str, tuple[bytes, int] | None] = {}
    commit.fetch(paths := commit.differences())
    for path in paths:
        full = f"{workdir}/{path}"
        if (
            project.vault.redactor.rule(full)
            or project.gate.decide(Action("view", "read", (full,))).verdict != "allow"
        ):
            continue
        if commit.kind(path) is None:
            placed[path] = None
        elif commit.kind(path) == "file":
            mode = 0o755 if path in commit.executable else 0o644
            content = commit.content(path)
            try:
                placed[path] = project.binaries.show(full, content), mode
            except Withheld:
                placed[path] = None
    return placed


def staged_site(session: "Session", real: Site) -> Site:
    """The site of the checks for a staged session's edits so far."""
    staging, workdir = _staging(session), real.workdir

    @contextlib.contextmanager
    def workshop() -> Iterator[Sandboxed]:
        with staging.throwaway() as (mounts, own), _opened(session, mounts, [own], workdir) as opened:
            yield opened

    return msgspec.structs.replace(
        real, tree=_Unmasked(session.project, staging, [], workdir), workshop=workshop
    )


def masked(project: "GuardedProject", path: str, data: bytes) -> bytes:
    """A file's bytes as a guarded program would see them. WardenError if it would not see the file."""
    from warden.policy import decide

    if (
        decide(Action("view", "read", (path,)), project.plan.context, project.plan.policies).verdict
        != "allow"
    ):
        raise WardenError(f"{folders.tilde(path)} is hidden by the policy")
    return project.binaries.show(path, data)
