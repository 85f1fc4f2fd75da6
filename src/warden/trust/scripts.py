"""The project's scripts that a hook, server or plugin names. Trust in it is trust in their content too."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from warden.base import files
from warden.base.folders import within

LARGEST = 64 << 20
_WORDS = 2000  # Of one entry.
_INTERPRETER = r"\.|source|(ba|z|da|fi)?sh|node|deno|bun|tsx|python[\d.]*|ruby|perl|php"
_DATA = (
    ".log",
    ".json",
    ".jsonl",
    ".md",
    ".txt",
    ".db",
    ".sqlite",
    ".csv",
    ".env",
    ".lock",
    ".toml",
    ".yaml",
)
_LEFT_OUT = ("", ".js", ".mjs", ".ts", "/index.js", "/index.ts", "/__main__.py")
_TASK_FILES = {
    "make": ("Makefile", "GNUmakefile", "makefile"),
    "just": ("justfile", "Justfile"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from strings(inner)


def words(value: Any) -> list[str]:
    """Every piece of the value's text that could be a path, in order."""
    found = []
    for text in strings(value):
        text = re.sub(r"\$\{[^{}]*\}|\$\w+|\$\([^()]*\)|file://|\{file:", " ", text[: _WORDS * 20])
        found += re.findall(r"[^\s\"'`;&|()<>=,{}!]+", text)
        with contextlib.suppress(ValueError):
            found += [word.strip() for word in (text, *shlex.split(text)) if " " in word and len(word) < 300]
    return [word for word in found if "\0" not in word]


def imports(source: str) -> list[str]:
    return re.findall(r"""["'](\.\.?/[^"'\0\n]+)["']""", source)


def named(candidates: list[str], bases: tuple[str, ...], checkout: str) -> dict[str, bytes]:
    """The content of each script among the words, by its path below the checkout."""
    found: dict[str, bytes] = {}
    pairs = dict.fromkeys(zip(["", *candidates], candidates, strict=False))
    for before, word in list(pairs)[:_WORDS]:
        run = re.fullmatch(_INTERPRETER, os.path.basename(before)) is not None
        spellings = [word.lstrip("/") + ending for ending in _LEFT_OUT] + [word]
        if before == "-m":
            spellings += [word.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
        tasks = _TASK_FILES.get(word, ())
        for base in bases:
            for spelling in (*spellings, *tasks):
                path = os.path.normpath(os.path.join(base, spelling))
                if not (within(path, checkout) and os.path.isfile(path)):
                    continue
                if run or spelling in tasks or not path.endswith(_DATA) or os.access(path, os.X_OK):
                    found[path[len(checkout) + 1 :]] = _content(path, spelling in tasks)
    return found


def _content(path: str, task_file: bool) -> bytes:
    try:
        data = files.read_beneath(*os.path.split(os.path.realpath(path)), LARGEST)
    except OSError as error:
        return f"unreadable: {error.errno}".encode()
    if task_file and path.endswith("package.json"):  # A new dependency is no new hook.
        with contextlib.suppress(ValueError, AttributeError, RecursionError):
            return json.dumps(json.loads(data).get("scripts"), sort_keys=True).encode()
    return data
