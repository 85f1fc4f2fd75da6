"""Offers a bridge to each local service that the project names, with its password."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from warden.base import files
from warden.base.errors import WardenError
from warden.brokers import service_ports
from warden.brokers.network import Network
from warden.brokers.service_ports import Mention
from warden.consent.gate import LASTING, Gate
from warden.policy.action import Action, Basis, Decision
from warden.policy.consent_key import ConsentKey
from warden.policy.hosts import LOOPBACK
from warden.policy.wording import allow_hint
from warden.proxy.address import Destination
from warden.proxy.stream import Stream
from warden.redact.model import Secret
from warden.redact.placeholders import Mint
from warden.redact.redactor import Redactor
from warden.secrets.key import placeholder_key

LARGEST = 1 << 20
MOST_PORTS = 64
DOCKER_PORTS = (2375, 2376)
_PASSWORD_NAME = r"(?i)(.*(?:DB|PG|POSTGRES(?:QL)?|DATABASE)_?)PASS(?:WORD)?"


class Password(Struct, frozen=True):
    places: list[tuple[str, Secret]]  # The fields that have it, and its user's and database's names.
    value: bytes
    user: bytes = b""  # Set if only the server can say that the password is its own.


class LocalServices:
    """`paths` are the project's dotenv and compose files."""

    def __init__(
        self, project: str, paths: list[str], *, gate: Gate, redactor: Redactor, network: Network
    ) -> None:
        self._gate, self._redactor, self._network = gate, redactor, network
        self._turn = threading.Lock()
        self._opened: set[int] = set()
        self._files: dict[str, bytes] = {}
        self._named: dict[int, list[tuple[str, Mention]]] = {}
        for path in paths:
            with contextlib.suppress(OSError):
                data = files.read_beneath(project, os.path.relpath(path, project), LARGEST)
                self._files[path] = data
                for mention in (service_ports.in_compose if _is_compose(path) else service_ports.in_dotenv)(
                    data
                ):
                    self._named.setdefault(mention.port, []).append((path, mention))
        wanted = [port for port in list(self._named)[:MOST_PORTS] if self._is_offered(port)]
        self._named = {port: self._named[port] for port in wanted}
        for port in wanted:
            network.bridge(Destination("localhost", port))
            password = self._password(port)
            if password and not password.user and self._gate.answered(self._key(port, password)):
                self._reveal(port, password, early=True)

    def _is_offered(self, port: int) -> bool:
        if port in DOCKER_PORTS or not self._network.may_bridge(Destination("localhost", port)):
            return False
        if any(mention.own for _, mention in self._named[port]):
            return False
        if self._gate.decide(Action("proxy", "connect", host="localhost", port=port)).verdict == "deny":
            return False
        return self._gate.answered(self._key(port, self._password(port))) is not False

    def _secrets(self, path: str) -> list[Secret]:
        """What the policy declares stays hidden."""
        redactor = self._redactor
        rule = redactor.rule(path)
        try:
            found = redactor.mask(path, self._files[path]).secrets if rule and not rule.declared else []
        except WardenError:
            return []
        return [secret for secret in found if secret.holder and not secret.holder.commented]

    @functools.cached_property
    def _hidden(self) -> list[tuple[str, Secret]]:
        return [(path, secret) for path in self._files for secret in self._secrets(path)]

    def _password(self, port: int) -> Password | None:
        named = {(path, mention.name) for path, mention in self._named[port]}
        in_urls = [
            (path, secret)
            for path, secret in self._hidden
            if (path, secret.field) in named and self._files[path].startswith(b"@", secret.end)
        ]
        if in_urls:
            from urllib.parse import unquote_to_bytes

            value = in_urls[0][1].value
            return Password([p for p in in_urls if p[1].value == value], unquote_to_bytes(value))
        # The program can edit DB_HOST, so that proves nothing about DB_PASSWORD.
        for path, secret in self._hidden if self._is_postgres(port) else ():
            if found := re.fullmatch(_PASSWORD_NAME, secret.field.rpartition("/")[2]):
                names = [found[1] + ending for ending in ("USER", "USERNAME", "NAME", "DB", "DATABASE")]
                beside = [(p, other) for p, other in self._hidden if p == path and other.field in names]
                return Password([(path, secret), *beside], secret.value, self._user(port, path, found[1]))
        return None

    def _user(self, port: int, path: str, prefix: str) -> bytes:
        """Whose password a variable such as DB_PASSWORD is, going by DB_USER or by the port's URL."""
        setting = rb"\b%sUSER(?:NAME)?[\"']?[ \t]*[=:][ \t]*[\"']?([\w.-]{1,63})"
        if found := re.search(setting % re.escape(os.fsencode(prefix)), self._files[path]):
            return found[1]
        return next((mention.user for _, mention in self._named[port] if mention.user), "postgres").encode()

    def _is_postgres(self, port: int) -> bool:
        return any(mention.postgres for _, mention in self._named[port])

    def _label(self, password: Password) -> str:
        return ", ".join(f"{self._redactor.label(p)}#{secret.field}" for p, secret in password.places)

    def _key(self, port: int, password: Password | None) -> ConsentKey:
        """An answer holds for one password: the next in that place may be production's."""
        if not password:
            return ConsentKey("connect", (f"localhost:{port}",))
        digest = Mint(placeholder_key()).digest(
            password.value + self._label(password).encode(errors="replace")
        )
        return ConsentKey("connect", (f"localhost:{port}",), digest=digest.hex()[:12])

    def waive(self, action: Action, question: Decision, *, refresh: Callable[[str], None]) -> Decision | None:
        """Ask about a named port and its password at once. `refresh` makes the program read a file anew."""
        port = action.port
        if action.host not in LOOPBACK or port not in self._named:
            return None
        with self._turn:
            password = self._password(port)
            key = self._key(port, password)
            if not self._gate.confirm(*self._question(port, password), key, LASTING):
                if self._gate.answered(key) is False:
                    self._network.unbridge(port)
                return replace(question, verdict="deny", hint=allow_hint(key))
            if password and port not in self._opened and self._is_local(port, password):
                self._reveal(port, password, early=False)
                for path, _ in password.places:
                    refresh(path)
            self._opened.add(port)
        return Decision("allow", "a local service that the project names", Basis.LOCAL_SERVICE)

    def _question(self, port: int, password: Password | None) -> tuple[str, str]:
        path, mention = self._named[port][0]
        text = f"{self._gate.program} wants to connect to localhost:{port}"
        reason = f"{self._redactor.label(path)}{'#' * bool(mention.name)}{mention.name} names that port"
        reason += ", and something listens on it outside. The program can edit that file."
        if not password:
            return text, reason
        check = " if the server takes the password" if password.user else ""
        return (
            f"{text}, and to see its password",
            f"{reason}\nShown{check}: {self._label(password)}",
        )

    def _is_local(self, port: int, password: Password) -> bool:
        if not password.user:
            return True
        from warden.proxy import postgres

        with contextlib.suppress(OSError, WardenError):
            server = self._network.proxy.dialer.connect(Destination("localhost", port))
            with server.socket:
                if postgres.accepts(server, password.user, password.value):
                    return True
        message = f"kept {self._label(password)} hidden: localhost:{port} does not take that password"
        self._gate.note("reveal", message=message, hint="to show it anyway: agent.redaction.reveal")
        return False

    def _reveal(self, port: int, password: Password, early: bool) -> None:
        """`early` is before the program can have read the placeholder."""
        self._opened.add(port)
        for path, secret in password.places:
            self._redactor.disclose(path, secret)
        self._gate.note("reveal", name=self._label(password), port=port)
        raw = password.places[0][1].value
        if early and not any(raw in variable.value for variable in self._redactor.variables.values()):
            return
        if self._is_postgres(port) and not any(mention.tls for _, mention in self._named[port]):
            self._network.proxy.routes.intercept_login(port, functools.partial(_greet, password))
        elif not early:
            message = f"showed the password in {self._label(password)}"
            self._gate.note("reveal", message=message, hint="what had read it before must be run again")


def _greet(password: Password, client: Stream, server: Stream) -> None:
    from warden.proxy import postgres

    names = {secret.placeholder: secret.value for _, secret in password.places}
    postgres.greet(password.value, names, client, server)


def _is_compose(path: str) -> bool:
    return path.endswith((".yaml", ".yml")) and "compose" in os.path.basename(path)
