"""One request that the proxy can read, and its response."""

import contextlib
from collections.abc import Iterable, Iterator

import h11

from warden.proxy.address import Url
from warden.proxy.content_encoding import codings, decoded
from warden.proxy.credentials import Echo, Headers, authorize
from warden.proxy.dial import proxy_login
from warden.proxy.proxy import Proxy
from warden.proxy.refusal import Refusal, unreachable
from warden.proxy.stream import join
from warden.proxy.wire import FRAMING, Wire, end_to_end, gather, header, without

LARGEST_PROMPT = 64 << 20
# An agent's own login may equal a known secret, and has to arrive.
_LOGIN_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key", b"host", *FRAMING)


class Exchange:
    def __init__(self, proxy: Proxy, client: Wire, request: h11.Request, url: Url, method: str) -> None:
        self.proxy = proxy
        self.client = client
        self.request = request
        self.url = url
        bound = proxy.routes.bound_to(url.destination)
        self.bindings = [b for b in bound if b.tls == url.tls and request.method.upper() != b"TRACE"]
        if any(b.downloads for b in bound) and not proxy.is_download(url.destination, method, url.target):
            self.bindings = [b for b in self.bindings if not b.downloads]
        self.echo = Echo(value for binding in bound for value in (binding.value, *binding.parts))
        self.scrubbing = proxy.routes.is_provider(url.destination)
        self.reading = bool(bound) or self.scrubbing
        self.upgrade = header(request, b"upgrade")
        # What followed could not be read. Java offers h2c with every request, and does without.
        if self.upgrade.lower() == b"h2c" or (self.reading and self.upgrade.lower() != b"websocket"):
            self.upgrade = b""

    def prepare(self) -> tuple[h11.Request, Iterable[bytes]]:
        """The request as the server is to see it."""
        destination = self.url.destination
        target, headers = self.url.target.encode(), end_to_end(self.request)
        body: Iterable[bytes] = self.client.body()
        if self.scrubbing:
            target = self._scrub(target)
            headers = [(n, v if n.lower() in _LOGIN_HEADERS else self._scrub(v)) for n, v in headers]
            headers, body = self._scrub_body(headers, body)
        if self.echo:
            headers = [*without(headers, b"accept-encoding"), (b"Accept-Encoding", b"identity")]
        if self.reading:
            headers = without(headers, b"sec-websocket-extensions")
        if self.upgrade:
            headers += [(b"Connection", b"Upgrade"), (b"Upgrade", self.upgrade)]
        host = self.url.host
        headers = authorize([(b"Host", host), *without(headers, b"host")], self.bindings)
        if not self.url.tls and (upstream := self.proxy.dialer.upstream(destination, tunnel=False)):
            target, headers = b"http://" + host + target, headers + proxy_login(upstream)
        return h11.Request(method=self.request.method, target=target, headers=headers), body

    def _scrub(self, data: bytes) -> bytes:
        return self.proxy.scrub(data, self.url.destination)

    def _scrub_body(self, headers: Headers, body: Iterable[bytes]) -> tuple[Headers, list[bytes]]:
        try:
            if int(header(self.request, b"content-length") or 0) > LARGEST_PROMPT:
                raise OverflowError(f"its body is larger than {LARGEST_PROMPT >> 20} MiB")
            text = self._scrub(gather(decoded(body, codings(headers)), LARGEST_PROMPT))
        except (ValueError, OverflowError) as error:
            message = (
                f"blocked a request to {self.url.destination} that cannot be checked for secrets: {error}"
            )
            raise Refusal(
                413 if isinstance(error, OverflowError) else 415, message, event="refusal"
            ) from error
        if any(header(self.request, name) for name in FRAMING):
            headers = [
                *without(headers, b"content-encoding", *FRAMING),
                (b"Content-Length", b"%d" % len(text)),
            ]
        return headers, [text]

    def carry(self, server: Wire, request: h11.Request, body: Iterable[bytes]) -> None:
        try:
            _upload(server, request, body)
            with self._server_failures():
                response = server.response()
            if isinstance(response, h11.Response):
                self._download(server, response)
            else:
                self._switch(server, response)
        finally:
            if self.echo.found:
                message = f"{self.url.destination} sent a credential back; the program did not see it"
                self.proxy.note_once("echo", message, host=self.url.destination.host)

    @contextlib.contextmanager
    def _server_failures(self) -> Iterator[None]:
        try:
            yield
        except h11.ProtocolError as error:  # Its text quotes the server, which may be quoting the key.
            raise Refusal(502, f"{self.url.destination} gave no valid HTTP answer") from error
        except OSError as error:
            raise unreachable(self.url.destination, error) from error
        except ValueError as error:
            message = (
                f"withheld an answer of {self.url.destination} that cannot be checked for the key: {error}"
            )
            raise Refusal(502, message, event="refusal") from error

    def _blanked(self, response: h11.Response | h11.InformationalResponse) -> Headers:
        return [(self.echo.blank(name), self.echo.blank(value)) for name, value in end_to_end(response)]

    def _download(self, server: Wire, response: h11.Response) -> None:
        headers = self._blanked(response)
        applied = codings(headers) if self.echo else []
        if applied or header(response, b"transfer-encoding"):
            headers = without(headers, *FRAMING)
        if applied:
            headers = without(headers, b"content-encoding")
        with self._server_failures():
            pieces = iter(decoded(server.body(), applied))
        reason = self.echo.blank(response.reason)
        self.client.send(h11.Response(status_code=response.status_code, headers=headers, reason=reason))
        while True:
            with self._server_failures():
                piece = next(pieces, None)
            if piece is None:
                break
            if data := self.echo.feed(piece):
                self.client.send(h11.Data(data))
        if rest := self.echo.flush():
            self.client.send(h11.Data(rest))
        self.client.send(h11.EndOfMessage())

    def _switch(self, server: Wire, response: h11.InformationalResponse) -> None:
        headers = [*self._blanked(response), (b"Connection", b"Upgrade")]
        headers.append((b"Upgrade", self.echo.blank(header(response, b"upgrade"))))
        self.client.send(
            h11.InformationalResponse(status_code=101, headers=headers, reason=b"Switching Protocols")
        )
        if not self.reading:
            join(self.client.release(), server.release())
            return
        from warden.proxy.websocket import rewriting

        outward = rewriting(self._scrub if self.scrubbing else bytes, from_client=True)
        join(self.client.release(), server.release(), outward, rewriting(self.echo.blank, from_client=False))


def _upload(server: Wire, request: h11.Request, body: Iterable[bytes]) -> None:
    """A server may answer and stop reading before the end; its answer is still wanted."""

    def sent(event: h11.Event) -> bool:
        try:
            server.send(event)
        except OSError:
            return False
        return True

    _ = sent(request) and all(sent(h11.Data(piece)) for piece in body if piece) and sent(h11.EndOfMessage())
