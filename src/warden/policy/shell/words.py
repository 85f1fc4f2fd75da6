"""A word of a command, with its quoting resolved as far as that can be known without running anything."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tree_sitter import Node

MOST_ALTERNATIVES = 64
HOLE = "\0"  # In a pattern, stands for text that only running the line would give.
_BRACES = re.compile(r"\{([^{}]*(?:,|\.\.)[^{}]*)\}")
# Quoted, these are plain characters. They are parked on control codes, which a line cannot hold.
_SPECIAL, _PARKED = "{},*?[~", "\1\2\3\4\5\6\7"
_PARK, _UNPARK = str.maketrans(_SPECIAL, _PARKED), str.maketrans(_PARKED, _SPECIAL)
_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}


class NotUnderstood(Exception):
    """The line has a form that is not judged. The message says which."""


class Word(NamedTuple):
    text: str  # If `dynamic`, as it was written.
    dynamic: bool = False  # Running the line decides what it is.
    splits: bool = False  # It may turn into several words.
    glob: bool = False
    paths: tuple[str, ...] | None = None  # For a dynamic word, what it may name, if that is known.

    @property
    def option(self) -> bool:
        return self.text.startswith("-") and self.text != "-"


UNKNOWN = Word("$INPUT", dynamic=True, splits=True)
Values = Mapping[int, tuple[str, ...]]  # What each expansion may give, by node, where that is known.


def read(nodes: list[Node], source: str, values: Values) -> list[Word]:
    """The words that the adjacent `nodes` make: several, if they hold braces."""
    holes: list[tuple[tuple[str, ...] | None, bool]] = []
    pattern = "".join(_pattern(node, source, values, holes, quoted=False) for node in nodes)
    if not holes:
        return [_literal(each) for each in _alternatives(pattern)]
    written = source[nodes[0].start_byte : nodes[-1].end_byte]
    splits = any(not quoted for _, quoted in holes) or "@" in written or bool(_BRACES.search(pattern))
    paths = _alternatives(pattern)
    for known, _ in holes:
        if known is None or len(paths) * len(known) > MOST_ALTERNATIVES:
            return [Word(written, dynamic=True, splits=splits)]
        paths = [path.replace(HOLE, value, 1) for path in paths for value in known]
    return [Word(written, True, splits, glob=True, paths=tuple(_literal(path).text for path in paths))]


def _literal(pattern: str) -> Word:
    text = pattern.translate(_UNPARK)
    return Word("./" + text if pattern.startswith("\7") else text, glob=any(c in pattern for c in "*?["))


def _alternatives(pattern: str) -> list[str]:
    found, waiting = [], [pattern]
    while waiting:
        each = waiting.pop()
        if not (braces := _BRACES.search(each)):
            found.append(each)
            continue
        inside = braces[1]
        choices = inside.split(",") if "," in inside else inside.split("..")[:2]
        if "," not in inside and not re.fullmatch(r"\d+\.\.\d+", inside):
            choices = [braces[0].translate(_PARK)]
            if re.fullmatch(r"(?:.|-?\d+)\.\.(?:.|-?\d+)(?:\.\.-?\d+)?", inside):
                raise NotUnderstood("a range in braces")
        waiting += [each[: braces.start()] + choice + each[braces.end() :] for choice in reversed(choices)]
        if len(found) + len(waiting) > MOST_ALTERNATIVES or each.count("{") > MOST_ALTERNATIVES:
            raise NotUnderstood(f"braces that give more than {MOST_ALTERNATIVES} words")
    return [each for each in found if each or not pattern]


def _pattern(
    node: Node, source: str, values: Values, holes: list[tuple[tuple[str, ...] | None, bool]], quoted: bool
) -> str:
    text = source[node.start_byte : node.end_byte]
    match node.type:
        case "concatenation" | "command_name" | "translated_string":
            if any(
                a.end_byte != b.start_byte for a, b in zip(node.children, node.children[1:], strict=False)
            ):
                raise NotUnderstood("a word that the parser may have misread")
            return "".join(_pattern(child, source, values, holes, quoted) for child in node.children)
        case "raw_string":
            return text[1:-1].translate(_PARK)
        case "ansi_c_string":
            if not re.fullmatch(r"""(?:[^\\']|\\[ntr\\'"])*""", text[2:-1]):
                raise NotUnderstood("characters given by their codes")
            return re.sub(r"\\(.)", lambda m: _C_ESCAPES[m[1]], text[2:-1]).translate(_PARK)
        case "string":
            pieces, at = [], node.start_byte + 1
            for child in node.named_children:
                if child.type != "string_content":
                    start = source.find("`" if source[child.end_byte - 1] == "`" else "$", child.start_byte)
                    pieces += [_in_quotes(source[at:start]), _pattern(child, source, values, holes, True)]
                    at = child.end_byte
            return "".join([*pieces, _in_quotes(source[at : node.end_byte - 1])])
        case "simple_expansion" | "expansion" | "command_substitution" | "process_substitution":
            holes.append((values.get(node.id), quoted))
            return HOLE
        case "arithmetic_expansion":
            holes.append((("0",), True))
            return HOLE
    if not re.fullmatch(r"(?s)(?:\\.|[^\\\s;&|<>()'\"`$]|\$\Z)*", text) or (
        text.endswith("$") and re.match(r"[^\s;&|)]", source[node.end_byte : node.end_byte + 1])
    ):
        raise NotUnderstood("a word that the parser may have misread")
    return re.sub(r"(?s)\\(.)", lambda m: m[1].strip("\n").translate(_PARK), text)


def _in_quotes(text: str) -> str:
    if not re.fullmatch(r'(?s)(?:\\.|[^\\"`$]|\$(?![\w({[]))*', text):
        raise NotUnderstood("a string that the parser may have misread")
    return re.sub(r'\\([\\"`$\n])', lambda m: m[1].strip("\n"), text).translate(_PARK)
