"""Lends the program what a working day needs of the user's keys and services, without handing any over.

All of it is set up when it is first used, so that a start costs a few look-ups.
"""

import contextlib
import functools
import os
import socket
import threading
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from warden import git
from warden.base import folders
from warden.base.errors import WardenError
from warden.brokers.network import SHARED_LOOPBACK, is_unlisted
from warden.policy.action import Action, Decision
from warden.sandbox import installation
from warden.sandbox.description import RUN, Mount, Sandbox

if TYPE_CHECKING:
    from warden.brokers.bridges import Bridges
    from warden.brokers.git_hosts import Forges
    from warden.brokers.host_commands import Outside
    from warden.brokers.mcp import Servers
    from warden.brokers.services import Services
    from warden.brokers.signing import Signing
    from warden.sandbox.running import Running
    from warden.session.session import Session

SOCKETS = f"{RUN}/sockets"
_CONNECT = "warden-connect"
_SSH_FILE = "/etc/ssh/ssh_config"
_SSH_SETTINGS = (
    f"Host *\n  ProxyCommand {RUN}/bin/{_CONNECT} '%h' %p\n  GlobalKnownHostsFile {RUN}/known_hosts\n"
)
DOCKER = (
    "Docker's socket is root on this machine, so it is never passed in",
    "start the service in another terminal, outside Warden: docker compose up -d\n"
    "a port that .env or a compose file names is then offered when it is tried\n"
    "for any other: warden --allow-host localhost:PORT -- COMMAND",
)


class Tools:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.writable = (session.project, *session.git_folders, *session.policies.merged.filesystem.write)
        environ = session.plan.environ
        self._agent = environ.get("SSH_AUTH_SOCK", "")
        self._gpg_home = environ.get("GNUPGHOME") or f"{session.home}/.gnupg"
        self._sockets: dict[str, socket.socket] = {}
        self._services: Services | None = None
        self._servers: Servers | None = None
        self._ended = threading.Event()
        self._beside: set[Running] = set()

    @functools.cached_property
    def _outside(self) -> "Outside":
        from warden.brokers.host_commands import Outside

        return Outside(self._session.plan.environ, self.writable)

    @functools.cached_property
    def _forges(self) -> "Forges":
        from warden.brokers.git_hosts import Forges

        return Forges(self._session, self._outside)

    @functools.cached_property
    def _signing(self) -> "Signing":
        from warden.brokers.signing import Signing

        return Signing(self._session.gate, self._outside, self._agent, self._gpg_home)

    @functools.cached_property
    def bridges(self) -> "Bridges":
        from warden.brokers.bridges import Bridges

        return Bridges(self._session.network, self._ended)

    @property
    def servers(self) -> "Servers":
        if self._servers is None:
            from warden.brokers.mcp import Servers

            self._servers = Servers(self._session)
        return self._servers

    def attach(self) -> None:
        """Before anything is shown to the program."""
        session, network = self._session, self._session.network
        session.gate.waivers.append(self._waive)
        network.preparations.append(self._bind_registries)
        if session.profile.hosts and session.profile.kind == "agent":
            self.servers.read_settings()
        if SHARED_LOOPBACK:
            return
        network.handle("/docker", self._refuse_docker)
        network.handle("/git-login", lambda body: self._forges.git_login(body))
        network.handle("/gh-login", lambda body: self._forges.gh_login(body))
        if not session.context.installing and (paths := list(self._service_files())):
            from warden.brokers.services import Services

            self._services = Services(session, paths)

    def adapt(self, path: str, document: dict[str, Any]) -> dict[str, Any]:
        """An agent's settings, as they are to be copied to its private state."""
        return self._servers.adapt(path, document) if self._servers else document

    def open(self) -> None:
        """Once the proxy is open."""
        session, network = self._session, self._session.network
        session.cleanup.callback(self._close)
        if SHARED_LOOPBACK:
            return
        services = {}
        allow = session.policies.merged.env.allow
        if self._agent and (allow is None or any(fnmatchcase("SSH_AUTH_SOCK", name) for name in allow)):
            services[self._listen("ssh")] = lambda client: self._signing.serve_ssh(client)
        if os.path.isdir(self._gpg_home) and not session.policies.closed:
            services[self._listen("gpg")] = lambda client: self._signing.serve_gpg(client)
            network.handle("/gpg-keys", lambda _: self._signing.public_keys())
            network.handle("/gpg-trust", lambda _: self._signing.own_trust())
            network.handle("/gpg-settings", lambda _: self._signing.default_key())
        if services:
            network.proxy.listen(services)

    def equip(self, sandbox: Sandbox) -> Sandbox:
        if SHARED_LOOPBACK:
            return sandbox
        env, search = sandbox.env, self._session.plan.environ.get("PATH", os.defpath)
        wrapped = ["ssh", "gh", "docker-compose", *["gpg"] * ("gpg" in self._sockets)]
        found = [name for name in wrapped if installation.which(name, search, "/")]
        names = ("docker", "warden-mcp", "git-credential-warden", *found)
        sandbox.mounts += [
            installation.own_command(_CONNECT, "from warden.proxy.shims import main; main()", '"$0" '),
            *(Mount("link", _CONNECT, f"{RUN}/bin/{name}") for name in names),
        ]
        if not any(folders.within(_SSH_FILE, mount.target) for mount in sandbox.mounts):
            sandbox.mounts.append(Mount("file", "", _SSH_FILE, data=_SSH_SETTINGS.encode()))
        if known := git.read("/etc/ssh/ssh_known_hosts"):
            sandbox.mounts.append(Mount("file", "", f"{RUN}/known_hosts", data=known))
        settings = ["credential.helper=", "credential.helper=warden"]
        if self._sockets:
            sandbox.mounts.append(Mount("read", f"{self._session.folder}/sockets", SOCKETS))
        if "ssh" in self._sockets:
            env["SSH_AUTH_SOCK"] = f"{SOCKETS}/ssh"
            settings.append("gpg.ssh.program=ssh-keygen")
        if "gpg" in found:
            env.pop("GNUPGHOME", None)
            settings.append(f"gpg.program={RUN}/bin/gpg")
        # One variable: some agents drop those with KEY in their name, and git dies of half a pair.
        given = (env.get("GIT_CONFIG_PARAMETERS", ""), *(f"'{setting}'" for setting in settings))
        env["GIT_CONFIG_PARAMETERS"] = " ".join(given).strip()
        sandbox.resident |= bool("bridges" in vars(self) and self.bridges.waiting)
        return sandbox

    @contextlib.contextmanager
    def ending(self, beside: "Running") -> Iterator[None]:
        """A sandbox that must not outlast the session."""
        self._beside.add(beside)
        try:
            if self._ended.is_set():
                raise WardenError("the session has ended")
            yield
        finally:
            self._beside.discard(beside)

    def _close(self) -> None:
        self._ended.set()
        for beside in list(self._beside):
            beside.close()
        for listener in self._sockets.values():
            listener.close()

    def _listen(self, name: str) -> socket.socket:
        listener = self._sockets[name] = socket.socket(socket.AF_UNIX)
        folder = os.open(folders.private(f"{self._session.folder}/sockets"), os.O_RDONLY)
        try:
            listener.bind(f"/proc/self/fd/{folder}/{name}")  # A socket's path may have only 107 bytes.
        finally:
            os.close(folder)
        listener.listen()
        return listener

    def _service_files(self) -> Iterator[str]:
        session = self._session
        for folder in dict.fromkeys((session.cwd, session.project)):
            for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else ():
                compose = name.startswith(("compose.", "docker-compose.")) and name.endswith(
                    (".yaml", ".yml")
                )
                if (compose or f"{name}.".startswith(".env.")) and session.is_visible(f"{folder}/{name}"):
                    yield f"{folder}/{name}"

    def _waive(self, action: Action, question: Decision) -> Decision | None:
        if is_unlisted(action, question):
            for part in (self._servers, self._services, self._forges):
                if part and (decision := part.waive(action, question)):
                    return decision
        return None

    def _bind_registries(self) -> None:
        from warden.brokers.registry_logins import bindings

        session, network = self._session, self._session.network
        if not session.policies.closed:
            for binding in bindings(session.redactor, self._outside, session.env, network.registries):
                network.extend([binding])

    def _refuse_docker(self, _: bytes) -> bytes:
        self._session.network.proxy.note_once("docker", DOCKER[0], hint=DOCKER[1])
        raise WardenError(*DOCKER)
