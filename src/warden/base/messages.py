"""Warden's own words to the user. Text that came from a program stays text."""

import sys


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, bidirectional marks and stray bytes, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def say(message: str, *details: str) -> None:
    """One line on standard error, then each detail indented below it."""
    lines = [f"warden: {message}", *(f"  {line}" for detail in details for line in detail.splitlines())]
    end = "\r\n" if sys.stderr.isatty() else "\n"  # The terminal may be in raw mode.
    sys.stderr.write("".join(printable(line) + end for line in lines))
    sys.stderr.flush()
