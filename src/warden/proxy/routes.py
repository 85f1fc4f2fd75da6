"""The destinations that get more than a plain tunnel: a credential, scrubbing, or help with a login."""

import threading
from collections.abc import Callable, Sequence

from warden.proxy.address import Destination
from warden.proxy.binding import Binding
from warden.proxy.stream import Stream

LoginInterceptor = Callable[[Stream, Stream], None]  # Gets the client and the server before they are joined.


class Routes:
    """Requests to `providers` are cleared of known secrets. The `chosen` may be private addresses."""

    def __init__(
        self, *, bindings: Sequence[Binding], providers: Sequence[Destination], chosen: Sequence[Destination]
    ) -> None:
        self._bindings, self._providers, self._chosen = tuple(bindings), tuple(providers), tuple(chosen)
        self._interceptors: dict[int, LoginInterceptor] = {}
        self._tunnels: dict[Stream, Destination] = {}
        self._lock = threading.Lock()

    def bound_to(self, destination: Destination) -> list[Binding]:
        return [binding for binding in self._bindings if binding.destination.covers(destination)]

    def is_provider(self, destination: Destination) -> bool:
        return any(provider.covers(destination) for provider in self._providers)

    def is_chosen(self, destination: Destination) -> bool:
        return any(chosen.covers(destination) for chosen in self._chosen)

    def interceptor(self, port: int) -> LoginInterceptor | None:
        return self._interceptors.get(port)

    def intercept_login(self, port: int, interceptor: LoginInterceptor) -> None:
        """Have each later connection to this loopback port opened by `interceptor`."""
        self._interceptors[port] = interceptor

    def extend(self, bindings: Sequence[Binding], chosen: Sequence[Destination] = ()) -> None:
        """A binding replaces an earlier one for its place and placeholder."""
        places = {(b.destination, b.placeholder, b.name) for b in bindings}
        with self._lock:
            kept = (b for b in self._bindings if (b.destination, b.placeholder, b.name) not in places)
            self._bindings, self._chosen = (*kept, *bindings), (*self._chosen, *chosen)
            # Git would send its login through the tunnel in which it was just refused. It opens another.
            for client, destination in self._tunnels.items():
                if self.bound_to(destination):
                    client.abort()

    def begin_tunnel(self, client: Stream, destination: Destination) -> bool:
        """Whether this connection is to be a plain tunnel. If so, `end_tunnel` must follow."""
        with self._lock:
            if self.bound_to(destination) or self.is_provider(destination):
                return False
            self._tunnels[client] = destination
            return True

    def end_tunnel(self, client: Stream) -> None:
        with self._lock:
            self._tunnels.pop(client, None)
