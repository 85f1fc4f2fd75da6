"""Where the proxy lets a connection go, and how it stands up to bad clients and bad servers."""

import contextlib
import http.client
import os
import socket
import ssl
import threading
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.terminal import until
from warden.base.errors import WardenError
from warden.proxy import control, dial, stream

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

ALLOW = "network: {allow: [docs.example.test, 'docs.example.test:8080']}"


def connections():
    return sum(thread.name == "connection" for thread in threading.enumerate())


def test_an_allowed_host_gets_a_tunnel_that_is_not_opened(door, internet):
    site = internet.site("docs.example.test")
    inside = door(ALLOW)
    connection = inside.https("docs.example.test")
    connection.request("POST", "/a", os.urandom(3_000_000))
    assert connection.getresponse().read() == b"ok"
    assert len(site.seen[0].body) == 3_000_000
    own = ssl.create_default_context(cafile=internet.company.file).get_ca_certs()[0]["subject"]
    assert connection.sock.getpeercert()["issuer"] == own
    assert [(e["event"], e["host"], e["port"]) for e in inside.events] == [
        ("connection", "docs.example.test", 443)
    ]


@pytest.mark.parametrize("line", ["CONNECT other.example.test:443", "GET https://OTHER.example.test./x"])
def test_a_refusal_names_the_host_and_how_to_allow_it(door, internet, monkeypatch, line):
    internet.site("other.example.test")
    looked_up = []
    monkeypatch.setattr(dial, "resolve", looked_up.append)
    answer = door(ALLOW).send(f"{line} HTTP/1.1\r\nHost: other.example.test\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 403")
    assert b"blocked connection to other.example.test:443: not in network.allow" in answer
    assert b"--allow-host other.example.test" in answer
    assert looked_up == internet.proxy.seen == []  # A look-up alone would carry data out.


def test_each_request_on_a_kept_connection_is_judged(door, internet):
    allowed, other = internet.serve(), internet.serve()
    inside = door(f"network: {{allow: ['localhost:{allowed.port}']}}")
    requests = (
        f"GET {server.url}/ HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" for server in (allowed, allowed, other)
    )
    answer = inside.send("".join(requests))
    assert answer.count(b"HTTP/1.1 200") == 2 and b"HTTP/1.1 403" in answer
    assert len({request.peer for request in allowed.seen}) == 1 and not other.seen


def test_plain_http_passes_by_url_and_inside_connect(door, internet):
    site = internet.site("docs.example.test", port=80)
    inside = door(ALLOW)
    assert (
        inside.request("GET", "http://docs.example.test/a", headers={"Proxy-Authorization": "x"}).text
        == b"ok"
    )
    request = "GET /b HTTP/1.1\r\nHost: docs.example.test\r\nConnection: close\r\n\r\n"
    assert inside.send(request, inside.tunnel("docs.example.test:80")).endswith(b"ok")
    assert [request.path for request in site.seen] == ["/a", "/b"]
    assert "Proxy-Authorization" not in site.seen[0].headers


@pytest.mark.parametrize(
    ("target", "tls", "request_line", "host"),
    [
        (None, False, "GET http://docs.example.test/", "evil.test"),
        ("docs.example.test:80", False, "GET /", "evil.test"),
        ("docs.example.test:8080", False, "GET /", "evil.test"),
        ("docs.example.test:80", False, "GET http://evil.test/", "docs.example.test"),
        ("api.anthropic.com:443", True, "GET /", "evil.test"),
        ("api.anthropic.com:443", True, "GET https://evil.test/", "evil.test"),
        ("api.anthropic.com:443", True, "GET https://api.anthropic.com:8443/", "api.anthropic.com"),
    ],
)
def test_a_request_cannot_name_another_site(door, internet, target, tls, request_line, host):
    sites = [internet.site("docs.example.test", port=80), internet.site("api.anthropic.com")]
    internet.ports["docs.example.test:8080"] = sites[0].port
    inside = door(ALLOW)
    connection = target and inside.tunnel(target, "api.anthropic.com" if tls else None)
    assert inside.send(f"{request_line} HTTP/1.1\r\nHost: {host}\r\n\r\n", connection).startswith(
        b"HTTP/1.1 403"
    )
    assert not any(site.seen for site in sites)
    assert "blocked a request for" in inside.summary()


@pytest.mark.parametrize("target", ["docs.example.test:443", "api.anthropic.com:443"])
def test_a_tls_hello_cannot_name_another_site(door, internet, target):
    shared = internet.site("evil.test")
    internet.ports[target] = internet.ports["also.test:443"] = shared.port
    inside = door("network: {allow: [docs.example.test, evil.test]}")
    inside.tunnel("evil.test:443", "evil.test").close()
    with pytest.raises(OSError):
        inside.tunnel(target, "evil.test")
    assert f"blocked a TLS hello for evil.test in a connection to {target}" in inside.summary()


def test_a_hello_cannot_hide_behind_another_record(door, internet):
    internet.site("docs.example.test")
    inside = door(ALLOW)
    assert inside.send(b"\x15\x03\x01\0\x02\x01\x5a", inside.tunnel("docs.example.test:443")) == b""
    assert "its TLS hello is malformed" in inside.summary()


def test_a_server_may_speak_first_and_a_half_closed_tunnel_still_answers(door, internet):
    def greet(listener):
        with listener.accept()[0] as connection:
            connection.sendall(b"SSH-2.0-test\r\n")
            connection.sendall(connection.makefile("rb").read().upper())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet, args=(listener,), daemon=True).start()
        internet.ports["git.example.test:22"] = listener.getsockname()[1]
        inside = door("network: {allow: ['git.example.test:22']}")
        tunnel = inside.tunnel("git.example.test:22")
        assert tunnel.recv(100) == b"SSH-2.0-test\r\n"
        assert inside.send("hello", tunnel) == b"HELLO"


def test_a_name_that_resolves_to_this_machine_is_refused_unless_listed(door, internet, monkeypatch):
    server = internet.serve()
    monkeypatch.setattr(dial, "resolve", lambda _: ["127.0.0.1"])
    name, direct = f"app.example.test:{server.port}", {"NO_PROXY": "*"}
    for allow, env in ((name, direct), (name, {}), (f"*:{server.port}", direct)):
        inside = door(f"network: {{allow: ['{allow}']}}", env)
        answer = inside.request("GET", f"http://{name}/")
        assert answer.status == 403 and b"resolves to 127.0.0.1, not a public address" in answer.text
        assert f"--allow-host 127.0.0.1:{server.port}" in inside.summary()
        assert (inside.events[-1]["event"], inside.events[-1]["host"]) == ("refusal", "app.example.test")
    public = door(env=direct, registries=("registry.example.test",))
    assert b"not a public address" in public.request("GET", "http://registry.example.test/").text
    assert not server.seen
    listed = door(f"network: {{allow: ['{name}', '127.0.0.1:{server.port}']}}", direct)
    provider = door(env={**direct, "ANTHROPIC_BASE_URL": f"http://{name}"})
    registry = door(env=direct, registries=(name,))
    assert [inside.request("GET", f"http://{name}/").text for inside in (listed, provider, registry)] == [
        b"ok"
    ] * 3


def test_what_is_dialled_is_the_answer_that_was_checked(door, monkeypatch):
    answers, dialled = iter([["10.0.0.1", "93.184.216.34"], ["127.0.0.1"]]), []

    def dial_nothing(addresses, port):
        dialled.append(addresses)
        raise ConnectionRefusedError

    monkeypatch.setattr(dial, "resolve", lambda _: next(answers))
    monkeypatch.setattr(dial, "_connect", dial_nothing)
    inside = door(ALLOW, {"NO_PROXY": "*"})
    assert [inside.request("GET", "http://docs.example.test/").status for _ in range(2)] == [502, 403]
    assert dialled == [["93.184.216.34"]]


def test_a_registry_is_open_for_downloads_only(door, internet):
    registry = internet.site("registry.example.test")
    inside = door(registries=("registry.example.test",))

    def status(method, path, body=None, headers=None):
        connection = inside.https("registry.example.test")
        connection.request("GET", "/first")
        connection.getresponse().read()
        connection.request(method, path, body, headers or {})
        return connection.getresponse().status

    assert status("GET", "/left-pad") == status("POST", "/-/npm/v1/security/advisories/bulk", b"{}") == 200
    assert status("PUT", "/loot", b"source") == status("GET", "/loot", b"source") == 403
    assert status("GET", "/loot", headers={"Upgrade": "websocket", "Connection": "Upgrade"}) == 403
    assert "/loot" not in [request.path for request in registry.seen]
    assert "downloads only" in inside.summary()


def test_an_open_question_holds_up_no_other_connection(door, internet):
    class Person:
        asked, back = threading.Event(), threading.Event()

        def ask(self, question):
            self.asked.set()
            assert "new.example.test" in question.text and self.back.wait(60)
            return "once"

    internet.site("new.example.test"), internet.site("docs.example.test")
    inside = door(ALLOW, asker=Person())
    waiting = inside.connect()
    waiting.sendall(b"GET https://new.example.test/ HTTP/1.0\r\n\r\n")
    assert Person.asked.wait(60)
    assert inside.request("GET", "https://docs.example.test/").text == b"ok"
    Person.back.set()
    assert inside.send("", waiting).endswith(b"ok")


def test_the_users_proxy_gets_its_login_and_may_speak_tls(door, internet):
    site = internet.site("api.anthropic.com")
    secure = internet.serve(internet.proxy.script, internet.company.context("127.0.0.1"))
    inside = door(env={"HTTPS_PROXY": f"https://pat:p%40ss@127.0.0.1:{secure.port}"})
    assert inside.request("GET", "https://api.anthropic.com/").text == b"ok"
    assert secure.seen[0].headers["Proxy-Authorization"] == "Basic cGF0OnBAc3M="
    assert "Proxy-Authorization" not in site.seen[0].headers


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({}, b"through your proxy 127.0.0.1"),
        ({"no_proxy": ".example.test"}, b"docs.example.test:443: Name or service not known"),
        ({"HTTPS_PROXY": "socks5://pat:hunter2@127.0.0.1:1"}, b"cannot use your HTTPS_PROXY"),
    ],
)
def test_a_failure_to_connect_says_why(door, env, words):
    answer = door(ALLOW, env).send("CONNECT docs.example.test:443 HTTP/1.0\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 502") and words in answer and b"hunter2" not in answer


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        ("Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nGET /second HTTP/1.1\r\n\r\n", 400),
        ("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
        ("Content-Length: +1\r\n\r\na", 400),
        ("Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n", 501),
        ("Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n", 400),
        ("Transfer-Encoding: chunked\r\n\r\n1\r\naXX0\r\n\r\n", 400),
        ("Host: evil.test\r\n\r\n", 400),
        ("X: a\rb\r\n\r\n", 400),
        ("X: " + "a" * 70_000 + "\r\n\r\n", 431),
        ("X: " + "a" * 3_000_000, 431),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_an_ambiguous_or_oversized_request_reaches_no_server(door, internet, rest, status):
    server = internet.serve()
    inside = door(env={"ANTHROPIC_BASE_URL": server.url})
    answer = inside.send(f"POST {server.url}/ HTTP/1.1\r\nHost: 127.0.0.1\r\n{rest}")
    assert answer.startswith(b"HTTP/1.1 %d" % status) and b"warden: refused" in answer
    assert not server.seen


def test_connection_cannot_drop_the_header_that_frames_a_body(door, internet):
    server = internet.serve()
    body = "GET /smuggled HTTP/1.1\r\nHost: evil.test\r\n\r\n"
    head = f"POST {server.url}/ HTTP/1.1\r\nHost: localhost\r\nConnection: content-length, host\r\n"
    door(f"network: {{allow: ['localhost:{server.port}']}}").send(
        f"{head}Content-Length: {len(body)}\r\n\r\n{body}"
    )
    assert [(request.path, request.body) for request in server.seen] == [("/", body.encode())]


@pytest.mark.in_process
def test_no_mangled_request_crashes_the_proxy_or_gets_past_it(door, internet):
    server = internet.serve()
    inside = door(env={"ANTHROPIC_BASE_URL": server.url})
    host = server.url.removeprefix("http://")
    chunked = "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
    seeds = [
        f"POST {server.url}/a HTTP/1.1\r\nHost: {host}\r\n{chunked}GET http://evil.test/ HTTP/1.0\r\n\r\n",
        f"CONNECT {host} HTTP/1.0\r\n\r\nPUT /b HTTP/1.1\r\nHost: {host}\r\nContent-Length: 2\r\n\r\nab",
        f"CONNECT {host} HTTP/1.0\r\n\r\n\x16\x03\x01\0\x05\x01\0\0\x01\0",
        "POST http://warden.internal/exec HTTP/1.1\r\nHost: warden.internal\r\nContent-Length: 1\r\n\r\nx",
    ]
    words = [
        b"\r\n",
        b"\n",
        b" ",
        b":",
        b"@",
        b"[",
        b"\0",
        b"\xff",
        b"Upgrade: x\r\n",
        b"Expect: 100-continue\r\n",
    ]
    words += [b"Content-Length: 5\r\n", b"Content-Encoding: gzip\r\n", b"Host: evil.test\r\n", b"9" * 30]
    edits = st.tuples(st.integers(0, 170), st.integers(0, 4), st.sampled_from(words) | st.binary(max_size=2))

    @settings(max_examples=400, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(seeds), st.lists(edits, max_size=3))
    def mangle(seed, changes):
        data = bytearray(seed.encode())
        for at, length, word in changes:
            data[at : at + length] = word
        assert inside.send(data)[:9] in (b"", b"HTTP/1.1 ")

    mangle()
    assert {request.headers["Host"] for request in server.seen} == {host}
    assert not internet.proxy.seen
    until(lambda: not connections())


def test_each_event_arrives_before_the_next_is_sent(door, internet):
    received = threading.Semaphore(0)

    def events():
        for piece in (b"data: one\n\n", b"two", b"data: sk-\n\n"):
            yield piece
            assert received.acquire(timeout=60)

    internet.site("api.anthropic.com", lambda handler: handler.stream(events()))
    connection = door().https("api.anthropic.com")
    connection.request("POST", "/v1/messages", b"{}")
    response, pieces = connection.getresponse(), []
    while piece := response.read1():
        pieces.append(piece)
        received.release()
    assert pieces == [b"data: one\n\n", b"two", b"data: sk-\n\n"]


def test_an_upload_that_expects_a_go_ahead_gets_one(door, internet):
    server = internet.serve()
    inside = door(f"network: {{allow: ['localhost:{server.port}']}}")
    connection = inside.connect()
    head = (
        f"PUT {server.url}/ HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
    )
    connection.sendall(head.encode())
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    assert inside.send("hi", connection).endswith(b"ok") and server.seen[0].body == b"hi"


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"]
)
def test_an_answer_that_is_cut_short_does_not_look_whole(door, internet, framing):
    internet.site("api.anthropic.com", lambda handler: handler.raw(b"HTTP/1.1 200 OK\r\n" + framing))
    with pytest.raises(http.client.IncompleteRead):
        door().request("GET", "https://api.anthropic.com/")


@pytest.mark.parametrize(
    "answer", [b"", b"nonsense\r\n\r\n", b"HTTP/1.1 200 OK\r\nX: " + b"a" * 200_000], ids=len
)
def test_a_server_that_gives_no_answer_is_a_bad_gateway(door, internet, answer):
    internet.site("api.anthropic.com", lambda handler: handler.raw(answer))
    assert door().request("GET", "https://api.anthropic.com/").status == 502


def test_a_connection_that_the_server_closed_is_made_again(door, internet):
    closed = threading.Semaphore(0)

    def answer_and_close(handler):
        handler.reply()
        handler.request.shutdown(socket.SHUT_RDWR)
        closed.release()

    site = internet.serve(answer_and_close)
    inside = door(env={"ANTHROPIC_BASE_URL": site.url})
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", inside.port, timeout=60)) as connection:
        for _ in range(2):
            connection.request("GET", site.url)
            assert connection.getresponse().read() == b"ok" and closed.acquire(timeout=60)


@pytest.mark.parametrize("host", ["api.anthropic.com", "docs.example.test"])
def test_a_stalled_server_is_let_go_when_the_program_gives_up(door, internet, monkeypatch, host):
    monkeypatch.setattr(stream, "GRACE", 0.05)
    done = threading.Event()
    site = internet.site(host, lambda _: done.wait(120))
    connection = door(ALLOW).https(host)
    connection.request("GET", "/")
    until(lambda: site.seen)
    connection.close()
    until(lambda: not connections())
    done.set()


def test_connections_past_the_limit_are_turned_away_and_none_leaks(door, internet, monkeypatch):
    until(lambda: not connections())
    monkeypatch.setattr("warden.proxy.listeners.MOST_CONNECTIONS", 5)
    server = internet.serve()
    inside = door(f"network: {{allow: ['localhost:{server.port}']}}")
    descriptors = len(os.listdir("/proc/self/fd"))
    tunnels = [inside.tunnel(f"localhost:{server.port}") for _ in range(5)]
    assert inside.connect().recv(100).startswith(b"HTTP/1.1 503")
    for tunnel in tunnels:
        assert inside.send("GET / HTTP/1.0\r\n\r\n", tunnel).endswith(b"ok")
    until(lambda: len(os.listdir("/proc/self/fd")) <= descriptors + 1)


def test_the_control_channel_carries_answers_and_errors(door, monkeypatch):
    def refuse(_):
        raise WardenError("no", "try this")

    inside = door()
    inside.handlers["/upper"] = bytes.upper
    inside.handlers["/refuse"] = refuse
    with pytest.raises(WardenError, match="only inside"):
        control.call("/upper")
    monkeypatch.setenv(control.VARIABLE, str(inside.port))
    assert control.call("/upper", b"a\r\n\r\nb" * 100_000) == b"A\r\n\r\nB" * 100_000
    with pytest.raises(WardenError) as raised:
        control.call("/refuse")
    assert (raised.value.message, raised.value.hint) == ("no", "try this")
    with pytest.raises(WardenError, match="does not answer"):
        control.call("/other")


def test_where_loopback_is_shared_only_the_session_may_use_the_proxy(door, internet, monkeypatch, user):
    monkeypatch.setattr("warden.plan.endpoints.sys", SimpleNamespace(platform="darwin"))
    site = internet.site("api.anthropic.com")
    inside = door()
    assert inside.request("GET", "https://api.anthropic.com/").status == 407 and not site.seen
    env = {
        name: value.replace(str(inside.network.endpoints.proxy_port), str(inside.port))
        for name, value in inside.proxy_env.items()
    }
    env["CURL_CA_BUNDLE"] = inside.network.proxy.authority.bundle
    assert user.run("curl", "-sS", "https://api.anthropic.com/", env=env).stdout == "ok"
    inside.handlers["/upper"] = bytes.upper
    monkeypatch.setenv(control.VARIABLE, env[control.VARIABLE])
    assert control.call("/upper", b"a") == b"A"
