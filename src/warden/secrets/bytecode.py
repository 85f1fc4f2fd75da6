"""Python's cached bytecode, which must not carry a value in or a stand-in out.

Python trusts it by the time and size of its source, and masking changes neither.
"""

import re

from warden.redact.placeholders import holds_placeholder
from warden.secrets.vault import Vault

# PEP 552's flags, time and size. These fit no source, so Python and pytest compile it again.
OUT_OF_DATE = 4, bytes(12)
_CACHED = r"(.*?)(?:/__pycache__)?/([^/]+?)\.[a-z]+-?\d[^/]*\.pyc(?:\.\d+)?"


def source_of(path: str) -> str:
    """The source that a cache file, or its temporary file, is named after. Empty for any other file."""
    match = re.fullmatch(_CACHED, path) if ".pyc" in path else None
    return f"{match[1]}/{match[2]}.py" if match else ""


def is_from_masked(path: str, data: bytes, vault: Vault) -> bool:
    """Whether a cache file that the program wrote may have a stand-in where its source has a value."""
    return data[2:4] == b"\r\n" and (source_of(path) in vault.hidden or holds_placeholder(data))
