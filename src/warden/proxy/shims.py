"""Warden's stand-ins for tools, which run inside. Each name in the sandbox's `bin` leads here.

Nothing here is trusted or holds a secret: it only brings a tool to the session outside.
"""

import contextlib
import os
import socket
import sys
import threading

from warden.base.errors import WardenError
from warden.base.messages import say
from warden.proxy import control

OWN_FOLDER = os.path.dirname(sys.argv[1]) if sys.argv[1:] else ""
SOCKETS = f"{os.path.dirname(OWN_FOLDER)}/sockets"
_START_AGENT = 'outside, before Warden: eval "$(ssh-agent)" && ssh-add'
GH_WITHOUT_LOGIN = ("", "--version", "version", "help", "completion", "config", "alias")


def _real(name: str) -> str:
    paths = (f"{folder}/{name}" for folder in os.get_exec_path() if folder != OWN_FOLDER)
    if found := next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None):
        return found
    say(f"{name}: command not found")
    sys.exit(127)


def _carry(connection: socket.socket) -> None:
    """Join the standard streams to a connection, until its far end has no more to say."""

    def send() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, 1 << 16):
                connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=send, daemon=True).start()
    with contextlib.suppress(OSError):
        while data := connection.recv(1 << 16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def connect(host: str, port: str) -> None:
    """ssh's ProxyCommand. A server on the sandbox's own loopback comes first."""
    if not os.environ.get("SSH_AUTH_SOCK"):
        say("your SSH keys are hidden, and no ssh-agent ran when this session started", _START_AGENT)
    connection = None
    if host in ("localhost", "127.0.0.1", "::1"):
        with contextlib.suppress(OSError):
            connection = socket.create_connection((host, int(port)))
    _carry(connection or control.tunnel(host, port))


def server(number: str, proxy_port: str) -> None:
    """An MCP server that runs in a sandbox of its own. Codex passes its servers hardly any variables."""
    os.environ[control.VARIABLE] = f"127.0.0.1:{proxy_port}"
    _carry(control.tunnel(control.HOST, number))


def ssh(*arguments: str) -> None:
    """The user's settings may name sockets that exist only outside."""
    options = ("-oControlPath=none", "-oIdentityAgent=SSH_AUTH_SOCK", "-oUpdateHostKeys=no")
    os.execv(_real("ssh"), ["ssh", *options, *arguments])


def credential(*arguments: str) -> None:
    """Git's credential helper. `store` and `erase` never reach the user's own."""
    request = sys.stdin.buffer.read()
    if arguments[-1:] == ("get",):
        sys.stdout.buffer.write(control.call("/git-login", request))


def gh(*arguments: str) -> None:
    program = _real("gh")
    if (arguments or ("",))[0] not in GH_WITHOUT_LOGIN and "--help" not in arguments:
        for line in control.call("/gh-login", _gh_host(arguments).encode()).decode().splitlines():
            name, _, value = line.partition("=")
            os.environ[name] = value
    os.environ.setdefault("GH_NO_UPDATE_NOTIFIER", "1")
    os.environ["GH_CONFIG_DIR"] = f"/tmp/gh-{os.getuid()}"
    os.execv(program, ["gh", *arguments])


def _gh_host(arguments: tuple[str, ...]) -> str:
    words = [piece for word in arguments for piece in (word.split("=", 1) if word[:2] == "--" else [word])]
    for option, value in zip(words, words[1:], strict=False):  # noqa: RUF007
        if option == "--hostname" or (option in ("-R", "--repo") and value.count("/") >= 2):
            return value.rpartition("://")[2].partition("/")[0]
    return os.environ.get("GH_HOST", "")


def gpg(*arguments: str) -> None:
    """With the user's public keys, and the relay as its agent. A home that the caller names is left alone."""
    import pwd

    program, home = _real("gpg"), f"/tmp/gnupg-{os.getuid()}"
    named = os.environ.get("GNUPGHOME") or any(word.startswith("--homedir") for word in arguments)
    if not named and os.environ.get("HOME") == pwd.getpwuid(os.getuid()).pw_dir:
        os.environ["GNUPGHOME"] = home
        _make_gpg_home(program, home)
    os.execv(program, ["gpg", *arguments])


def _make_gpg_home(program: str, home: str) -> None:
    import fcntl
    import subprocess

    os.makedirs(home, 0o700, exist_ok=True)
    with open(f"{home}/gpg.conf", "a") as settings:
        fcntl.flock(settings, fcntl.LOCK_EX)
        if os.fstat(settings.fileno()).st_size:
            return
        for path, option in (("/gpg-keys", "--import"), ("/gpg-trust", "--import-ownertrust")):
            command = [program, "--batch", "--no-autostart", option]
            subprocess.run(command, input=control.call(path), capture_output=True, check=False)
        place = subprocess.check_output([_real("gpgconf"), "--list-dirs", "agent-socket"]).rstrip(b"\n")
        os.symlink(f"{SOCKETS}/gpg", place)
        settings.write(f"no-autostart\n{control.call('/gpg-settings').decode()}")


def docker(*_: str) -> None:
    control.call("/docker")


TOOLS = {
    "warden-connect": connect,
    "warden-mcp": server,
    "git-credential-warden": credential,
    "ssh": ssh,
    "gh": gh,
    "gpg": gpg,
    "docker": docker,
    "docker-compose": docker,
}


def main() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    try:
        TOOLS[os.path.basename(sys.argv[1])](*sys.argv[2:])
    except WardenError as error:
        say(error.message, error.hint)
        sys.exit(error.exit_code)
