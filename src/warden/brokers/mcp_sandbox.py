"""Runs an MCP server that holds real values where the agent can only talk to it.

Nothing that the agent can write is in there: not the project, the agent's state or its caches.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator
from hashlib import blake2s
from typing import TYPE_CHECKING

from warden import profiles
from warden.base import folders
from warden.base.errors import WardenError
from warden.brokers import registry_logins
from warden.brokers.tools import DOCKER
from warden.plan.package_gate import runs_projects_package
from warden.plan.reach import Reach, below, outermost
from warden.policy.action import Action, Basis
from warden.proxy.framing import take_line
from warden.proxy.server import Converse
from warden.proxy.stream import Stream, join
from warden.sandbox import running
from warden.sandbox.description import RUN, Mount, Sandbox
from warden.sandbox.system import is_system

if TYPE_CHECKING:
    from warden.brokers.mcp import Server
    from warden.session.session import Session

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


def _named_paths(session: "Session", server: "Server", reach: Reach) -> Iterator[str]:
    """What the user's own entry names outside the project: the server's code, a file with its key."""
    for word in (*server.real.command[1:], *server.real.env.values()) if server.own else ():
        real = os.path.isabs(word) and os.path.exists(word) and reach.follow(word)
        # These hold the host's sockets.
        if not real or real == "/tmp" or is_system(real) or below(real, ("/proc", "/sys", "/dev", "/run")):
            continue
        for path in (_package(real), real) if os.path.isfile(real) else (real,) * os.path.isdir(real):
            basis = session.gate.decide(Action("view", "read", (path,), look=True)).basis
            private = (session.home, *session.context.own_data)
            if basis not in (Basis.FILESYSTEM_DENY, Basis.OWN_DATA) and not any(
                folders.within(p, path) for p in private
            ):
                yield path
                break


def _mounts(session: "Session", server: "Server") -> list[Mount]:
    table, writable = profiles.home_table(), session.tools.writable
    reach = Reach(session.plan.environ, table.moved, writable)
    reach.add_programs(reach.existing(table.programs), table.prefixes, server.real.command[0], "/")
    programs = list(reach.viewed)
    for path in reach.existing((*table.readable, *registry_logins.FILES)):
        reach.offer(path)
    masked = [p for p in reach.viewed if hasattr(session, "view") and session.is_visible(p)]
    native = [*reach.native, *session.plan.own_code, *_named_paths(session, server, reach)]
    native += [path for path in programs if path not in masked]
    name = blake2s(ascii((server.name, server.shown.command)).encode(), digest_size=8).hexdigest()
    emptied = (session.home, session.cwd, *filter(os.path.isdir, writable))
    wanted = outermost(path for path in masked if not below(path, (*reach.links, *native)))
    return [
        *(Mount("link", os.readlink(link), link) for link in reach.links),
        *(Mount("read", session.mirror + path, path) for path in wanted),
        *(Mount("read", path, path) for path in native),
        *(Mount("tmpfs", "", path) for path in emptied),
        *(Mount("read", os.devnull, path) for path in filter(os.path.isfile, writable)),
        *(Mount("read", real, inside) for inside, real in session.network.files.items()),
        Mount("write", folders.private(f"{folders.project_state(session.project)}/servers/{name}"), CACHE),
        *(
            Mount("file", "", f"{session.trust.checkout}/{path}", data=data, mode=0o555)
            for path, data in server.scripts.items()
            if os.path.basename(path) not in _MANIFESTS
        ),
    ]


def _describe(session: "Session", server: "Server") -> Sandbox:
    env = {name: value for name, value in session.env.items() if name not in session.plan.env}
    env |= {"XDG_CACHE_HOME": CACHE, "npm_config_cache": f"{CACHE}/npm", "PWD": session.cwd}
    mounts = _mounts(session, server)
    return Sandbox(server.real.command, session.cwd, env | server.real.env, mounts, session.network.ports)


def _require_startable(session: "Session", command: list[str]) -> None:
    if os.path.basename(command[0]) == "docker":
        raise WardenError(f"{DOCKER[0]}; use the server's URL or its package instead")
    if name := runs_projects_package(command, session.cwd):
        raise WardenError(
            f"{name} is installed in the project, and a public package of that name would get its values; "
            f"install it outside the project, or name the public one as {name}@VERSION"
        )


def _learn(session: "Session", server: "Server") -> None:
    """So that the server's answers are cleared of them, however short they are."""
    real = [*server.real.command, *server.real.env.values()]
    for value in set(real) - {*server.shown.command, *server.shown.env.values()}:
        if len(value) >= 8:
            session.redactor.learn(os.fsencode(value), f"a value of MCP server {server.name}", force=True)


@contextlib.contextmanager
def apart(session: "Session", server: "Server") -> Iterator[Converse]:
    """Start the server. It ends with the block."""

    def answers(source: Stream, sink: Stream) -> None:
        while line := take_line(source, LONGEST_MESSAGE):
            sink.send(session.redactor.scrub(line)[0])

    def keep_last_words() -> None:
        with contextlib.suppress(OSError), complaints:
            stream = Stream(complaints)
            while line := take_line(stream, LONGEST_MESSAGE):
                last_words[:] = [*last_words[-4:], session.redactor.scrub(line)[0][:300]]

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
        _learn(session, server)
        (ours, theirs), (complaints, errors) = socket.socketpair(), socket.socketpair()
        cleanup.enter_context(ours)
        listener = threading.Thread(target=keep_last_words, daemon=True)
        listener.start()
        try:
            with theirs, errors:
                _require_startable(session, server.real.command)
                streams = theirs.fileno(), theirs.fileno(), errors.fileno()
                started = cleanup.enter_context(running.prepare(_describe(session, server), *streams))
                cleanup.enter_context(session.tools.ending(started))
                session.network.serve_beside(started)
                started.release()
        except WardenError as error:
            cause = session.redactor.scrub(os.fsencode(error.message))[0].decode(errors="replace")
            message = f"cannot start the MCP server {server.name}: {cause}"
            session.gate.note("mcp", message=message, hint=_HINT)
            raise WardenError(message, _HINT) from None
        session.gate.note("mcp", name=server.name, phase="start")
        yield converse
        if 0 < (code := started.wait(LAST_SECONDS) or 0) < 128:
            listener.join(LAST_SECONDS)
            said = b"".join(last_words).decode(errors="replace")
            session.gate.note(
                "mcp", message=f"the MCP server {server.name} exited with {code}", hint=said + _HINT
            )
