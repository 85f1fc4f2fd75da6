"""The package registries that the user configured. A project's rc file adds none: anyone can write one."""

import os
import re
from collections.abc import Iterator, Mapping

from warden import profiles
from warden.base.small_files import read_or_empty
from warden.policy import hosts
from warden.profiles.places import Places

LARGEST = 1 << 20
_KEYS = (
    "registry",
    "registryserver",
    "index-url",
    "index_url",
    "index",
    "{ url",
    "{url",
    ", url",
    "find-links",
    "disturl",
)
_URL = r"(?i)https?://(?:[^\s/]*@)?[^\s\"',|]+"
_ORIGIN = r"(?i)(https?)://(?:[^\s/]*@)?(\[[0-9a-f:]+\]|[\w.-]+)(?::(\d{1,5}))?"


def places(home: str, environ: Mapping[str, str]) -> Places:
    """Where package managers' settings are on this machine."""
    return Places(home, environ, profiles.home_table().moved)


def files() -> list[str]:
    """The settings files that can name a registry, as the profiles write them."""
    return [name for ecosystem in profiles.ecosystems() for name in ecosystem.registry_files]


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that name a registry."""
    names = {name for ecosystem in profiles.ecosystems() for name in ecosystem.registry_variables}
    return {name: value for name, value in environ.items() if name.upper() in names}


def configured(home: str, environ: Mapping[str, str]) -> tuple[str, ...]:
    """The public registries, and the user's own as `host:port`."""
    urls = [url for value in variables(environ).values() for url in urls_in_value(value)]
    for path in filter(os.path.isfile, map(places(home, environ).expand, files())):
        urls += urls_in_file(as_text(read_or_empty(os.path.realpath(path), LARGEST)))
    found = [host for ecosystem in profiles.ecosystems() for host in ecosystem.hosts]
    for url in urls:
        for scheme, host, port in re.findall(_ORIGIN, url)[:1]:
            pattern = f"{host}:{port or (80 if scheme.lower() == 'http' else 443)}"
            try:
                found.append(hosts.join(*hosts.split(pattern)))
            except ValueError:
                continue
    return tuple(dict.fromkeys(found))


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r", "\n")


def urls_in_value(value: str) -> list[str]:
    return re.findall(_URL, value)


def urls_in_file(text: str) -> Iterator[str]:
    """The registries' URLs in a settings file. All these formats put a key before its URL, or above it."""
    key = ""
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith(("#", ";", "//")):
            continue
        if not line.lstrip("\"'").lower().startswith("http") or line.lower().startswith(("https-", "http-")):
            key = line.partition("http:")[0].partition("https:")[0].lower().rstrip(" \t=:\"'[{")
            key = key.removesuffix("sparse+").rstrip(" \t=\"'")
        wanted = key.endswith(_KEYS) or key == "url" or key.startswith(("@", '"@'))
        if wanted and "publish" not in key and "proxy" not in key:
            yield from urls_in_value(re.split(r"\s[#;]", line)[0])
