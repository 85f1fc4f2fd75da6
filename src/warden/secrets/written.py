"""Which bytes of which files the program has written in place, in this session.

They are told by position, never by value, so that writing a guess at a password reveals nothing.
"""

import os
import stat

from warden.redact.model import Span

_MOST_SPANS = 1000


class _File:
    __slots__ = ("spans", "version")

    def __init__(self) -> None:
        self.version = (0, 0, 0)  # After the program's last change.
        self.spans: list[Span] = []


class Written:
    """By inode. A change that is not noted here, such as one from outside, ends all claims to a file."""

    def __init__(self) -> None:
        self._files: dict[tuple[int, int], _File] = {}

    def note(self, before: os.stat_result, after: os.stat_result, start: int = 0, end: int = 0) -> None:
        """The program has changed the file, and with a span, has chosen those bytes. Runs at every write."""
        key = after.st_dev, after.st_ino
        file = self._files.get(key)
        if file is None or file.version != _version(before):
            file = self._files[key] = _File()
        file.version = _version(after)
        spans = file.spans
        if after.st_size < before.st_size:
            spans[:] = [(low, min(high, after.st_size)) for low, high in spans if low < after.st_size]
        if spans and spans[-1][0] <= start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        elif start < end:
            spans.append((start, end))
            if len(spans) > _MOST_SPANS:
                spans[:] = _merged(spans)[: _MOST_SPANS // 2]

    def forget(self, status: os.stat_result) -> None:
        """Warden has put values into the file, perhaps within the same tick of the clock."""
        self._files.pop((status.st_dev, status.st_ino), None)

    def spans(self, status: os.stat_result) -> list[Span]:
        file = self._files.get((status.st_dev, status.st_ino))
        if file is None or file.version != _version(status):
            return []
        return _merged(file.spans) if stat.S_ISREG(status.st_mode) else []

    def is_whole(self, status: os.stat_result) -> bool:
        return self.spans(status) == [(0, status.st_size)]


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
