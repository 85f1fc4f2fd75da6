"""The files on disk that a pattern names, in the dialect whose `*` stays within one name."""

import os
from collections import deque

from warden.base import patterns


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def matching_files(start: str, pattern: str) -> list[str]:
    """The regular files that match below the folder `start`, or `start` itself if the pattern is empty.

    Symlinks are followed, but a folder is searched once for each part of the pattern, so a loop of them ends.
    They are followed last, so that a file is found under its own path if that matches.
    """
    parts = pattern.split("/") if pattern else []
    if parts[-1:] == ["**"]:
        parts.append("*")
    found, searched = set(), set()
    waiting = deque([(start, 0)])
    while waiting:
        path, done = waiting.popleft()
        if done == len(parts):
            if os.path.isfile(path):
                found.add(path)
            continue
        if not os.path.isdir(path) or (place := (os.path.realpath(path), done)) in searched:
            continue
        searched.add(place)
        part = parts[done]
        if part == "**":
            waiting.appendleft((path, done + 1))
            names = _names(path)
        elif patterns.is_literal(part):
            names = [part]
        else:
            names = [name for name in _names(path) if patterns.matches(name, part)]
        for name in names:
            child = os.path.join(path, name)
            add = waiting.append if os.path.islink(child) else waiting.appendleft
            add((child, done if part == "**" else done + 1))
    return sorted(found)
