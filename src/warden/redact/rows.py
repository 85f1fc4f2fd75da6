"""Vendors' keys in a database's row, where nothing stands between one column and the next."""

import re
from functools import cache

from warden.redact import shapes
from warden.redact.content import overlapping
from warden.redact.model import Secret
from warden.redact.sieve import Sieve

_ENCODED = 64  # After this much base64, a vendor's prefix is chance.
_sieve = Sieve(lambda: [shapes.any_shape()])


@cache
def _any_shape() -> re.Pattern[bytes]:
    return re.compile(shapes.any_shape())


def with_adjoining(data: bytes, secrets: list[Secret]) -> list[Secret]:
    """The `secrets` of `data`, and the keys that text would not hide because a word runs into them."""
    more = []
    for first, last in _sieve.spans(data):
        for candidate in _any_shape().finditer(data, first, last):
            start, end = candidate.span()
            before = data[max(start - _ENCODED, 0) : start]
            if not before[-1:].isalnum() or re.fullmatch(rb"[\w+/-]{%d}" % _ENCODED, before):
                continue
            found = next((name for at, _, name in shapes.find(candidate[0]) if at == 0), None)
            if found and not overlapping(secrets, start, end):
                more.append(Secret(start, end, "shape", found, "its shape", b"", candidate[0]))
    return [*secrets, *more]
