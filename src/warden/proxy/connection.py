"""One connection from the program, from its first byte to its last."""

import contextlib
import hmac
from collections.abc import Iterator

import h11
from msgspec.structs import asdict

from warden.base.errors import WardenError
from warden.proxy import client_hello, control
from warden.proxy.address import Destination, Url, as_address, is_loopback, parse_authority, parse_url
from warden.proxy.exchange import Exchange
from warden.proxy.proxy import Proxy, Services
from warden.proxy.refusal import Refusal, blocked
from warden.proxy.stream import Stream, join, readable
from warden.proxy.wire import Wire, gather, header

IDLE_SECONDS = 300  # For a whole head to arrive. Clients drop their own idle connections sooner.
LARGEST_CALL = 16 << 20


def _method(request: h11.Request) -> str:
    """What the request amounts to: an upgrade opens a tunnel, and a body is an upload under any name."""
    if header(request, b"upgrade").lower() not in (b"", b"h2c"):
        return "CONNECT"
    sends = header(request, b"transfer-encoding") or int(header(request, b"content-length") or 0)
    return "POST" if sends and request.method.upper() in (b"GET", b"HEAD") else request.method.decode()


class Connection:
    def __init__(self, proxy: Proxy, services: Services, client: Stream) -> None:
        self.services = services
        self.proxy = proxy
        self.client = client
        self.tunnel: Destination | None = None  # Once set, no request may go elsewhere.
        self.settled = False  # Anything may pass through the tunnel.
        self.recorded: Destination | None = None
        self.latest: Destination | None = None  # What a refusal is about.
        self.server: Wire | None = None
        self.server_url: tuple[Destination, bool] | None = None

    def serve(self, bridge: Destination | None) -> None:
        """`bridge` is where a connection leads that did not come to the proxy's own port."""
        accepted = self.client  # TLS may take its place.
        try:
            with contextlib.suppress(OSError), self._reporting(None):
                self.proxy.prepare(self.services)
                if bridge:
                    self._open_tunnel(bridge, None)
                else:
                    self._serve_requests(tls=False)
        finally:
            self.proxy.routes.end_tunnel(accepted)
            self._drop_server()
            self._linger()

    def _linger(self) -> None:
        """Closing with bytes unread resets the connection, and the program would lose the answer."""
        self.client.finish()
        rest = Stream(self.client.socket)
        rest.limit(2)
        with contextlib.suppress(OSError):
            while rest.receive():
                pass

    @contextlib.contextmanager
    def _reporting(self, wire: Wire | None) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal.event:
                where = asdict(self.latest) if self.latest else {}
                self.proxy.note_once(refusal.event, refusal.message, hint=refusal.hint, **where)
            if wire:
                wire.refuse(refusal)
        except WardenError as error:
            if wire:
                wire.refuse(Refusal(500, error.message, error.hint))
        except h11.ProtocolError as error:
            status = error.error_status_hint
            problem = "has a head over 64 KiB" if status == 431 else "is not valid HTTP/1.1"
            if wire:
                wire.refuse(Refusal(status, f"refused a request that {problem}"))

    def _serve_requests(self, tls: bool) -> None:
        wire = Wire(self.client, h11.SERVER)
        with self._reporting(wire):
            while True:
                self.client.limit(IDLE_SECONDS)
                if not (request := wire.request()):
                    return
                self.client.limit(None)
                self._check_login(request)
                url = self._locate(request, tls)
                if url.destination.host == control.HOST and request.method == b"CONNECT":
                    self._open_channel(wire, url.destination.port)
                elif url.destination.host == control.HOST:
                    self._answer_call(wire, request, url.target)
                elif request.method == b"CONNECT":
                    self._open_tunnel(url.destination, wire)
                else:
                    self._forward(wire, request, url)
                if not wire.again():
                    return

    def _check_login(self, request: h11.Request) -> None:
        login, given = self.proxy.login.encode(), header(request, b"proxy-authorization")
        if login and not self.tunnel and not hmac.compare_digest(given, control.basic(login)):
            raise Refusal(407, "this proxy serves one session", "use the login in $HTTPS_PROXY")

    def _locate(self, request: h11.Request, tls: bool) -> Url:
        """Where the request goes. Its Host header is written anew from this, and never chooses."""
        target = request.target.decode()
        try:
            if request.method == b"CONNECT":
                if self.tunnel:
                    raise ValueError("a tunnel inside a tunnel")
                return Url(parse_authority(target, 443), tls=False)
            if self.tunnel and target.startswith("/"):
                url = Url(self.tunnel, tls, target)
            else:
                url = parse_url(target)
            host = header(request, b"host").decode("ascii")
            named = parse_authority(host).host if host else url.destination.host
        except ValueError as error:
            raise Refusal(400, f"refused a request whose target or Host is {error}") from error
        self.latest = url.destination
        if self.tunnel and (url.destination, url.tls) != (self.tunnel, tls):
            raise blocked(f"blocked a request for {url.destination} in a connection to {self.tunnel}")
        if not url.destination.is_named(named):
            raise blocked(f"blocked a request for {named} in a connection to {url.destination}")
        return url

    def _answer_call(self, wire: Wire, request: h11.Request, path: str) -> None:
        handler = self.services.handlers.get(path)
        if not handler or request.method != b"POST":
            raise Refusal(404, "this session does not answer that call")
        try:
            body = gather(wire.body(), LARGEST_CALL)
        except OverflowError as error:
            raise Refusal(413, f"refused a call: {error}") from error
        wire.answer(200, handler(body))

    def _open_channel(self, wire: Wire, number: int) -> None:
        if not (channel := self.services.channel(number)):
            raise Refusal(404, "this session has no such channel")
        with channel() as converse:
            self._accept(wire)
            converse(self.client)

    def _forward(self, wire: Wire, request: h11.Request, url: Url) -> None:
        method = _method(request)
        known = self.recorded == url.destination and self.proxy.allows(url.destination, method, url.target)
        if not (self.settled or known):
            self.proxy.admit(url.destination, method, url.target, self.services.waivers)
            self.recorded = url.destination
        exchange = Exchange(self.proxy, wire, request, url, method)
        outgoing, body = exchange.prepare()
        server = self._server_for(url)
        exchange.carry(server, outgoing, body)
        if not server.again() or server.http.trailing_data[0]:
            self._drop_server()

    def _server_for(self, url: Url) -> Wire:
        # A server that has something to say between requests is closing the connection.
        if self.server and (
            self.server_url != (url.destination, url.tls) or readable(self.server.stream, wait=False)
        ):
            self._drop_server()
        if not self.server:
            stream = self.proxy.dialer.connect(url.destination, tls=url.tls, tunnel=url.tls)
            stream.watch(self.client)
            self.server, self.server_url = Wire(stream, h11.CLIENT), (url.destination, url.tls)
        return self.server

    def _drop_server(self) -> None:
        if self.server:
            self.server.stream.socket.close()
        self.server = self.server_url = None

    def _open_tunnel(self, destination: Destination, wire: Wire | None) -> None:
        self._drop_server()
        # A host that is allowed for downloads alone has each of its requests judged instead.
        if self.proxy.allows(destination, "CONNECT") or not self.proxy.allows(destination, "GET", "/"):
            self.proxy.admit(destination, "CONNECT", "", self.services.waivers)
            self.settled = True
        self.tunnel = self.latest = destination
        if not (self.settled and self.proxy.routes.begin_tunnel(self.client, destination)):
            self._accept(wire)
            self._read_tunnel(destination)
            return
        server = self.proxy.dialer.connect(destination)
        with server.socket:
            self._accept(wire)
            if self._is_opaque(destination, server):
                if is_loopback(destination.host) and (
                    log_in := self.proxy.routes.interceptor(destination.port)
                ):
                    log_in(self.client, server)
                join(self.client, server)
                return
            if not self.proxy.dialer.upstream(destination, tunnel=False):
                server.watch(self.client)
                self.server, self.server_url = Wire(server, h11.CLIENT), (destination, False)
            self._serve_requests(tls=False)

    def _accept(self, wire: Wire | None) -> None:
        if wire:
            if not isinstance(wire.next(), h11.EndOfMessage):
                raise Refusal(400, "refused a CONNECT request with a body")
            wire.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
            wire.release()

    def _is_opaque(self, destination: Destination, server: Stream) -> bool:
        """One address often serves many sites, so a tunnel must not ask for another one by name."""
        if is_loopback(destination.host) or as_address(destination.host):
            return True
        if destination.port == 80:
            return False
        if self.client not in readable(self.client, server):  # The server speaks first, as in SSH.
            return True
        return self._starts_tls(destination) or not client_hello.is_http(self.client.unread)

    def _starts_tls(self, destination: Destination) -> bool:
        self.client.limit(IDLE_SECONDS)
        data = self.client.receive()
        names = None
        while names is None and client_hello.is_tls(data):
            try:
                names = client_hello.server_names(data)
            except client_hello.Incomplete:
                if not (more := self.client.receive()):
                    raise ConnectionError from None
                data += more
            except ValueError as error:
                raise blocked(f"blocked a connection to {destination}: its TLS hello is malformed") from error
        self.client.unread = data
        for name in names or ():
            if not destination.is_named(name):
                raise blocked(f"blocked a TLS hello for {name[:253]} in a connection to {destination}")
        return names is not None

    def _read_tunnel(self, destination: Destination) -> None:
        if not self._starts_tls(destination):
            self._serve_requests(tls=False)
            return
        import ssl

        from warden.proxy.tls import TlsStream

        # On a bridge, the program may know this machine by another of its names.
        name = next(iter(client_hello.server_names(self.client.unread)), destination.host)
        try:
            self.client = TlsStream(self.client, self.proxy.authority.posing_as(name))
        except ssl.SSLError as error:
            if "ALERT" not in (error.reason or ""):
                raise
            message = f"a program refused Warden's certificate for {destination}"
            raise Refusal(502, message, "have it trust the file in $SSL_CERT_FILE", "failure") from error
        self._serve_requests(tls=True)
