"""A session's way out: the proxy outside, and the ports, variables and files that lead to it inside."""

import contextlib
import functools
import os
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from warden.base.errors import WardenError
from warden.brokers import credentials, proxy_variables
from warden.brokers.proxy_variables import BUNDLE, JAVA_STORE
from warden.consent.gate import Gate
from warden.policy import hosts
from warden.policy.action import Action, Answer, Basis, Decision
from warden.policy.hosts import LOOPBACK
from warden.policy.policies import Policies
from warden.profiles import Profile
from warden.proxy.address import Destination
from warden.proxy.authority import Authority
from warden.proxy.binding import Binding
from warden.proxy.server import Channel, Greeter, Handler, Proxy, Routes
from warden.redact.redactor import Redactor

if TYPE_CHECKING:
    from warden.sandbox.running import Running

PROXY_PORT = 18128
LASTING: tuple[Answer, ...] = ("run", "always", "no", "never")  # For what cannot be lent just once.
SHARED_LOOPBACK = sys.platform != "linux"  # Then any process on the machine can reach the proxy's port.


class Network:
    """Making one does no I/O. `open` needs the redactor to have masked the environment."""

    def __init__(
        self,
        profile: Profile,
        policies: Policies,
        environ: Mapping[str, str],
        *,
        project: str,
        home: str,
        redactor: Redactor,
        registries: tuple[str, ...] = (),
    ) -> None:
        self._profile, self._document, self._environ = profile, policies.merged, dict(environ)
        self._project, self._home, self._redactor = project, home, redactor
        self._bases = tuple(
            dict.fromkeys(
                url.destination for key in profile.keys for url in credentials.base_urls(key, environ)
            )
        )
        self.hosts = tuple(f"localhost:{d.port}" if d.host in LOOPBACK else str(d) for d in self._bases)
        named = (Destination(*hosts.split(name)) for name in registries)
        self.registries = tuple(d for d in named if d.port)  # The user's own. The public ones have no port.
        self.secret_names = (
            *(key.env for key in profile.keys),
            *(credential.env for credential in self._document.credentials if credential.env),
            *(request.env for request in self._document.agent.secret_exec.profiles.values()),
        )
        allowed = (Destination(*hosts.split(pattern)) for pattern in self._document.network.allow)
        # One that cannot be bound stops no session.
        mirrors = (d for d in self.registries if d.port >= 1024)
        local = [d for d in (*allowed, *mirrors, *self._bases) if d.host in LOOPBACK and d.port]
        self._bridges = {destination.port: destination for destination in local}
        self._published = self._document.network.publish
        for port in self._bridges.keys() & self._published:
            raise WardenError(f"port {port} cannot both be published and lead to localhost:{port} outside")
        self._login = f"warden:{os.urandom(16).hex('-')}" if SHARED_LOOPBACK else ""
        self.port = PROXY_PORT
        while self.port in (*self._bridges, *self._published):
            self.port += 1
        # The program's own servers are on the sandbox's loopback, and so are the bridges, on IPv4 alone.
        self._direct = [name for name in LOOPBACK if name != "::1" or all(d.host != name for d in local)]
        self.unset = proxy_variables.UNSET
        self.files: dict[str, str] = {}
        self._handlers: dict[str, Handler] = {}
        self.channels: dict[int, Channel] = {}
        self.greeters: dict[int, Greeter] = {}
        self.preparations: list[Callable[[], None]] = []
        self._admitted: dict[Destination, Decision] = {}
        self._listeners: list[socket.socket] = []
        self._proxy: Proxy | None = None
        self._running: Running | None = None

    @property
    def ports(self) -> list[int]:
        return [self.port, *self._bridges]

    @property
    def env(self) -> dict[str, str]:
        allow = self._document.env.allow
        passing = (name for name in proxy_variables.EXTENDED if allow is None or name in allow)
        own = {name: self._environ.get(name, "") for name in passing if not self._redactor.variable(name)}
        return proxy_variables.inside(
            self.port, self._login, self._direct, own, self._environ.get("PATH", "")
        )

    def handle(self, path: str, handler: Handler) -> None:
        """Answer `control.call(path, body)` from inside. The caller is the untrusted program."""
        self._handlers[path] = handler

    @property
    def proxy(self) -> Proxy:
        assert self._proxy, "open() comes first"
        return self._proxy

    def admit(self, destination: Destination, reason: str, basis: Basis) -> None:
        """Ask no more about a host that comes with something that the person has approved."""
        self._admitted[destination] = Decision("allow", reason, basis)

    def extend(self, bindings: Sequence[Binding], chosen: Sequence[Destination] = ()) -> None:
        if self._proxy:
            self._proxy.extend(bindings, chosen)
        else:
            self.preparations.append(lambda: self.extend(bindings, chosen))

    def may_bridge(self, destination: Destination) -> bool:
        free = destination.port >= 1024 and destination.port not in (*self.ports, *self._published)
        return free and destination.host in LOOPBACK and not SHARED_LOOPBACK

    def bridge(self, destination: Destination) -> None:
        """Lead a loopback port outside: in later sandboxes, and in a resident one that has the port free."""
        if not self.may_bridge(destination):
            return
        self._bridges[destination.port] = destination
        if running := self._running:
            with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as undo:
                listener = undo.enter_context(running.socket())
                listener.bind(("127.0.0.1", destination.port))
                listener.listen(socket.SOMAXCONN)
                running.listeners[destination.port] = listener
                self._serve(listener, destination)
                undo.pop_all()

    def unbridge(self, port: int) -> None:
        """Leave the port to the program."""
        self._bridges.pop(port, None)
        if self._running and (listener := self._running.listeners.get(port)):
            listener.close()
            self.proxy.retire()

    def _waive(self, action: Action, question: Decision) -> Decision | None:
        asked = Destination(action.host, action.port)
        if is_unlisted(action, question):
            return next((yes for known, yes in list(self._admitted.items()) if known.covers(asked)), None)
        return None

    def open(self, gate: Gate) -> None:
        authority = Authority(self._environ)
        self.files = {BUNDLE: authority.bundle, JAVA_STORE: authority.java_store}
        proxy = self._proxy = Proxy(gate, self._routes(gate), authority, self._redactor.scrub, self._environ)
        proxy.handlers, proxy.login = self._handlers, self._login
        proxy.channels, proxy.greeters, proxy.preparations = self.channels, self.greeters, self.preparations
        gate.waivers.insert(0, self._waive)
        for port in self._published:
            self._listeners.append(_listen(port))
            proxy.publish(self._listeners[-1], functools.partial(self._connect_inside, port))
        self.handle("/exec", credentials.FixedRequests(self._document, self._redactor, proxy, gate))

    def prepare(self) -> None:
        """Load what the first TLS connection would wait for."""
        if self._proxy:
            import_module("warden.proxy.tls")
            self._proxy.authority.verifying()

    def serve(self, running: "Running") -> None:
        self._running = running
        self.serve_beside(running)

    def serve_beside(self, running: "Running") -> None:
        """A sandbox that is not the program's own."""
        for port, listener in list(running.listeners.items()):
            self._serve(listener, self._bridges.get(port))

    def _serve(self, listener: socket.socket, bridge: Destination | None) -> None:
        # Or else its last connections would keep the program from the port after `unbridge`.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.proxy.serve({listener: bridge})

    def close(self) -> None:
        if self._proxy:
            self._proxy.close()
        for listener in self._listeners:
            listener.close()

    def _routes(self, gate: Gate) -> Routes:
        keys = self._profile.keys
        bindings = [b for key in keys for b in credentials.bind_key(key, self._environ, self._redactor)]
        for credential in self._document.credentials:
            bound = credentials.bind(credential, self._redactor, self._project, self._home)
            if not bound:
                gate.note(
                    "credential", message=f"${credential.env} is not set: {credential.host} got no credential"
                )
            bindings += bound
        providers = (*self._profile.providers, *(host for key in keys for host in key.hosts))
        usual = (Destination(host, 0) for host in providers)
        return Routes(tuple(bindings), (*usual, *self._bases), (*self._bases, *self.registries))

    def _connect_inside(self, port: int) -> socket.socket:
        """A server that listens on "localhost" may have taken either of its addresses."""
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            if self._running:
                inside = self._running.socket(family)
                if inside.connect_ex((address, port)) == 0:
                    return inside
                inside.close()
        raise ConnectionRefusedError


def is_unlisted(action: Action, question: Decision) -> bool:
    """Whether this is the default question about a host, which no written rule has asked for."""
    return action.door == "proxy" and question.basis is Basis.OTHER_HOSTS


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise WardenError(
            f"cannot publish port {port}: {cause}", "stop what uses it, or pick another"
        ) from error
