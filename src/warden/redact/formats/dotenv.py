"""Dotenv files, in the widest reading of python-dotenv, Node, Compose and bash.

Where dialects disagree about the end of a value, the later end is taken. A line that is neither an assignment
nor a comment may be the rest of a value in some dialect, so it is a field too.
"""

import re
from collections.abc import Iterator

from warden.redact import names, values
from warden.redact.formats.escapes import unescape
from warden.redact.model import Field
from warden.redact.placeholders import FORM

STRAY = "(stray line)"
BLANK = re.compile(rb"\s*")
LINE = re.compile(rb"[^\r\n]*")
ASSIGNMENT = re.compile(
    rb"(#[# \t]*+)?(?:(?:export|set|readonly|declare -x)[ \t]++)?"
    rb"(?:'([^'\r\n=]{1,200})'|([\w.\[\]\x80-\xff-]{1,200}+))[ \t]*+(?:[+?:]?=|(:)(?!//))([ \t]*+)"
)
INNER_ASSIGNMENT = rb"(?<![\w.?&/-])([A-Za-z_][\w.]{0,200}+)(?:=|(:) +| = )(?=\S)"
SHELL_LINE = (
    rb"(?:source|\.|set|unset|if|then|elif|else|fi|export)(?:[ \t]|$)"
    rb"|\[[\w. -]+\]$|(?:[A-Z][A-Z0-9_]*|[a-z]+_[a-z_]+)$"
)
QUOTED = {
    b'"': re.compile(rb'"(?>(?:[^"\\]++|\\.)*)"', re.DOTALL),
    b"'": re.compile(rb"'(?>(?:[^'\\\r\n]++|\\[^\r\n])*)'(?=[ \t]*(?:#|[\r\n]|\Z))|'[^']*+'"),
    b"`": re.compile(rb"`[^`]*+`"),
}
PEM = re.compile(rb"-----BEGIN [A-Z ]+-----(?>(?:[^-]++|-(?!----))*)-----END [A-Z ]+-----")
# Up to a comment. A backslash joins lines, and a quote in mid-value protects a #.
UNQUOTED = re.compile(
    rb"""(?>(?:[\w./:@=+-]++|\\\r?\n|\\[^\r\n]|"[^"\r\n]*+"|'[^'\r\n]*+'"""
    rb"""|[^ \t\r\n]|[ \t]++(?![#\r\n]|\Z))*)"""
)
TOKEN = rb"(?<![^\s#])[\w+/-]{20,}+={0,2}(?!\S)"
WORD = rb"""(?>(?:"[^"\r\n]*+"|'[^'\r\n]*+'|[^\s;])+)"""


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start


def field_of(name: str, data: bytes, start: int, end: int, commented: bool = False) -> Field:
    """The field for a token, without its quotes if one pair encloses all of it."""
    quote = data[start : start + 1]
    if quote in QUOTED and QUOTED[quote].fullmatch(data, start, end):
        raw = data[start + 1 : end - 1]
        value = unescape(raw) if quote == b'"' else raw
        return Field((name,), start + 1, end - 1, value, quote, commented=commented)
    return Field((name,), start, end, data[start:end], commented=commented)


def _value_end(data: bytes, start: int, commented: bool) -> int:
    end = _end(QUOTED.get(data[start : start + 1], PEM), data, start)
    if commented and re.search(rb"[\r\n][ \t]*+[^#\s]", data[start:end]):
        end = start  # A quote that opens in a comment does not reach into live lines.
    if commented and end == start:
        return _end(UNQUOTED, data[start : _end(LINE, data, start)], 0) + start
    return _end(UNQUOTED, data, end)


def _in_prose(data: bytes, start: int, end: int) -> Iterator[Field]:
    """Assignments and passwords inside a comment or a line of shell."""
    while found := re.compile(INNER_ASSIGNMENT).search(data, start, end):
        name = found[1].decode()
        word = re.compile(WORD).match(data, found.end(), end)
        if word and (values.is_plausible(word[0]) if found[2] else name.isupper() or names.is_secret(name)):
            yield from _passwords(data, start, found.start())
            yield field_of(name, data, *word.span(), commented=True)
            start = word.end()
        else:
            yield from _passwords(data, start, found.start())
            start = word.end() if word else found.end()
            yield from _passwords(data, found.start(), start)
    yield from _passwords(data, start, end)


def _passwords(data: bytes, start: int, end: int) -> Iterator[Field]:
    text = data[start:end]
    spans = {*values.passwords_in(text), *(found.span() for found in re.finditer(FORM, text))}
    spans |= {word.span() for word in re.finditer(TOKEN, text) if values.is_distinctive("", word[0])}
    for first, last in sorted(spans):
        if values.is_plausible(text[first:last]) or text.startswith(b"@", last):
            yield Field(("password",), start + first, start + last, text[first:last], commented=True)


def _name(found: re.Match[bytes] | None) -> str | None:
    if not found:
        return None
    raw = found[2] or found[3]
    name = raw.decode(errors="surrogateescape")
    if found[1] and found[4] and not ("_" in name and name.isupper()):
        return None  # "# Note: ..." is prose.
    if len(raw) >= 16 and b"_" not in raw and not raw.isupper() and values.looks_random(raw):
        return None  # The last line of some base64, with its padding.
    return name


def read_dotenv(data: bytes) -> Iterator[Field]:
    position = 0
    while (position := _end(BLANK, data, position)) < len(data):
        found = ASSIGNMENT.match(data, position)
        line = data[position : _end(LINE, data, position)].rstrip()
        if found and (name := _name(found)):
            start, commented = found.end(), bool(found[1])
            only_comment = found[5] and data.startswith(b"#", start)
            position = start if only_comment else _value_end(data, start, commented)
            yield field_of(name, data, start, position, commented)
        elif not line.startswith(b"#") and not (re.match(SHELL_LINE, line) and not values.looks_random(line)):
            start, position = position, max(position + len(line), _end(PEM, data, position))
            yield Field((STRAY,), start, position, data[start:position], commented=True)
        end = _end(LINE, data, position)
        if position < end:
            yield from _in_prose(data, position, end)
        position = end
