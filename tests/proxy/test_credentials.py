"""The real value goes to one host in one header, and neither it nor any other secret travels otherwise."""

import base64
import gzip
import json
import threading
import zlib
from itertools import pairwise
from urllib.parse import quote

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.proxy.servers import KEY, SECRET
from tests.terminal import until
from warden.base.errors import WardenError
from warden.proxy import exchange
from warden.proxy.credentials import Echo
from warden.redact.placeholders import Mint

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

PROVIDER = "https://api.anthropic.com/v1/messages"
BOUND = """
network: {allow: [api.example.test, 'api.example.test:8443']}
credentials: [{env: HOOK_SECRET, host: api.example.test, header: Authorization}]
"""
COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}


def test_the_key_goes_in_the_providers_header_and_nowhere_else(door, internet):
    provider, other = internet.site("api.anthropic.com"), internet.site("platform.claude.com")
    inside = door()
    fake = inside.placeholder
    for host in ("api.anthropic.com", "platform.claude.com"):
        connection = inside.https(host)
        for _ in range(2):
            connection.request("POST", f"/?key={fake}", fake, {"x-api-key": fake, "X-Other": fake})
            assert connection.getresponse().read() == b"ok"
    assert [request.headers["x-api-key"] for request in provider.seen + other.seen] == [KEY, KEY, fake, fake]
    request = provider.seen[0]
    assert (request.path, request.body, request.headers["X-Other"]) == (f"/?key={fake}", fake.encode(), fake)


@pytest.mark.parametrize(
    "value", ["sk-ant-api03-" + "Zq81vKd0" * 11, "9f3c07ab" * 4, "Zq81vKd0" * 5 + "Lw0="]
)
def test_a_stand_in_from_another_place_is_swapped_whole(door, internet, value):
    provider = internet.site("api.anthropic.com")
    other = Mint(b"key").stand_in(value.encode(), "/p/.env", "KEY", same_length=False)
    door().request("GET", PROVIDER, headers={"x-api-key": "Bearer " + other.decode()})
    assert provider.seen[0].headers["x-api-key"] == f"Bearer {KEY}"


def test_the_key_is_not_sent_in_the_clear_to_another_port_or_for_trace(door, internet):
    sites = [internet.site("api.anthropic.com", port=port) for port in (80, 443, 8443)]
    inside = door("network: {allow: ['api.anthropic.com:8443']}")
    requests = [
        ("GET", "http://api.anthropic.com"),
        ("TRACE", PROVIDER),
        ("GET", "https://api.anthropic.com:8443"),
    ]
    for method, url in requests:
        inside.request(method, url + "/", headers={"x-api-key": inside.placeholder})
    internet.ports["api.anthropic.com:443"] = sites[0].port
    inside.request("GET", "http://api.anthropic.com:443/", headers={"x-api-key": inside.placeholder})
    assert [r.headers["x-api-key"] for site in sites for r in site.seen] == [inside.placeholder] * 4


def test_the_key_is_not_sent_to_a_server_that_cannot_prove_its_name(door, internet):
    impostor = internet.site("evil.test")
    untrusted = internet.site("api.anthropic.com")
    assert door(env={"SSL_CERT_FILE": ""}).request("GET", PROVIDER).status == 502
    internet.ports["api.anthropic.com:443"] = impostor.port
    inside = door()
    assert inside.request("GET", PROVIDER, headers={"x-api-key": inside.placeholder}).status == 502
    assert "its certificate is not trusted" in inside.summary()
    assert impostor.seen == untrusted.seen == []


def test_a_padded_placeholder_gets_no_key(door, internet):
    provider = internet.site("api.anthropic.com")
    inside = door()
    inside.request("GET", PROVIDER, headers={"x-api-key": f"{'-' * 40}{inside.placeholder}"})
    assert KEY not in provider.seen[0].headers["x-api-key"]


def test_an_agents_own_login_is_left_alone(door, internet):
    provider = internet.site("api.anthropic.com")
    door().request("GET", PROVIDER, headers={"Authorization": "Bearer own-login"})
    headers = provider.seen[0].headers
    assert (headers["Authorization"], headers["x-api-key"]) == ("Bearer own-login", None)


def test_a_loopback_base_url_gets_the_key_by_every_route(door, internet):
    provider = internet.serve()
    inside = door(env={"ANTHROPIC_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_API_KEY": f"{KEY}\r"})
    rest = f" HTTP/1.1\r\nHost: localhost:{provider.port}\r\nx-api-key: {inside.placeholder}\r\n\r\n"
    inside.send(f"GET {provider.url}/{rest}")
    inside.send(f"GET /{rest}", inside.tunnel(f"localhost:{provider.port}"))
    inside.send(f"GET /{rest}", inside.connect(inside.ports[provider.port]))
    assert [request.headers["x-api-key"] for request in provider.seen] == [KEY] * 3


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.mark.parametrize("shape", ["token {}".format, "{}".format, lambda value: basic(f"pat:{value}")])
def test_a_bound_credential_keeps_the_clients_scheme(door, internet, shape):
    site = internet.site("api.example.test")
    inside = door(BOUND)
    inside.request(
        "GET", "https://api.example.test/", headers={"Authorization": shape(inside.env["HOOK_SECRET"])}
    )
    assert site.seen[0].headers.get_all("Authorization") == [shape(SECRET)]


def test_a_bound_credential_needs_no_placeholder_and_keeps_to_its_port(door, internet):
    site, beside = internet.site("api.example.test"), internet.site("api.example.test", port=8443)
    inside = door(BOUND)
    inside.request("GET", "https://api.example.test/", headers={"Range": "bytes=0-3"})
    inside.request("GET", "https://api.example.test:8443/")
    assert (site.seen[0].headers["Authorization"], site.seen[0].headers["Range"]) == (
        f"Bearer {SECRET}",
        None,
    )
    assert beside.seen[0].headers["Authorization"] is None


def test_a_value_that_would_split_a_header_stops_the_session(door):
    with pytest.raises(WardenError, match=r"\$HOOK_SECRET holds a line break") as raised:
        door(BOUND, {"HOOK_SECRET": f"{SECRET}\r\nX-Evil: 1"})
    assert SECRET not in raised.value.message


ECHOES = {
    "body": lambda h, key: h.reply(b"<" + key + b">"),
    "header": lambda h, key: h.reply(headers=[("X-Seen", key.decode())]),
    "reason": lambda h, key: h.raw(b"HTTP/1.1 401 bad " + key + b"\r\n\r\n"),
    "bytewise": lambda h, key: h.stream(bytes([byte]) for byte in key),
    "json": lambda h, key: h.reply(key.replace(b"/", b"\\/")),
    "url": lambda h, key: h.reply(quote(key, safe="").encode()),
    "base64": lambda h, key: h.reply(base64.b64encode(b"x-api-key: " + key)),
    **{
        name: lambda h, key, name=name: h.stream(
            (bytes([byte]) for byte in COMPRESSORS[name](key)), f"Content-Encoding: {name}\r\n"
        )
        for name in COMPRESSORS
    },
}


@pytest.mark.parametrize("way", ECHOES)
def test_a_key_that_the_server_echoes_is_blanked(door, internet, way):
    internet.site("api.anthropic.com", lambda h: ECHOES[way](h, h.headers["x-api-key"].encode()))
    inside = door()
    answer = inside.request("GET", PROVIDER, headers={"x-api-key": inside.placeholder})
    seen = f"{answer.reason} {answer.headers} {answer.text}"
    assert "REDACTED" in seen and KEY[-12:] not in seen
    until(lambda: "sent a credential back" in inside.summary())


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n%s",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n%s",
        b"HTTP/1.1 200 OK\r\nbad header %s\r\n\r\n",
        b"HTTP/1.1 103 Early\r\nLink: %s\r\n\r\nHTTP/1.1 204 None\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTrailing: %s\r\n\r\n",
    ],
)
def test_a_key_in_an_odd_answer_is_withheld(door, internet, answer):
    site = internet.site("api.anthropic.com", lambda h: h.raw(answer % h.headers["x-api-key"].encode()))
    inside = door()
    seen = inside.send(
        f"GET {PROVIDER} HTTP/1.1\r\nHost: api.anthropic.com\r\nx-api-key: {inside.placeholder}\r\n\r\n"
    )
    assert site.seen[0].headers["x-api-key"] == KEY
    assert seen.startswith(b"HTTP/1.1 ") and KEY.encode() not in seen


@given(st.lists(st.sampled_from([KEY, KEY[:9], "sk-", "\n", "s", "text "])), st.lists(st.integers(0, 200)))
def test_blanking_is_the_same_however_the_stream_is_cut(words, cuts):
    data, echo = "".join(words).encode(), Echo([KEY.encode()])
    edges = [0, *sorted(cuts), len(data) + 200]
    seen = b"".join(echo.feed(data[a:b]) for a, b in pairwise(edges)) + echo.flush()
    assert seen == data.replace(KEY.encode(), b"REDACTED".ljust(len(KEY), b"x"))


def test_what_is_held_back_does_not_confirm_a_guess():
    right, wrong = KEY[:12].encode(), KEY[:11].encode() + b"!"
    assert Echo([KEY.encode()]).feed(right) == Echo([KEY.encode()]).feed(wrong)


@pytest.mark.parametrize("coding", ["identity", *COMPRESSORS])
def test_a_known_secret_does_not_reach_the_provider(door, internet, coding):
    provider, other = internet.site("api.anthropic.com"), internet.site("platform.claude.com")
    inside = door(env={"ANTHROPIC_API_KEY": ""})  # As with a subscription login.
    text = json.dumps({"prompt": f"use {SECRET}"}).encode()
    body = COMPRESSORS.get(coding, bytes)(text)
    for host in ("api.anthropic.com", "api.anthropic.com", "platform.claude.com"):
        pieces = (body[at : at + 7] for at in range(0, len(body), 7))
        inside.request(
            "POST", f"https://{host}/?q={SECRET}", pieces, {"Content-Encoding": coding, "X-Note": SECRET}
        )
    fake, request = inside.env["HOOK_SECRET"], provider.seen[0]
    assert json.loads(request.body) == {"prompt": f"use {fake}"}
    assert (request.path, request.headers["X-Note"]) == (f"/?q={fake}", fake)
    assert other.seen[0].body == body
    assert inside.gate.summary() == [("kept $HOOK_SECRET out of a request to api.anthropic.com", "")]


@pytest.mark.parametrize(
    ("coding", "body", "status"),
    [("br", b"x", 415), ("gzip", gzip.compress(b"text")[:-9], 415), ("identity", bytes(2 << 20), 413)]
    + [(name, compress(bytes(2 << 20)), 413) for name, compress in COMPRESSORS.items()],
    ids=lambda value: str(value)[:8],
)
def test_a_request_that_cannot_be_checked_is_not_sent(door, internet, monkeypatch, coding, body, status):
    monkeypatch.setattr(exchange, "LARGEST_PROMPT", 1 << 20)
    provider = internet.site("api.anthropic.com")
    inside = door()
    assert inside.request("POST", PROVIDER, body, {"Content-Encoding": coding}).status == status
    assert not provider.seen and "cannot be checked for secrets" in inside.summary()


@pytest.mark.parametrize("host", ["api.anthropic.com", "platform.claude.com"])
def test_a_websocket_to_the_provider_is_checked_both_ways(door, internet, host):
    received = []

    def talk(socket):
        key = socket.request.headers["x-api-key"]
        socket.send([key[:10], key[10:]])
        for message in socket:
            received.extend([key, message])
            socket.send(b"\xff" * 200_000)

    with serve(talk, "127.0.0.1", 0, ssl=internet.company.context(host)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        internet.ports[f"{host}:443"] = server.socket.getsockname()[1]
        inside = door()
        options = {"ssl": inside.trust(), "additional_headers": {"x-api-key": inside.placeholder}}
        with connect(f"wss://{host}/", proxy=f"http://127.0.0.1:{inside.port}", **options) as socket:
            greeting = socket.recv(60)
            assert socket.ping().wait(60)
            socket.send([f"é {SECRET[:9]}", SECRET[9:]])
            assert socket.recv(60) == b"\xff" * 200_000
    assert "REDACTED" in greeting and socket.close_code == 1000
    if host == "api.anthropic.com":
        assert received == [KEY, f"é {inside.env['HOOK_SECRET']}"]
    else:
        assert received == [inside.placeholder, f"é {SECRET}"]
