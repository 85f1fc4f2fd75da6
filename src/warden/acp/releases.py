"""The newest release of a package, from the user's own package index."""

import base64
import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from html.parser import HTMLParser
from http.client import HTTPException
from urllib.parse import unquote, urlsplit

from warden.base.errors import WardenError

PATIENCE = 20
MAX_PAGE = 16 << 20
FINAL = r"\d{1,9}(?:\.\d{1,9})*"


def order(version: str) -> tuple[int, ...]:
    found = re.match(FINAL, version)
    numbers = [int(number) for number in found[0].split(".")] if found else []
    return (*numbers, *[0] * (4 - len(numbers)))


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "a" and "data-yanked" not in attributes:
            self.names.append((attributes.get("href") or "").partition("#")[0].rpartition("/")[2])


def on_pypi(package: str) -> str | None:
    """None if the index has no final release of it."""
    variables = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    index = next(filter(None, map(os.environ.get, variables)), "https://pypi.org/simple")
    host = "the package index"
    try:
        parts = urlsplit(index)
        login, _, host = parts.netloc.rpartition("@")
        url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}/{package}/"
        request = urllib.request.Request(url, headers={"Accept": "text/html"})
        if login:
            token = base64.b64encode(unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        with urllib.request.urlopen(request, timeout=PATIENCE) as response:
            page = response.read(MAX_PAGE).decode(errors="replace")
    except (OSError, ValueError, HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            return None
        raise WardenError(f"could not ask {host}: {getattr(error, 'reason', error)}") from None
    links = _Links()
    links.feed(page)
    pattern = re.compile(package.replace("-", "[-_.]") + rf"-({FINAL})(?:-.*\.whl|\.tar\.gz)", re.IGNORECASE)
    return max((found[1] for found in map(pattern.fullmatch, links.names) if found), key=order, default=None)


def on_npm(package: str) -> str | None:
    command = ["npm", "view", "--json", "--fetch-retries=0", "--no-update-notifier", package, "version"]
    try:
        result = subprocess.run(command, cwd="/", capture_output=True, timeout=PATIENCE)
        version = json.loads(result.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        version = None
    if not isinstance(version, str):
        raise WardenError("could not ask npm's registry")
    return version if re.fullmatch(FINAL, version) else None
