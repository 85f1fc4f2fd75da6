"""What a literal with backslash escapes stands for: text, or raw bytes such as those of `os.urandom`."""

import re
from itertools import pairwise

NUMERIC = rb"\\(?:x[0-9a-fA-F]{2}|[uU][0-9a-fA-F]{4}|[xu]\{|[0-3][0-7]{2})"
# In a string within a string, as in a notebook, the backslashes are doubled.
_ESCAPE = (
    r"\\{1,4}(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U000([0-9a-fA-F]{5})|[xu]\{([0-9a-fA-F]{1,5})\}"
    r"""|([0-3][0-7]{2})|(["'/$!]))"""
)
_COLOUR = r"\x1b\[[\d;]*[A-Za-z]"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
_BETWEEN_WORDS = r"[\s\d,.!?:;'\"()%{}<>/*_@&\xa1\xab\xbb\xbf-]+|\\[nrt]"
_RANGE = r"(?s)\[.*.-.+\]"
_WINDOWS_PATH = rb"(?:[A-Za-z]:|\.{1,2}|[\w-]{2,})(?:\\{1,2}[\w .-]{3,})+"


def _character(escape: re.Match[str]) -> str:
    if escape[6]:
        return escape[6]
    return chr(int(escape[escape.lastindex or 0], 8 if escape[5] else 16))


def _is_words(text: str) -> bool:
    """Whether it is a label in Latin-1, as minified code spells one."""
    words = filter(None, re.split(_BETWEEN_WORDS, text))
    is_spelled = all(word.isalpha() and (word[1:] == word[1:].lower() or word.isupper()) for word in words)
    return is_spelled and 3 * sum(not character.isascii() for character in text) <= len(text)


def read(literal: bytes) -> tuple[bytes, bool]:
    """The value in UTF-8 and True, if it is text. Otherwise its bytes and False."""
    if b"\\" not in literal:
        return literal, True
    if (
        re.fullmatch(_WINDOWS_PATH, literal)
        and len(re.findall(NUMERIC, literal)) < literal.count(b"\\") / 1.5
    ):
        return literal, True
    text = re.sub(_COLOUR, "", re.sub(_ESCAPE, _character, literal[:4096].decode(errors="replace")))
    if max(text, default="") > "\xff":
        return text.encode(errors="replace"), not re.search(_CONTROL, text)
    raw = text.encode("latin-1")
    try:
        return raw, not re.search(_CONTROL, raw.decode())
    except UnicodeDecodeError:
        return (text.encode(), True) if _is_words(text) else (raw, False)


def is_random(raw: bytes, shortest: int) -> bool:
    """Whether bytes that are not text could be a key: no padding, count or regular expression."""
    raw = raw[:64]
    if len(raw) < shortest or len(set(raw)) <= len(raw) / 2:
        return False
    if sum(after - before == 1 for before, after in pairwise(raw)) > len(raw) / 2:
        return False
    signs = len(raw) - len(raw.translate(None, b"[]()|^$*+?-"))
    return not (re.search(_RANGE, raw.decode("latin-1")) and 4 * signs >= len(raw))
