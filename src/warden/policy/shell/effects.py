"""What one program does with its arguments, and the reading of options that finds it out."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from warden.policy.shell.words import Word

Risk = Literal["read-only", "ordinary", "sensitive"]
RISKS: tuple[Risk, ...] = ("read-only", "ordinary", "sensitive")
DELETES, DISCARDS = "deletes files", "can discard work"


class Effects(Struct):
    risk: Risk = "read-only"
    reason: str = "only reads"
    reads: list[Word] = []
    writes: list[Word] = []
    looks: list[Word] = []  # Paths whose names matter, but not their content.
    runs: list[list[Word]] = []
    scripts: list[Word] = []  # Shell code that it runs.
    sets: list[tuple[str, Word]] = []  # Variables.
    folder: Word | None = None  # Where it works, if not in the current folder.
    transparent: bool = False  # It adds nothing to what it runs.
    of_project: bool = False  # What it runs is one of the project's own tools.


def ordinary(reason: str, reads: Iterable[Word] = (), writes: Iterable[Word] = ()) -> Effects:
    return Effects("ordinary", reason, list(reads), list(writes))


def sensitive(reason: str, reads: Iterable[Word] = (), writes: Iterable[Word] = ()) -> Effects:
    return Effects("sensitive", reason, list(reads), list(writes))


class Arguments:
    """Options and operands. `valued` lists the options that take a value, as in "-o --output"."""

    def __init__(self, words: list[Word], valued: str = "", *, stop: bool = False) -> None:
        self.options: list[tuple[str, Word | None]] = []
        self.operands: list[Word] = []
        takes = valued.split()
        rest = iter(words)
        for word in rest:
            if word.text == "--":
                self.operands += rest
            elif not word.option:
                self.operands += [word, *rest] if stop else [word]
            elif word.text.startswith("--") or word.text in takes:
                name, equals, value = word.text.partition("=")
                given = _part(word, value) if equals else next(rest, None) if name in takes else None
                self.options.append((name, given))
            else:
                for index, letter in enumerate(word.text[1:], 2):
                    if f"-{letter}" in takes:
                        attached = word.text[index:]
                        self.options.append(
                            (f"-{letter}", _part(word, attached) if attached else next(rest, None))
                        )
                        break
                    self.options.append((f"-{letter}", word if word.dynamic else None))
            if word.option and word.dynamic and not re.match(r"--[\w-]+=|-\w", word.text):
                self.operands.append(word)

    def has(self, names: str) -> bool:
        return any(_named(name, names) for name, _ in self.options)

    def values(self, names: str) -> list[Word]:
        return [value for name, value in self.options if value and _named(name, names)]

    def other_values(self, texts: str) -> list[Word]:
        """Values that may be paths: all but those of the options `texts`, unless they could split."""
        names = texts.split()
        return [value for name, value in self.options if value and (name not in names or _loose(value))]


def _loose(word: Word) -> bool:
    return word.splits and word.paths is None


def _part(word: Word, text: str) -> Word:
    cut = len(word.text) - len(text)
    return word._replace(text=text, paths=word.paths and tuple(path[cut:] for path in word.paths))


def _named(option: str, names: str) -> bool:
    """Programs accept any unambiguous start of a long option."""
    return any(name == option or (option[:2] == "--" and name.startswith(option)) for name in names.split())


def mentioned(words: list[Word]) -> list[Word]:
    """All that may be a path among the arguments of a program whose options are not known."""
    found = []
    for word in words:
        if not word.option:
            found.append(word)
        if "=" in word.text:
            found.append(_part(word, word.text.partition("=")[2]))
        elif word.option and (word.dynamic or not word.text.startswith("--")):
            found.append(_part(word, re.sub(r"^-[A-Za-z]*", "", word.text)))
    return found
