"""A quick "nothing here", so that a clean file costs one pass however many patterns there are."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any

from warden.redact.model import REMEMBERED, Span

WORTH_COMPILING = 128 * 1024  # Bytes. Searching this much the slow way costs about what compiling does.
WORTH_RENEWING = 200 << 20  # Bytes. Searching this much for one needle costs about what RE2's warm-up does.
SLOW_CALL = 2048  # What a slow search costs even for no bytes at all.
LONGEST = 2048  # Bytes that a pattern can need to match.
CLOSE = 32  # After this many matches, each within as many bytes of the last, `spans` takes long strides.


def any_of(needles: Iterable[bytes]) -> bytes:
    """A pattern that matches where one of these short strings starts.

    It is a trie. RE2 builds its automaton as it reads, and pays at each new step for every first byte.
    """
    ordered = sorted(set(needles))
    if not ordered:
        return rb"[^\x00-\xff]"
    if len(ordered) == 1 or not ordered[0]:
        return b"".join(b"\\x%02x" % byte for byte in ordered[0])
    branches = (
        b"\\x%02x%s" % (first, any_of(needle[1:] for needle in group))
        for first, group in groupby(ordered, itemgetter(0))
    )
    return b"(?:%s)" % b"|".join(branches)


class Sieve:
    def __init__(self, patterns: Callable[[], list[bytes]]) -> None:
        self._patterns = patterns
        self._searched = 0
        self._compiled: Any = None
        self._needles: tuple[bytes, ...] = ()  # Those that the patterns have gained since they were compiled.
        self._last: tuple[bytes, list[Span]] = b"", []

    def extended(self, needles: Iterable[bytes]) -> "Sieve":
        """The sieve for patterns that now match these strings too. It keeps the automaton built so far."""
        sieve = Sieve(self._patterns)
        earlier = self._needles  # First, since `compile` forgets them last.
        if (compiled := self._compiled) is not None:
            sieve._compiled, sieve._needles = compiled, (*earlier, *needles)
            sieve._searched = self._searched
        return sieve

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def may_match(self, data: bytes) -> bool:
        if self._compiled is None and not self._is_worth_compiling(data):
            return True
        if self._needles and self._has_needle(data):
            return True
        return self._compiled.search(data) is not None

    def may_match_in(self, data: bytes, spans: list[Span]) -> bool:
        """`may_match`, given the `spans` of a sieve that matches wherever this one does."""
        if not spans:
            return False
        if spans[0] in ((0, 0), (0, len(data))):
            return self.may_match(data)
        if self._compiled is None:  # The other sieve has paid for the import, which is most of the cost.
            self.compile()
        return any(self.may_match(data[start : end + LONGEST]) for start, end in spans)

    def spans(self, data: bytes) -> list[Span]:
        """Parts of `data` outside which no match starts. An empty part stands for a needle, anywhere.

        Each stage of a search asks about the same bytes, so the last answer is kept.
        """
        asked, spans = self._last
        if asked != data:
            if self._compiled is None and not self._is_worth_compiling(data):
                return [(0, len(data))]
            spans = self._spans(data)
            if len(data) <= REMEMBERED:
                self._last = data, spans
        return spans

    def _spans(self, data: bytes) -> list[Span]:
        spans = [(0, 0)] if self._needles and self._has_needle(data) else []
        # RE2 can read to the end of a line for each match in it, so after a match it is given only a little.
        position, size, close = 0, len(data), 0
        while position < len(data):
            found = self._compiled.search(data, position, end := position + size)
            sure = end - LONGEST if end < len(data) else end
            if found is None or found.start() >= sure:
                position, size, close = sure, 2 * size, 0
                continue
            close = close + 1 if found.start() - position < CLOSE else 0
            position, size = found.end() + (LONGEST if close > CLOSE else 0), 2 * LONGEST
            spans.append((found.start(), min(position, len(data))))
        return spans

    def _has_needle(self, data: bytes) -> bool:
        needles = self._needles
        self._searched += (len(data) + SLOW_CALL) * len(needles)
        if self._searched > WORTH_RENEWING:
            self.compile()
            return False
        return any(map(data.__contains__, needles))

    def _is_worth_compiling(self, data: bytes) -> bool:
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
        self._needles, self._searched = (), 0
