"""The logins in the user's own npm and Python settings, each bound to its registry for downloads."""

import base64
import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote_to_bytes

from warden import git
from warden.base.errors import WardenError
from warden.brokers.host_commands import Outside
from warden.proxy.address import Destination, Url, is_loopback, parse_authority, parse_url
from warden.proxy.binding import Binding
from warden.redact.redactor import Redactor

NPM_FILES = ("~/.npmrc", "~/.config/pnpm/rc")
FILES = (*NPM_FILES, "~/.config/pip/pip.conf", "~/.pip/pip.conf", "~/.config/uv/uv.toml")
_VARIABLE = r"(?i)(PIP|UV)_\w*INDEX\w*|NPM_CONFIG_REGISTRY"
_URL = r"https?://[^\s\"',]+"
_NPM_LOGIN = (
    r"(?m)^[ \t]*//([^/\s]+)(\S*?):(_authToken|_auth|_password|username)[ \t]*=[ \t]*[\"']?([^\s\"';#]+)"
)


def _urls(text: str) -> Iterator[Url | None]:
    for found in re.findall(_URL, re.sub(r"(?m)^[ \t]*[#;].*", "", text)):
        try:
            yield parse_url(found)
        except ValueError:
            yield None


def _binding(name: str, url: Url, value: bytes, placeholder: bytes, *parts: bytes) -> Binding:
    """With no placeholder, `value` is a Basic login that every download gets."""
    return Binding(
        *(name, url.destination, url.tls, b"Authorization", value, placeholder),
        prefix=None if placeholder else b"Basic ",
        always=not placeholder,
        parts=parts,
        downloads=True,
    )


def in_urls(name: str, real: str, shown: str) -> Iterator[Binding]:
    """`shown` is the same text, as the program sees it."""
    for url, masked in zip(_urls(real), _urls(shown), strict=False):
        if url and masked and url.destination == masked.destination and url.login != masked.login:
            login = unquote_to_bytes(url.login)
            user, _, password = login.partition(b":")
            yield _binding(name, url, login, unquote_to_bytes(masked.login), password or user)


def _npm_logins(text: str, env: Mapping[str, str]) -> dict[tuple[str, str, str], bytes]:
    def expand(value: str) -> bytes:
        return os.fsencode(re.sub(r"\$\{(\w+)\??\}", lambda name: env.get(name[1], ""), value))

    return {(host, path, key): expand(value) for host, path, key, value in re.findall(_NPM_LOGIN, text)}


def _in_npmrc(
    name: str, real: str, shown: str, environ: Mapping[str, str], inner: Mapping[str, str]
) -> Iterator[Binding]:
    logins, masked = _npm_logins(real, environ), _npm_logins(shown, inner)
    plain = [url.destination for url in _urls(real) if url and not url.tls]
    for (host, path, key), value in logins.items():
        with contextlib.suppress(ValueError):
            place = parse_authority(host, 80)
            urls = [Url(parse_authority(host, 443), tls=True)]
            urls += [Url(place, tls=False)] if place in plain or is_loopback(place.host) else []
            placeholder = masked.get((host, path, key), value)
            for url in urls if value and placeholder != value else ():
                if key == "_password":  # npm decodes it, so no placeholder would arrive.
                    password = base64.b64decode(value)
                    login = logins.get((host, path, "username"), b"") + b":" + password
                    yield _binding(name, url, base64.b64encode(login), b"", password)
                elif key != "username":
                    yield _binding(name, url, value, placeholder)


def _in_netrc(path: str, registries: Sequence[Destination]) -> Iterator[Binding]:
    """The file is absent inside, so pip and uv send no login by themselves."""
    import netrc

    try:
        logins = netrc.netrc(path).hosts
    except (netrc.NetrcParseError, OSError, ValueError):
        raise WardenError("~/.netrc cannot be read, so no registry gets a login from it") from None
    for place in registries:
        if place.host in logins:
            user, _, password = (os.fsencode(part or "") for part in logins[place.host])
            login = base64.b64encode(user + b":" + password)
            for tls in (True, False) if is_loopback(place.host) else (True,):
                yield _binding("~/.netrc", Url(place, tls), login, b"", password)


def bindings(
    redactor: Redactor, outside: Outside, inner: Mapping[str, str], registries: Sequence[Destination]
) -> Iterator[Binding]:
    """`registries` are the user's own. A project's rc file has no say."""
    environ, home = outside.env, redactor.home
    for name, value in environ.items():
        if re.fullmatch(_VARIABLE, name):
            yield from in_urls(f"${name}", value, inner.get(name, ""))
    config = environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    for name in FILES:
        if path := outside.real(config + name[9:] if name.startswith("~/.config/") else home + name[1:]):
            data = git.read(path)
            real, shown = (
                text.decode("utf-8-sig", "replace").replace("\r", "\n")
                for text in (data, redactor.mask(path, data).text)
            )
            yield from in_urls(name, real, shown)
            if name in NPM_FILES:
                yield from _in_npmrc(name, real, shown, environ, inner)
    if registries and (path := outside.real(f"{home}/.netrc")):
        yield from _in_netrc(path, registries)
