"""The hosts and ports of a run, as far as they are known before it starts. No I/O."""

import os
import sys
from collections.abc import Iterator, Mapping

from msgspec import Struct

from warden.base.errors import WardenError
from warden.policy import hosts
from warden.policy.hosts import LOOPBACK
from warden.policy.schema import Document
from warden.profiles import Key, Profile
from warden.proxy.address import Destination, Url, parse_url

PROXY_PORT = 18128


class Endpoints(Struct, frozen=True, kw_only=True):
    base_urls: tuple[Destination, ...]  # The user's own gateways, which count as the provider.
    registries: tuple[Destination, ...]  # The user's own package registries.
    bridges: tuple[Destination, ...]  # Loopback ports that lead outside from the start.
    published: tuple[int, ...]
    proxy_port: int
    # With no network namespace, any process on the machine can reach the proxy's port. Each request must
    # then carry this `user:password`, and nothing is offered on other ports.
    proxy_login: str

    @property
    def shared_loopback(self) -> bool:
        return bool(self.proxy_login)

    @property
    def hosts(self) -> tuple[str, ...]:
        """The base URLs, as host patterns."""
        return tuple(f"localhost:{d.port}" if d.host in LOOPBACK else str(d) for d in self.base_urls)

    @property
    def direct(self) -> list[str]:
        """The names that skip the proxy. Bridges listen on IPv4 alone, so one to ::1 goes through it."""
        return [name for name in LOOPBACK if name != "::1" or all(d.host != name for d in self.bridges)]


def base_urls(key: Key, environ: Mapping[str, str]) -> Iterator[Url]:
    for name in key.base_url_env:
        try:
            yield parse_url(environ.get(name, "").strip())
        except ValueError:  # Unset, or of no use to the agent either.
            continue


def endpoints(
    profile: Profile, document: Document, environ: Mapping[str, str], registries: tuple[str, ...]
) -> Endpoints:
    bases = tuple(dict.fromkeys(url.destination for key in profile.keys for url in base_urls(key, environ)))
    named = (Destination(*hosts.split(name)) for name in registries)
    own_registries = tuple(d for d in named if d.port)  # The public ones have no port.
    allowed = (Destination(*hosts.split(pattern)) for pattern in document.network.allow)
    mirrors = (d for d in own_registries if d.port >= 1024)  # One that cannot be bound stops no session.
    bridges = tuple(d for d in (*allowed, *mirrors, *bases) if d.host in LOOPBACK and d.port)
    bridged, published = {destination.port for destination in bridges}, document.network.publish
    if both := bridged.intersection(published):
        port = min(both)
        raise WardenError(f"port {port} cannot both be published and lead to localhost:{port} outside")
    proxy_port = PROXY_PORT
    while proxy_port in bridged or proxy_port in published:
        proxy_port += 1
    return Endpoints(
        base_urls=bases,
        registries=own_registries,
        bridges=bridges,
        published=published,
        proxy_port=proxy_port,
        proxy_login="" if sys.platform == "linux" else f"warden:{os.urandom(16).hex('-')}",
    )
