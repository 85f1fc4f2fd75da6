"""Fuzzes the parsers that read a program's bytes and have no fuzzer beside their own tests."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from tests.redact.samples import Forgetful
from warden.base.errors import WardenError
from warden.brokers import service_ports
from warden.proxy import gpgagent, postgres, sshagent, websocket
from warden.redact.redactor import Redactor


class Wire:
    """A stream that gives these pieces, or else `answer` to all that it is sent."""

    def __init__(self, *pieces, answer=b""):
        self.pieces, self.answer = [piece for piece in pieces if piece], answer
        self.unread, self.sent = b"", []

    def receive(self):
        piece, self.unread = self.unread or (self.pieces.pop(0) if self.pieces else self.answer), b""
        return piece

    def limit(self, seconds):
        pass

    def send(self, data):
        self.sent.append(bytes(data))


@st.composite
def mangled(draw, *seeds):
    data = draw(st.sampled_from(seeds))
    pieces = st.binary(max_size=4) | st.sampled_from([data[i : i + 5] for i in range(len(data))])
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(pieces) + data[at + draw(st.integers(0, 4)) :]
    return data


def sized(*parts):
    return b"".join(len(part).to_bytes(4, "big") + part for part in parts)


LOGIN = sized(b"session") + b"\x32" + sized(b"git", b"ssh-connection")
SIGNING = [b"\x0d" + sized(b"key", data) + bytes(4) for data in (LOGIN, b"SSHSIG" + sized(b"git"))]


@settings(max_examples=200)
@given(st.lists(mangled(b"\x0b", b"\x13", b"\x1b" + sized(b"query"), *SIGNING), max_size=3), st.booleans())
def test_the_ssh_agent_is_asked_only_to_list_and_to_sign_what_was_agreed(messages, yes):
    agent = Wire(answer=sized(b"\x0c\0\0\0\1" + sized(b"key", b"comment")))
    with pytest.raises(ConnectionError):
        sshagent.relay(Wire(sized(*messages)), agent, lambda *_: yes, lambda: None)
    assert {message[4:5] for message in agent.sent} <= {b"\x0b", *[b"\x0d"] * yes}
    assert not (yes and SIGNING[0] in messages) or sized(SIGNING[0]) in agent.sent


GRIP = b"A" * 40


@settings(max_examples=200)
@given(mangled(b"SIGKEY %s\nSETHASH 8 AB\nPKSIGN\nEXPORT_KEY %s\nPKDECRYPT\n" % (GRIP, GRIP)))
def test_the_gpg_agent_is_never_asked_to_use_a_key_after_a_no(data):
    agent = Wire(answer=b"OK\n")
    gpgagent.relay(Wire(data), agent, [], lambda _: False, lambda: None, lambda: None)
    assert agent.sent and not any(word in b"".join(agent.sent).upper() for word in (b"PK", b"EXPORT"))


PARTS = [Frame(Opcode.TEXT, b"can", fin=False), Frame(Opcode.PING, b"canary"), Frame(Opcode.CONT, b"ary")]


@settings(max_examples=200)
@given(mangled(b"".join(frame.serialize(mask=False) for frame in PARTS)), st.integers(0, 20))
def test_no_websocket_message_passes_unread(data, cut):
    sink = Wire()
    pump = websocket.rewriting(lambda text: text.replace(b"canary", b"hidden"), from_client=False)
    with contextlib.suppress(ConnectionError):
        pump(Wire(data[:cut], data[cut:]), sink)
    assert not any(b"canary" in frame for frame in sink.sent)


@settings(max_examples=200)
@given(mangled(b"DB_HOST=localhost\nDB_PORT=5432\nU=redis://:p@[::1]:6379/0\n", b'ports:\n - "5433:5432"\n'))
def test_a_projects_files_name_only_unprivileged_ports(data):
    assert all(
        1024 <= found.port < 65536
        for found in (*service_ports.in_dotenv(data), *service_ports.in_compose(data))
    )


FILES = {
    ".env": b"A=1\nexport DB_PASSWORD='hunter2' # note\nB=\"x\\ny\"\n",
    ".mcp.json": b'{"env": {"API_TOKEN": "hunter2"}, /* c */ "a": [1, null]}',
    ".config/gh/hosts.yml": b"github.com:\n  oauth_token: hunter2\n  a: [b, {c: d}]\n  e: |\n    f\n",
    ".cargo/credentials.toml": b'[registry]\ntoken = "hunter2"\na = { b = [1, """c"""] }\n',
    ".aws/credentials": b"[default]\naws_secret_access_key = hunter2\n; note\n",
    ".netrc": b"machine a login b password hunter2\n",
    ".pgpass": b"a:5432:b:c:hunter2\n",
    ".m2/settings.xml": b"<servers><password>hunter2</password><!-- c --></servers>",
}


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=100)
@given(data=st.data())
def test_no_edit_of_a_masked_file_shows_its_value_or_crashes(name, data):
    redactor, path = Redactor(b"key", "/home/project", "/home", memory=Forgetful()), f"/home/{name}"
    shown = redactor.mask(path, FILES[name]).text
    assert b"hunter2" not in shown
    try:
        saved = redactor.restore(path, FILES[name], data.draw(mangled(shown))).data
    except WardenError as error:
        assert "hunter2" not in error.message
    else:
        assert (
            b"hunter2"
            not in Redactor(b"key", "/home/project", "/home", memory=Forgetful()).mask(path, saved).text
        )


def message(kind, body):
    return kind + (len(body) + 4).to_bytes(4, "big") + body


OPENING = message(b"", postgres.VERSION_3 + b"user\0app\0\0")
CHALLENGES = [
    message(*postgres.CLEARTEXT) + message(*postgres.ACCEPTED),
    message(b"R", postgres.MD5[1] + b"salt") + message(*postgres.ACCEPTED),
    message(*postgres.SASL) + message(b"R", postgres.SASL_CONTINUE[1] + b"r=a,s=c2FsdA==,i=1"),
]


@settings(max_examples=300)
@given(mangled(OPENING + message(b"p", b"REDACTED_0123abcd\0")), mangled(*CHALLENGES))
def test_the_postgres_login_ends_cleanly_and_sends_the_program_no_password(from_client, from_server):
    client = Wire(from_client)
    with contextlib.suppress(ConnectionError):
        postgres.greet(b"canary", {}, client, Wire(from_server))
    assert b"canary" not in b"".join(client.sent)
    with contextlib.suppress(ConnectionError):
        assert not postgres.accepts(Wire(from_server), b"app", b"canary") or b"R\0\0\0" in from_server[1:]
