"""Host patterns: `api.example.com`, `*.example.org`, `localhost:5432`, `[::1]:8080`."""

from collections.abc import Iterable
from functools import lru_cache

LOOPBACK = ("localhost", "127.0.0.1", "::1")
WEB_PORTS = (80, 443)


@lru_cache(maxsize=1024)
def split(pattern: str) -> tuple[str, int]:
    """The host as the proxy spells it, and the port or 0. ValueError if it is no pattern."""
    host, port = pattern.strip().lower(), "0"
    if host.startswith("[") or host.count(":") == 1:
        host, port = (host, port) if host.endswith("]") else host.rsplit(":", 1)
    host = host.removeprefix("[").removesuffix("]").removesuffix(".")
    name = host.removeprefix("*.")
    if not name.isascii():
        host = host.removesuffix(name) + (name := name.encode("idna").decode())
    letters = "0123456789abcdef:." if ":" in name else "0123456789abcdefghijklmnopqrstuvwxyz-_."
    if (host != "*" and (not name or name.strip(letters))) or not port.isdecimal() or int(port) > 65535:
        raise ValueError("a host is written as example.com, *.example.com or example.com:8443, not as a URL")
    return host, int(port)


def matches(patterns: Iterable[str], host: str, port: int, *, any_port: bool = False) -> bool:
    """A pattern with no port stands for the web's two ports, or with `any_port` for all."""
    host = host.lower().removesuffix(".")
    for pattern in patterns:
        name, number = split(pattern)
        if not (number == port if number else any_port or port in WEB_PORTS):
            continue
        if name == host or (name == "localhost" and host in LOOPBACK):
            return True
        if name.startswith("*") and host.endswith(name[1:]):
            return True
    return False


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
