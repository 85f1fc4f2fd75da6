"""A session's way out: the proxy outside, and the ports, variables and files that lead to it inside."""

import functools
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING

from warden.errors import WardenError
from warden.network import control
from warden.network.address import LOOPBACK_NAMES, Destination
from warden.network.authority import BUNDLE_VARIABLES, JAVA_PASSWORD, Authority
from warden.network.proxy import Handler, Proxy, Routes
from warden.policy import hosts
from warden.policy.action import Asker
from warden.policy.policies import Policies
from warden.profiles import Profile
from warden.redact.redactor import Redactor
from warden.sandbox.description import RUN
from warden.session import credentials
from warden.session.gate import Gate

if TYPE_CHECKING:
    from warden.sandbox.running import Running

PROXY_PORT = 18128
BUNDLE = f"{RUN}/ca-bundle.pem"
JAVA_STORE = f"{RUN}/ca-bundle.jks"
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_TOOL_PROXY_VARIABLES = ("npm_config_proxy", "npm_config_https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")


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
        self.hosts = tuple(map(str, self._bases))
        self._registries = tuple(Destination(*hosts.split(name)) for name in registries)
        self.secret_names = (
            *(key.env for key in profile.keys),
            *(credential.env for credential in self._document.credentials if credential.env),
            *(request.env for request in self._document.agent.secret_exec.profiles.values()),
        )
        allowed = (Destination(*hosts.split(pattern)) for pattern in self._document.network.allow)
        local = [
            d for d in (*allowed, *self._registries, *self._bases) if d.host in LOOPBACK_NAMES and d.port
        ]
        self._bridges = {destination.port: destination for destination in local}
        self._published = self._document.network.publish
        for port in self._bridges.keys() & self._published:
            raise WardenError(f"port {port} cannot both be published and lead to localhost:{port} outside")
        self.port = PROXY_PORT
        while self.port in (*self._bridges, *self._published):
            self.port += 1
        self._direct = [
            name for name in LOOPBACK_NAMES if name != "::1" or all(d.host != name for d in local)
        ]
        self.unset = ("SSL_CERT_DIR", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_CAFILE")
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
        java = [
            f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={self.port}" for scheme in ("http", "https")
        ]
        java += [
            f"-Djavax.net.ssl.trustStore={JAVA_STORE} -Djavax.net.ssl.trustStorePassword={JAVA_PASSWORD}"
        ]
        own = self._redactor.variable("JAVA_TOOL_OPTIONS") is None and self._environ.get("JAVA_TOOL_OPTIONS")
        proxies = (*_PROXY_VARIABLES, *map(str.lower, _PROXY_VARIABLES), *_TOOL_PROXY_VARIABLES)
        return {
            **dict.fromkeys(proxies, f"http://127.0.0.1:{self.port}"),
            # The program's own servers are on the sandbox's loopback, and so are the bridges.
            **dict.fromkeys(("NO_PROXY", "no_proxy", "npm_config_noproxy"), ",".join(self._direct)),
            **dict.fromkeys(BUNDLE_VARIABLES, BUNDLE),
            "NODE_USE_ENV_PROXY": "1",
            "JAVA_TOOL_OPTIONS": " ".join([own, *java] if own else java),
            control.VARIABLE: str(self.port),
        }

    def handle(self, path: str, handler: Handler) -> None:
        """Answer `control.call(path, body)` from inside. The caller is the untrusted program."""
        self._handlers[path] = handler

    def open(self, gate: Gate, asker: Asker | None = None) -> None:
        authority = Authority(self._environ)
        self.files = {BUNDLE: authority.bundle, JAVA_STORE: authority.java_store}
        proxy = self._proxy = Proxy(gate, self._routes(gate), authority, self._redactor.scrub, self._environ)
        proxy.handlers = self._handlers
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
