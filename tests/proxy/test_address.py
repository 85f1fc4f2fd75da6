"""The pure parts: nothing here opens a socket."""

import contextlib
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warden.proxy.address import Destination, Url, bypasses, is_public, parse_authority, parse_url
from warden.proxy.client_hello import Incomplete, server_names

LOCAL = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.7 100.64.0.1 224.0.0.1
    255.255.255.255 ::1 :: fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1
    2002:a00:1:: None"""


@pytest.mark.parametrize("address", LOCAL.split())
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "172.32.0.1", "2606:2800::1", "64:ff9b::5db8:d822"])
def test_public_addresses(address):
    assert is_public(address)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("https://API.Example.com.", Url(Destination("api.example.com", 443), True)),
        ("http://a.test:8080?x=1#y", Url(Destination("a.test", 8080), False, "/?x=1")),
        ("http://good.test@evil.test/", Url(Destination("evil.test", 80), False, "/", "good.test")),
        ("http://evil.test#@good.test/", Url(Destination("evil.test", 80), False)),
        ("wss://[0:0::1]:9/a", Url(Destination("::1", 9), True, "/a")),
        ("http://[::ffff:7f00:1]/", Url(Destination("127.0.0.1", 80), False)),
    ],
)
def test_a_url_has_one_reading(text, url):
    assert parse_url(text) == url


@pytest.mark.parametrize(
    "text",
    [
        "",
        ".",
        "a..b",
        "127.1",
        "2130706433",
        "0x7f.1",
        "0177.0.0.1",
        "a.test:0",
        "a.test:65536",
        "a.test:x",
        "[a]",
        "::1",
        "a b",
        "a.test\n",
        "a%2eb",
        "\N{KELVIN SIGN}.test",
        "[fe80::1%eth0]",
        "a" * 64 + ".test",
        "*.test",
    ],
)
def test_a_host_that_could_be_read_two_ways_is_refused(text):
    with pytest.raises(ValueError):
        parse_authority(text, 443)


@given(st.text("aA0x19.:[]f@/-", max_size=16))
def test_a_parsed_host_parses_to_itself(text):
    try:
        destination = parse_authority(text, 443)
    except ValueError:
        return
    assert parse_authority(str(destination)) == destination


@pytest.mark.parametrize(
    ("no_proxy", "host", "bypassed"),
    [
        ("*", "a.test", True),
        ("x.test, .corp.test", "git.corp.test", True),
        ("*.corp.test", "git.corp.test", True),
        ("CORP.test", "corp.test", True),
        ("corp.test", "notcorp.test", False),
        ("corp.test:8443", "corp.test", False),
        ("corp.test:443", "corp.test", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8,fd00::1,<local>,,", "a.test", False),
    ],
)
def test_no_proxy(no_proxy, host, bypassed):
    assert bypasses(no_proxy, Destination(host, 443)) is bypassed


def client_hello(name):
    context, outgoing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


HELLO = client_hello("Docs.Example.test")


@given(st.integers(1, 600))
def test_the_name_is_found_however_the_hello_is_cut(size):
    pieces = [HELLO[at : at + size] for at in range(5, len(HELLO), size)]
    data = b"".join(HELLO[:3] + len(piece).to_bytes(2) + piece for piece in pieces)
    assert server_names(data) == ["docs.example.test"]
    with pytest.raises(Incomplete):
        server_names(data[: min(size, len(data) - 1)])


def test_a_hello_to_an_address_has_no_name():
    assert server_names(client_hello("127.0.0.1")) == []


@given(st.integers(0, 250), st.integers(0, 3), st.binary(max_size=3))
def test_a_mangled_hello_is_read_or_refused(at, length, junk):
    with contextlib.suppress(ValueError, Incomplete):
        assert isinstance(server_names(HELLO[:at] + junk + HELLO[at + length :]), list)
