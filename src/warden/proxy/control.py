"""The control channel, from inside: a request through the proxy that Warden itself answers."""

import binascii
import os

from warden.base.errors import WardenError

TYPE_CHECKING = False  # This also runs inside, where `typing` would slow each call.
if TYPE_CHECKING:
    import socket

HOST = "warden.internal"
VARIABLE = "WARDEN_PROXY"  # `[login@]127.0.0.1:port`. Programs change HTTP_PROXY for their own reasons.


def basic(login: bytes) -> bytes:
    return b"Basic " + binascii.b2a_base64(login, newline=False)


def _request(line: str, body: bytes = b"", timeout: float | None = None) -> "socket.socket":
    """A connection on which the answer's head has been read. Any answer but 200 is raised."""
    import socket

    login, _, address = os.environ.get(VARIABLE, "").rpartition("@")
    port = address.rpartition(":")[2]
    if not (port.isdecimal() and int(port) < 65536):
        raise WardenError("this works only inside a Warden session", "start one with: warden -- COMMAND")
    # HTTP/1.0, so that the answer simply ends with the connection.
    request = f"{line} HTTP/1.0\r\nContent-Length: {len(body)}\r\n".encode()
    if login:
        request += b"Proxy-Authorization: %s\r\n" % basic(login.encode())
    connection, head = socket.socket(), b""
    connection.settimeout(timeout)
    try:
        connection.connect(("127.0.0.1", int(port)))
        connection.sendall(request + b"\r\n" + body)
        while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            head += byte
    except OSError as error:
        connection.close()
        raise WardenError(f"cannot reach the Warden session: {error.strerror}") from error
    if head.startswith(b"HTTP/1.1 200 "):
        return connection
    message, _, hint = _rest(connection).decode(errors="replace").removeprefix("warden: ").partition("\n")
    raise WardenError(message or "the Warden session gave no answer", hint.strip().replace("\n  ", "\n"))


def _rest(connection: "socket.socket") -> bytes:
    try:
        with connection, connection.makefile("rb") as answer:
            return answer.read()
    except OSError as error:
        raise WardenError(f"cannot reach the Warden session: {error.strerror}") from error


def call(path: str, body: bytes = b"", timeout: float | None = None) -> bytes:
    return _rest(_request(f"POST http://{HOST}{path}", body, timeout))


def tunnel(host: str, port: str) -> "socket.socket":
    return _request(f"CONNECT [{host}]:{port}" if ":" in host else f"CONNECT {host}:{port}")
