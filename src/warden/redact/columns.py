"""Secrets that a heading names: a table's column, or the data of a Kubernetes Secret.

A table can be of any length, so a window of a large file is told which tables are open where it starts.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from warden.redact import literals, names
from warden.redact.finding import Finding
from warden.redact.model import REACH, Span
from warden.redact.names import Strength

WIDEST = 4096  # Bytes of a heading.
EXTENT = REACH - 3 * WIDEST  # Bytes of a Kubernetes Secret.
MOST_OPEN = 4  # A row can look like a heading, so a heading ends no table until this many are open.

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
KUBERNETES = _START + rb"(?:#[ ]?)?kind:[ ]Secret\b"
_LAST = rb"(?i:pass(?:word|wd)?|pwd|secret|token|(?:api|access|private|license)[ _-]?key)"
_FIRST_CELL = rb"(?:[^\s,;]{0,200}[;\t]|[^\t\n,;]{0,200},)"
HINT = (
    rb"""%s(?:"?[,;\t]"?[A-Za-z]|"?\r?\n%s\S|\**[ ]{0,40}\|[^|])""" % (_LAST, _FIRST_CELL)
    + rb"""|kind: Secret|(?:INSERT INTO|insert into|COPY) [\w."`\[\]]{1,99}\s{0,20}\("""
)

# A backslash escapes in and out of quotes alike, or each of many statements could be read to the file's end.
_TUPLE = (
    rb"(?is)\s{0,99}(?:values|,)[\s#/-]{0,99}\("
    rb"""((?>(?:[^()'"\\]++|\\.|'(?>(?:[^'\\]++|\\.)*)'|"(?>(?:[^"\\]++|\\.)*)"|\([^()]*+\))*)\))"""
)
_STATEMENTS = (b"INSERT", b"insert", b"COPY")
_END_OF_COPY = rb"\n\\\.\r?\n"

Column = tuple[str, Strength]


class Table(Struct, frozen=True):
    columns: tuple[Column, ...]
    delimiter: bytes  # Empty for an INSERT.
    ending: bytes = b""  # A pattern. With none, the rows run to the end of the file.
    brackets: int = 0  # Of an INSERT that a window cuts: how many close before its next row.


# The tables that are open where a window starts, or None at the start of a file.
Above = tuple[Table, ...] | None


class _Rows(Struct):
    table: Table
    start: int
    end: int


def _columns(headings: list[bytes]) -> tuple[Column, ...]:
    spelled = [heading.strip(b' \t\r\n"`*[]\xef\xbb\xbf').decode(errors="replace") for heading in headings]
    return tuple((name, names.strength(name)) for name in spelled)


def _in_row(data: bytes, cells: list[Span], columns: tuple[Column, ...]) -> Iterator[Finding]:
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


def _lines(data: bytes, rows: _Rows) -> Iterator[Finding]:
    start, columns = rows.start, rows.table.columns
    while start < rows.end:
        end = data.find(b"\n", start)
        end = len(data) if end < 0 else end
        cells = _cells(data, start, end, rows.table.delimiter)
        if len(cells) == len(columns):
            yield from _in_row(data, cells, columns)
        start = end + 1


def _tuples(data: bytes, start: int) -> Iterator[Span]:
    """Each row of an INSERT, from after its opening bracket to after its closing one."""
    pattern = re.compile(_TUPLE)
    while row := pattern.match(data, start):
        yield row.span(1)
        start = row.end()


def _inserted(data: bytes, rows: _Rows) -> Iterator[Finding]:
    item = re.compile(
        rb"\s*+[NE]?('(?>(?:[^'\\]|\\.|'')*)'|\"[^\"]*+\"|(?>(?:[^,()']|\([^()]*+\))*))[\w: ]*+\s*+[,)]"
    )
    for start, end in _tuples(data, rows.start):
        cells = []
        while found := item.match(data, start, end):
            start = found.end()
            cells.append(found.span(1) if found[1][:1] in (b"'", b'"') else (start, start))
        if len(cells) == len(rows.table.columns):
            yield from _in_row(data, cells, rows.table.columns)


def _kubernetes(data: bytes, at: int) -> Iterator[Finding]:
    """Each entry of `data` and `stringData` in the document whose `kind` is at `at`."""
    low, high = max(at - EXTENT // 2, 0), at + EXTENT // 2
    start = max(data.rfind(b"\n---", low, at), data.rfind(b"\nkind:", low, max(at - 1, 0)), low)
    end = min(
        (i for i in (data.find(b"\n---", at, high), data.find(b"\nkind:", at, high)) if i >= 0), default=high
    )
    blocks = re.compile(rb"(?m)^(?:# ?)?(data|stringData):[ \r]*+\n(?>(?:[ #][^\n]*+\n?|\r?\n)*)")
    entries = re.compile(
        rb"""(?m)^(?: {1,4}| {0,4}# {0,5})([\w.-]++): ++["']?([^\s"']++)["']?(?: ++#[^\n]*+)?\r?$"""
    )
    for block in blocks.finditer(data, start, end):
        for entry in entries.finditer(data, *block.span()):
            name, value = entry[1].decode(), entry[2]
            if b"#" in data[entry.start() : entry.start(1)] and re.fullmatch(rb"[A-Z]?[a-z]+", value):
                continue  # A remark.
            if block[1] == b"data" and re.fullmatch(rb"[A-Za-z0-9+/]{6,}=*", value):
                is_secret = not literals.is_filled_in(value)
            else:
                is_secret = not names.is_setting(name) and literals.is_secret(value, Strength.TOKEN)
            if is_secret and entry.end() < high - 1:
                yield Finding(*entry.span(2), name)


def _statement(data: bytes, at: int) -> tuple[Table, int] | None:
    """The table of the INSERT or COPY that starts at `at`, and where its rows start."""
    heading = re.compile(SQL).match(data, at)
    if not heading:
        return None
    columns = _columns(heading[0].partition(b"(")[2][:-1].split(b","))
    if copied := re.compile(rb"(?i) from stdin;\r?\n").match(data, heading.end()):
        return Table(columns, b"\t", _END_OF_COPY), copied.end()
    return Table(columns, b""), heading.end()


def _heading(data: bytes, line: int) -> tuple[Table, int] | None:
    """The table whose heading, if it is one, starts the line at `line`, and where its rows start."""
    heading = re.compile(b"%s|%s" % (DELIMITED, MARKDOWN)).match(data, line, line + WIDEST)
    if not heading:
        return None
    end = data.index(b"\n", line)
    delimiter = max((b"|", b",", b";", b"\t"), key=data[line:end].count)
    columns = _columns([data[slice(*cell)] for cell in _cells(data, line, end, delimiter)])
    is_whole_file = line == 0 and delimiter != b"|"
    return Table(columns, delimiter, b"" if is_whole_file else rb"\n[^%s\n]*+\n" % delimiter), heading.end()


def places(data: bytes, hints: Iterable[int]) -> list[int]:
    """In order, where a heading or a statement may start, if HINT matches at these offsets."""
    found = set()
    for at in hints:
        if data.startswith(_STATEMENTS, at):
            found.add(at)
        elif (line := data.rfind(b"\n", max(at - WIDEST, 0), at) + 1) or at < WIDEST:
            found.add(line)
    return sorted(found)


def _tables(data: bytes, starts: list[int], above: Above) -> list[_Rows]:
    endings: dict[bytes, int] = {}  # The next match of each, so that no byte is searched twice.

    def rows_of(table: Table, start: int) -> _Rows:
        if not table.delimiter:
            return _Rows(table, start, max((end for _, end in _tuples(data, start)), default=start))
        if table.ending and endings.get(table.ending, -1) < start:
            found = re.compile(table.ending).search(data, max(start - 1, 0))
            endings[table.ending] = found.start() + 1 if found else len(data)
        return _Rows(table, start, endings.get(table.ending, len(data)))

    every = [rows_of(table, _resumed(data, table)) for table in above or ()]
    live = every.copy()
    for at in starts:
        is_statement = data.startswith(_STATEMENTS, at)
        if at == 0 and above is not None and not is_statement:
            continue  # The rest of a line.
        if not (headed := _statement(data, at) if is_statement else _heading(data, at)):
            continue
        table, start = headed
        live = [rows for rows in live if at < rows.end]
        # Within a table, a cell with a digit is a password that happens to hold a secret's name.
        if not any(strength and not (live and re.search(r"\d", name)) for name, strength in table.columns):
            continue
        if any(rows.table == table or not rows.table.delimiter for rows in live):
            continue
        if len(live) == MOST_OPEN:
            live.pop().end = at
        live.append(rows_of(table, start))
        every.append(live[-1])
    return every


def _resumed(data: bytes, table: Table) -> int:
    """Where a window's first whole row starts. Brackets are counted, as they are alike in any encoding."""
    if table.delimiter:
        return data.find(b"\n") + 1 or len(data)
    start = 1
    for _ in range(table.brackets):
        start = data.find(b")", start) + 1 or len(data)
    return start


def open_at(data: bytes, starts: list[int], above: Above, point: int) -> tuple[Table, ...]:
    """What a window that starts at `point` must be told."""
    tables = []
    for rows in _tables(data, [at for at in starts if at <= point], above):
        if rows.end <= point + 1:
            continue
        if rows.table.delimiter:
            tables.append(rows.table)
        else:
            ends = chain([rows.start], (end for _, end in _tuples(data, rows.start)))
            start = next(end for end in ends if end > point + 1)
            tables.append(replace(rows.table, brackets=data.count(b")", point + 1, start)))
    return tuple(tables)


def read(data: bytes, starts: list[int], above: Above) -> Iterator[Finding]:
    """The secrets under the headings at the `places`, and in the tables that began above `data`."""
    for at in starts:
        if re.compile(KUBERNETES).match(data, at):
            yield from _kubernetes(data, at)
    for rows in _tables(data, starts, above):
        yield from (_lines if rows.table.delimiter else _inserted)(data, rows)
