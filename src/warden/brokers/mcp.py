"""Approved MCP servers. One by URL gets its host and token; one that needs real values, its own sandbox."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from warden.base import folders
from warden.base.digests import blake2s
from warden.base.errors import WardenError
from warden.brokers import mcp_settings
from warden.brokers.mcp_server import Server
from warden.brokers.mcp_settings import Entry
from warden.brokers.network import Network
from warden.config import mcp_servers
from warden.config.mcp_servers import Listed
from warden.consent.gate import LASTING, Gate
from warden.plan.plan import Plan
from warden.policy import formats
from warden.policy.action import Action, Basis, Decision
from warden.policy.consent_key import ConsentKey
from warden.policy.wording import allow_hint
from warden.profiles import Mcp
from warden.proxy.address import Url, is_loopback, parse_url
from warden.proxy.binding import Binding
from warden.proxy.listeners import Converse
from warden.proxy.proxy import Channel
from warden.proxy.refusal import blocked
from warden.redact import values
from warden.redact.placeholders import Mint, holds_placeholder
from warden.redact.redactor import Redactor
from warden.sandbox.description import RUN
from warden.secrets.key import placeholder_key
from warden.trust import scripts
from warden.trust.folder import Trust

if TYPE_CHECKING:
    from warden.sandbox.running import Running

STUB = f"{RUN}/bin/warden-mcp"
_EDITORS = Mcp()  # An editor sends plain values, with no variables to fill in.
_APPROVED = Decision("allow", "an approved MCP server", Basis.MCP_SERVER)


class Place(Struct, frozen=True):
    """An entry that is shown with Warden's stub for its program."""

    listed: Listed
    stub: Entry


def _with_value(table: dict[str, Any], key: tuple[str, ...], value: Entry) -> dict[str, Any]:
    """A copy of the table, with another value at `key`."""
    return table | {key[0]: _with_value(table[key[0]], key[1:], value) if key[1:] else value}


class Servers:
    """The session's MCP servers, and the vault's filter for the files that name them.

    `env` starts as the program's environment. A variable that a server uses as a token is masked in it.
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
        view_root: str | None,
    ) -> None:
        self._plan, self._gate, self._trust = plan, gate, trust
        self._redactor, self._network, self._view_root = redactor, network, view_root
        self.env = dict(env)
        self._places: dict[str, list[Place]] = {}
        self._unseen: list[tuple[Url, Server]] = []
        self._channels: dict[int, Channel] = {}
        self._running: set[Running] = set()
        self._closed = False
        self._read_settings()

    @property
    def alters_settings(self) -> bool:
        return bool(self._places)

    def channel(self, number: int) -> Channel | None:
        """What starts the server behind the stub with this number."""
        return self._channels.get(number)

    def close(self) -> None:
        self._closed = True
        for running in list(self._running):
            running.close()

    def _read_settings(self) -> None:
        plan = self._plan
        near = (plan.project, plan.cwd)
        for listed in mcp_servers.of_user(plan.profile, plan.home, plan.layout.environ, near):
            real = os.path.realpath(listed.path)
            if not any(folders.within(real, tree) for tree in plan.writable):
                self._found(listed)
        for listed in mcp_servers.of_project(plan.profile, near, self._left_on):
            self._found(listed)

    def _left_on(self, path: str, data: bytes) -> bytes:
        """What the agent is shown of a project's settings file."""
        return self._trust.filter(path, data)[0] if self._gate.is_visible(path) else b""

    def _found(self, listed: Listed) -> None:
        dialect, path, entry = self._plan.profile.mcp, listed.path, listed.entry
        key = (*listed.key, listed.name)
        alone = entry
        for name in reversed(key):
            alone = {name: alone}
        try:
            text = self._redactor.mask(path, formats.render(listed.format, alone, b"")).text
            masked = mcp_servers.table(formats.parse(listed.format, text), key)
        except (ValueError, WardenError):
            return
        for name in mcp_settings.secret_variables(entry, dialect, self.env):
            if not self._redactor.variable(name) and not values.is_path(os.fsencode(self.env[name])):
                self.env |= self._redactor.mask_environment({name: self.env[name]}, [name])
        real = mcp_settings.launch(entry, dialect, self._plan.layout.environ)
        shown = mcp_settings.launch(masked, dialect, self.env)
        named = self._scripts(entry) if not real.url and real != shown else {}
        seen = not named if listed.own else self._trust.was_shown(path, listed.data, key, named)
        server = Server(listed.name, real, shown, json.dumps(masked, default=str), named, seen, listed.own)
        if command := self._add(server, f"{path} {listed.key}"):
            place = Place(listed, mcp_settings.redirected(entry, dialect, command))
            for each in {path, os.path.realpath(path)}:
                self._places.setdefault(each, []).append(place)

    def _scripts(self, entry: Entry) -> dict[str, bytes]:
        return scripts.named(scripts.words(entry), (self._plan.project,), self._trust.checkout)

    def lend(self, entry: Entry, masked: Entry) -> Entry:
        """An editor's server that the policy has let through, as the agent is to get it."""
        real, shown = (mcp_settings.launch(each, _EDITORS, {}) for each in (entry, masked))
        named = self._scripts(entry) if not real.url and real != shown else {}
        written = json.dumps(masked)
        command = self._add(Server(str(entry.get("name")), real, shown, written, named, not named), written)
        return mcp_settings.redirected(masked, _EDITORS, command) if command else masked

    def _add(self, server: Server, origin: str) -> list[str] | None:
        """The command that leads to the server, if it runs apart."""
        if server.real.url:
            with contextlib.suppress(ValueError):
                self._add_remote(parse_url(server.real.url), server)
        elif server.real.command and server.real != server.shown and not self._plan.endpoints.shared_loopback:
            # The same in every session: several may share the agent's private settings.
            number = (
                int.from_bytes(blake2s(ascii((origin, server.name)).encode()).digest(), "big") % 65535 + 1
            )
            self._channels[number] = functools.partial(self._start, server)
            return [STUB, str(number), str(self._plan.endpoints.proxy_port)]
        return None

    def _add_remote(self, url: Url, server: Server) -> None:
        self._network.bridge(url.destination)
        if server.seen:
            self._open(url, server)
        else:
            self._unseen.append((url, server))

    def _open(self, url: Url, server: Server) -> None:
        self._network.approve(url.destination, _APPROVED)
        try:
            self._network.proxy.routes.extend(
                list(self._bindings(url, server)), [url.destination] if server.own else []
            )
        except WardenError as error:
            self._gate.note("mcp", message=error.message, hint=error.hint)

    def _bindings(self, url: Url, server: Server) -> Iterator[Binding]:
        name = f"the token of MCP server {server.name}"
        if server.real.url != server.shown.url:
            raise WardenError(f"{name} is in its URL, where Warden puts none", "move it to a header")
        for header, text in server.real.headers.items():
            value, placeholder = os.fsencode(text.strip()), os.fsencode(server.shown.headers.get(header, ""))
            if value == placeholder or not holds_placeholder(placeholder):
                continue
            if not (url.tls or is_loopback(url.destination.host)):
                raise WardenError(f"{name} is sent only over https")
            parts = tuple(value.split()[-1:])
            yield Binding(
                name=name,
                destination=url.destination,
                tls=url.tls,
                header=os.fsencode(header),
                value=value,
                placeholder=placeholder,
                parts=parts,
            )

    def _agrees(self, server: Server) -> bool:
        identity = ascii((server.written, server.real.url, sorted(server.scripts.items())))
        digest = Mint(placeholder_key()).digest(identity.encode()).hex()
        key = ConsentKey("mcp server", (server.name,), digest=digest)
        text = f"{self._gate.program} wants to use the MCP server {server.name}, with real values"
        runs = "".join(f"\nit runs {name}, as it was when the session started" for name in server.scripts)
        if self._gate.confirm(text, server.written + runs, key, LASTING):
            return True
        self._gate.note("mcp", message=f"blocked the MCP server {server.name}", hint=allow_hint(key))
        return False

    def waive(self, action: Action, question: Decision) -> Decision | None:
        """A server that came with an approved change to a file: nobody has yet seen where it leads."""
        for url, server in self._unseen:
            if (url.destination.host, url.destination.port) == (action.host, action.port):
                if not self._agrees(server):
                    return replace(question, verdict="deny")
                self._open(url, server)
                return _APPROVED
        return None

    @contextlib.contextmanager
    def _start(self, server: Server) -> Iterator[Converse]:
        from warden.brokers.mcp_sandbox import ServerSandbox

        if not (server.seen or self._agrees(server)):
            raise blocked(f"the MCP server {server.name} was not approved")
        sandbox = ServerSandbox(
            server,
            self._plan,
            gate=self._gate,
            redactor=self._redactor,
            network=self._network,
            env=self.env,
            view_root=self._view_root,
        )
        with sandbox.run(self._until_closed) as converse:
            yield converse

    @contextlib.contextmanager
    def _until_closed(self, running: "Running") -> Iterator[None]:
        """Keeps a server's sandbox from outlasting the session."""
        self._running.add(running)
        try:
            if self._closed:
                raise WardenError("the session has ended")
            yield
        finally:
            self._running.discard(running)

    def adapt(self, path: str, document: dict[str, Any]) -> dict[str, Any]:
        """The settings with stubs in place of the servers that run apart. `document` is left as it is."""
        for place in self._places.get(path, ()):
            listed = place.listed
            if mcp_servers.table(document, listed.key).get(listed.name) == listed.entry:
                document = _with_value(document, (*listed.key, listed.name), place.stub)
        return document

    def claims(self, path: str) -> bool:
        return path in self._places

    def show(self, path: str, data: bytes) -> bytes | None:
        form = self._places[path][0].listed.format
        try:
            document = formats.parse(form, data)
            adapted = self.adapt(path, document)
            return None if adapted == document else formats.render(form, adapted, data)
        except ValueError:
            return None
