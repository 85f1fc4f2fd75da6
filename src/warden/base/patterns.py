"""Path patterns: the one matcher behind policies, declared files and contracts. It does no I/O.

`*` is any text, `?` any character, `**/` any number of folders, and a final `/**` a folder with all below it.
`[a-z]` is a set of characters, and also stands for itself, since `app/[id]` is a common name.

There are two dialects, and `crossing` chooses. With it, as in `filesystem.deny`, wildcards also match `/`.
Without it, as under `agent.redaction` and in contracts, they stay within one name.

A cloned repository writes patterns and the program chooses names, so nothing here backtracks.
"""

import posixpath
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import lru_cache, reduce

from warden.base.folders import under
from warden.base.spelling import fold

_WILDCARD = re.compile(r"[*?[]")
_SET = re.compile(r"\[!?+\]?+[^\]]*\]")


def escape(path: str) -> str:
    """The pattern for this very path."""
    return _WILDCARD.sub(r"[\g<0>]", path)


def is_literal(pattern: str) -> bool:
    return not _WILDCARD.search(pattern)


class _Automaton:
    """Follows every reading of a pattern at once. A state has a bit for each position that may come next."""

    def __init__(self, pattern: str, crossing: bool, below: bool) -> None:
        self._crossing = crossing
        self._literals: dict[str, int] = defaultdict(int)
        self._sets: dict[str, int] = defaultdict(int)  # `?` is the set of all characters.
        self._skips: dict[int, int] = defaultdict(int)  # Moves that read nothing, by their length.
        self._stars = self._deep_stars = self._folder_ends = 0
        pattern = re.sub(r"(?<![^/])(?:\*\*/)+", "**/", re.sub(r"\*{4,}", "***", pattern))
        self._read(pattern)
        self._accepting = end = 1 << len(pattern)
        if below:
            self._literals["/"] |= end
            self._deep_stars |= end << 1
            self._accepting |= end << 1
        self._start = self._skipped(1)
        # Text that every match holds, which dismisses most paths at once.
        self._needle = max(re.split(r"\*\*/|[*?]|\[.*\]", pattern, flags=re.S), key=len)
        self._moves = lru_cache(maxsize=1024)(self._moves_on)
        self._step = lru_cache(maxsize=4096)(self._after)

    def _read(self, pattern: str) -> None:
        at = 0
        while at < len(pattern):
            char, bit = pattern[at], 1 << at
            may_be_deep = self._crossing or at == 0 or pattern[at - 1] == "/"
            if may_be_deep and pattern.startswith("**/", at):
                self._skips[1] |= bit
                self._skips[3] |= bit
                self._deep_stars |= bit << 1
                self._folder_ends |= bit << 1
                at += 2
            elif char == "*":
                self._skips[1] |= bit
                self._stars |= bit
                if self._crossing or (may_be_deep and pattern[at:] == "**"):
                    self._deep_stars |= bit
            elif char == "?":
                self._sets[char] |= bit
            else:
                self._literals[char] |= bit
                if (found := _SET.match(pattern, at)) and (self._crossing or "/" not in found[0]):
                    self._sets[found[0]] |= bit
            at += 1

    def _skipped(self, state: int) -> int:
        before = None
        while state != before:
            before = state
            for length, positions in self._skips.items():
                state |= (state & positions) << length
        return state

    def _moves_on(self, char: str) -> dict[int, int]:
        """The positions that can read the character, by how far it takes them."""
        moves = defaultdict(int, {0: self._deep_stars, 1: self._literals.get(char, 0)})
        if char == "/":
            moves[2] = self._folder_ends
        if char != "/" or self._crossing:
            moves[0] |= self._stars
            for text, positions in self._sets.items():
                if fnmatchcase(char, text):
                    moves[len(text)] |= positions
        return moves

    def _after(self, state: int, char: str) -> int:
        following = 0
        for length, positions in self._moves(char).items():
            following |= (state & positions) << length
        return self._skipped(following)

    def matches(self, text: str) -> bool:
        return self._needle in text and bool(reduce(self._step, text, self._start) & self._accepting)


def _without_tail(pattern: str) -> str:
    while pattern.endswith("/**"):
        pattern = pattern[:-3]
    return pattern


@lru_cache(maxsize=1024)
def _compiled(pattern: str, crossing: bool, below: bool = False) -> _Automaton:
    head = _without_tail(pattern)
    return _Automaton(head, crossing, below or head != pattern)


def matches(text: str, pattern: str, *, crossing: bool = False) -> bool:
    """Whether the pattern matches the whole of a name or a relative path."""
    return _compiled(pattern, crossing).matches(text)


class PathPattern:
    """A pattern for absolute paths. It is absolute, starts with `~/`, or is relative to `folder`.

    `folder` and `home` are never read as patterns. With `below`, a folder covers all that it holds.
    Below the folders in `caseless`, the pattern also matches every other spelling.
    `start` is the path up to the first name with a wildcard, and `rest` is what follows, if anything.
    """

    def __init__(
        self,
        pattern: str,
        folder: str,
        home: str,
        *,
        crossing: bool,
        below: bool = False,
        caseless: tuple[str, ...] = (),
    ) -> None:
        start, relative = _anchored(pattern, folder, home)
        head = _without_tail(relative)
        self.below = below or head != relative
        names = [name for name in posixpath.normpath(head).split("/") if name != "."]
        literal = next((count for count, name in enumerate(names) if not is_literal(name)), len(names))
        self.start = posixpath.normpath(posixpath.join(start, *names[:literal]))
        self.rest = "/".join(names[literal:])
        self._prefix = self.start.rstrip("/") + "/"
        self._automaton = _compiled(self.rest, crossing, self.below) if self.rest else None
        self._caseless = caseless
        self._folded = None
        if caseless:
            self._folded = PathPattern(
                f"./{fold(self.rest)}", fold(self.start), fold(home), crossing=crossing, below=self.below
            )

    def matches(self, path: str) -> bool:
        if self._folded and under(path, self._caseless) and self._folded.matches(fold(path)):
            return True
        if self._automaton is None:
            return path == self.start or (self.below and path.startswith(self._prefix))
        return path.startswith(self._prefix) and self._automaton.matches(path[len(self._prefix) :])


def _anchored(pattern: str, folder: str, home: str) -> tuple[str, str]:
    """The folder that a pattern starts from, and the pattern relative to it."""
    if f"{pattern}/".startswith("~/"):
        return home, pattern[1:].lstrip("/")
    if not pattern.startswith("/"):
        return folder, pattern
    for start in (folder, home):
        for spelling in (start, escape(start)):
            if pattern.startswith(spelling + "/"):
                return start, "." + pattern[len(spelling) :]
    return "/", "." + pattern
