"""The secrets seen so far: their copies are hidden in files and scrubbed from requests."""

import re
import threading
from collections.abc import Iterator

from msgspec import Struct

from warden.redact import context, keys, shapes, spellings
from warden.redact.placeholders import SHORTEST
from warden.redact.sieve import Sieve, any_of

MAX_KNOWN = 5000
# Base64 as the command of that name wraps it, also inside a JSON string.
WRAPPED = rb"(?<![A-Za-z0-9+/])(?>(?:[A-Za-z0-9+/]{60,77}+(\r?\n|(?:\\r)?\\n))+)[A-Za-z0-9+/]*+"


class Value(Struct, frozen=True):
    name: str
    placeholder: bytes
    late: bool  # Learned while the program ran.
    planted: bool  # The program may have chosen it, in an earlier session.


def _copies_of(value: bytes) -> list[bytes]:
    return [*sorted(spellings.escaped(value)), spellings.base64_core(value, 0)]


def _clue(copy: bytes) -> bytes:
    """The part of a copy that a sieve looks for: near its end, since many keys start alike.

    If it starts with a digit, ordinary words do not lead into it, and RE2's automaton stays smaller.
    """
    found = re.match(rb"(?s).*(\d.{%d})" % (SHORTEST - 1), copy[-2 * SHORTEST :])
    return found[1] if found else copy[-SHORTEST:]


class Known:
    """Safe in any thread: a table that may be in use is replaced, never changed."""

    def __init__(self) -> None:
        self.generation = 0
        self.running = False
        self._lock = threading.RLock()
        self._values: dict[bytes, Value] = {}
        self._distinctive: dict[bytes, Value] = {}
        self._copies: dict[bytes, Value] | None = None
        self._replacements: list[tuple[bytes, bytes, str]] | None = None
        # For all that a file can hide, for the part that needs no context, and for copies alone.
        self.file_sieve = Sieve(lambda: [keys.BEGIN, shapes.any_start(), self._any_copy(), *context.hints()])
        self.content_sieve = Sieve(lambda: [keys.BEGIN, shapes.any_shape(), self._any_copy()])
        self.copy_sieve = Sieve(lambda: [self._any_copy()])
        self._request_sieve = Sieve(self._request_patterns)

    def add(
        self, value: bytes, name: str, placeholder: bytes, *, in_files: bool, planted: bool = False
    ) -> None:
        known = Value(name, placeholder, self.running, planted)
        with self._lock:
            if value not in self._values and (len(self._values) < MAX_KNOWN or not self.running):
                self._values[value] = known
                self._replacements = None
                self._request_sieve = Sieve(self._request_patterns)
            if in_files and value in self._values and value not in self._distinctive:
                self._distinctive[value] = known
                self._copies = None
                clues = set(map(_clue, _copies_of(value)))
                self.file_sieve = self.file_sieve.extended(clues)
                self.content_sieve = self.content_sieve.extended(clues)
                self.copy_sieve = self.copy_sieve.extended(clues)
                self.generation += 1

    def may_have_copies(self, data: bytes) -> bool:
        return bool(self._distinctive) and self.copy_sieve.may_match(data)

    def is_from_the_start(self, value: bytes) -> bool:
        return value in self._values and not self._values[value].late

    def distinctive(self) -> list[bytes]:
        with self._lock:
            return sorted(self._distinctive)

    def _copy_table(self) -> dict[bytes, Value]:
        with self._lock:
            if self._copies is None:
                self._copies = {}
                ranked = sorted(self._distinctive.items(), key=lambda item: (item[1].late, item[1].planted))
                for value, known in ranked:
                    for spelling in _copies_of(value):
                        self._copies.setdefault(spelling, known)
            return self._copies

    def _any_copy(self) -> bytes:
        return any_of(map(_clue, self._copy_table()))

    def copies_in(self, data: bytes) -> Iterator[tuple[int, int, Value]]:
        """In the order in which the values were learned, with planted ones after the user's."""
        for spelling, known in self._copy_table().items():
            start = data.find(spelling)
            while start >= 0:
                yield start, start + len(spelling), known
                start = data.find(spelling, start + len(spelling))

    def _replacement_table(self) -> list[tuple[bytes, bytes, str]]:
        with self._lock:
            if self._replacements is None:
                rows = [
                    (spelling, other, known.name)
                    for value, known in self._values.items()
                    for spelling, other in spellings.replacements(value, known.placeholder).items()
                ]
                self._replacements = sorted(rows, key=lambda row: -len(row[0]))
            return self._replacements

    def _request_patterns(self) -> list[bytes]:
        return [any_of(spelling[-SHORTEST:] for spelling, _, _ in self._replacement_table())]

    def scrub(self, data: bytes) -> tuple[bytes, list[str]]:
        if not self._values:
            return data, []
        names: list[str] = []
        data = self._replace(data, names)
        if len(data) > 60 and (b"\n" in data or b"\\n" in data):
            data = re.sub(WRAPPED, lambda block: self._replace_wrapped(block, names), data)
        return data, list(dict.fromkeys(names))

    def _replace(self, data: bytes, names: list[str]) -> bytes:
        if self._request_sieve.may_match(data):
            for spelling, other, name in self._replacement_table():
                if spelling in data:
                    data = data.replace(spelling, other)
                    names.append(name)
        return data

    def _replace_wrapped(self, block: re.Match[bytes], names: list[str]) -> bytes:
        lines = block[0].split(block[1])
        joined = b"".join(lines)
        scrubbed = self._replace(joined, names)
        if scrubbed == joined:
            return block[0]
        width = len(lines[0])
        rewrapped = [scrubbed[start : start + width] for start in range(0, len(scrubbed), width)]
        return block[1].join(rewrapped if lines[-1] else [*rewrapped, b""])
