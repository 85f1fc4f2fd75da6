"""Secrets that a heading names: a table's column, or the data of a Kubernetes Secret.

A heading counts for as far as a window of a large file is sure to see it. Were it to count farther, what is
hidden would depend on where a read began.
"""

import re
from collections.abc import Iterable, Iterator

from warden.redact import literals, names
from warden.redact.finding import Finding
from warden.redact.model import REACH, Span
from warden.redact.names import Strength

WIDEST = 4096  # Bytes of a heading or a row.
EXTENT = REACH - 3 * WIDEST

_WORD = rb"(?i:pass|pwd|secret|token|(?:api|access|private|license)[ _-]?key)"
_START = rb"(?m:^)(?:\xef\xbb\xbf)?"
_CELL = rb"""(?:["\w][\w "./()-]{0,60})"""
_NAMED = rb"""(?:["\w][\w "./()-]{0,60})?%s[\w "./()-]{0,60}""" % _WORD
_MORE = rb"(?:[,;\t]%s?){0,99}" % _CELL
DELIMITED = rb"%s(?:(?:%s?[,;\t]){0,99}%s[,;\t]%s|%s[,;\t]%s)%s\r?\n" % (
    *(_START, _CELL, _CELL, _NAMED, _NAMED, _CELL, _MORE),
)
MARKDOWN = rb"%s[ ]?\|[^\n]{0,500}%s[^\n]{0,500}\n[ ]?[|+:-][ |+:-]{3,900}\r?\n" % (_START, _WORD)
SQL = rb"""(?i:insert[ ]into|copy)[ ][\w."`\[\]]{1,99}\s{0,20}\([^()]{0,2000}%s[^()]{0,2000}\)""" % _WORD
KUBERNETES = _START + rb"kind:[ ]Secret\b"
_LAST = rb"(?i:pass(?:word|wd)?|pwd|secret|token|(?:api|access|private|license)[ _-]?key)"
HINT = (
    rb"""%s(?:"?[,;\t]"?[A-Za-z]|"?\r?\n[^\s,;]{0,200}[,;\t]\S|\**[ ]{0,40}\|[^|])""" % _LAST
    + rb"""|kind: Secret|(?:INSERT INTO|insert into|COPY) [\w."`\[\]]{1,99}\s{0,20}\("""
)

Column = tuple[str, Strength]


def _columns(headings: list[bytes]) -> list[Column]:
    spelled = [heading.strip(b' \t\r\n"`*[]\xef\xbb\xbf').decode(errors="replace") for heading in headings]
    return [(name, names.strength(name)) for name in spelled]


def _in_row(data: bytes, cells: list[Span], columns: list[Column]) -> Iterator[Finding]:
    for (start, end), (name, strength) in zip(cells, columns, strict=True):
        if strength:
            text = data[start:end].strip()
            start = data.index(text, start)
            if len(text) > 2 and text[0] == text[-1] and text[0] in b"\"'`":
                start, text = start + 1, text[1:-1]
            if literals.is_secret(text, strength):
                yield Finding(start, start + len(text), name)


def _cells(data: bytes, start: int, end: int, delimiter: bytes) -> list[Span]:
    cell = re.compile(rb'"(?>(?:[^"]|"")*)"(?=[%s\r]|$)|[^%s]*' % (delimiter, delimiter))
    spans = []
    while start <= end and (found := cell.match(data, start, end)):
        spans.append(found.span())
        start = found.end() + 1
    return spans


def _rows(data: bytes, start: int, columns: list[Column], delimiter: bytes) -> Iterator[Finding]:
    """Up to the next heading, so that no line is read for two of them."""
    limit, heading = start + EXTENT, re.compile(b"|".join((DELIMITED, MARKDOWN, SQL)))
    while start < min(limit, len(data)):
        end = data.find(b"\n", start, start + WIDEST)
        end = min(start + WIDEST, len(data)) if end < 0 else end
        cells = _cells(data, start, end, delimiter)
        if len(cells) == len(columns):
            found = list(_in_row(data, cells, columns))
            if not found and heading.match(data, start, start + WIDEST):
                named = _columns([data[slice(*cell)] for cell in cells])
                if any(strength and not re.search(r"[\d.]", name) for name, strength in named):
                    return
            yield from found
        elif len(cells) == 1 or heading.match(data, start, start + WIDEST):
            return
        start = end + 1


def _tuples(data: bytes, start: int, columns: list[Column]) -> Iterator[Finding]:
    """The rows of an INSERT."""
    opening = re.compile(rb"(?i)\s{0,99}(?:values|,)\s{0,99}\(")
    item = re.compile(
        rb"\s*+[NE]?('(?>(?:[^'\\]|\\.|'')*)'|\"[^\"]*+\"|(?>(?:[^,()']|\([^()]*+\))*))[\w: ]*+\s*+([,)])"
    )
    limit = start + EXTENT
    while start < limit and (row := opening.match(data, start)):
        start, cells = row.end(), []
        while found := item.match(data, start, row.end() + WIDEST):
            start = found.end()
            cells.append(found.span(1) if found[1][:1] in (b"'", b'"') else (start, start))
            if found[2] == b")":
                break
        if len(cells) == len(columns):
            yield from _in_row(data, cells, columns)


def _kubernetes(data: bytes, at: int) -> Iterator[Finding]:
    """Each entry of `data` and `stringData` in the document whose `kind` is at `at`."""
    low, high = max(at - EXTENT // 2, 0), at + EXTENT // 2
    start = max(data.rfind(b"\n---", low, at), data.rfind(b"\nkind:", low, max(at - 1, 0)), low)
    end = min(
        (i for i in (data.find(b"\n---", at, high), data.find(b"\nkind:", at, high)) if i >= 0), default=high
    )
    blocks = re.compile(rb"(?m)^(data|stringData):[ \r]*+\n(?>(?:[ #][^\n]*+\n?|\r?\n)*)")
    entries = re.compile(rb"""(?m)^ {1,4}([\w.-]++): ++["']?([^\s"']++)["']?(?: ++#[^\n]*+)?\r?$""")
    for block in blocks.finditer(data, start, end):
        for entry in entries.finditer(data, *block.span()):
            name, value = entry[1].decode(), entry[2]
            if block[1] == b"data" and re.fullmatch(rb"[A-Za-z0-9+/]{6,}=*", value):
                is_secret = not literals.is_filled_in(value)
            else:
                is_secret = not names.is_setting(name) and literals.is_secret(value, Strength.TOKEN)
            if is_secret and entry.end() < high - 1:
                yield Finding(*entry.span(2), name)


def _statement(data: bytes, at: int) -> Iterator[Finding]:
    """The secrets in the rows of the INSERT or COPY that starts at `at`."""
    if heading := re.compile(SQL).match(data, at):
        columns = _columns(heading[0].partition(b"(")[2][:-1].split(b","))
        if copied := re.compile(rb"(?i) from stdin;\r?\n").match(data, heading.end()):
            yield from _rows(data, copied.end(), columns, b"\t")
        else:
            yield from _tuples(data, heading.end(), columns)


def _heading(data: bytes, line: int) -> Iterator[Finding]:
    """The secrets under the heading, if it is one, that starts the line at `line`."""
    end = data.find(b"\n", line, line + WIDEST)
    if end < 0:
        return
    if re.compile(KUBERNETES).match(data, line):
        yield from _kubernetes(data, line)
    elif heading := re.compile(b"%s|%s" % (DELIMITED, MARKDOWN)).match(data, line, line + WIDEST):
        delimiter = max((b"|", b",", b";", b"\t"), key=data[line:end].count)
        columns = _columns([data[slice(*cell)] for cell in _cells(data, line, end, delimiter)])
        if any(strength for _, strength in columns):
            yield from _rows(data, heading.end(), columns, delimiter)


def read(data: bytes, hints: Iterable[int]) -> Iterator[Finding]:
    """The secrets under the headings that HINT matches at these offsets."""
    lines = set()
    for at in hints:
        if data.startswith((b"INSERT", b"insert", b"COPY"), at):
            yield from _statement(data, at)
        elif (line := data.rfind(b"\n", max(at - WIDEST, 0), at) + 1) or at < WIDEST:
            lines.add(line)
    for line in lines:
        yield from _heading(data, line)
