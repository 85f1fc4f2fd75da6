"""The far side, on loopback: scripted web servers, and a company's proxy that knows their names."""

import contextlib
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

from warden.proxy import certificates

KEY = "sk-" + "test-Zq81vKd0/Lw3+Xb7nRt5YhJ2mC9pFs4A"
SECRET = "whsec" + "_9fK2mQ7xLp4Rv8Tz1Nc6Bw3Yd5Hg0JaE"


class Company:
    """A CA that only those trust who are told to."""

    def __init__(self, folder):
        self.folder = folder
        self._own = certificates.new_authority(30)
        self.file = folder / "company-ca.pem"
        self.file.write_bytes(self._own[self._own.index(b"-----BEGIN CERT") :])

    def context(self, host):
        path = self.folder / f"{host}.pem"
        path.write_bytes(certificates.issue(self._own, host, 30))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._serve

    def _serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding"):
            while size := int(self.rfile.readline(), 16):
                self.body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        seen = {"method": self.command, "path": self.path, "headers": self.headers, "body": self.body}
        self.server.seen.append(SimpleNamespace(**seen, peer=self.client_address))
        self.server.script(self)

    def reply(self, body=b"ok", status=200, headers=()):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def stream(self, pieces, headers=""):
        self.wfile.write(f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n{headers}\r\n".encode())
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def raw(self, data):
        self.wfile.write(data)
        self.close_connection = True

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script=_Handler.reply, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.tls, self.seen = script, tls, []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self.process_request(*self.get_request())

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


def _pour(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Internet:
    """Named sites, reached through `proxy`. `env` is that of a user in this company."""

    def __init__(self, folder, stack):
        self.company = Company(folder)
        self.stack = stack
        self.ports = {}
        self.proxy = self.serve(self._relay)
        self.env = {"HTTPS_PROXY": self.proxy.url, "HTTP_PROXY": self.proxy.url}
        self.env["SSL_CERT_FILE"] = str(self.company.file)

    def serve(self, script=_Handler.reply, tls=None):
        return self.stack.enter_context(Server(script, tls))

    def site(self, host, script=_Handler.reply, port=443):
        server = self.serve(script, self.company.context(host) if port != 80 else None)
        self.ports[f"{host}:{port}"] = server.port
        return server

    def _relay(self, handler):
        url = urlsplit(handler.path)
        name = handler.path if handler.command == "CONNECT" else f"{url.hostname}:{url.port or 80}"
        if name not in self.ports:
            handler.reply(b"no such site", 502)
            return
        with socket.create_connection(("127.0.0.1", self.ports[name])) as site:
            if handler.command == "CONNECT":
                handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                site.sendall(
                    f"{handler.command} {url.path} HTTP/1.0\r\n{handler.headers}".encode() + handler.body
                )
            threading.Thread(target=_pour, args=(handler.request, site), daemon=True).start()
            _pour(site, handler.request)
        handler.close_connection = True
