"""A git host on loopback that goes by github.com, and a user who is logged in to it in every way.

forge = Forge(user, stack)  # Git's own HTTP back end behind TLS, a real sshd, and an API for gh.
key = ssh_agent(user, stack); forge.authorize(key)
user.git("remote", "add", "origin", forge.https)  # Or forge.ssh.

The name resolves through a company proxy, which `user.env` now names. Without Warden, ssh reaches the
server at `forge.ssh_direct`.
"""

import base64
import json
import socket
import subprocess
import tempfile

from tests.proxy.servers import Internet
from tests.terminal import until

TOKEN = "ghp" + "_7Kq2Vd9XwB4nR6tYc1LmZs8HfJ3uEa5GoP0i"
GH_TOKEN = "gho" + "_Wm4Tz8Qb2Nv6Xk1Rc9Ly5Dh3Fs7Jg0PuAe2o"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def keep_running(user, stack, *command, **options):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = stack.enter_context(user.start(*command, **quiet | options))
    stack.callback(process.terminate)
    return process


def _new_key(user, path):
    path.parent.mkdir(0o700, exist_ok=True)
    assert user.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-C", "pat@laptop", "-f", path).returncode == 0
    return path.with_suffix(".pub")


def ssh_agent(user, stack):
    """Starts the user's agent with one key in it. Gives the public key's path."""
    public = _new_key(user, user.path("~/.ssh/id_ed25519"))
    place = user.env["SSH_AUTH_SOCK"] = stack.enter_context(tempfile.TemporaryDirectory()) + "/agent"
    keep_running(user, stack, "ssh-agent", "-D", "-a", place)
    until(lambda: user.run("ssh-add", public.with_suffix("")).returncode == 0)
    return public


def gpg_agent(user, stack):
    """Gives the user a key that signs and one that decrypts, and their agent. Gives the fingerprint."""
    user.env["GNUPGHOME"] = stack.enter_context(tempfile.TemporaryDirectory())  # Short, for the socket.
    stack.callback(user.run, "gpgconf", "--kill", "gpg-agent")
    make = (
        "gpg",
        "--batch",
        "--passphrase",
        "",
        "--quick-gen-key",
        "Pat <pat@example.com>",
        "future-default",
    )
    assert user.run(*make).returncode == 0
    listing = user.run("gpg", "--with-colons", "--list-secret-keys").stdout
    return next(line.split(":")[9] for line in listing.splitlines() if line.startswith("fpr"))


class Forge:
    https = "https://github.com/shop.git"

    def __init__(self, user, stack, internet=None):
        self.user, self._stack = user, stack
        self.folder = user.root / "forge"
        self.repository = self.folder / "shop.git"
        user.git("init", "-q", "--bare", str(self.repository))
        self.internet = internet or Internet(user.root, stack)
        self.web = self.internet.site("github.com", self.serve_git)
        self.api = self.internet.site("api.github.com", self._serve_api)
        self.ssh = f"tester@github.com:{self.repository}"
        user.env |= self.internet.env | {"GIT_SSL_CAINFO": self.internet.env["SSL_CERT_FILE"]}
        user.git("config", "--global", "credential.helper", "store")
        user.write("~/.git-credentials", f"https://pat:{TOKEN}@github.com\n")
        user.write("~/.config/gh/hosts.yml", f"github.com:\n    user: pat\n    oauth_token: {GH_TOKEN}\n")

    def head(self, branch="main"):
        return self.user.run("git", "-C", self.repository, "rev-parse", "-q", "--verify", branch).stdout

    def authorize(self, public_key):
        """Starts the sshd, for the holder of this key."""
        host, port = _new_key(self.user, self.folder / "host"), free_port()
        settings = [f"ListenAddress 127.0.0.1:{port}", f"HostKey {self.folder}/host", "PidFile none"]
        settings += [f"AuthorizedKeysFile {public_key}", "StrictModes no", "PasswordAuthentication no"]
        settings += ["KbdInteractiveAuthentication no", "KexAlgorithms curve25519-sha256"]
        options = [word for setting in settings for word in ("-o", setting)]
        keep_running(self.user, self._stack, "/usr/sbin/sshd", "-D", "-f", "/dev/null", *options)
        until(lambda: listens(port))
        self.internet.ports["github.com:22"] = self.ssh_port = port
        self.ssh_direct = f"ssh://tester@127.0.0.1:{port}{self.repository}"
        self.user.write("~/.ssh/known_hosts", f"github.com,[127.0.0.1]:{port} {host.read_text()}")

    def serve_git(self, handler):
        if handler.headers["Authorization"] != "Basic " + base64.b64encode(f"pat:{TOKEN}".encode()).decode():
            handler.reply(b"who are you?", 401, [("WWW-Authenticate", 'Basic realm="forge"')])
            return
        path, _, query = handler.path.partition("?")
        env = {"GIT_PROJECT_ROOT": str(self.folder), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "pat"}
        env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": handler.command}
        env |= {f"HTTP_{n.upper().replace('-', '_')}": value for n, value in handler.headers.items()}
        env["CONTENT_TYPE"] = handler.headers.get("Content-Type", "")
        output = self.user.run("git", "http-backend", env=env, input=handler.body, text=False).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        handler.reply(body, int(headers.pop("Status", "200")[:3]), headers.items())

    def _serve_api(self, handler):
        given = handler.headers["Authorization"]
        known = given == f"token {GH_TOKEN}"
        body = {"login": "pat", "you_sent": given} if known else {"message": "Bad credentials"}
        handler.reply(
            json.dumps(body).encode(), 200 if known else 401, [("Content-Type", "application/json")]
        )
