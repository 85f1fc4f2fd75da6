"""The user's ssh-agent and gpg-agent, behind a question for each signature."""

import contextlib
import glob
import os
import re
import socket
import threading
from urllib.parse import unquote_to_bytes

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.brokers.host_commands import Outside
from warden.consent.gate import Gate
from warden.proxy import gpgagent, sshagent
from warden.proxy.stream import Stream

_TURN = threading.Lock()  # The gate would take one answer for two equal questions.
_WINDOW_OPTIONS = {"DISPLAY": "display=", "XAUTHORITY": "xauthority="} | {
    name: f"putenv={name}=" for name in ("WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
}


class Signing:
    def __init__(self, gate: Gate, outside: Outside, agent: str, gpg_home: str) -> None:
        self._gate, self._outside, self._agent, self._gpg_home = gate, outside, agent, gpg_home

    def serve_ssh(self, client: Stream) -> None:
        with contextlib.suppress(OSError, WardenError), self._connect("ssh-agent", self._agent) as agent:
            sshagent.relay(client, Stream(agent), self._agrees_ssh, lambda: self._refused("ssh-agent"))

    def serve_gpg(self, client: Stream) -> None:
        env = self._outside.env
        # Never the terminal: the program would get the keys that are typed for the passphrase.
        options = ["ttyname=/dev/null", *(lead + env[n] for n, lead in _WINDOW_OPTIONS.items() if env.get(n))]
        with contextlib.suppress(OSError, WardenError):
            self._run("gpgconf", "--launch", "gpg-agent")
            place = unquote_to_bytes(self._run("gpgconf", "--list-dirs", "agent-socket").strip())
            with self._connect("gpg-agent", os.fsdecode(place)) as agent:
                gpgagent.relay(
                    *(client, Stream(agent), list(map(os.fsencode, options)), self._agrees_gpg),
                    refused=lambda: self._refused("gpg-agent"),
                    failed=self._gpg_failed,
                )

    def public_keys(self) -> bytes:
        """Those that go with the user's own keys. Whom else the user knows stays private."""
        own = [key[0] for key in self._gpg_keys().values()]
        return self._run("gpg", "--batch", "--export", *dict.fromkeys(own)) if own else b""

    def own_trust(self) -> bytes:
        return "".join({f"{key[0]}:6:\n": None for key in self._gpg_keys().values()}).encode()

    def default_key(self) -> bytes:
        try:
            settings = files.read_beneath("/", os.path.realpath(f"{self._gpg_home}/gpg.conf"), 1 << 20)
        except OSError:
            return b""
        return b"".join(line + b"\n" for line in re.findall(rb"(?m)^default-key [ -~]+", settings))

    def _run(self, name: str, *arguments: str) -> bytes:
        """GnuPG's settings can name programs, and may be links into a repository of dotfiles."""
        settings = glob.glob(f"{glob.escape(self._gpg_home)}/*.conf*")
        for path in filter(self._outside.is_shaped, (self._gpg_home, *settings)):
            message = f"the program could change {folders.tilde(path)}, so Warden runs no gpg for it"
            self._gate.note("signature", message=message, hint="sign outside Warden, or with an SSH key")
            raise WardenError(message)
        return self._outside.run(name, *arguments)

    def _connect(self, name: str, place: str) -> socket.socket:
        agent = socket.socket(socket.AF_UNIX)
        try:
            agent.connect(place)
        except OSError as error:
            agent.close()
            self._gate.note("signature", message=f"cannot reach your {name}: {error.strerror or error}")
            raise
        return agent

    def _agrees(self, deed: str, reason: str) -> bool:
        with _TURN:
            text = f"{self._gate.program} wants to {deed}"
            if not (agreed := self._gate.confirm(text, reason, offered=("once", "no"))):
                hint = "each signature needs your yes: at a terminal, or in `warden approve`"
                self._gate.note("signature", message=f"blocked an attempt to {deed}", hint=hint)
            return agreed

    def _agrees_ssh(self, signature: sshagent.Signature, key: str) -> bool:
        if signature.user:
            deed = f"sign in over SSH as {signature.user}"
        else:
            deed = "sign a git commit or tag" if signature.namespace == "git" else ""
        return self._agrees(deed or f"sign data for `{signature.namespace}`", f"with your SSH key {key}")

    def _agrees_gpg(self, grip: str) -> bool:
        if not (key := self._gpg_keys().get(grip)):
            self._refused("gpg-agent")
            return False
        reason = f"with your GPG key {key[1]} ({key[0][-16:]})\ngpg-agent is told a digest, not what it is of"
        return self._agrees("sign a commit or other data", reason)

    def _gpg_keys(self) -> dict[str, tuple[str, str]]:
        """The fingerprint and name for each signing key's grip. A key for logins signs nothing here."""
        listing = self._run("gpg", "--batch", "--with-colons", "--with-keygrip", "--list-secret-keys")
        found = {}
        for block in re.split(r"(?m)^(?=sec:)", listing.decode(errors="replace"))[1:]:
            rows = [line.split(":") + [""] * 12 for line in block.splitlines()]
            fingerprint, name = (next((r[9] for r in rows if r[0] == kind), "") for kind in ("fpr", "uid"))
            signs = False
            for row in rows:
                signs = "s" in row[11] if row[0] in ("sec", "ssb") else signs
                if row[0] == "grp" and signs:
                    found[row[9]] = fingerprint, name
        return found

    def _refused(self, name: str) -> None:
        hint = "inside, it lists keys and signs; do anything else outside"
        self._gate.note("signature", message=f"blocked a request to your {name}", hint=hint)

    def _gpg_failed(self) -> None:
        hint = "if the key is locked, unlock it outside first: echo | gpg --clearsign"
        self._gate.note("signature", message="your gpg-agent could not sign", hint=hint)
