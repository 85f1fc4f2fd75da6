import contextlib
import http.client
import socket
import ssl
from types import SimpleNamespace

import pytest

from tests.consent.gates import ObservedGate
from tests.proxy.servers import KEY, SECRET, Internet
from tests.redact.samples import Forgetful
from warden import profiles
from warden.brokers import credentials
from warden.brokers.network import Network, proxy_environment
from warden.config.documents import load
from warden.plan.endpoints import endpoints
from warden.policy.action import Context
from warden.proxy.proxy import Services
from warden.redact.redactor import Redactor


@pytest.fixture
def internet(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Internet(tmp_path, stack)


class Door:
    """A session's real network, gate and redactor, with the test itself as the program inside."""

    def __init__(self, folder, stack, environ, policy, asker, registries):
        project, home = str(folder / "project"), str(folder)
        (folder / "policy.yaml").write_text(policy)
        policies, profile = load(project, home, str(folder / "policy.yaml")), profiles.load("claude")
        redactor = Redactor(bytes(32), project, home, memory=Forgetful())
        document, places = policies.merged, endpoints(profile, policies.merged, environ, registries)
        self.env = redactor.mask_environment(environ, credentials.bound_variables(profile, document))
        self.proxy_env = proxy_environment(places, document, environ, redactor)
        self.placeholder = self.env.get("ANTHROPIC_API_KEY")
        context = Context(
            project, home, "claude", hosts=(*profile.hosts, *places.hosts), registries=registries
        )
        self.gate = ObservedGate(context, policies, asker)
        self.events = self.gate.log
        proxy = credentials.make_proxy(profile, document, places, environ, self.gate, redactor)
        network = stack.enter_context(contextlib.closing(Network(places, proxy)))
        self.handlers = {"/exec": credentials.FixedRequests(document, redactor, proxy, self.gate)}
        services = Services(handlers=self.handlers, channel={}.get, waivers=(), on_first_connection=())
        listeners = {
            port: stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
            for port in network.ports
        }
        network.serve(SimpleNamespace(listeners=listeners), services)
        self.ports = {port: listener.getsockname()[1] for port, listener in listeners.items()}
        self.port, self.network, self.stack = self.ports[places.proxy_port], network, stack

    def trust(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(self.network.proxy.authority.bundle)
        return context

    def connect(self, port=None):
        return self.stack.enter_context(socket.create_connection(("127.0.0.1", port or self.port), 60))

    def send(self, data, connection=None):
        """All that comes back, until the proxy closes the connection."""
        connection = connection or self.connect()
        connection.sendall(data.encode() if isinstance(data, str) else data)
        if not isinstance(connection, ssl.SSLSocket):
            connection.shutdown(socket.SHUT_WR)
        with connection, connection.makefile("rb") as answer:
            return answer.read()

    def tunnel(self, target, tls_name=None):
        connection = self.connect()
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            head += byte
        assert head.startswith(b"HTTP/1.1 200"), head + connection.recv(1000)
        return self.trust().wrap_socket(connection, server_hostname=tls_name) if tls_name else connection

    def https(self, host):
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self.trust())
        connection.set_tunnel(host)
        self.stack.callback(connection.close)
        return connection

    def request(self, method, url, body=None, headers=None):
        """As an absolute URL. The response's `text` is its body."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, url, body, headers or {})
            response = connection.getresponse()
            response.text = response.read()
        return response

    def summary(self):
        return "\n".join(f"{message}\n{hint}" for message, hint in self.gate.summary())


@pytest.fixture
def door(tmp_path, internet, monkeypatch):
    def resolve_loopback_alone(host, *arguments, real=socket.getaddrinfo, **options):
        if host not in ("127.0.0.1", b"127.0.0.1", "::1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *arguments, **options)

    def open_door(policy="{}", env=None, asker=None, registries=()):
        environ = {**internet.env, "ANTHROPIC_API_KEY": KEY, "HOOK_SECRET": SECRET, **(env or {})}
        return Door(tmp_path, internet.stack, environ, policy, asker, registries)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_alone)
    monkeypatch.setattr("warden.proxy.authority.SYSTEM_BUNDLES", ())  # Loading them takes a while.
    return open_door
