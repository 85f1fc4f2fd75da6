"""Telling which new file is the copy of a deleted one, among those that hold its stand-ins."""

import re
from itertools import takewhile


def is_alike(shown: bytes, copy: bytes) -> bool:
    """Whether the copy has half of the words. A pasted stand-in does not make a file a copy."""
    words = set(re.findall(rb"\w+", shown))
    return 2 * len(words.intersection(re.findall(rb"\w+", copy))) >= len(words)


def common_ending(one: str, other: str) -> int:
    """How many names two paths end in alike."""
    names = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], names))
