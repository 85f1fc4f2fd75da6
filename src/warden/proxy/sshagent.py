"""A relay to the user's ssh-agent. It passes listing, and each signature that the person agrees to."""

import base64
import hashlib
from collections.abc import Callable

from msgspec import Struct

from warden.proxy.framing import take_sized
from warden.proxy.stream import Stream

LARGEST = 256 << 10  # OpenSSH's own limit.
FAILURE, LIST, SIGN, SIGNED, EXTENSION = b"\x05", b"\x0b", b"\x0d", b"\x0e", b"\x1b"
USERAUTH_REQUEST = 50


class Signature(Struct, frozen=True):
    """What a request would sign: a login as `user`, or data in a `namespace` such as git's."""

    key: bytes
    user: str = ""
    namespace: str = ""


def _string(data: bytes) -> tuple[bytes, bytes]:
    end = 4 + int.from_bytes(data[:4], "big")
    if len(data) < end:
        raise ValueError("cut short")
    return data[4:end], data[end:]


def _text(data: bytes) -> str:
    if not 0 < len(data) <= 64 or not all(0x20 < byte < 0x7F for byte in data):
        raise ValueError("not a name")
    return data.decode()


def read_request(message: bytes) -> Signature:
    """ValueError unless it is known what the signature would be good for."""
    key, rest = _string(message[1:])
    data, flags = _string(rest)
    if len(flags) != 4:
        raise ValueError("bytes left over")
    if data.startswith(b"SSHSIG"):
        return Signature(key, namespace=_text(_string(data[6:])[0]))
    _, rest = _string(data)
    user, more = _string(rest[1:])
    if rest[0] != USERAUTH_REQUEST or _string(more)[0] != b"ssh-connection":
        raise ValueError("not a login")
    return Signature(key, user=_text(user))


def _exchange(agent: Stream, message: bytes) -> bytes:
    agent.send(len(message).to_bytes(4, "big") + message)
    return take_sized(agent, LARGEST)


def _key_names(agent: Stream) -> dict[bytes, str]:
    names, rest = {}, _exchange(agent, LIST)[5:]
    while rest:
        key, rest = _string(rest)
        comment, rest = _string(rest)
        digest = base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")
        names[key] = f"{comment.decode(errors='replace')[:80]} (SHA256:{digest})".lstrip()
    return names


def _binds_session(message: bytes) -> bool:
    """It only narrows what the agent will sign, and a key added with `ssh-add -h` needs it."""
    return message.startswith(EXTENSION + b"\0\0\0\x18session-bind@openssh.com")


def relay(
    client: Stream, agent: Stream, agrees: Callable[[Signature, str], bool], refused: Callable[[], None]
) -> None:
    """Ends with an OSError. `agrees` is given the key's name too."""
    while True:
        message = take_sized(client, LARGEST)
        passes = message == LIST or _binds_session(message)
        try:
            if message.startswith(SIGN):
                signature = read_request(message)
                name = _key_names(agent).get(signature.key)
                passes = name is not None and agrees(signature, name)
            elif not passes and not message.startswith(EXTENSION):
                refused()
        except ValueError:
            refused()
        answer = _exchange(agent, message) if passes else FAILURE
        client.send(len(answer).to_bytes(4, "big") + answer)
