"""Sets up a session's brokers. Each is loaded when it is first used, so a start costs a few look-ups."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from warden.base import folders
from warden.brokers import credentials, shims
from warden.brokers.broker import Provision, combined
from warden.brokers.network import Network
from warden.consent.gate import Gate
from warden.plan.plan import Plan
from warden.policy.action import Action, Decision
from warden.proxy.listeners import Converse
from warden.proxy.proxy import Channel
from warden.redact.redactor import Redactor
from warden.sandbox import installation
from warden.sandbox.description import RUN, Mount
from warden.secrets.vault import Filter
from warden.trust.folder import Trust

if TYPE_CHECKING:
    from warden.brokers.git_hosts import GitHosts
    from warden.brokers.host_commands import Outside
    from warden.brokers.mcp import Servers
    from warden.brokers.services import LocalServices
    from warden.brokers.signing import Signing

_SOCKETS = f"{RUN}/sockets"


class Brokers:
    """Making this reads the settings that decide what the program is shown. `provide` then sets up the rest.

    `env` is the program's masked environment. `folder` is private to the session, and `view_root` is the
    view's mount point, if there is a view.
    """

    def __init__(
        self,
        plan: Plan,
        *,
        gate: Gate,
        trust: Trust,
        redactor: Redactor,
        network: Network,
        env: Mapping[str, str],
        folder: str,
        view_root: str | None,
    ) -> None:
        self._plan, self._gate, self._redactor, self._network = plan, gate, redactor, network
        self._folder, self._has_view = folder, view_root is not None
        self._cleanup = contextlib.ExitStack()
        self.mcp: Servers | None = None
        if plan.options.editor or (plan.profile.hosts and plan.profile.kind == "agent"):
            from warden.brokers import mcp

            self.mcp = mcp.Servers(
                plan, gate=gate, trust=trust, redactor=redactor, network=network, env=env, view_root=view_root
            )
            self._cleanup.callback(self.mcp.close)
        self.env = self.mcp.env if self.mcp else env  # With the variables that servers use as tokens masked.
        self._services: LocalServices | None = None
        if not (plan.endpoints.shared_loopback or plan.context.installing) and (
            paths := list(self._service_files())
        ):
            from warden.brokers import services

            self._services = services.LocalServices(
                plan.project, paths, gate=gate, redactor=redactor, network=network
            )

    @property
    def filters(self) -> list[Filter]:
        """What alters files for the program, beside trust and masking."""
        return [self.mcp] if self.mcp and self.mcp.alters_settings else []

    def adapt(self, path: str, document: dict[str, Any]) -> dict[str, Any]:
        """An agent's settings, as they are to be copied to its private state."""
        return self.mcp.adapt(path, document) if self.mcp else document

    def channel(self, number: int) -> Channel | None:
        return self.mcp.channel(number) if self.mcp else None

    def provide(
        self,
        *,
        mounts: Sequence[Mount],
        mirror: str,
        refresh: Callable[[str], None],
        note_prompt: Callable[[], None],
    ) -> Provision:
        """All four are the workspace's. `refresh` makes the program read a file anew."""

        def on_prompt(_: bytes) -> bytes:
            note_prompt()
            return b""

        provisions = [self._proxy(), self._registry_logins(), Provision(handlers={"/prompt": on_prompt})]
        if self.mcp:
            provisions.append(Provision(waivers=(self.mcp.waive,)))
        if self._services:
            provisions.append(Provision(waivers=(functools.partial(self._services.waive, refresh=refresh),)))
        provisions.append(Provision(waivers=(self._waive_git_host,)))
        provisions.append(self._hooks(mounts, mirror))
        if not self._plan.endpoints.shared_loopback:
            search = self._plan.layout.environ.get("PATH", os.defpath)
            provisions += [
                shims.provide(search, mounts, self._network.proxy),
                self._git_logins(),
                self._ssh_agent(),
                self._gpg_agent(search),
            ]
        return combined(provisions)

    def close(self) -> None:
        self._cleanup.close()

    @functools.cached_property
    def _outside(self) -> "Outside":
        from warden.brokers.host_commands import Outside

        return Outside(self._plan.layout.environ, self._plan.writable)

    @functools.cached_property
    def _git_hosts(self) -> "GitHosts":
        from warden.brokers.git_hosts import GitHosts

        return GitHosts(
            self._plan, gate=self._gate, redactor=self._redactor, network=self._network, outside=self._outside
        )

    @functools.cached_property
    def _signing(self) -> "Signing":
        from warden.brokers.signing import Signing

        agent = self._plan.layout.environ.get("SSH_AUTH_SOCK", "")
        return Signing(self._gate, self._outside, agent, self._gpg_home)

    @property
    def _gpg_home(self) -> str:
        return self._plan.layout.environ.get("GNUPGHOME") or f"{self._plan.home}/.gnupg"

    def _proxy(self) -> Provision:
        proxy = self._network.proxy
        requests = credentials.FixedRequests(self._plan.policies.merged, self._redactor, proxy, self._gate)
        return Provision(
            mounts=self._network.certificates,
            handlers={"/exec": requests},
            waivers=(self._network.waive,),
        )

    def _hooks(self, mounts: Sequence[Mount], mirror: str) -> Provision:
        """Behind an editor there are none, since the relay sees each prompt and tool call itself."""
        plan, hooks = self._plan, Provision()
        if plan.options.editor or not (plan.policies.has_rules or plan.profile.prompt_hook):
            return hooks
        from warden.brokers.managed_settings import ManagedSettings

        managed = ManagedSettings(self._folder, mirror)
        if plan.policies.has_rules:
            from warden.brokers import tool_hook

            hooks = tool_hook.provide(plan, self._gate, env=self.env, managed=managed)
        if plan.profile.prompt_hook and self._has_view:  # Without a view there is no undo.
            from warden.brokers import prompt_hook

            existing = (*mounts, *hooks.mounts)
            hooks = combined((hooks, prompt_hook.provide(plan.profile.prompt_hook, managed, existing)))
        return hooks

    def _registry_logins(self) -> Provision:
        def bind() -> None:
            from warden.brokers.registry_logins import bindings

            for binding in bindings(self._redactor, self._outside, self.env, self._plan.endpoints.registries):
                self._network.proxy.routes.extend([binding])

        return Provision() if self._plan.policies.closed else Provision(on_first_connection=(bind,))

    def _waive_git_host(self, action: Action, question: Decision) -> Decision | None:
        return self._git_hosts.waive(action, question)

    def _git_logins(self) -> Provision:
        return Provision(
            git_settings=(("credential.helper", ""), ("credential.helper", "warden")),
            handlers={
                "/git-login": lambda body: self._git_hosts.git_login(body),
                "/gh-login": lambda body: self._git_hosts.gh_login(body),
            },
        )

    def _ssh_agent(self) -> Provision:
        allow = self._plan.policies.merged.env.allow
        passes = allow is None or any(fnmatchcase("SSH_AUTH_SOCK", name) for name in allow)
        if not (passes and self._plan.layout.environ.get("SSH_AUTH_SOCK")):
            return Provision()
        return Provision(
            mounts=(self._listen("ssh", lambda client: self._signing.serve_ssh(client)),),
            env={"SSH_AUTH_SOCK": f"{_SOCKETS}/ssh"},
            git_settings=(("gpg.ssh.program", "ssh-keygen"),),
        )

    def _gpg_agent(self, search: str) -> Provision:
        if self._plan.policies.closed or not (
            os.path.isdir(self._gpg_home) and installation.which("gpg", search, "/")
        ):
            return Provision()
        return Provision(
            mounts=(self._listen("gpg", lambda client: self._signing.serve_gpg(client)), shims.link("gpg")),
            env={"GNUPGHOME": None},
            git_settings=(("gpg.program", f"{RUN}/bin/gpg"),),
            handlers={
                "/gpg-keys": lambda _: self._signing.public_keys(),
                "/gpg-trust": lambda _: self._signing.own_trust(),
                "/gpg-settings": lambda _: self._signing.default_key(),
            },
        )

    def _listen(self, name: str, converse: Converse) -> Mount:
        """Serve a Unix socket of this name. Returns the mount that shows its folder inside."""
        import socket

        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        sockets = folders.private(f"{self._folder}/sockets")
        descriptor = os.open(sockets, os.O_RDONLY)
        try:
            listener.bind(f"/proc/self/fd/{descriptor}/{name}")  # A socket's path may have only 107 bytes.
        finally:
            os.close(descriptor)
        listener.listen()
        self._network.listeners.listen({listener: converse})
        return Mount("read", sockets, _SOCKETS)

    def _service_files(self) -> Iterator[str]:
        """The dotenv and compose files that may name a local service."""
        for folder in dict.fromkeys((self._plan.cwd, self._plan.project)):
            if not os.access(folder, os.R_OK):
                continue
            for name in sorted(os.listdir(folder)):
                compose = name.startswith(("compose.", "docker-compose.")) and name.endswith(
                    (".yaml", ".yml")
                )
                if (compose or f"{name}.".startswith(".env.")) and self._gate.is_visible(f"{folder}/{name}"):
                    yield f"{folder}/{name}"
