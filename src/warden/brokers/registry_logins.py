"""The logins in the user's own package-manager settings, each bound to its registry for downloads."""

import base64
import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

from warden import profiles
from warden.base.errors import WardenError
from warden.base.small_files import read_or_empty
from warden.brokers.host_commands import Outside
from warden.config import registries as settings
from warden.policy import formats
from warden.profiles import TokenFiles
from warden.proxy.address import Destination, Url, is_loopback, parse_authority, parse_url
from warden.proxy.binding import Binding
from warden.redact.redactor import Redactor

FILES = tuple(settings.files())
_REFERENCE = r"\$\{(\w+)\??(?::?-[^}]*)?\}|^\$(\w+)$"
_NPM_LOGIN = (
    r"(?m)^[ \t]*//([^/\s]+)(\S*?):(_authToken|_auth|_password|username)[ \t]*=[ \t]*[\"']?([^\s\"';#]+)"
)


def _parsed(urls: Iterable[str]) -> Iterator[Url | None]:
    for text in urls:
        try:
            yield parse_url(text)
        except ValueError:
            yield None


def _expand(value: str, env: Mapping[str, str]) -> bytes:
    return os.fsencode(re.sub(_REFERENCE, lambda found: env.get(found[1] or found[2], ""), value))


def _binding(name: str, url: Url, value: bytes, placeholder: bytes, *parts: bytes) -> Binding:
    """With no placeholder, `value` is a Basic login that every download gets."""
    return Binding(
        name=name,
        destination=url.destination,
        tls=url.tls,
        header=b"Authorization",
        value=value,
        placeholder=placeholder,
        prefix=None if placeholder else b"Basic ",
        always=not placeholder,
        parts=parts,
        downloads=True,
    )


def _in_urls(name: str, real: Iterable[str], shown: Iterable[str]) -> Iterator[Binding]:
    """`shown` are the same URLs, as the program sees them."""
    for url, masked in zip(_parsed(real), _parsed(shown), strict=False):
        if url and masked and url.destination == masked.destination and url.login != masked.login:
            login = unquote_to_bytes(url.login)
            user, _, password = login.partition(b":")
            yield _binding(name, url, login, unquote_to_bytes(masked.login), password or user)


def _npm_logins(text: str, env: Mapping[str, str]) -> dict[tuple[str, str, str], bytes]:
    found = re.findall(_NPM_LOGIN, text)
    return {(host, path, key): _expand(value, env) for host, path, key, value in found}


def _in_npmrc(
    name: str, real: str, shown: str, environ: Mapping[str, str], inner: Mapping[str, str]
) -> Iterator[Binding]:
    logins, masked = _npm_logins(real, environ), _npm_logins(shown, inner)
    plain = [url.destination for url in _parsed(settings.urls_in_file(real)) if url and not url.tls]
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


def _merge(into: dict[str, Any], document: Any) -> None:
    if not isinstance(document, dict):
        return
    for key, value in document.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into[key] = value


def _values(format: str, text: str) -> Any:
    """None for a damaged file, which its own tool will report."""
    from warden.policy import yamlfile

    try:
        if format == "yaml":
            return yamlfile.compose(text.encode(), "").plain()
        return formats.parse(format, text.encode())
    except (ValueError, WardenError):
        return None


def _table_logins(
    files: TokenFiles, table: dict[str, Any], env: Mapping[str, str], url: str = "", at: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], tuple[str, bytes]]]:
    """Each login in the table and below it, by its key: the registry's URL, and the login as it is sent."""
    if isinstance(table.get(files.url), str):
        url = os.fsdecode(_expand(table[files.url], env)).removeprefix("sparse+")
    for key, value in table.items():
        if isinstance(value, dict):
            named = f"https:{key}" if key.startswith("//") else key
            yield from _table_logins(files, value, env, named if "//" in key else url, (*at, key))
        elif key in files.tokens and isinstance(value, str):
            user = table.get(files.user) if key == "password" else None
            lead = _expand(user, env) + b":" if isinstance(user, str) else b""
            yield (*at, key), (url, lead + _expand(value, env))


def _in_tables(
    files: TokenFiles, texts: list[tuple[str, str]], environ: Mapping[str, str], inner: Mapping[str, str]
) -> Iterator[Binding]:
    """`texts` has each file's text, real and as the program sees it."""
    real: dict[str, Any] = {}
    shown: dict[str, Any] = {}
    for text, masked_text in texts:
        _merge(real, _values(files.format, text))
        _merge(shown, _values(files.format, masked_text))
    masked = dict(_table_logins(files, shown, inner))
    for key, (address, login) in _table_logins(files, real, environ):
        placeholder = masked.get(key, (address, login))[1]
        (url,) = _parsed([address])
        if url and login and placeholder and placeholder != login:
            yield _binding(files.paths[-1], url, login, placeholder, login.split(b":", 1)[-1].split(b" ")[-1])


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
    places = settings.places(home, environ)

    def texts(name: str) -> tuple[str, str]:
        """A file's text, real and as the program sees it."""
        path = outside.real(places.expand(name))
        if not path or not (data := read_or_empty(path, settings.LARGEST)):
            return "", ""
        return settings.as_text(data), settings.as_text(redactor.mask(path, data).text)

    for name, value in settings.variables(environ).items():
        shown = inner.get(name, "")
        yield from _in_urls(f"${name}", settings.urls_in_value(value), settings.urls_in_value(shown))
    for ecosystem in profiles.ecosystems():
        for name in ecosystem.registry_files:
            real, shown = texts(name)
            yield from _in_urls(name, settings.urls_in_file(real), settings.urls_in_file(shown))
            if name in ecosystem.npmrc_files:
                yield from _in_npmrc(name, real, shown, environ, inner)
        for files in ecosystem.token_files:
            if present := [pair for pair in map(texts, files.paths) if pair[0]]:
                yield from _in_tables(files, present, environ, inner)
    if registries and (path := outside.real(f"{home}/.netrc")):
        yield from _in_netrc(path, registries)
