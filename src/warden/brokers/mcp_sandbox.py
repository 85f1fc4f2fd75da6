"""Runs an MCP server that holds real values where the agent can only talk to it.

Nothing that the agent can write is in there: not the project, the agent's state or its caches.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2s

from warden import profiles
from warden.base import folders
from warden.base.errors import WardenError
from warden.base.folders import outermost, under
from warden.brokers import registry_logins
from warden.brokers.mcp_server import Server
from warden.brokers.network import Network
from warden.brokers.shims import NO_DOCKER
from warden.consent.gate import Gate
from warden.plan.package_gate import runs_projects_package
from warden.plan.plan import Plan
from warden.plan.reach import Reach
from warden.policy.action import Action, Basis
from warden.proxy.framing import take_line
from warden.proxy.listeners import Converse
from warden.proxy.stream import Stream, join
from warden.redact.redactor import Redactor
from warden.sandbox import running
from warden.sandbox.description import RUN, Mount, Sandbox
from warden.sandbox.system import is_system

LONGEST_MESSAGE = 64 << 20
MOST_AT_ONCE = 32
LAST_SECONDS = 2.0  # For a server to end by itself once the agent has hung up.
CACHE = f"{RUN}/cache"
_ROOM = threading.Semaphore(MOST_AT_ONCE)
_HINT = "it holds real values, so it runs apart, with no more of the project than the scripts that it names"
_MANIFESTS = ("package.json", "pyproject.toml")


def _package(script: str) -> str:
    """The folder that a script needs: the nearest with a manifest, or else just the script."""
    near = [os.path.dirname(script), os.path.dirname(os.path.dirname(script))]
    return next((f for f in near if any(os.path.isfile(f"{f}/{name}") for name in _MANIFESTS)), script)


class ServerSandbox:
    """`env` is the agent's environment, and `view_root` the view's mount point, if there is a view."""

    def __init__(
        self,
        server: Server,
        plan: Plan,
        *,
        gate: Gate,
        redactor: Redactor,
        network: Network,
        env: Mapping[str, str],
        view_root: str | None,
    ) -> None:
        self._server, self._plan, self._env, self._view_root = server, plan, env, view_root
        self._gate, self._redactor, self._network = gate, redactor, network

    @contextlib.contextmanager
    def run(
        self, tracked: Callable[[running.Running], contextlib.AbstractContextManager[None]]
    ) -> Iterator[Converse]:
        """Start the server, which ends with the block. `tracked` is entered for as long as it runs."""

        def answers(source: Stream, sink: Stream) -> None:
            while line := take_line(source, LONGEST_MESSAGE):
                sink.send(self._redactor.scrub(line)[0])

        def keep_last_words() -> None:
            with contextlib.suppress(OSError), complaints:
                stream = Stream(complaints)
                while line := take_line(stream, LONGEST_MESSAGE):
                    last_words[:] = [*last_words[-4:], self._redactor.scrub(line)[0][:300]]

        def converse(client: Stream) -> None:
            threading.Thread(target=end_with, args=(client,), daemon=True).start()
            join(client, Stream(ours), inward=answers)

        def end_with(client: Stream) -> None:
            """A server may ignore the end of its input."""
            while started.wait(LAST_SECONDS) is None:
                if client.has_hung_up():
                    started.signal(signal.SIGKILL)

        if not _ROOM.acquire(blocking=False):
            raise WardenError(f"{MOST_AT_ONCE} MCP servers are running already")
        last_words: list[bytes] = []
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(_ROOM.release)
            self._learn()
            (ours, theirs), (complaints, errors) = socket.socketpair(), socket.socketpair()
            cleanup.enter_context(ours)
            listener = threading.Thread(target=keep_last_words, daemon=True)
            listener.start()
            try:
                with theirs, errors:
                    self._require_startable(self._server.real.command)
                    streams = theirs.fileno(), theirs.fileno(), errors.fileno()
                    started = cleanup.enter_context(running.prepare(self._describe(), *streams))
                    cleanup.enter_context(tracked(started))
                    self._network.serve_beside(started)
                    started.release()
            except WardenError as error:
                cause = self._redactor.scrub(os.fsencode(error.message))[0].decode(errors="replace")
                message = f"cannot start the MCP server {self._server.name}: {cause}"
                self._gate.note("mcp", message=message, hint=_HINT)
                raise WardenError(message, _HINT) from None
            self._gate.note("mcp", name=self._server.name, phase="start")
            yield converse
            if 0 < (code := started.wait(LAST_SECONDS) or 0) < 128:
                listener.join(LAST_SECONDS)
                said = b"".join(last_words).decode(errors="replace")
                self._gate.note(
                    "mcp", message=f"the MCP server {self._server.name} exited with {code}", hint=said + _HINT
                )

    def _named_paths(self, reach: Reach) -> Iterator[str]:
        """What the user's own entry names outside the project: the server's code, a file with its key."""
        if not self._server.own:
            return
        for word in (*self._server.real.command[1:], *self._server.real.env.values()):
            real = os.path.isabs(word) and os.path.exists(word) and reach.follow(word)
            # These hold the host's sockets.
            if (
                not real
                or real == "/tmp"
                or is_system(real)
                or under(real, ("/proc", "/sys", "/dev", "/run"))
            ):
                continue
            if not (os.path.isfile(real) or os.path.isdir(real)):
                continue
            for path in (_package(real), real) if os.path.isfile(real) else (real,):
                basis = self._gate.decide(Action("view", "read", (path,), look=True)).basis
                private = (self._plan.home, *self._plan.context.own_data)
                if basis not in (Basis.FILESYSTEM_DENY, Basis.OWN_DATA) and not any(
                    folders.within(p, path) for p in private
                ):
                    yield path
                    break

    def _mounts(self) -> list[Mount]:
        table, writable = profiles.home_table(), self._plan.writable
        reach = Reach(self._plan.layout.environ, table.moved, writable)
        reach.add_programs(reach.existing(table.programs), table.prefixes, self._server.real.command[0], "/")
        programs = list(reach.viewed)
        for path in reach.existing((*table.readable, *registry_logins.FILES)):
            reach.offer(path)
        masked = [p for p in reach.viewed if self._view_root and self._gate.is_visible(p)]
        native = [*reach.native, *self._plan.layout.own_code, *self._named_paths(reach)]
        native += [path for path in programs if path not in masked]
        name = blake2s(
            ascii((self._server.name, self._server.shown.command)).encode(), digest_size=8
        ).hexdigest()
        emptied = (self._plan.home, self._plan.cwd, *filter(os.path.isdir, writable))
        wanted = outermost(path for path in masked if not under(path, (*reach.links, *native)))
        return [
            *(Mount("link", os.readlink(link), link) for link in reach.links),
            *(Mount("read", f"{self._view_root}{path}", path) for path in wanted),
            *(Mount("read", path, path) for path in native),
            *(Mount("tmpfs", "", path) for path in emptied),
            *(Mount("read", os.devnull, path) for path in filter(os.path.isfile, writable)),
            *self._network.certificates,
            Mount(
                "write", folders.private(f"{folders.project_state(self._plan.project)}/servers/{name}"), CACHE
            ),
            *(
                Mount("file", "", f"{self._plan.context.checkout}/{path}", data=data, mode=0o555)
                for path, data in self._server.scripts.items()
                if os.path.basename(path) not in _MANIFESTS
            ),
        ]

    def _describe(self) -> Sandbox:
        env = {name: value for name, value in self._env.items() if name not in self._plan.layout.env}
        env |= {"XDG_CACHE_HOME": CACHE, "npm_config_cache": f"{CACHE}/npm", "PWD": self._plan.cwd}
        mounts = self._mounts()
        return Sandbox(
            self._server.real.command,
            self._plan.cwd,
            env | self._server.real.env,
            mounts,
            self._network.ports,
        )

    def _require_startable(self, command: list[str]) -> None:
        if os.path.basename(command[0]) == "docker":
            raise WardenError(f"{NO_DOCKER}; use the server's URL or its package instead")
        if name := runs_projects_package(command, self._plan.cwd):
            raise WardenError(
                f"{name} is installed in the project, and a public package of that name would get its "
                f"values; install it outside the project, or name the public one as {name}@VERSION"
            )

    def _learn(self) -> None:
        """So that the server's answers are cleared of them, however short they are."""
        real = [*self._server.real.command, *self._server.real.env.values()]
        for value in set(real) - {*self._server.shown.command, *self._server.shown.env.values()}:
            if len(value) >= 8:
                self._redactor.learn(
                    os.fsencode(value), f"a value of MCP server {self._server.name}", force=True
                )
