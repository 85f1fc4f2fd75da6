"""What may be written of a field: no file's content, no credential, and nothing of unbounded size."""

import os
import re
from collections.abc import Callable, Mapping, Sequence

Scrub = Callable[[bytes], tuple[bytes, Sequence[str]]]

LONGEST_TEXT = 4000
MOST_ITEMS = 200
DEEPEST = 4
HIDDEN = "[REDACTED]"

# A name must end in one of these, so that `--max_tokens=4096` and `--password-file x` stay.
_WORDS = ("password", "passwd", "passphrase", "secret", "token", "key", "credentials", "auth", "pass", "pwd")
_NAME = (
    r"(?:passw(?:or)?d|passphrase|secret|token|(?:api|access|secret|private)[-_]?key|credentials"
    r"|_(?:key|auth|pass|pwd))"
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"'&;|]+)"""
_CLUES = (*_WORDS, "://", "cookie", "bearer", "curl")
_CREDENTIALS = (  # The first group of each stays.
    r"(://[^\s/:@]*:)[^\s/]+(?=@)",
    r"(https?://)[^\s/:@]{20,}(?=@)",
    r"""((?:authorization|cookie|api-key|-token)["']?:\s*["']?(?:(?:bearer|basic|token)\s+)?)[^"'\n]+""",
    r"(\bbearer\s+)[\w.~+/=-]{16,}",
    rf"""({_NAME}(?:=|["']\s*:\s*)){_VALUE}""",
    rf"((?<!\S)--[\w-]{{0,40}}{_NAME}\s+)(?!-){_VALUE}",
    r"""(\bcurl\b[^|;&\n]{0,500}?\s(?:-u\s*|--user[= ])["']?[^\s:]{0,200}:)[^\s"']+""",
)


def _text(text: str, scrub: Scrub | None) -> str:
    data = text.encode(errors="backslashreplace")
    if scrub:
        data = scrub(data)[0]
    text = data.decode(errors="backslashreplace")
    excess = len(text) - LONGEST_TEXT
    text = text[: 2 * LONGEST_TEXT]  # Wider than what is kept: a credential may lie across the cut.
    lowered = text.lower()
    if any(clue in lowered for clue in _CLUES):
        for pattern in _CREDENTIALS:
            text = re.sub(pattern, rf"\1{HIDDEN}", text, flags=re.IGNORECASE)
    return f"{text[:LONGEST_TEXT]}… ({excess} more characters)" if excess > 0 else text


def _names_a_credential(word: object) -> bool:
    if not isinstance(word, str) or not word.lower().endswith(_WORDS):
        return False
    return bool(re.search(rf"{_NAME}$", word[-40:], re.IGNORECASE))


def loggable(value: object, scrub: Scrub | None, depth: int = 0) -> object:
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str | os.PathLike):
        return _text(os.fsdecode(value), scrub)
    if isinstance(value, bytes | bytearray | memoryview):
        return f"({len(value)} bytes)"
    if depth == DEEPEST:
        return "…"
    if isinstance(value, Mapping):
        return {
            _text(str(key), scrub): HIDDEN if _names_a_credential(key) else loggable(item, scrub, depth + 1)
            for key, item in list(value.items())[:MOST_ITEMS]
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = list(value)[:MOST_ITEMS]
        kept = [
            HIDDEN
            if str(before).startswith("--") and _names_a_credential(before)
            else loggable(item, scrub, depth + 1)
            for before, item in zip(["", *items], items, strict=False)
        ]
        return [*kept, f"… ({len(value) - MOST_ITEMS} more)"] if len(value) > MOST_ITEMS else kept
    return _text(str(value), scrub)
