"""The files on disk that a pattern names, in the dialect whose `*` stays within one name."""

import os
from collections import deque

from warden.base import patterns
from warden.base.spelling import fold
from warden.base.stored_names import answers_to_others, stored_name, stored_path


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _matches(folder: str, name: str, part: str) -> bool:
    if patterns.matches(name, part):
        return True
    if not patterns.matches(fold(name), fold(part)):
        return False
    return answers_to_others(os.path.join(folder, name)) and stored_name(folder, name.swapcase()) == name


def matching_files(start: str, pattern: str) -> list[str]:
    """The regular files that match below the folder `start`, or `start` itself if the pattern is empty.

    Where a folder ignores case, so does the pattern, and the paths are spelled as it stores them.
    Symlinks are followed, but a folder is searched once for each part of the pattern, so a loop of them ends.
    They are followed last, so that a file is found under its own path if that matches.
    """
    parts = pattern.split("/") if pattern else []
    if parts[-1:] == ["**"]:
        parts.append("*")
    found, searched = set(), set()
    waiting = deque([(stored_path(start), 0)])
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
            names = [stored_name(path, part)]
        else:
            names = [name for name in _names(path) if _matches(path, name, part)]
        for name in names:
            child = os.path.join(path, name)
            add = waiting.append if os.path.islink(child) else waiting.appendleft
            add((child, done if part == "**" else done + 1))
    return sorted(found)
