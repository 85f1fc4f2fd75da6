"""The loopback ports that a dotenv or compose file names. No I/O."""

import re
from collections.abc import Iterator

from msgspec import Struct

from warden.redact.formats.dotenv import read_dotenv

POSTGRES = 5432
_USUAL = {"postgres": POSTGRES, "mysql": 3306, "mariadb": 3306, "redis": 6379, "mongodb": 27017, "amqp": 5672}
_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "[::1]", "::1")
# What the project's own server listens on. That one is to run inside.
_OWN = ("", "APP", "DEV", "WEB", "HTTP", "SERVER", "VITE", "NUXT", "FLASK_RUN", "UVICORN", "DJANGO")
_PORT = r"(?:\$\{\w+:?-)?(\d{4,5})\}?"


class Mention(Struct, frozen=True):
    port: int
    name: str = ""  # The variable, in a dotenv file.
    postgres: bool = False
    own: bool = False
    tls: bool = False  # The client insists on it.
    user: str = ""  # Who logs in, if a URL spells that out.


def _in_url(name: str, value: str) -> Iterator[Mention]:
    scheme, _, rest = value.lower().rpartition("://")
    authority = rest.rpartition("@")[2].partition("/")[0].partition("?")[0]
    usual = next((port for word, port in _USUAL.items() if word in scheme), 0)
    host, _, port = (authority, "", str(usual)) if authority in _LOOPBACK else authority.rpartition(":")
    if host in _LOOPBACK and _is_port(port):
        tls = any(word in rest for word in ("ssl=true", "=require", "=verify"))
        login = re.search(r"://([\w.-]{1,63})(?::.*)?@", value)
        yield Mention(int(port), name, usual == POSTGRES, tls=tls, user=login[1] if login else "")


def _is_port(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < 6 and 1024 <= int(text) < 65536


def variables(data: bytes) -> dict[str, str]:
    live = (field for field in read_dotenv(data.removeprefix(b"\xef\xbb\xbf")) if not field.commented)
    return {field.path[0]: field.value.decode(errors="replace").strip() for field in live}


def in_dotenv(data: bytes) -> Iterator[Mention]:
    values = variables(data)
    for name, value in values.items():
        if not (name.upper().endswith(("_PORT", "PGPORT")) or name.upper() == "PORT"):
            yield from _in_url(name, value)
        elif _is_port(value) and values.get(f"{name[:-4]}HOST", "localhost").lower() in _LOOPBACK:
            owner = name[:-4].upper().rstrip("_")
            postgres = owner in ("PG", "POSTGRES", "POSTGRESQL") or int(value) == POSTGRES
            yield Mention(int(value), name, postgres, own=owner in _OWN)


def in_compose(data: bytes) -> Iterator[Mention]:
    """Read by its spelling: loading a YAML parser would slow every start."""
    text = re.sub(r"(?m)(?:^|\s)#.*", "", data.decode("utf-8-sig", "replace"))
    short = rf"""(?:- |[\[,]) *["']?(?:(?:127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):)?{_PORT}:(\d+)(?![\d-]|/udp)"""
    for port, inner in re.findall(short, text) + re.findall(rf"""published: *["']?{_PORT}()""", text):
        if _is_port(port):
            yield Mention(int(port), postgres=str(POSTGRES) in (port, inner))
