"""ACP over WebSocket: one message a text frame. Each end only carries lines to and from a pair of pipes."""

import contextlib
import hmac
import ipaddress
import os
import socket
import ssl
import subprocess
import threading
from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.http11 import Request, Response
from websockets.sync import client, server
from websockets.sync.connection import Connection

from warden.acp import wire
from warden.acp.agent import in_background
from warden.acp.outbox import Outbox
from warden.base import files, folders
from warden.base.errors import WardenError
from warden.base.messages import say

TOKEN_VARIABLE = "WARDEN_ACP_TOKEN"
SHORTEST_TOKEN = 16
MAX_CONNECTIONS = 16


def token_file() -> str:
    return os.path.join(folders.config(), "acp-token")


def token(create: bool) -> str:
    value, source = os.environ.get(TOKEN_VARIABLE, ""), TOKEN_VARIABLE
    if not value:
        source = folders.tilde(token_file())
        if create and not os.path.exists(token_file()):
            folders.private(folders.config())
            files.replace(token_file(), os.urandom(32).hex().encode() + b"\n")
        try:
            with open(token_file(), encoding="utf-8-sig", errors="replace") as file:
                value = file.read(4096)
        except OSError as error:
            hint = f"set {TOKEN_VARIABLE} to the content of that file on the listening machine"
            raise WardenError(f"no token: {source}: {error.strerror}", hint) from None
    value = value.strip()
    if len(value) < SHORTEST_TOKEN or not all("!" <= character <= "~" for character in value):
        raise WardenError(
            f"the token in {source} must be {SHORTEST_TOKEN} or more ASCII characters, with no space"
        )
    return value


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port[:6]) < 65536):
        raise WardenError(f"--listen takes PORT or HOST:PORT, not {text}")
    return host.strip("[]") or "127.0.0.1", int(port)


def _server_context(certificate: str, key: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A client that reads and writes in two threads can lose a write to a late ticket.
    context.num_tickets = 0
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise WardenError(f"cannot load the certificate and its key: {error.strerror}") from None
    return context


def listen(
    address: str, relay: list[str], origins: tuple[str, ...], certificate: str | None, key: str | None
) -> None:
    """Run `relay`, a process with an agent of its own, for each connection."""
    host, port = _address(address)
    if not certificate and not is_loopback(host):
        raise WardenError(
            f"{host} is not a loopback address, so it needs TLS", "add --tls-cert FILE --tls-key FILE"
        )
    context = _server_context(certificate, key) if certificate else None
    secret = token(create=True).encode()
    env = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    places = threading.BoundedSemaphore(MAX_CONNECTIONS)
    running: set[subprocess.Popen[bytes]] = set()

    def admit(connection: server.ServerConnection, request: Request) -> Response | None:
        if any(origin not in origins for origin in request.headers.get_all("Origin")):
            return connection.respond(HTTPStatus.FORBIDDEN, "This origin is not in --allow-origin.\n")
        # A browser cannot set a header on a WebSocket.
        offered = parse_qs(request.path.partition("?")[2]).get("token", [])
        offered += (v[7:] for v in request.headers.get_all("Authorization") if v[:7].lower() == "bearer ")
        if len(offered) != 1 or not hmac.compare_digest(offered[0].encode(errors="replace"), secret):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "The token is missing or wrong.\n")
        return None

    def attend(connection: server.ServerConnection) -> None:
        if not places.acquire(blocking=False):
            connection.close(1013, f"{MAX_CONNECTIONS} connections are open")
            return
        try:
            stdin, requests = os.pipe()
            with subprocess.Popen(relay, stdin=stdin, stdout=subprocess.PIPE, env=env) as process:
                os.close(stdin)
                running.add(process)
                assert process.stdout
                incoming = in_background(lambda: _receive(connection, Outbox(requests)))
                _transmit(connection, process.stdout.fileno())
                connection.close(1011 if process.wait() else 1000)
                incoming.join()
            running.discard(process)
        finally:
            places.release()

    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise WardenError(f"cannot listen on {address}: {error.strerror}") from None
    name = f"[{host}]" if ":" in host else host
    url = f"{'wss' if context else 'ws'}://{name}:{listener.getsockname()[1]}/acp"
    source = f"${TOKEN_VARIABLE}" if os.environ.get(TOKEN_VARIABLE) else folders.tilde(token_file())
    say(f"listening on {url}", f"the token is in {source}")
    serving = server.serve(
        attend,
        sock=listener,
        ssl=context,
        process_request=admit,
        compression=None,
        max_size=wire.MAX_MESSAGE,
        max_queue=2,
    )
    try:
        serving.serve_forever()
    finally:
        listener.close()
        for process in list(running):
            process.terminate()


def connect(url: str, source: int, sink: int) -> None:
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("ws", "wss"):
        raise WardenError("--connect takes a URL such as wss://HOST:PORT/acp")
    if parts.scheme == "ws" and not is_loopback(host):
        raise WardenError(
            f"{host} is not a loopback address, so the token would travel unencrypted", "use wss://"
        )
    headers = {} if "token" in parse_qs(parts.query) else {"Authorization": f"Bearer {token(create=False)}"}
    try:
        connection = client.connect(
            url,
            additional_headers=headers,
            proxy=None if is_loopback(host) else True,
            compression=None,
            max_size=wire.MAX_MESSAGE,
            max_queue=2,
        )
        with connection:

            def transmit() -> None:
                _transmit(connection, source)
                connection.close()

            in_background(transmit)
            _receive(connection, Outbox(sink))
    except InvalidStatus as error:
        status = error.response.status_code
        hint = f"check {TOKEN_VARIABLE}" if status == HTTPStatus.UNAUTHORIZED else ""
        raise WardenError(f"{host} refused the connection with status {status}", hint) from None
    except (OSError, ValueError, WebSocketException) as error:
        raise WardenError(f"cannot connect to {host}: {error}") from None
    if connection.close_code != 1000:
        reason = connection.close_reason or f"code {connection.close_code}"
        raise WardenError(f"the connection to {host} ended: {reason}", "the listener's log may say why")


def _receive(connection: Connection, outbox: Outbox) -> None:
    with contextlib.suppress(ConnectionClosed):
        while True:
            outbox.put(connection.recv(decode=False).replace(b"\n", b" "))  # A frame may be pretty-printed.
            outbox.wait_for_room()
    outbox.close(patience=5)


def _transmit(connection: Connection, descriptor: int) -> None:
    for line in wire.lines(wire.chunks(descriptor)):
        with contextlib.suppress(ConnectionClosed):  # Read on, so that the writer is never left blocked.
            if type(line) is wire.Oversized:
                connection.close(1009, f"a message is over the limit of {wire.MAX_MESSAGE >> 20} MiB")
            connection.send(line, text=True)
