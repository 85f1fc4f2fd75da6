"""Running the checks with no sandbox: in a CI container, on Windows, or inside a session."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping

from warden import git
from warden.base.errors import WardenError
from warden.contract.commit import Commit
from warden.contract.context import Placed
from warden.contract.process import KILL, shell
from warden.contract.tree import Folders


class Unguarded:
    """A process outside any sandbox."""

    def __init__(self, command: list[str], cwd: str, env: Mapping[str, str], *streams: int) -> None:
        stdin, stdout, stderr = streams
        # cmd.exe parses its line itself, and does not undo the quoting that a list would get.
        as_line = os.name == "nt" and command[:2] == shell("")[:2]
        try:
            self._process = subprocess.Popen(
                command[2] if as_line else command,
                shell=as_line,
                cwd=cwd,
                env={**os.environ, **env},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise WardenError(f"cannot run {command[0]}: {error.strerror}") from None

    def wait(self, timeout: float | None = None) -> int | None:
        try:
            code = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        return code if code >= 0 else 128 - code

    def signal(self, number: int, group: bool = False) -> None:
        if os.name == "nt":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._process.pid)], capture_output=True)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.killpg if group else os.kill)(self._process.pid, number)


class InPlace:
    def __init__(self, workdir: str, scratch: str, env: Mapping[str, str]) -> None:
        self.workdir, self.scratch, self.env = workdir, scratch, env
        self.scratch_inside = scratch
        self.started: list[Unguarded] = []

    def spawn(
        self, command: list[str], env: Mapping[str, str], stdin: int, stdout: int, stderr: int
    ) -> Unguarded:
        self.started.append(
            process := Unguarded(command, self.workdir, {**self.env, **env}, stdin, stdout, stderr)
        )
        return process

    def tree(self) -> Folders:
        return Folders([self.workdir])

    def place(self, files: Placed) -> None:
        """Nothing was hidden, so nothing needs putting back."""


@contextlib.contextmanager
def in_place(workdir: str, env: Mapping[str, str] | None = None) -> Iterator[InPlace]:
    with tempfile.TemporaryDirectory(prefix="warden-", ignore_cleanup_errors=True) as scratch:
        workshop = InPlace(workdir, scratch, env or {})
        try:
            yield workshop
        finally:
            for process in workshop.started:  # After Ctrl-C, which does not reach them.
                if process.wait(0) is None:
                    process.signal(KILL, group=True)


@contextlib.contextmanager
def at_commit(commit: Commit) -> Iterator[InPlace]:
    """A checkout in a temporary folder. Ignored folders, such as node_modules, are linked in."""
    repository = commit.repository
    with tempfile.TemporaryDirectory(prefix="warden-", ignore_cleanup_errors=True) as folder:
        top = os.path.join(folder, os.path.basename(repository.top))
        index = {"GIT_INDEX_FILE": os.path.join(folder, ".index")}
        git.run(repository, "read-tree", commit.id, env=index)
        git.run(repository, "checkout-index", "--all", f"--prefix={top}/", env=index)
        others = git.run(
            repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        for name in map(os.fsdecode, others.split(b"\0")[:-1]):
            real, copy = (os.path.join(root, name.rstrip("/")) for root in (repository.top, top))
            with contextlib.suppress(OSError):
                if os.path.basename(real) != "__pycache__" and not os.path.lexists(copy):
                    os.symlink(real, copy) if os.path.isdir(real) else shutil.copy2(real, copy)
        workdir = os.path.join(top, commit.prefix)
        os.makedirs(workdir, exist_ok=True)
        # An editable install would lead back to today's code.
        paths = [os.path.join(workdir, "src"), workdir, os.environ.get("PYTHONPATH", "")]
        with in_place(workdir, {"PYTHONPATH": os.pathsep.join(filter(None, paths))}) as workshop:
            yield workshop
