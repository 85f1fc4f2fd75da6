"""A quick "nothing here", so that a clean file costs one pass however many patterns there are."""

from collections.abc import Callable, Iterable
from typing import Any

WORTH_COMPILING = 128 * 1024  # Bytes. Searching this much the slow way costs about what compiling does.
SLOW_CALL = 2048  # What a slow search costs even for no bytes at all.


def literals(needles: Iterable[bytes]) -> list[bytes]:
    return [b"\\x" + needle.hex(" ").replace(" ", "\\x").encode() for needle in sorted(set(needles))]


class Sieve:
    def __init__(self, patterns: Callable[[], list[bytes]]) -> None:
        self._patterns = patterns
        self._searched = 0
        self._compiled: Any = None

    def may_match(self, data: bytes) -> bool:
        return not self._is_ready(data) or self._compiled.search(data) is not None

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """Parts of `data` outside which no match starts."""
        if not self._is_ready(data):
            return [(0, len(data))]
        return [found.span() for found in self._compiled.finditer(data)]

    def _is_ready(self, data: bytes) -> bool:
        if self._compiled is None:
            self._searched += len(data) + SLOW_CALL
            if self._searched < WORTH_COMPILING:
                return False
            self.compile()
        return True

    def compile(self) -> None:
        import re2

        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.never_capture = True
        options.log_errors = False  # It would print the pattern, which is made of secrets.
        options.max_mem = 64 << 20
        self._compiled = re2.compile(b"|".join(self._patterns()), options)
