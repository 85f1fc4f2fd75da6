"""TLS over a stream. It goes through memory, since an SSLSocket cannot be read and written at once."""

import contextlib
import ssl
import threading

from warden.proxy.stream import CHUNK, Stream

HANDSHAKE_SECONDS = 30


class TlsStream(Stream):
    def __init__(self, carrier: Stream, context: ssl.SSLContext, host: str | None = None) -> None:
        """Shakes hands: as a client of `host`, or else as the server."""
        super().__init__(carrier.socket)
        self._carrier = carrier
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, host is None, host)
        self._state = threading.Lock()
        self._sending = threading.Lock()
        self.limit(HANDSHAKE_SECONDS)
        while not self._shake():
            self._fill()
        self.limit(None)

    def limit(self, seconds: float | None) -> None:
        self._carrier.limit(seconds)

    def watch(self, client: Stream | None) -> None:
        self._carrier.watch(client)

    def send(self, data: bytes) -> None:
        with self._sending:
            with self._state:
                if data:
                    self._tls.write(data)
                records = self._outgoing.read()
            self._carrier.send(records)

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            with self._state, contextlib.suppress(ssl.SSLError):
                self._tls.unwrap()
            self.send(b"")
        self._carrier.finish()

    def _shake(self) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        finally:
            self.send(b"")
        return True

    def _fill(self) -> None:
        data = self._carrier.receive()
        with self._state:
            if data:
                self._incoming.write(data)
            else:
                self._incoming.write_eof()

    def _receive(self) -> bytes:
        while True:
            pieces = []
            with self._state:
                try:
                    while piece := self._tls.read(CHUNK):
                        pieces.append(piece)
                except ssl.SSLWantReadError:
                    ended = False
                except (ssl.SSLZeroReturnError, ssl.SSLEOFError):
                    ended = True
                else:
                    ended = True
            if pieces or ended:
                return b"".join(pieces)
            self._fill()
