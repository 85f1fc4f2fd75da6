"""What all connections share. The code that speaks HTTP or TLS is imported with the first of them."""

import contextlib
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from warden.base.errors import WardenError
from warden.consent.gate import Gate
from warden.policy.action import Action, Basis, Decision, Waiver
from warden.proxy.address import Destination, as_address, is_loopback
from warden.proxy.authority import Authority
from warden.proxy.listeners import Converse
from warden.proxy.refusal import Refusal
from warden.proxy.routes import Routes

if TYPE_CHECKING:
    from warden.proxy.dial import Dialer

MOST_NOTES = 1000

Handler = Callable[[bytes], bytes]
Channel = Callable[[], contextlib.AbstractContextManager[Converse]]
Scrub = Callable[[bytes], tuple[bytes, Sequence[str]]]


class Services(Struct, frozen=True, kw_only=True):
    """What the brokers add to the proxy."""

    handlers: Mapping[str, Handler]  # By path on the control channel.
    channel: Callable[[int], Channel | None]  # By the port in a CONNECT to the control channel's host.
    waivers: Sequence[Waiver]  # For a host that no rule names.
    on_first_connection: Sequence[Callable[[], None]]


def _action(destination: Destination, method: str, target: str) -> Action:
    host, port = destination.host, destination.port
    return Action("proxy", "connect", host=host, port=port, method=method, target=target.partition("?")[0])


class Proxy:
    """With a `login`, each request to the proxy must carry that `user:password`."""

    def __init__(
        self,
        *,
        gate: Gate,
        routes: Routes,
        authority: Authority,
        scrub: Scrub,
        environ: Mapping[str, str],
        login: str,
    ) -> None:
        self.gate = gate
        self.routes = routes
        self.authority = authority
        self.login = login
        self.scrub_text = scrub
        self._environ = environ
        self._lock, self._preparing = threading.Lock(), threading.Lock()
        self._noted: set[str] = set()
        self._prepared = False

    @functools.cached_property
    def dialer(self) -> "Dialer":
        from warden.proxy.dial import Dialer

        return Dialer(self._environ, self.authority, self._listed)

    def _listed(self, destination: Destination, address: str) -> bool:
        if as_address(destination.host) or is_loopback(destination.host):
            return True  # The address itself is what the policy or the person has just allowed.
        if self.routes.is_chosen(destination):
            return True
        # A pattern that admits any address at all lists none.
        listed, any_at_all = (Destination(host, destination.port) for host in (address, "0.0.0.1"))
        return self.allows(listed, "CONNECT") and not self.allows(any_at_all, "CONNECT")

    def prepare(self, services: Services) -> None:
        """Do the work that was put off until the first connection. Any others wait for it."""
        with self._preparing:
            if self._prepared:
                return
            self._prepared = True
            for job in services.on_first_connection:
                try:
                    job()
                except WardenError as error:
                    self.note_once("credential", error.message, hint=error.hint)

    def is_download(self, destination: Destination, method: str, target: str) -> bool:
        decision = self.gate.decide(_action(destination, method, target))
        return method in ("GET", "HEAD") or decision.basis is Basis.REGISTRIES

    def allows(self, destination: Destination, method: str, target: str = "") -> bool:
        return self.gate.decide(_action(destination, method, target)).verdict == "allow"

    def admit(self, destination: Destination, method: str, target: str, waivers: Sequence[Waiver]) -> None:
        """Settle it, which may wait for the user. Raises a Refusal, or records the connection."""

        def waive(action: Action, question: Decision) -> Decision | None:
            if question.basis is not Basis.OTHER_HOSTS:  # A written rule wants the user to be asked.
                return None
            return next(filter(None, (waiver(action, question) for waiver in waivers)), None)

        decision = self.gate.settle(_action(destination, method, target), (waive,))
        if decision.verdict != "allow":
            raise Refusal(403, f"blocked connection to {destination}: {decision.reason}", decision.hint)
        fields = {"host": destination.host, "port": destination.port, "method": method}
        self.gate.note("connection", door="proxy", verdict="allow", **fields, rule=decision.rule)

    def scrub(self, data: bytes, destination: Destination) -> bytes:
        clean, names = self.scrub_text(data)
        for name in names:
            message = f"kept {name} out of a request to {destination.host}"
            self.note_once("scrub", message, host=destination.host, name=name)
        return clean

    def note_once(self, event: str, message: str, **fields: object) -> None:
        """Each time goes to the log, and the first to the summary too: an agent resends its whole prompt."""
        with self._lock:
            first = message not in self._noted and len(self._noted) < MOST_NOTES
            if first:
                self._noted.add(message)
        with contextlib.suppress(WardenError):
            self.gate.note(event, door="proxy", **{"message" if first else "reason": message}, **fields)
