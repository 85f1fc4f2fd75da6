"""The sandbox on macOS. Each start first proves the boundary on a canary file and port."""

import contextlib
import os
import re
import signal
import socket as sockets
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from warden import profiles
from warden.base import folders
from warden.base.errors import WardenError
from warden.sandbox import lost_work
from warden.sandbox.description import RUN, Mount, Sandbox
from warden.sandbox.installation import interpreter
from warden.sandbox.seatbelt_rules import Places, profile

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
PROOF = "read:no write:no connect:no own:yes"
PROBE = """
import socket, sys
canary, port, own = sys.argv[1:]
def works(attempt, *arguments):
    try:
        attempt(*arguments).close()
    except PermissionError:
        return "no"
    return "yes"
print("read:" + works(open, canary), "write:" + works(open, canary, "a"),
      "connect:" + works(socket.create_connection, ("127.0.0.1", int(port)), 5),
      "own:" + works(open, own, "w"))
"""


def prove(rules: str, canary_folder: str, own_folder: str) -> None:
    """Refuse to go on unless these very rules stop a read, a write and a connection that work outside."""
    with (
        tempfile.NamedTemporaryFile(dir=canary_folder) as canary,
        sockets.create_server(("127.0.0.1", 0)) as server,
    ):
        probe = [
            interpreter(),
            "-ISBc",
            PROBE,
            canary.name,
            str(server.getsockname()[1]),
            f"{own_folder}/.proof",
        ]
        try:
            result = subprocess.run(
                [SANDBOX_EXEC, "-p", rules, *probe],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                cwd=own_folder,
                env={},
                timeout=30,
            )
            seen = result.stdout.strip() or result.stderr.strip()
        except (OSError, subprocess.TimeoutExpired) as error:
            seen = str(error)
    if seen != PROOF:
        raise WardenError(
            f"Seatbelt did not prove its boundary, so nothing was run: {seen[-300:]}",
            "it cannot be nested: run Warden outside any other sandbox",
        )


class Process:
    def __init__(self, child: "subprocess.Popen[bytes]", leads: bool) -> None:
        self.killed_by = 0
        self._child, self._leads = child, leads

    def signal(self, number: int, group: bool = False) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if group and self._leads:
                os.killpg(self._child.pid, number)
            else:
                self._child.send_signal(number)

    def wait(self, timeout: float | None = None) -> int | None:
        try:
            code = self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        self.killed_by = max(-code, 0)
        return code if code >= 0 else 128 - code


class Running:
    """As `running.Running`. `denied` holds the real project and home; `scratch` is Warden's to fill."""

    def __init__(self, sandbox: Sandbox, streams: Sequence[int], denied: list[str], scratch: str) -> None:
        self.sandbox = sandbox
        self._streams = streams
        self._processes: list[Process] = []
        self._folder = tempfile.mkdtemp(dir=scratch)
        self._temporary = folders.private(f"{self._folder}/tmp")
        binds = [mount for mount in sandbox.mounts if mount.kind in ("read", "write")]
        if any(mount.kind in ("overlay", "throwaway") for mount in sandbox.mounts):
            raise WardenError("macOS has no overlays")
        binds = list({mount.target: mount for mount in binds}.values())
        binds.append(Mount("read", folders.private(f"{self._folder}/run"), RUN))
        self._places = Places(binds)
        self._lay_out()
        # Loopback is shared with the whole machine: the proxy takes a free port, and the others are direct.
        proxies = [port for port in sandbox.ports if sandbox.env.get("HTTPS_PROXY", "").endswith(f":{port}")]
        self.listeners = {port: sockets.create_server(("127.0.0.1", 0)) for port in proxies}
        self._ports = {port: listener.getsockname()[1] for port, listener in self.listeners.items()}
        self._rules = profile(
            readable=[os.path.realpath(mount.source) for mount in binds if mount.kind == "read"],
            writable=[self._temporary, *(os.path.realpath(m.source) for m in binds if m.kind == "write")],
            denied=denied,
            ports=[self._ports.get(port, port) for port in sandbox.ports],
            terminals=[os.ttyname(stream) for stream in streams if os.isatty(stream)],
        )
        prove(self._rules, self._folder, self._temporary)

    def _lay_out(self) -> None:
        for mount in self.sandbox.mounts:
            if mount.kind == "file" and folders.within(mount.target, RUN):
                path = self._places.in_text(mount.target)
                folders.private(os.path.dirname(path))
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mount.mode), "wb") as file:
                    file.write(mount.data.replace(RUN.encode(), os.fsencode(f"{self._folder}/run")))
        for link, source in self._places.links():
            # An earlier sandbox may have planted a link on the way.
            if os.path.realpath(os.path.dirname(link)) == os.path.dirname(link):
                with contextlib.suppress(OSError):
                    os.rmdir(link)
                with contextlib.suppress(OSError):
                    os.makedirs(os.path.dirname(link), exist_ok=True)
                    os.symlink(source, link)

    def _with_ports(self, text: str) -> str:
        for promised, bound in self._ports.items():
            text = re.sub(rf"(?<=[:=]){promised}\b", str(bound), text)
        return text

    def _run(
        self, command: Sequence[str], cwd: str, env: Mapping[str, str], streams: Sequence[int]
    ) -> Process:
        cwd = self._places.in_text(cwd)
        env = {name: self._with_ports(self._places.in_text(value)) for name, value in env.items()}
        temporary = (name for tool in profiles.footprints() for name in tool.temporary_variables)
        env |= {"PWD": cwd, **dict.fromkeys(("TMPDIR", *temporary), self._temporary)}
        leads = not any(
            map(os.isatty, streams)
        )  # At a terminal it stays in Warden's job, for Ctrl-C and Ctrl-Z.
        child = subprocess.Popen(
            [SANDBOX_EXEC, "-p", self._rules, "--", *map(self._places.in_text, command)],
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            cwd=cwd,
            env=env,
            start_new_session=leads,
        )
        self._processes.append(Process(child, leads))
        return self._processes[-1]

    def release(self) -> None:
        if self.sandbox.command:
            self._run(self.sandbox.command, self.sandbox.cwd, self.sandbox.env, self._streams)

    def spawn(
        self,
        command: Sequence[str],
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
    ) -> Process:
        with open(os.devnull, "r+b", buffering=0) as nothing:
            streams = [nothing.fileno() if stream is None else stream for stream in (stdin, stdout, stderr)]
            return self._run(
                command, cwd or self.sandbox.cwd, self.sandbox.env if env is None else env, streams
            )

    @property
    def lost_work(self) -> list[str]:
        return lost_work.find(self._temporary, "$TMPDIR") if self.sandbox.command else []

    def socket(self, family: int = sockets.AF_INET) -> sockets.socket:
        raise OSError("ports cannot be published on macOS")

    def signal(self, number: int, group: bool = False) -> None:
        for process in self._processes[:1]:
            process.signal(number, group)

    def wait(self, timeout: float | None = None) -> int | None:
        return self._processes[0].wait(timeout) if self._processes else 0

    def attend(self) -> int:
        def pass_on(number: int, _frame: object) -> None:
            from_keys = number in (signal.SIGINT, signal.SIGQUIT) and any(map(os.isatty, self._streams))
            if not from_keys:  # The terminal has sent those to the program as well.
                self.signal(number)

        numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)
        before = {number: signal.signal(number, pass_on) for number in numbers}
        try:
            return self.wait() or 0
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def close(self) -> None:
        for process in self._processes:
            process.signal(signal.SIGKILL, group=True)
            process.wait()
        self._processes = []
        for listener in self.listeners.values():
            listener.close()

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
