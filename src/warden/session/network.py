"""A session's way out: the proxy outside, and the ports, variables and files that lead to it inside."""

import functools
import os
import socket
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from warden.errors import WardenError
from warden.network.address import LOOPBACK_NAMES, Destination
from warden.network.authority import Authority
from warden.network.proxy import Handler, Proxy, Routes
from warden.policy import hosts
from warden.policy.action import Asker
from warden.policy.policies import Policies
from warden.profiles import Profile
from warden.redact.redactor import Redactor
from warden.session import credentials, proxy_variables
from warden.session.gate import Gate
from warden.session.proxy_variables import BUNDLE, JAVA_STORE

if TYPE_CHECKING:
    from warden.sandbox.running import Running

PROXY_PORT = 18128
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
        self.hosts = tuple(f"localhost:{d.port}" if d.host in LOOPBACK_NAMES else str(d) for d in self._bases)
        named = (Destination(*hosts.split(name)) for name in registries)
        self._registries = tuple(d for d in named if d.port)  # The user's own. The public ones have no port.
        self.secret_names = (
            *(key.env for key in profile.keys),
            *(credential.env for credential in self._document.credentials if credential.env),
            *(request.env for request in self._document.agent.secret_exec.profiles.values()),
        )
        allowed = (Destination(*hosts.split(pattern)) for pattern in self._document.network.allow)
        mirrors = (
            d for d in self._registries if d.port >= 1024
        )  # One that cannot be bound stops no session.
        local = [d for d in (*allowed, *mirrors, *self._bases) if d.host in LOOPBACK_NAMES and d.port]
        self._bridges = {destination.port: destination for destination in local}
        self._published = self._document.network.publish
        for port in self._bridges.keys() & self._published:
            raise WardenError(f"port {port} cannot both be published and lead to localhost:{port} outside")
        self._login = f"warden:{os.urandom(16).hex('-')}" if SHARED_LOOPBACK else ""
        self.port = PROXY_PORT
        while self.port in (*self._bridges, *self._published):
            self.port += 1
        # The program's own servers are on the sandbox's loopback, and so are the bridges, on IPv4 alone.
        self._direct = [
            name for name in LOOPBACK_NAMES if name != "::1" or all(d.host != name for d in local)
        ]
        self.unset = proxy_variables.UNSET
        self.files: dict[str, str] = {}
        self._handlers: dict[str, Handler] = {}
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

    def open(self, gate: Gate, asker: Asker | None = None) -> None:
        authority = Authority(self._environ)
        self.files = {BUNDLE: authority.bundle, JAVA_STORE: authority.java_store}
        proxy = self._proxy = Proxy(gate, self._routes(gate), authority, self._redactor.scrub, self._environ)
        proxy.handlers, proxy.login = self._handlers, self._login
        for port in self._published:
            self._listeners.append(_listen(port))
            proxy.publish(self._listeners[-1], functools.partial(self._connect_inside, port))
        self.handle("/exec", credentials.FixedRequests(self._document, self._redactor, proxy, gate))

    def serve(self, running: "Running") -> None:
        assert self._proxy, "open() comes first"
        self._running = running
        self._proxy.serve({listener: self._bridges.get(port) for port, listener in running.listeners.items()})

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
        return Routes(tuple(bindings), (*usual, *self._bases), (*self._bases, *self._registries))

    def _connect_inside(self, port: int) -> socket.socket:
        """A server that listens on "localhost" may have taken either of its addresses."""
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            if self._running:
                inside = self._running.socket(family)
                if inside.connect_ex((address, port)) == 0:
                    return inside
                inside.close()
        raise ConnectionRefusedError


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise WardenError(
            f"cannot publish port {port}: {cause}", "stop what uses it, or pick another"
        ) from error
