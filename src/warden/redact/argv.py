"""A command that is given as a list of words, spelled as a command line so that the same rules read it."""

import re
from collections.abc import Callable, Iterable, Iterator

from warden.redact import literals
from warden.redact.assignments import COMMENT, NO_VARIABLE, WORDS
from warden.redact.finding import Finding

BEFORE = 1200  # Bytes in which the command's name is looked for.
FOLLOWING = 7  # Items from the hinted one on. `mc alias set NAME URL USER PASSWORD` needs the most.
_QUOTE = rb"""\\{0,3}["']"""
_ITEM_END = rb"""[\\"',<\r\n]"""
# An item that a secret is joined to or follows, with the byte before it.
HINT = (
    rb"""(?:["'>\[]|[,-] )(?:-[pP]|(?:-(?:[akuwU]|-user|[a-z-]{0,40}(?:%s)[a-z-]{0,20})|/p"""
    rb"|htpasswd|sqlplus|ConvertTo-SecureString|rabbitmqctl|mc|gh|user-secrets)%s)" % (WORDS, _ITEM_END)
)
_DASH = rb"(?:[ \t]{1,80}#[^\n]{0,200})?\r?\n%s[ \t]{0,80}- {1,8}" % COMMENT
# Between two items: a comma, YAML's dash, XML's tags, or the key that parts a command from its arguments.
_BETWEEN = (
    rb"""\]?,?\s{1,120}["']?args["']? ?[:=](?: ?\[\s{0,120}|%(dash)s)"""
    rb"""|,(?:\s{1,120}(?:#|//)[^\n]{0,200}(?=\n))?\s{0,120}(?:(?:#|//) {0,80})?(?:\[(?=["']|\Z))?|%(dash)s"""
    rb"""|</\w{1,20}>\s{0,120}<(?:string|arg|argument)>|(?<=["'])\s{1,120}(?=["'])"""
) % {b"dash": _DASH}
_ITEM = (
    rb"""[bfu]?(?P<quote>%s)(?P<quoted>(?:\\.|[^\r\n]){0,400}?)(?P=quote)"""
    rb"""|(?P<bare>[^\s"',<\[\]]{1,400})""" % _QUOTE
)


def _words_before(data: bytes, end: int) -> bytes:
    """The items of the list up to `end`, with a blank after each."""
    text = re.sub(_BETWEEN, b" ", data[max(end - BEFORE, 0) : end])
    return b" ".join(re.findall(rb"[\w./@:=-]+", re.split(rb"""[\n\[\]]|["']\)""", text)[-1])) + b" "


def _items(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """The offset and text of the item at `at` and of the next few. A variable has no text."""
    may_be_code = False
    for _ in range(FOLLOWING):
        if not (item := re.compile(_ITEM).match(data, at)):
            return
        group = "quoted" if item["quote"] else "bare"
        text = item[group]
        is_variable = (
            may_be_code
            and not item["quote"]
            and not (text.startswith(b"-") or re.fullmatch(NO_VARIABLE, text) or literals.is_generated(text))
        )
        yield item.start(group), b"" if is_variable else text
        if not (between := re.compile(_BETWEEN).match(data, item.end())):
            return
        may_be_code = b"," in between[0] and (may_be_code or bool(item["quote"]))
        at = between.end()


def read(data: bytes, at: int, search: Callable[[bytes], Iterable[Finding]]) -> Iterator[Finding]:
    """What `search` finds in the command line of the list that has a HINT at `at`."""
    if data[at] in b"\"'":
        head = data[max(at - 3, 0) : at]
        at -= len(head) - len(head.rstrip(b"\\"))
    else:
        at += 1 if data[at] in b">[" else 2
    line, parts = _words_before(data, at)[-220:], []
    for start, text in _items(data, at):
        joined = 2 if text.startswith(b"-p") else 0
        needs_quotes = re.search(rb"[\s;|&<>(),`']", text) or not text
        quote = (b'"' if b"'" in text else b"'") if needs_quotes else b""
        parts.append((len(line) + len(quote), len(text), start))
        line += text[:joined] + quote + text[joined:] + quote + b" "
    for found in search(line.rstrip()):
        for offset, length, start in parts:
            if offset <= found.start and found.end <= offset + length:
                yield Finding(found.start - offset + start, found.end - offset + start, found.name)
