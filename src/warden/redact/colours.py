"""Text as a terminal shows it, without the colour codes that part a name from its value in a log."""

import re
from bisect import bisect_right

from msgspec.structs import replace

from warden.redact.assignments import REST, STRONG, WORDS
from warden.redact.finding import Finding

# The escape byte itself, or as JSON, a string literal, `cat -v` or syslog spells it.
CODE = rb"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033|e)|\^\[|#033)\[[0-9;:]{0,40}[mK]"
# A code that keeps the other hints from matching: before the value, or after one of letters alone.
# A hint that ran on to any code in the line would slow RE2's warm-up.
HINT = (
    rb"""(?:(?i:%(words)s)%(rest)s["'\\]{0,4}[ ]?(?:[:=]>?[ ]?(?:\[ |\\?["']|Bearer |Basic )?)?"""
    rb"|(?i:%(strong)s[:= ] ?[a-z]{6,60}))%(code)s"
) % {b"strong": STRONG, b"words": WORDS, b"rest": REST, b"code": CODE}


def are_in(data: bytes) -> bool:
    return any(mark in data for mark in (b"\x1b[", b"1b[", b"1B[", b"033[", b"\\e[", b"^[["))


class Uncoloured:
    def __init__(self, data: bytes) -> None:
        self.text = re.sub(CODE, b"", data)
        # Where each stretch between codes starts, in the data and in the text.
        self._in_data, self._in_text = [0], [0]
        for code in re.finditer(CODE, data):
            self._in_text.append(self._in_text[-1] + code.start() - self._in_data[-1])
            self._in_data.append(code.end())

    def offset(self, in_data: int) -> int:
        return _moved(in_data, self._in_data, self._in_text)

    def in_data(self, found: Finding) -> Finding:
        """Codes around the value stay outside it, and those within it are hidden with it."""
        first, last = (_moved(at, self._in_text, self._in_data) for at in (found.start, found.end - 1))
        return replace(found, start=first, end=last + 1)


def _moved(offset: int, source: list[int], target: list[int]) -> int:
    stretch = bisect_right(source, offset) - 1
    return target[stretch] + offset - source[stretch]
