"""A relay to the user's gpg-agent. It passes listing, and each signature that the person agrees to."""

import re
from collections.abc import Callable, Sequence

from warden.proxy.framing import take_line
from warden.proxy.stream import Stream

LONGEST = 1002  # Assuan's own limit.
OK = b"OK\n"
FORBIDDEN = b"ERR 67109115 Forbidden by Warden\n"
CANCELLED = b"ERR 67108963 Operation cancelled\n"
_GRIP = rb"[0-9A-F]{40}"
_PASSED = re.compile(
    rb"(?:RESET|NOP|BYE|GETINFO (?:version|restricted|cmd_has_option \w+ [\w-]+)"
    rb"|HAVEKEY(?: --list=\d+|(?: %s)+)|(?:KEYINFO|READKEY|SIGKEY) %s|KEYINFO --list"
    rb"|SETHASH (?:\d+|--hash=\w+) [0-9A-F]+)\n" % (_GRIP, _GRIP)
)
# These would choose the terminal or display on which a passphrase is asked for, and the words there.
_IGNORED = (b"OPTION ", b"SETKEYDESC ")
_PROBES = (b"AGENT_ID", b"SCD SERIALNO", b"GETINFO ")  # gpg tries these, and does without.


def _exchange(agent: Stream, command: bytes) -> list[bytes]:
    agent.send(command)
    lines = []
    while line := take_line(agent, LONGEST):
        if line.startswith(b"INQUIRE"):
            agent.send(b"CAN\n")
            continue
        lines.append(line)
        if line.startswith((b"OK", b"ERR")):
            return lines
    raise ConnectionError("gpg-agent closed the connection")


def relay(
    client: Stream,
    agent: Stream,
    options: Sequence[bytes],
    agrees: Callable[[str], bool],
    refused: Callable[[], None],
    failed: Callable[[], None],
) -> None:
    """`options` are the user's own, for the passphrase's window. `agrees` is given the key's grip."""
    client.send(_exchange(agent, b"")[-1])
    grip = b""
    while command := take_line(client, LONGEST):
        if _PASSED.fullmatch(command):
            answer = _exchange(agent, command)
            if command.startswith(b"SIGKEY"):
                grip = command.split()[1]
        elif command.startswith(_IGNORED):
            answer = [OK]
        elif command.split()[:1] != [b"PKSIGN"]:
            answer = [FORBIDDEN]
            if not command.startswith(_PROBES):
                refused()
        elif not (grip and agrees(grip.decode())):
            answer = [CANCELLED]
        else:
            for line in (*(b"OPTION %s\n" % option for option in options), b"SIGKEY %s\n" % grip):
                _exchange(agent, line)
            answer = _exchange(agent, b"PKSIGN\n")
            if answer[-1].startswith(b"ERR"):
                failed()
        client.send(b"".join(answer))
