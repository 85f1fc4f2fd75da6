"""The organization's document: fetched over HTTPS, cached, and never used past its expiry."""

import os
import time
from datetime import UTC
from hashlib import sha256

from msgspec import Struct

from warden.base import folders, state
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.policy import yamlfile
from warden.policy.schema import Document

FRESH_SECONDS = 3600
LONGEST_SECONDS = 7 * 86400  # For a document that gives no `expires`.
TIMEOUT_SECONDS = 10


class Copy(Struct):
    version: int = 1
    fetched: float = 0.0
    text: str = ""  # The bytes, as Latin-1.


def documents_at(url: str) -> list[Document]:
    path = os.path.join(folders.state(), "organization", sha256(url.encode()).hexdigest()[:32] + ".json")
    copy = state.read(path, Copy)
    cached = _parse(copy.text.encode("latin-1"), url) if copy.fetched else []
    usable = bool(cached) and copy.fetched <= time.time() < _end(cached, copy.fetched)
    if usable and time.time() < copy.fetched + FRESH_SECONDS:
        return cached
    try:
        data = _download(url)
        documents = _parse(data, url)
    except WardenError as error:
        if usable:
            say(f"using the cached copy of the organization's policy: {error.message}")
            return cached
        lack = "its cached copy has expired" if cached else "there is no cached copy"
        raise WardenError(f"{error.message}, and {lack}", "Warden does not run without it") from None
    with state.editing(path, Copy) as copy:
        copy.fetched, copy.text = time.time(), data.decode("latin-1")
    return documents


def _parse(data: bytes, url: str) -> list[Document]:
    if not data.strip():
        raise WardenError(f"{url} is empty")
    return yamlfile.parse(data, Document, url).flattened("organization")


def _end(documents: list[Document], fetched: float) -> float:
    dates = [d.expires.replace(tzinfo=d.expires.tzinfo or UTC).timestamp() for d in documents if d.expires]
    return min(dates, default=fetched + LONGEST_SECONDS)


def _download(url: str) -> bytes:
    from http.client import HTTPException
    from urllib import request

    # With no handler for them, a redirect to any other scheme fails.
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler(),
        request.HTTPSHandler(),
        request.HTTPRedirectHandler(),
        request.HTTPErrorProcessor(),
        request.HTTPDefaultErrorHandler(),
        request.UnknownHandler(),
    ):
        opener.add_handler(handler)
    try:
        with opener.open(url, timeout=TIMEOUT_SECONDS) as response:
            data: bytes = response.read(yamlfile.MAX_BYTES + 1)
            if response.length and len(data) <= yamlfile.MAX_BYTES:
                raise OSError("the answer was cut short")
            return data
    except (OSError, HTTPException, ValueError) as error:
        raise WardenError(f"cannot fetch {url}: {getattr(error, 'reason', error)}") from None
