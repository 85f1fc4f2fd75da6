"""HTTP/1.1 on a stream. Each message is parsed and written anew, so both ends agree on where it ends."""

from collections.abc import Iterable, Iterator
from http import HTTPStatus

import h11

from warden.base.messages import printable
from warden.proxy.credentials import Headers
from warden.proxy.refusal import Refusal
from warden.proxy.stream import Stream

LONGEST_HEAD = 64 << 10
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-connection proxy-authorization proxy-authenticate te trailer upgrade "
    b"expect http2-settings alt-svc".split()
)
FRAMING = (b"content-length", b"transfer-encoding")

Message = h11.Request | h11.Response | h11.InformationalResponse


def header(message: Message, name: bytes) -> bytes:
    return b", ".join(value for key, value in message.headers if key == name)


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def end_to_end(message: Message) -> Headers:
    """The headers that are meant for the far end, in their own spelling."""
    named = set(header(message, b"connection").lower().replace(b",", b" ").split())
    dropped = _HOP_BY_HOP | (named - {b"host", b"content-encoding", *FRAMING})
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


def gather(pieces: Iterable[bytes], limit: int) -> bytes:
    """OverflowError as soon as there is more than `limit`."""
    whole = bytearray()
    for piece in pieces:
        whole += piece
        if len(whole) > limit:
            raise OverflowError(f"its body is larger than {limit >> 20} MiB")
    return bytes(whole)


class Wire:
    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, LONGEST_HEAD)
        self.wants_body = True

    def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.stream.receive())
        return event

    def send(self, *events: h11.Event) -> None:
        self.stream.send(b"".join(self.http.send(event) or b"" for event in events))

    def request(self) -> h11.Request | None:
        """None once the client has no more to ask."""
        self.wants_body = True
        request = self.next()
        if not isinstance(request, h11.Request):
            return None
        self.wants_body = request.method != b"HEAD"
        if (
            len(request.target) + sum(len(name) + len(value) for name, value in request.headers)
            > LONGEST_HEAD
        ):
            raise h11.RemoteProtocolError("head too long", 431)
        if all(header(request, name) for name in FRAMING):
            raise Refusal(400, "refused a request with both Content-Length and Transfer-Encoding")
        return request

    def response(self) -> h11.Response | h11.InformationalResponse:
        """The final response, or a switch of protocols."""
        while isinstance(event := self.next(), h11.Response | h11.InformationalResponse):
            if event.status_code >= 200 or event.status_code == 101:
                return event
        raise ConnectionError("it closed the connection")

    def body(self) -> Iterator[bytes]:
        """Trailers are dropped."""
        if self.http.they_are_waiting_for_100_continue:
            self.send(h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue"))
        while isinstance(event := self.next(), h11.Data):
            yield bytes(event.data)

    def answer(self, status: int, body: bytes) -> None:
        """Warden's own answer, and the last on this connection. Nothing, if another has begun."""
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        headers = [
            ("Content-Type", "text/plain; charset=utf-8"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        if status == 407:  # Git sends its login only when challenged.
            headers.append(("Proxy-Authenticate", 'Basic realm="warden"'))
        self.send(h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase))
        self.send(h11.Data(body if self.wants_body else b""), h11.EndOfMessage())

    def refuse(self, refusal: Refusal) -> None:
        lines = [f"warden: {refusal.message}", *(f"  {line}" for line in refusal.hint.splitlines())]
        self.answer(refusal.status, "".join(f"{printable(line)}\n" for line in lines).encode())

    def again(self) -> bool:
        """Make ready for another request, if the connection can carry one."""
        if self.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            return False
        self.http.start_next_cycle()
        return True

    def release(self) -> Stream:
        """The stream, for the protocol that follows HTTP on it."""
        self.stream.unread = self.http.trailing_data[0] + self.stream.unread
        return self.stream
