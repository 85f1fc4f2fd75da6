"""Hosts and addresses, in one spelling each. No I/O."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct

from warden.policy.hosts import LOOPBACK

if TYPE_CHECKING:
    from ipaddress import IPv4Address, IPv6Address

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}

_AUTHORITY = r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]{1,254}))(?::([0-9]{0,5}))?"
_NAT64 = "64:ff9b::/96"
_GLOBAL_IPV6 = "2000::/3"


class Destination(Struct, frozen=True):
    host: str  # Lower case, with no brackets and no final dot.
    port: int

    def __str__(self) -> str:
        return f"{self.bracketed}:{self.port}"

    @property
    def bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def is_named(self, host: str) -> bool:
        return host == self.host or (host in LOOPBACK and self.host in LOOPBACK)

    def covers(self, other: "Destination") -> bool:
        """Port 0 stands for any."""
        return self.port in (0, other.port) and self.is_named(other.host)


def as_address(host: str) -> "IPv4Address | IPv6Address | None":
    if ":" not in host and not host[-1:].isdigit():
        return None
    import ipaddress  # It is slow to load, and most starts meet only names.

    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def parse_authority(text: str, default_port: int = 0) -> Destination:
    """`host[:port]`. ValueError for all that the policy and the resolver could read differently."""
    match = re.fullmatch(_AUTHORITY, text.lower()) if text.isascii() else None
    if not match:
        raise ValueError("not a host name or address")
    host = match[1] or match[2].removesuffix(".")
    labels = host.split(".")
    # The resolver also takes 127.1, 0x7f000001 and 0177.0.0.1 for addresses.
    if match[1] or re.fullmatch(r"[0-9]+|0x[0-9a-f]*", labels[-1]):
        if not (address := as_address(host)):
            raise ValueError("not an address in its usual form")
        host = str(address)
    elif not all(0 < len(label) < 64 for label in labels):
        raise ValueError("not a host name")
    if match[3] and not 0 < int(match[3]) < 65536:
        raise ValueError("not a port")
    return Destination(host, int(match[3] or default_port))


class Url(Struct, frozen=True):
    destination: Destination
    tls: bool
    target: str = "/"  # The path and query.
    login: str = ""  # What stood before an @.

    @property
    def host(self) -> bytes:
        """As in a Host header."""
        usual = self.destination.port == (443 if self.tls else 80)
        return (self.destination.bracketed if usual else str(self.destination)).encode()


def parse_url(text: str) -> Url:
    match = re.fullmatch(r"([a-zA-Z]+)://(?:([^/?#]*)@)?([^/?#@]*)([/?][^#]*)?(?:#.*)?", text)
    port = DEFAULT_PORTS.get(match[1].lower()) if match else None
    if not (match and port):
        raise ValueError("not an http or https URL")
    target = match[4] or ""
    target = target if target.startswith("/") else f"/{target}"
    return Url(parse_authority(match[3], port), port == 443, target, match[2] or "")


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"


def is_public(host: str) -> bool:
    """False for an address of this machine or its networks, also one wrapped in an IPv6 address."""
    import ipaddress

    address = as_address(host)
    if isinstance(address, ipaddress.IPv6Address):
        if address in ipaddress.IPv6Network(_NAT64):
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address not in ipaddress.IPv6Network(_GLOBAL_IPV6):
            return False
        else:
            address = address.sixtofour or address
    return address is not None and address.is_global and not address.is_multicast


def bypasses(no_proxy: str, destination: Destination) -> bool:
    """Whether NO_PROXY names the destination: by domain, address or network, with or without a port."""
    import ipaddress

    address = as_address(destination.host)
    for entry in no_proxy.replace(",", " ").split():
        if entry == "*":
            return True
        try:
            if "/" in entry or as_address(entry):
                if address and address in ipaddress.ip_network(entry, strict=False):
                    return True
                continue
            named = parse_authority(entry.lstrip("*."), destination.port)
        except ValueError:
            continue
        if named.port == destination.port and f".{destination.host}".endswith(f".{named.host}"):
            return True
    return False
