"""The project's git hosts, and the user's logins for them: fetched outside, placeholders inside."""

import os
import re
from collections.abc import Iterator, Sequence
from hashlib import blake2s

from msgspec.structs import replace

from warden import git
from warden.base import folders
from warden.base.errors import WardenError
from warden.base.small_files import read_or_empty
from warden.brokers.host_commands import Outside
from warden.brokers.network import Network
from warden.consent.gate import LASTING, Gate
from warden.plan.plan import Plan
from warden.policy.action import Action, Basis, Decision
from warden.policy.consent_key import ConsentKey
from warden.policy.wording import allow_hint
from warden.proxy.address import DEFAULT_PORTS, Destination, is_loopback, parse_authority
from warden.proxy.binding import Binding
from warden.redact.redactor import Redactor

GITHUB = "github.com"
_OWN_SCOPES = ("system", "global", "unknown")  # Apple's git has a file of its own, with no scope.
_PORTS = {**DEFAULT_PORTS, "ssh": 22, "git+ssh": 22}
_REMOTE = r"(?:([a-z+]+)://(?:[^/]*@)?([^/]+)(?:/.*)?|(?:[^@/:]*@)?([^/:]+):(?!//).*)"
_HELPER = r"(?s)credential\.(?:[^=]*\.)?helper=(.+)"
_LONGEST_NAME = 32  # A longer user's name is a token.


def remote_place(url: str) -> Destination | None:
    found = re.fullmatch(_REMOTE, url)
    port = _PORTS.get(found[1] or "ssh") if found else None
    try:
        return parse_authority(found[2] or found[3], port) if found and port else None
    except ValueError:
        return None


def _api_hosts(host: str) -> list[Destination]:
    names = ("api", "uploads") if host == GITHUB or host.endswith(".ghe.com") else ()
    return [Destination(f"{name}.{host}", 443) for name in names]


def _placeholder(name: str) -> bytes:
    return b"REDACTED_LOGIN_" + blake2s(name.encode(), digest_size=6).hexdigest().encode()


def _could_change(what: str) -> WardenError:
    hint = "use SSH, or run this git command outside Warden"
    return WardenError(f"the program could change {what}, so Warden fetches no login with it", hint)


def _fields(text: bytes) -> dict[bytes, bytes]:
    return dict(line.partition(b"=")[::2] for line in text.split(b"\n"))


class GitHosts:
    def __init__(
        self, plan: Plan, *, gate: Gate, redactor: Redactor, network: Network, outside: Outside
    ) -> None:
        self._plan, self._gate, self._redactor = plan, gate, redactor
        self._network, self._outside = network, outside
        self._logins: dict[tuple[Destination, bytes, bytes], bytes] = {}  # The placeholder of each.

    def _remotes(self) -> Iterator[Destination]:
        repository = self._plan.repository
        for name, url in git.settings(f"{repository.common}/config") if repository else ():
            if re.fullmatch(r"remote\..*\.(push)?url", name) and (place := remote_place(url)):
                yield place

    def waive(self, action: Action, question: Decision) -> Decision | None:
        """One question for a remote's HTTPS, SSH and API."""
        remotes, asked = list(self._remotes()), Destination(action.host, action.port)
        for host in dict.fromkeys(remote.host for remote in remotes if not is_loopback(remote.host)):
            ports = sorted({443, 22, *(remote.port for remote in remotes if remote.host == host)})
            places = [*(Destination(host, port) for port in ports), *_api_hosts(host)]
            if asked in places:
                listing = ", ".join(map(str, places))
                text = f"{self._gate.program} wants to connect to {host}, this project's git host"
                key = ConsentKey("connect", tuple(map(str, places)))
                if self._gate.confirm(text, f"that is: {listing}", key, LASTING):
                    return Decision("allow", "the project's git host", Basis.GIT_HOST)
                return replace(question, verdict="deny")
        return None

    def _require_yes(self, place: Destination) -> list[Destination]:
        """The places that a login for this one goes to."""
        places = [place, *(_api_hosts(place.host) if place.port == 443 else ())]
        name = place.host if place.port == 443 else str(place)
        decision = self._gate.decide(Action("proxy", "connect", host=place.host, port=place.port))
        if decision.verdict == "deny":
            raise WardenError(f"blocked connection to {place}: {decision.reason}", decision.hint)
        key = ConsentKey("login in install" if self._plan.context.installing else "login", (name,))
        reason = (
            f"Warden adds git's and gh's tokens to requests to {', '.join(map(str, places))}.\n"
            "The program never sees them, but can do there all that they allow."
        )
        if not self._gate.confirm(f"{self._gate.program} wants to {key}", reason, key, LASTING):
            self._gate.note("login", message=f"blocked an attempt to {key}", hint=allow_hint(key))
            raise WardenError(f"blocked an attempt to {key}", f"outside, {allow_hint(key)}")
        for each in places:
            self._network.approve(each, Decision("allow", "your login's host", Basis.LOGIN_HOST))
        return places

    def _bind(self, binding: Binding, places: Sequence[Destination]) -> None:
        for part in binding.parts:
            self._redactor.learn(part, binding.name, _placeholder(binding.name), force=len(part) >= 8)
        self._network.proxy.routes.extend([replace(binding, destination=place) for place in places])
        self._gate.note("login", door="proxy", name=binding.name, host=places[0].host)

    def _own_settings(self) -> list[str]:
        """The user's `credential` settings, with those that they include for this folder."""
        outside, query = self._outside, ("config", "-z", "--show-scope", "--show-origin", "--list")
        words = os.fsdecode(outside.run("git", "-C", self._plan.project, *query)).split("\0")
        rows = zip(words[::3], words[1::3], words[2::3], strict=False)
        own = [(origin.removeprefix("file:"), entry) for scope, origin, entry in rows if scope in _OWN_SCOPES]
        # Git reads these again, and a helper that is not installed could be one of their aliases.
        for path in filter(outside.is_shaped, {path for path, _ in own}):
            raise _could_change(folders.tilde(path))
        settings = [entry.replace("\n", "=", 1) for _, entry in own if entry.startswith("credential.")]
        if any(outside.names_shaped(found[1]) for entry in settings if (found := re.match(_HELPER, entry))):
            raise _could_change("your credential helper")
        return settings

    def git_login(self, request: bytes) -> bytes:
        """Answers git's `get`. The program wrote the request."""
        given = {
            key: value for key, value in _fields(request).items() if re.fullmatch(rb"[!-~]{1,500}", value)
        }
        scheme = given.get(b"protocol", b"").decode()
        try:
            place = parse_authority(given.get(b"host", b"").decode(), DEFAULT_PORTS[scheme])
        except (KeyError, ValueError):
            return b""
        settings = self._own_settings()
        if not any(re.match(_HELPER, entry) for entry in settings):
            return b""
        if scheme != "https" and not is_loopback(place.host):
            raise WardenError(f"your login for {place.host} is sent only over https")
        self._require_yes(place)
        wanted = {key: given[key] for key in (b"protocol", b"host", b"path", b"username") if key in given}
        options = [word for entry in ("credential.helper=", *settings) for word in ("-c", entry)]
        text = b"".join(b"%s=%s\n" % pair for pair in wanted.items())
        login = _fields(self._outside.run("git", *options, "credential", "fill", input=text))
        if b"password" not in login:
            hint = "run the same git command once outside Warden, so that your helper stores it"
            raise WardenError(f"your credential helper has no login for {place.host}", hint)
        user, password = login.get(b"username", b""), login[b"password"]
        in_name = password in (b"", b"x-oauth-basic")
        parts = [] if in_name else [password]
        if in_name or len(user) > _LONGEST_NAME:
            parts.append(user)
        name = f"git's login for {place}"
        placeholder = self._logins.setdefault((place, user, password), _placeholder(f"{name} {text!r}"))
        binding = Binding(
            name=name,
            destination=place,
            tls=scheme == "https",
            header=b"Authorization",
            value=b"%s:%s" % (user, password),
            placeholder=b"warden:" + placeholder,
            parts=tuple(parts),
        )
        self._bind(binding, [place])
        return b"username=warden\npassword=%s\n" % placeholder

    def _gh_hosts(self) -> list[str]:
        """Those that the user's gh has a token for."""
        env = self._outside.env
        config = env.get("XDG_CONFIG_HOME") or f"{self._plan.home}/.config"
        path = self._outside.real(f"{env.get('GH_CONFIG_DIR') or f'{config}/gh'}/hosts.yml")
        listed = re.findall(
            r"(?m)^([\w.-]+):", read_or_empty(path).decode("utf-8-sig", "replace") if path else ""
        )
        if env.get("GH_TOKEN") or env.get("GITHUB_TOKEN"):
            listed.append(GITHUB)
        return [host.lower() for host in (*filter(None, [env.get("GH_HOST")]), *listed)]

    def gh_login(self, request: bytes) -> bytes:
        """The variables for one run of gh. The request is the host that it was given, if any."""
        known = self._gh_hosts()
        usual = (*(remote.host for remote in self._remotes()), GITHUB, *known)
        wanted = [request.decode(errors="replace").lower()] if request else usual
        if not (host := next((host for host in wanted if host in known), None)):
            return b""
        api = next(iter(_api_hosts(host)), Destination(host, 443))
        if any(b.always and not b.downloads for b in self._network.proxy.routes.bound_to(api)):
            return b""  # The policy's `credentials` has chosen a token.
        places = self._require_yes(Destination(host, 443))
        if not (token := self._outside.run("gh", "auth", "token", "--hostname", host).strip()):
            raise WardenError(f"your gh has no token for {host}", "log in outside Warden: gh auth login")
        name = f"gh's token for {host}"
        placeholder = _placeholder(name)
        self._bind(
            Binding(
                name=name,
                destination=places[0],
                tls=True,
                header=b"Authorization",
                value=token,
                placeholder=placeholder,
                parts=(token,),
            ),
            places,
        )
        variable = b"GH_TOKEN" if _api_hosts(host) else b"GH_ENTERPRISE_TOKEN"
        return b"%s=%s\nGH_HOST=%s\n" % (variable, placeholder, host.encode())
