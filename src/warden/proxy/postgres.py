"""Logs in to Postgres for a program that read its password's placeholder before the person revealed it."""

import base64
import hashlib
import hmac
import os
import unicodedata
from collections.abc import Mapping

from warden.proxy.framing import take, take_sized
from warden.proxy.stream import Stream
from warden.redact.placeholders import holds_placeholder

SECONDS = 30
LARGEST = 1 << 16
VERSION_3 = b"\0\3\0\0"
ENCRYPTION_REQUESTS = (b"\x04\xd2\x16\x2f", b"\x04\xd2\x16\x30")  # For TLS, and for GSSAPI.
ACCEPTED, CLEARTEXT, MD5, SASL, SASL_CONTINUE, SASL_FINAL = (
    (b"R", number.to_bytes(4, "big")) for number in (0, 3, 5, 10, 11, 12)
)

Message = tuple[bytes, bytes]


def _send(stream: Stream, kind: bytes, body: bytes) -> None:
    stream.send(kind + (len(body) + 4).to_bytes(4, "big") + body)


def _receive(stream: Stream) -> Message:
    return take(stream, 1), take_sized(stream, LARGEST, counted=4)


def _step(message: Message) -> Message:
    return message[0], message[1][:4]


def _mac(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


def _scram(server: Stream, password: bytes) -> Message:
    nonce = base64.b64encode(os.urandom(18))
    first = b"n=,r=" + nonce
    _send(server, b"p", b"SCRAM-SHA-256\0" + (len(first) + 3).to_bytes(4, "big") + b"n,," + first)
    if _step(message := _receive(server)) != SASL_CONTINUE:
        return message
    challenge = message[1][4:]
    try:
        given = {part[:1]: part[2:] for part in challenge.split(b",")}
        prepared = unicodedata.normalize("NFKC", os.fsdecode(password))
        salt, rounds = base64.b64decode(given[b"s"]), min(int(given[b"i"]), 10**6)
        salted = hashlib.pbkdf2_hmac("sha256", os.fsencode(prepared), salt, rounds)
        final = b"c=biws,r=" + given[b"r"]
    except (KeyError, ValueError):
        raise ConnectionError("the server's challenge is malformed") from None
    key, said = _mac(salted, b"Client Key"), b",".join((first, challenge, final))
    proof = bytes(a ^ b for a, b in zip(key, _mac(hashlib.sha256(key).digest(), said), strict=True))
    _send(server, b"p", final + b",p=" + base64.b64encode(proof))
    if _step(message := _receive(server)) != SASL_FINAL:
        return message
    if message[1][4:] != b"v=" + base64.b64encode(_mac(_mac(salted, b"Server Key"), said)):
        raise ConnectionError("the server does not know the password")
    return _receive(server)


def _answer(server: Stream, challenge: Message, user: bytes, password: bytes) -> Message:
    """The server's verdict."""
    if _step(challenge) == SASL:
        return _scram(server, password)
    if _step(challenge) == MD5:
        inner = hashlib.md5(password + user).hexdigest().encode()
        password = b"md5" + hashlib.md5(inner + challenge[1][4:]).hexdigest().encode()
    _send(server, b"p", password + b"\0")
    return _receive(server)


def accepts(server: Stream, user: bytes, password: bytes) -> bool:
    """Whether the server asks this user for a password, and takes this one."""
    server.limit(SECONDS)
    _send(server, b"", VERSION_3 + b"user\0%s\0database\0postgres\0\0" % user)
    challenge = _receive(server)
    asks = _step(challenge) in (CLEARTEXT, MD5, SASL)
    return asks and _step(_answer(server, challenge, user, password)) == ACCEPTED


def greet(password: bytes, names: Mapping[bytes, bytes], client: Stream, server: Stream) -> None:
    """Carry a connection past its login. The program is asked for its password in the clear, on its own
    loopback, since a SCRAM proof made from a placeholder could not be mended. `names` has the values for
    the placeholders of a user or a database."""
    client.limit(SECONDS)
    server.limit(SECONDS)
    while (opening := take_sized(client, LARGEST, counted=4)) in ENCRYPTION_REQUESTS:
        client.send(b"N")
    if opening[:2] != VERSION_3[:2]:  # A request to cancel a query.
        _send(server, b"", opening)
        return
    words = [names.get(word, word) for word in opening[4:].split(b"\0")]
    _send(server, b"", opening[:4] + b"\0".join(words))
    while (message := _receive(server))[0] == b"v":  # The server speaks an older minor version.
        _send(client, *message)
    if _step(message) in (CLEARTEXT, MD5, SASL):
        _send(client, *CLEARTEXT)
        given = _receive(client)[1].removesuffix(b"\0")
        user = dict(zip(words[::2], words[1::2], strict=False)).get(b"user", b"")
        message = _answer(server, message, user, password if holds_placeholder(given) else given)
    _send(client, *message)
