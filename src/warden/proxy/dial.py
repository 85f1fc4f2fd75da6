"""Opens connections outside: to a checked address, or through the user's own proxy."""

import contextlib
import socket
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import unquote_to_bytes

import h11

from warden.proxy.address import (
    Destination,
    Url,
    as_address,
    bypasses,
    is_loopback,
    is_public,
    parse_url,
)
from warden.proxy.authority import Authority
from warden.proxy.control import basic
from warden.proxy.credentials import Headers
from warden.proxy.refusal import Refusal, blocked, unreachable
from warden.proxy.stream import Stream
from warden.proxy.wire import Wire

CONNECT_SECONDS = 30.0
SECONDS_PER_ADDRESS = 3.0  # While there are others to try: a network often drops IPv6 without a word.


def resolve(destination: Destination) -> list[str]:
    if destination.host == "localhost":
        return ["127.0.0.1", "::1"]
    found = socket.getaddrinfo(destination.host.encode(), destination.port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(as_address(str(entry[4][0]))) for entry in found))


def _connect(addresses: list[str], port: int) -> Stream:
    failures = []
    for address in addresses:
        seconds = CONNECT_SECONDS if address == addresses[-1] else SECONDS_PER_ADDRESS
        try:
            return Stream(socket.create_connection((address, port), seconds))
        except OSError as error:
            failures.append(error)
    raise failures[0]


@contextlib.contextmanager
def _closed_on_failure(stream: Stream) -> Iterator[None]:
    try:
        yield
    except BaseException:
        stream.socket.close()
        raise


def proxy_login(proxy: Url) -> Headers:
    return [(b"Proxy-Authorization", basic(unquote_to_bytes(proxy.login)))] if proxy.login else []


class Dialer:
    def __init__(
        self, environ: Mapping[str, str], authority: Authority, listed: Callable[[Destination, str], bool]
    ) -> None:
        """`listed` says whether the user allowed a destination to be at a certain private address."""
        self._environ = environ
        self._authority = authority
        self._listed = listed

    def _variable(self, name: str) -> str:
        return (self._environ.get(name.lower()) or self._environ.get(name, "")).strip()

    def upstream(self, destination: Destination, tunnel: bool) -> Url | None:
        """The user's proxy for this destination, if any."""
        name = next(filter(self._variable, ("HTTPS_PROXY" if tunnel else "HTTP_PROXY", "ALL_PROXY")), "")
        if not name or is_loopback(destination.host) or bypasses(self._variable("NO_PROXY"), destination):
            return None
        text = self._variable(name)
        try:
            return parse_url(text if "://" in text else f"http://{text}")
        except ValueError as error:
            hint = "Warden goes through http:// and https:// proxies"
            raise Refusal(502, f"cannot use your {name}: {error}", hint, "failure") from error

    def connect(self, destination: Destination, *, tls: bool = False, tunnel: bool = True) -> Stream:
        """A stream to the destination. Without `tunnel` it may end at the user's proxy instead."""
        proxy = self.upstream(destination, tunnel)
        try:
            if proxy:
                with contextlib.suppress(socket.gaierror):  # Often only the proxy can resolve names.
                    self._addresses(destination)
                stream = self._through(proxy, destination if tunnel else None)
            else:
                stream = _connect(self._addresses(destination), destination.port)
            return self.secure(stream, destination) if tls else stream
        except (OSError, h11.ProtocolError) as error:
            route = f"{destination} through your proxy {proxy.destination}" if proxy else destination
            raise unreachable(route, error) from error

    def secure(self, stream: Stream, destination: Destination) -> Stream:
        import ssl

        from warden.proxy.tls import TlsStream

        try:
            with _closed_on_failure(stream):
                return TlsStream(stream, self._authority.verifying(), destination.host)
        except ssl.SSLCertVerificationError as error:
            message = (
                f"sent nothing to {destination}: its certificate is not trusted ({error.verify_message})"
            )
            hint = "to trust your company's CA, name its file in SSL_CERT_FILE"
            raise Refusal(502, message, hint, "failure") from error

    def _addresses(self, destination: Destination) -> list[str]:
        """The name is resolved once, so what is dialled is what was checked."""
        found = resolve(destination)
        allowed = [address for address in found if is_public(address) or self._listed(destination, address)]
        if not allowed:
            raise blocked(
                f"blocked connection to {destination}: it resolves to {found[0]}, not a public address",
                f"to allow it, list the address too: --allow-host {Destination(found[0], destination.port)}",
            )
        return allowed

    def _through(self, proxy: Url, destination: Destination | None) -> Stream:
        stream = _connect(resolve(proxy.destination), proxy.destination.port)
        if proxy.tls:
            stream = self.secure(stream, proxy.destination)
        if destination is None:
            return stream
        with _closed_on_failure(stream):
            wire = Wire(stream, h11.CLIENT)
            target = str(destination).encode()
            headers = [(b"Host", target), *proxy_login(proxy)]
            stream.limit(CONNECT_SECONDS)
            wire.send(h11.Request(method="CONNECT", target=target, headers=headers), h11.EndOfMessage())
            if not 200 <= (status := wire.response().status_code) < 300:
                raise ConnectionError(f"the proxy answered {status}")
            stream.limit(None)
            return wire.release()
