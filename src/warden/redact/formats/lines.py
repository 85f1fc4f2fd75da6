"""The small formats, which a pattern or two can read."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from warden.redact.formats.dotenv import field_of, read_dotenv
from warden.redact.model import Field, Span

STRING = rb""""(?>(?:[^"\\\r\n]++|\\.)*)"|'(?>(?:[^'\\\r\n]++|\\.)*)'"""
SHELL_WORD = rb"""(?>(?:"(?>(?:[^"\\]++|\\.)*)"|'[^']*+'|\$\([^()\r\n]*+\)|`[^`\r\n]*+`|\\.|[^\s;&|()])+)"""
SHELL = (
    rb"(?s)(?<![^\s;&|(#])(?:([A-Za-z_]\w{0,200}+)=|(?:set(?>(?: ++--?\w++)+)|setenv) ++(\w++) ++)(%s)"
    % SHELL_WORD
)
CODE = (
    rb"""(?:(\( ?["'])|(?<![\w-]))([A-Za-z_][\w-]{0,200}+)"""  # In a call, a comma may part name and value.
    rb"""(?:["']\]?|: [\w.\[\]| ]{1,80}(?==))?"""
    rb"""[ \t]*+(?:=>|[:=]|(?(1),|(?!)))[ \t]*+[rbu]?(%s)""" % STRING
)
HEREDOC = rb"(?<!\w)(\w{1,200}+) *= *<<-?(\w+)\s++([^<]{1,16384}?)\s+\2\b"
INI_ENTRY = rb"[ \t]*+([#;]++[ \t]*+)?(?:([^=\r\n]{1,500}?)[ \t]*+=|([\w.-]++)[ \t]*+:(?!//))[ \t]*+"
XML = (
    rb"(?s)<(/?)([\w:.-]++)((?>(?:[^<>\"']++|\"[^\"<]*+\"|'[^'<]*+')*))>"
    rb"\s*+(?:<!--[^<>]{0,1000}+>\s*+(?!<))?(?:<!\[CDATA\[((?:[^<]|<(?!!\[CDATA\[))*?)\]\]>|([^<]*+))"
)


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _lines(data: bytes) -> Iterator[re.Match[bytes]]:
    """Each line that is not blank, without the blanks at its end."""
    return re.finditer(rb"(?<![^\r\n])[^\r\n]*\S", data)


def read_ini(data: bytes) -> Iterator[Field]:
    """Also git's settings, .npmrc and Java's properties. A value keeps what some would call a comment."""
    section: tuple[str, ...] = ()
    for start, end in _ini_statements(data):
        text = data[start:end]
        if header := re.match(rb"\[([^]]*)\][ \t]*(?:[#;]|$)", text):
            # Git's [url "https://token@host"] has the secret in the header.
            section = (_text(re.sub(rb"://[^/]*@", b"://", header[1].strip())),)
        if header or not (found := re.match(INI_ENTRY, text)):
            yield Field(("",), start, end, text, commented=True)
            continue
        key, value_start = found[2] or found[3], found.end()
        if colon := re.match(
            rb"([\w.-]+)[ \t]*:[ \t]*(?!//)", key
        ):  # In "token: abc==", the colon separates.
            key, value_start = colon[1], found.start(2) + colon.end()
        field = field_of(_text(key), data, end - len(text[value_start:].lstrip()), end, bool(found[1]))
        yield replace(field, path=section + field.path)


def _ini_statements(data: bytes) -> Iterator[Span]:
    """Lines, with those that continue an entry joined to it."""
    start = end = first_indent = 0
    is_open = False
    for line in _lines(data):
        text = line[0].lstrip()
        indent, is_entry = len(line[0]) - len(text), re.match(INI_ENTRY, text) is not None
        is_plain = not text.startswith((b"#", b";", b"["))
        # Git indents whole entries, so only a line that is no entry, or is padded base64, continues one.
        is_rest = not is_entry or re.fullmatch(rb"[A-Za-z0-9+/]+=+", text) is not None
        is_indented = indent > first_indent and is_plain and is_rest
        if not (is_open and (is_indented or data[end - 1 : end] == b"\\")):
            if end:
                yield start, end
            start, first_indent, is_open = line.end() - len(text), indent, is_entry and is_plain
        end = line.end()
    if end:
        yield start, end


def read_shell(data: bytes) -> Iterator[Field]:
    assignment, position, commented = re.compile(SHELL), 0, False
    while found := assignment.search(data, position):
        _, new_line, lead = data[position : found.start()].rpartition(b"\n")
        commented = (commented and not new_line) or re.search(rb"(?:^|\s)#", lead) is not None
        if commented and b"\n" in found[0]:  # An apostrophe in a comment opens no quote.
            found = assignment.match(data, found.start(), data.index(b"\n", found.start())) or found
        end = data.index(b"\n", found.start()) if commented and b"\n" in found[0] else found.end()
        yield from _between(data, position, found.start())
        yield field_of(_text(found[1] or found[2]), data, found.start(3), end, commented)
        position = end
    yield from _between(data, position, len(data))


def _between(data: bytes, start: int, end: int) -> Iterator[Field]:
    """Text with no name, which is searched for passwords only."""
    for found in re.compile(rb"\S[^\r\n]*").finditer(data, start, end):
        yield Field(("",), *found.span(), found[0], commented=True)


def read_text(data: bytes) -> Iterator[Field]:
    return _between(data, 0, len(data))


def read_code(data: bytes) -> list[Field]:
    """String literals that are given a name, in Python, PHP, JavaScript or HCL."""
    fields = [field_of(_text(found[2]), data, *found.span(3)) for found in re.finditer(CODE, data)]
    fields += [Field((_text(found[1]),), *found.span(3), found[3]) for found in re.finditer(HEREDOC, data)]
    return sorted(fields, key=lambda field: field.start)


def read_loose(data: bytes) -> Iterator[Field]:
    """`name: value` and `name = value` wherever they stand: for comments, and for broken files."""
    pattern = rb"""(?<![\w.-])([\w.-]{1,200}+)["']?[ \t]*+[:=][ \t]*+(%s|[^\s"'{\[][^\s]*+)""" % STRING
    for found in re.finditer(pattern, data):
        yield field_of(_text(found[1]), data, *found.span(2), commented=True)


def read_xml(data: bytes) -> Iterator[Field]:
    """Elements' text, and the `value` of elements that have a `key`."""
    path: list[str] = []
    for tag in re.finditer(XML, data):
        if tag[1]:
            del path[-1:]
            continue
        attributes = re.compile(rb"""(?<!\w)(\w++)\s*=\s*("[^"]*"|'[^']*')""").finditer(data, *tag.span(3))
        named = {found[1].lower(): found for found in attributes}
        if b"key" in named and b"value" in named:
            start, end = named[b"value"].span(2)
            key = _text(named[b"key"][2][1:-1])
            yield Field(
                (*path[-8:], key), start + 1, end - 1, data[start + 1 : end - 1], data[start : start + 1]
            )
        if not tag[3].endswith(b"/"):
            path.append(_text(tag[2]))
            group = 5 if tag[4] is None else 4
            if text := tag[group].rstrip():
                yield Field(tuple(path[-8:]), tag.start(group), tag.start(group) + len(text), text)


def read_netrc(data: bytes) -> Iterator[Field]:
    machine = "default"
    # A comment may end in a keyword, which must not take the next line's keyword for its value.
    gap = rb"(?:[ \t]++|\s++(?!(?:machine|login|password|account)\s))"
    pattern = rb"""(?<![^\s#])(machine|login|password|account)%s("(?>(?:[^"\\]|\\.)*)"|\S++)""" % gap
    for found in re.finditer(pattern, data):
        if found[1] == b"machine":
            machine = _text(found[2])
        elif found[1] != b"login":
            yield replace(field_of("", data, *found.span(2)), path=(machine, "password"))


def read_yarnrc(data: bytes) -> Iterator[Field]:
    """Yarn 1 parts a name from its value with a blank, and may quote either."""
    pattern = rb"""(?<![^\r\n])[ \t]*+(#[ \t]*+)?("[^"\r\n]*+"|\S++)[ \t]++(%s|\S++)""" % STRING
    for found in re.finditer(pattern, data):
        yield field_of(_text(found[2].strip(b'"')), data, *found.span(3), bool(found[1]))


def read_pgpass(data: bytes) -> Iterator[Field]:
    for found in re.finditer(rb"(?<![^\r\n])#?((?:(?>(?:[^:\\\r\n]|\\.)*):){4})([^\r\n]++)", data):
        yield Field((_text(found[1][:-1]), "password"), *found.span(2), re.sub(rb"\\(.)", rb"\1", found[2]))


def read_bare(data: bytes) -> Iterator[Field]:
    return (replace(line, path=("token",)) for line in read_text(data) if not line.value.startswith(b"#"))


def read_swap(data: bytes) -> Iterator[Field]:
    """The lines in Vim's swap file of a dotenv file. Its first block holds only names and numbers."""
    header = 1024 if data.startswith(b"b0VIM") else 0
    for run in re.compile(rb"[^\x00-\x08\x0e-\x1f]{6,}").finditer(data, header):
        for field in read_dotenv(run[0]):
            yield replace(field, start=field.start + run.start(), end=field.end + run.start())
