"""A session's way out: the proxy, and the ports inside the sandbox that lead to it."""

import _socket
import contextlib
import errno
import functools
import threading
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from warden.base.errors import WardenError
from warden.brokers import proxy_variables
from warden.brokers.proxy_variables import BUNDLE, JAVA_STORE
from warden.plan.endpoints import Endpoints
from warden.policy.action import Action, Decision
from warden.policy.hosts import LOOPBACK
from warden.policy.schema import Document
from warden.proxy.address import Destination
from warden.proxy.listeners import Listeners
from warden.proxy.proxy import Proxy, Services
from warden.proxy.stream import Stream, join
from warden.redact.redactor import Redactor
from warden.sandbox.description import Mount

if TYPE_CHECKING:
    from warden.sandbox.running import Running

WATCH_SECONDS = 1.0
_ADDRESSES = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))


class Network:
    """A bridge leads from a loopback port inside to the same port outside, and a published port back."""

    def __init__(self, endpoints: Endpoints, proxy: Proxy) -> None:
        self.proxy, self.endpoints = proxy, endpoints
        self.listeners = Listeners()
        self._bridges = {destination.port: destination for destination in endpoints.bridges}
        self._awaited: list[Destination] = []
        self._approved: dict[Destination, Decision] = {}
        self._served: tuple[Running, Services] | None = None  # The program's latest sandbox.
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="bridges", daemon=True)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self.listeners.close)
            for port in endpoints.published:
                listener = cleanup.enter_context(contextlib.closing(_listen(port)))
                self.listeners.listen({listener: functools.partial(self._join_inside, port)})
            self._cleanup = cleanup.pop_all()

    @property
    def ports(self) -> list[int]:
        """Those that a new sandbox is to listen on."""
        return [self.endpoints.proxy_port, *self._bridges]

    @property
    def certificates(self) -> tuple[Mount, ...]:
        """The files by which a program trusts the proxy."""
        authority = self.proxy.authority
        return Mount("read", authority.bundle, BUNDLE), Mount("read", authority.java_store, JAVA_STORE)

    @property
    def needs_resident_sandbox(self) -> bool:
        """Whether sockets may have to be made inside after the start."""
        return bool(self.endpoints.published or self._awaited)

    def approve(self, destination: Destination, decision: Decision) -> None:
        """Ask no more about a host that comes with something that the user has approved."""
        self._approved[destination] = decision

    def waive(self, action: Action, question: Decision) -> Decision | None:
        asked = Destination(action.host, action.port)
        return next((yes for known, yes in list(self._approved.items()) if known.covers(asked)), None)

    def may_bridge(self, destination: Destination) -> bool:
        free = destination.port >= 1024 and destination.port not in (*self.ports, *self.endpoints.published)
        return free and destination.host in LOOPBACK and not self.endpoints.shared_loopback

    def bridge(self, destination: Destination) -> None:
        """Bridge a port once something listens on it outside. Until then the program may have it."""
        if not self.may_bridge(destination) or destination in self._awaited:
            return
        if _is_taken(destination.port):
            self._open_bridge(destination)
            return
        self._awaited.append(destination)
        if self._watcher.ident is None:
            self._watcher.start()

    def unbridge(self, port: int) -> None:
        """Leave the port to the program."""
        self._bridges.pop(port, None)
        if self._served and (listener := self._served[0].listeners.get(port)):
            listener.close()
            self.listeners.retire()

    def serve(self, running: "Running", services: Services) -> None:
        """Answer on the ports of the program's own sandbox."""
        self._served = running, services
        self.serve_beside(running)

    def serve_beside(self, running: "Running") -> None:
        """Answer in the same way for a sandbox that the program has caused to start."""
        for port, listener in list(running.listeners.items()):
            self._accept_on(listener, self._bridges.get(port))

    def warm_up(self) -> None:
        """Load what the first TLS connection would wait for."""
        import_module("warden.proxy.tls")
        self.proxy.authority.verifying()

    def close(self) -> None:
        self._closed.set()
        self._cleanup.close()

    def _watch(self) -> None:
        while not self._closed.wait(WATCH_SECONDS):
            for destination in [each for each in self._awaited if _is_taken(each.port)]:
                self._awaited.remove(destination)
                if self.may_bridge(destination):
                    self._open_bridge(destination)

    def _open_bridge(self, destination: Destination) -> None:
        """In later sandboxes, and now in a resident one that has the port free."""
        self._bridges[destination.port] = destination
        if self._served is None:
            return
        running = self._served[0]
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as undo:
            listener = undo.enter_context(running.socket())
            listener.bind(("127.0.0.1", destination.port))
            listener.listen(_socket.SOMAXCONN)
            running.listeners[destination.port] = listener
            self._accept_on(listener, destination)
            undo.pop_all()

    def _accept_on(self, listener: _socket.socket, bridge: Destination | None) -> None:
        assert self._served, "the program's sandbox is served first"
        services = self._served[1]

        def converse(client: Stream) -> None:
            from warden.proxy.connection import Connection  # HTTP and TLS are slow to import.

            Connection(self.proxy, services, client).serve(bridge)

        # Or else its last connections would keep the program from the port after `unbridge`.
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        self.listeners.listen({listener: converse})

    def _join_inside(self, port: int, client: Stream) -> None:
        """A server that listens on "localhost" may have taken either of its addresses."""
        if self._served is None:
            return
        with contextlib.suppress(OSError, WardenError):
            for family, address in _ADDRESSES:
                with self._served[0].socket(family) as inside:
                    if inside.connect_ex((address, port)) == 0:
                        join(client, Stream(inside))
                        return


def proxy_environment(
    endpoints: Endpoints, document: Document, environ: Mapping[str, str], redactor: Redactor
) -> dict[str, str]:
    """The variables that lead the program to the proxy."""
    allow = document.env.allow
    passing = (name for name in proxy_variables.EXTENDED if allow is None or name in allow)
    own = {name: environ.get(name, "") for name in passing if not redactor.variable(name)}
    return proxy_variables.inside(
        endpoints.proxy_port, endpoints.proxy_login, endpoints.direct, own, environ.get("PATH", "")
    )


def _is_taken(port: int) -> bool:
    """Whether something listens there. Trying to bind tells that, and sends it nothing."""
    for family, address in _ADDRESSES:
        try:
            with contextlib.closing(_socket.socket(family)) as probe:
                probe.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False


def _listen(port: int) -> _socket.socket:
    import socket

    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise WardenError(
            f"cannot publish port {port}: {cause}", "stop what uses it, or pick another"
        ) from error
