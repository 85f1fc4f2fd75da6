"""Which real value goes to which host: the profile's keys, `credentials` and `secret_exec`."""

import os
from collections.abc import Iterator, Mapping

from warden.base import files, folders
from warden.base.errors import WardenError
from warden.consent.gate import Gate
from warden.plan.endpoints import Endpoints, base_urls
from warden.policy import hosts
from warden.policy.consent_key import ConsentKey
from warden.policy.schema import Credential, Document
from warden.profiles import Key, Profile
from warden.proxy.address import Destination, Url, is_loopback, parse_url
from warden.proxy.authority import Authority
from warden.proxy.binding import Binding
from warden.proxy.proxy import Proxy
from warden.proxy.routes import Routes
from warden.redact.model import MAX_PARSED, Declared, Secret
from warden.redact.redactor import Redactor

_FORMATS = {".json": "json", ".jsonc": "jsonc", ".yaml": "yaml", ".yml": "yaml", ".toml": "toml"}


def make_proxy(
    profile: Profile,
    document: Document,
    endpoints: Endpoints,
    environ: Mapping[str, str],
    gate: Gate,
    redactor: Redactor,
) -> Proxy:
    """The proxy, with the profile's keys and the policy's `credentials` bound to their hosts."""
    bindings = [binding for key in profile.keys for binding in bind_key(key, environ, redactor)]
    for credential in document.credentials:
        bound = bind(credential, redactor, redactor.project, redactor.home)
        if not bound:
            gate.note(
                "credential", message=f"${credential.env} is not set: {credential.host} got no credential"
            )
        bindings += bound
    providers = (*profile.providers, *(host for key in profile.keys for host in key.hosts))
    routes = Routes(
        bindings=bindings,
        providers=(*(Destination(host, 0) for host in providers), *endpoints.base_urls),
        chosen=(*endpoints.base_urls, *endpoints.registries),
    )
    return Proxy(
        gate=gate,
        routes=routes,
        authority=Authority(environ),
        scrub=redactor.scrub,
        environ=environ,
        login=endpoints.proxy_login,
    )


def bound_variables(profile: Profile, document: Document) -> tuple[str, ...]:
    """The variables whose values the proxy puts in. Each is a secret, whatever it is called."""
    return (
        *(key.env for key in profile.keys),
        *(credential.env for credential in document.credentials if credential.env),
        *(request.env for request in document.agent.secret_exec.profiles.values()),
    )


def bind_key(key: Key, environ: Mapping[str, str], redactor: Redactor) -> Iterator[Binding]:
    if secret := redactor.variable(key.env):
        usual = [Url(Destination(host, 443), tls=True) for host in key.hosts]
        for url in (*usual, *base_urls(key, environ)):
            yield _binding(f"${key.env}", url, key.header, secret)


def _binding(
    name: str, url: Url, header: str, secret: Secret, prefix: str | None = None, always: bool = False
) -> Binding:
    return Binding(
        name=name,
        destination=url.destination,
        tls=url.tls,
        header=header.encode(),
        value=secret.value.strip(),
        placeholder=secret.placeholder,
        prefix=None if prefix is None else prefix.encode(),
        always=always,
    )


def _format(credential: Credential) -> str:
    name = os.path.basename(credential.file)
    is_dotenv = name.startswith(".env") or name.endswith(".env")
    return credential.format or _FORMATS.get(os.path.splitext(name)[1], "dotenv" if is_dotenv else "")


def bound_fields(document: Document) -> tuple[Declared, ...]:
    """A field that is bound to a host is hidden like a declared one. Those of .npmrc and such are anyway."""
    return tuple(
        Declared(c.file, _format(c), (c.field,)) for c in document.credentials if c.file and _format(c)
    )


def _field(credential: Credential, redactor: Redactor, project: str, home: str) -> Secret:
    written = credential.file
    path = os.path.normpath(
        home + written[1:] if written.startswith("~/") else os.path.join(project, written)
    )
    # In the project, a link could be an earlier session's way of choosing which secret is sent.
    root = project if folders.within(path, project) else "/"
    real = path if root == project else os.path.realpath(path)
    try:
        data = files.read_beneath(root, os.path.relpath(real, root), MAX_PARSED)
    except OSError as error:
        raise WardenError(f"cannot read {written}, which `credentials` names: {error.strerror}") from error
    return redactor.field(path, data, credential.field, _format(credential))


def bind(credential: Credential, redactor: Redactor, project: str, home: str) -> list[Binding]:
    """None for an unset variable. A value travels in the clear only on loopback or to a named port 80."""
    secret = (
        redactor.variable(credential.env) if credential.env else _field(credential, redactor, project, home)
    )
    if not secret:
        return []
    name = f"${credential.env}" if credential.env else f"{credential.file}#{credential.field}"
    host, port = hosts.split(credential.host)
    ways = (True, False) if is_loopback(host) else (port != 80,)
    urls = [Url(Destination(host, port or (443 if tls else 80)), tls) for tls in ways]
    return [_binding(name, url, credential.header, secret, credential.prefix, always=True) for url in urls]


class FixedRequests:
    """The `secret_exec` profiles. Making one asks the person; calling it answers `warden agent exec`."""

    def __init__(self, document: Document, redactor: Redactor, proxy: Proxy, gate: Gate) -> None:
        self._proxy = proxy
        self._profiles = document.agent.secret_exec.profiles
        self._ready: dict[str, tuple[Url, Binding]] = {}
        lines = []
        for name, request in self._profiles.items():
            url = _listed_url(name, request.url, document)
            if secret := redactor.variable(request.env):
                header = request.header or "Authorization"
                self._ready[name] = url, _binding(f"${request.env}", url, header, secret)
                lines.append(f"{name}: GET {request.url} with ${request.env} in {header}")
        self._approved = bool(lines) and gate.confirm(
            f"{gate.program} may have Warden send: {'; '.join(lines)}",
            "it sees the answers, and never the credentials (agent.secret_exec)",
            key=ConsentKey("secret exec", ("; ".join(lines),)),
        )

    def __call__(self, body: bytes) -> bytes:
        from warden.proxy.secret_exec import fetch

        name = body[:200].decode(errors="replace")
        if name not in self._profiles:
            known = ", ".join(self._profiles) or "none"
            raise WardenError(f"no secret_exec profile is called {name}", f"this session's profiles: {known}")
        if name not in self._ready:
            raise WardenError(f"profile {name} needs ${self._profiles[name].env}, which was not set outside")
        if not self._approved:
            hint = "start the session at a terminal, and answer its first question"
            raise WardenError(f"profile {name} was not approved before the session", hint)
        url, binding = self._ready[name]
        status, answer = fetch(self._proxy, url, binding)
        self._proxy.gate.note("exec", door="proxy", profile=name, host=url.destination.host, status=status)
        return b"%d\n%s" % (status, answer)


def _listed_url(name: str, text: str, document: Document) -> Url:
    try:
        url = parse_url(text)
        if url.login or not url.tls or not all("!" <= letter <= "~" for letter in url.target):
            raise ValueError("not a plain https URL in ASCII, with no login")
    except ValueError as error:
        raise WardenError(f"the url of secret_exec profile {name} is {error}") from error
    exact = [pattern for pattern in document.network.allow if "*" not in pattern]
    if not hosts.matches(exact, url.destination.host, url.destination.port):
        raise WardenError(
            f"the host of secret_exec profile {name} is not listed exactly in network.allow",
            f"add {url.host.decode()} there",
        )
    return url
