"""What may be written of a field: no file's content, no credential, and nothing of unbounded size."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence

from warden.redact import keys, shapes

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
_CLUES = (*_WORDS, "://", "cookie", "bearer", "curl", "mysql")
_CREDENTIALS = (  # The first group of each stays.
    r"(://[^\s/:@]*:)[^\s/]+(?=@)",
    r"(https?://)[^\s/:@]{20,}(?=@)",
    r"""((?:authorization|cookie|api-key|-token)["']?:\s*["']?(?:(?:bearer|basic|token)\s+)?)[^"'\n]+""",
    r"(\bbearer\s+)[\w.~+/=-]{16,}",
    rf"""({_NAME}(?:=|["']\s*:\s*)){_VALUE}""",
    rf"((?<!\S)--[\w-]{{0,40}}{_NAME}\s+)(?!-){_VALUE}",
    rf"(\bmysql\w{{0,9}}\b[^|;&\n]{{0,500}}?\s-p|\bsshpass\s+-p\s*){_VALUE}",
    r"""(\bcurl\b[^|;&\n]{0,500}?\s(?:-u\s*|--user[= ])["']?[^\s:]{0,200}:)[^\s"']+""",
)


def _without_keys(data: bytes) -> bytes:
    """Private keys and vendors' keys, which are secret even if this session never saw them elsewhere."""
    spans = [(runs[0][0], runs[-1][1]) for runs in keys.find(data)]
    spans += ((start, end) for start, end, _ in shapes.find(data))
    pieces: list[bytes] = []
    done = 0
    for start, end in sorted(spans):
        pieces += (data[done:start], HIDDEN.encode())
        done = max(done, end)
    return b"".join((*pieces, data[done:]))


def _without_credentials(text: str) -> str:
    lowered = text.lower()
    if any(clue in lowered for clue in _CLUES):
        for pattern in _CREDENTIALS:
            text = re.sub(pattern, rf"\1{HIDDEN}", text, flags=re.IGNORECASE)
    return text


def _text(text: str, scrub: Scrub | None) -> str:
    data = text.encode(errors="backslashreplace")
    if scrub:
        data = scrub(data)[0]
    return _cleaned(data) if len(data) <= 200 else _cleaned.__wrapped__(data)


@functools.lru_cache(512)  # Most fields repeat from entry to entry.
def _cleaned(data: bytes) -> str:
    text = _without_keys(data).decode(errors="backslashreplace")
    excess = len(text) - LONGEST_TEXT
    text = _without_credentials(text[: 2 * LONGEST_TEXT])  # A credential may lie across the cut.
    return f"{text[:LONGEST_TEXT]}… ({excess} more characters)" if excess > 0 else text


def _names_a_credential(word: object) -> bool:
    if not isinstance(word, str) or not word.lower().endswith(_WORDS):
        return False
    return bool(re.search(rf"{_NAME}$", word[-40:], re.IGNORECASE))


def loggable(value: object, scrub: Scrub | None, depth: int = 0) -> object:
    if isinstance(value, str):
        return _text(value, scrub)
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, os.PathLike):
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
        kept = [loggable(item, scrub, depth + 1) for item in list(value)[:MOST_ITEMS]]
        for at, (option, word) in enumerate(itertools.pairwise(kept), 1):  # It may be a command's words.
            if isinstance(option, str) and isinstance(word, str) and option.startswith("-"):
                kept[at] = (
                    word if _without_credentials(f"{kept[0]} {option} {word}").endswith(word) else HIDDEN
                )
        return [*kept, f"… ({len(value) - MOST_ITEMS} more)"] if len(value) > MOST_ITEMS else kept
    return _text(str(value), scrub)
