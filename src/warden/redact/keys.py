"""A private key as a finding."""

from warden.redact import pem
from warden.redact.model import Secret, Span
from warden.redact.pem import ANCHOR as ANCHOR
from warden.redact.pem import BEGIN as BEGIN
from warden.redact.pem import find as find
from warden.redact.placeholders import Mint


def secret(data: bytes, runs: list[Span], mint: Mint, path: str) -> Secret:
    """Copies of a key share a stand-in, so that what one of them signs, another verifies."""
    start, end = runs[0][0], runs[-1][1]
    shown = pem.stand_in(data, runs, mint.seed(data[start:end]))
    return Secret(start, end, "key", "private key", "private key", shown, data[start:end])
