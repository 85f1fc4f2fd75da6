"""Accepts connections, and holds what they share. All that speaks HTTP or TLS is imported with the first."""

import contextlib
import functools
import select
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from warden.base.errors import WardenError
from warden.policy.action import Action, Basis, Gate
from warden.proxy.address import Destination, as_address, is_loopback
from warden.proxy.authority import Authority
from warden.proxy.binding import Binding
from warden.proxy.refusal import Refusal
from warden.proxy.stream import Stream, join

if TYPE_CHECKING:
    from warden.proxy.dial import Dialer

MOST_CONNECTIONS = 512
MOST_NOTES = 1000
_BUSY = b"warden: over %d connections are open\n" % MOST_CONNECTIONS
_BUSY_ANSWER = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n" + _BUSY

Handler = Callable[[bytes], bytes]
Converse = Callable[[Stream], None]
Greeter = Callable[[Stream, Stream], None]
Channel = Callable[[], contextlib.AbstractContextManager[Converse]]
Scrub = Callable[[bytes], tuple[bytes, Sequence[str]]]


class Routes(Struct, frozen=True):
    """The destinations that get more than a plain tunnel."""

    bindings: tuple[Binding, ...] = ()
    providers: tuple[Destination, ...] = ()  # Requests to these are cleared of known secrets.
    chosen: tuple[Destination, ...] = ()  # Set by the user as provider or registry: these may be private.

    def bound_to(self, destination: Destination) -> list[Binding]:
        return [binding for binding in self.bindings if binding.destination.covers(destination)]

    def is_provider(self, destination: Destination) -> bool:
        return _among(destination, self.providers)


def _among(destination: Destination, known: Sequence[Destination]) -> bool:
    return any(entry.covers(destination) for entry in known)


def _action(destination: Destination, method: str, target: str) -> Action:
    host, port = destination.host, destination.port
    return Action("proxy", "connect", host=host, port=port, method=method, target=target.partition("?")[0])


class _Acceptor:
    """A thread that sleeps until one of its listeners has a connection."""

    def __init__(self, services: Mapping[socket.socket, Callable[[Stream], None]]) -> None:
        self._originals = list(services)
        # Copies, since the number of a descriptor that its owner closes is soon another file's.
        self._services = {listener.dup(): service for listener, service in services.items()}
        self._stopper, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name="proxy", daemon=True)
        self._thread.start()

    def is_abandoned(self) -> bool:
        return all(listener.fileno() < 0 for listener in self._originals)

    def stop(self) -> None:
        self._stopper.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        for each in (*self._services, self._stopper, self._stopped):
            each.close()

    def _run(self) -> None:
        listeners = {listener.fileno(): listener for listener in self._services}
        poll, pause = select.poll(), select.poll()
        pause.register(self._stopped, select.POLLIN)
        for listener in (*self._services, self._stopped):
            listener.setblocking(False)
            poll.register(listener, select.POLLIN)
        while self._stopped.fileno() not in (ready := dict(poll.poll())):
            for listener in map(listeners.__getitem__, ready):
                try:
                    self._services[listener](Stream(listener.accept()[0]))
                except OSError:  # Out of descriptors, most likely. The listener stays ready: do not spin.
                    pause.poll(50)


class Proxy:
    def __init__(
        self, gate: Gate, routes: Routes, authority: Authority, scrub: Scrub, environ: Mapping[str, str]
    ) -> None:
        self.gate = gate
        self.routes = routes
        self.authority = authority
        self.handlers: dict[str, Handler] = {}
        self.channels: dict[int, Channel] = {}  # By the port in a CONNECT to the control channel's host.
        self.greeters: dict[int, Greeter] = {}  # Open a bridged connection, by port.
        self.preparations: list[Callable[[], None]] = []  # Put off until the first connection.
        self.login = ""  # If set, `user:password` that each request to the proxy must carry.
        self.scrub_text = scrub
        self._environ = environ
        self._lock = threading.Lock()
        self._noted: set[str] = set()
        self._open: set[Stream] = set()
        self._unread: dict[Stream, Destination] = {}
        self._preparing, self._listening = threading.Lock(), threading.Lock()
        self._acceptors: list[_Acceptor] = []

    @functools.cached_property
    def dialer(self) -> "Dialer":
        from warden.proxy.dial import Dialer

        return Dialer(self._environ, self.authority, self._listed)

    def _listed(self, destination: Destination, address: str) -> bool:
        if as_address(destination.host) or is_loopback(destination.host):
            return True  # The address itself is what the policy or the person has just allowed.
        if _among(destination, self.routes.chosen):
            return True
        # A pattern that admits any address at all lists none.
        listed, any_at_all = (Destination(host, destination.port) for host in (address, "0.0.0.1"))
        return self.allows(listed, "CONNECT") and not self.allows(any_at_all, "CONNECT")

    def prepare(self) -> None:
        with self._preparing:
            while self.preparations:
                try:
                    self.preparations.pop(0)()
                except WardenError as error:
                    self.note_once("credential", error.message, hint=error.hint)

    def extend(self, bindings: Sequence[Binding] = (), chosen: Sequence[Destination] = ()) -> None:
        """A binding replaces an earlier one for its place and placeholder."""
        places = {(b.destination, b.placeholder, b.name) for b in bindings}
        with self._lock:
            old = self.routes
            kept = (b for b in old.bindings if (b.destination, b.placeholder, b.name) not in places)
            self.routes = Routes((*kept, *bindings), old.providers, (*old.chosen, *chosen))
            # Git would send its login through the tunnel in which it was just refused. It opens another.
            for client, destination in self._unread.items():
                if self.routes.bound_to(destination):
                    client.abort()

    def leaves_unread(self, client: Stream, destination: Destination) -> bool:
        """Whether this connection is to be a plain tunnel."""
        with self._lock:
            if self.routes.bound_to(destination) or self.routes.is_provider(destination):
                return False
            self._unread[client] = destination
            return True

    def is_download(self, destination: Destination, method: str, target: str) -> bool:
        decision = self.gate.decide(_action(destination, method, target))
        return method in ("GET", "HEAD") or decision.basis is Basis.REGISTRIES

    def allows(self, destination: Destination, method: str, target: str = "") -> bool:
        return self.gate.decide(_action(destination, method, target)).verdict == "allow"

    def admit(self, destination: Destination, method: str, target: str = "") -> None:
        """Settle it, which may wait for the person. Raises a Refusal, or records the connection."""
        decision = self.gate.settle(_action(destination, method, target))
        if decision.verdict != "allow":
            raise Refusal(403, f"blocked connection to {destination}: {decision.reason}", decision.hint)
        fields = {"host": destination.host, "port": destination.port, "method": method}
        self.gate.note("connection", door="proxy", verdict="allow", **fields, rule=decision.rule)

    def scrub(self, data: bytes, destination: Destination) -> bytes:
        clean, names = self.scrub_text(data)
        for name in names:
            message = f"kept {name} out of a request to {destination.host}"
            self.note_once("scrub", message, host=destination.host, name=name)
        return clean

    def note_once(self, event: str, message: str, **fields: object) -> None:
        """Each time goes to the log, and the first to the summary too: an agent resends its whole prompt."""
        with self._lock:
            first = message not in self._noted and len(self._noted) < MOST_NOTES
            if first:
                self._noted.add(message)
        with contextlib.suppress(WardenError):
            self.gate.note(event, door="proxy", **{"message" if first else "reason": message}, **fields)

    def serve(self, listeners: Mapping[socket.socket, Destination | None]) -> None:
        """Each listener is the proxy's own port, for None, or else a bridge. The caller closes them."""

        def converse(bridge: Destination | None, client: Stream) -> None:
            from warden.proxy.connection import Connection

            Connection(self, client).serve(bridge)

        self.listen({listener: functools.partial(converse, to) for listener, to in listeners.items()})

    def publish(self, listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
        """Join each connection from outside to one that `connect` makes inside."""

        def converse(client: Stream) -> None:
            with contextlib.suppress(OSError, WardenError), connect() as inside:
                join(client, Stream(inside))

        self.listen({listener: converse})

    def close(self) -> None:
        with self._listening:
            while self._acceptors:
                self._acceptors.pop().stop()
        with self._lock:
            for client in self._open:
                client.abort()

    def listen(self, services: Mapping[socket.socket, Converse]) -> None:
        """Each connection gets a thread. The caller closes the listeners, and may then call `retire`."""
        self.retire()
        starters = {listener: functools.partial(self._start, each) for listener, each in services.items()}
        with self._listening:
            self._acceptors.append(_Acceptor(starters))

    def retire(self) -> None:
        # A session may start many sandboxes in turn, and a listener keeps a dead one's network alive.
        with self._listening:
            for acceptor in [acceptor for acceptor in self._acceptors if acceptor.is_abandoned()]:
                self._acceptors.remove(acceptor)
                acceptor.stop()

    def _start(self, converse: Callable[[Stream], None], client: Stream) -> None:
        def release() -> None:
            with self._lock:
                self._open.discard(client)
                self._unread.pop(client, None)
                client.socket.close()

        def run() -> None:
            try:
                converse(client)
            finally:
                release()

        with self._lock:
            self._open.add(client)
        with contextlib.suppress(RuntimeError):  # No thread to be had.
            if len(self._open) <= MOST_CONNECTIONS:
                threading.Thread(target=run, name="connection", daemon=True).start()
                return
        with contextlib.suppress(OSError):
            client.send(_BUSY_ANSWER)
        release()
