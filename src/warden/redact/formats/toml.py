"""TOML 1.0 and 1.1. The standard library's reader gives no positions."""

import re

from warden.redact.formats.escapes import unescape
from warden.redact.model import MAX_DEPTH, Field, Malformed

GAP = re.compile(rb"(?>(?:\s++|#[^\r\n]*+)*)")
LINE_END = re.compile(rb"[ \t]*+(?:#[^\r\n]*+)?(?:[\r\n]|\Z)")
KEY = re.compile(rb"""[ \t]*+(?:([\w\x80-\xff-]++)|"((?>(?:[^"\\\r\n]++|\\.)*))"|'([^'\r\n]*+)')[ \t]*+""")
STRINGS = (
    (b'"""', re.compile(rb'"""(?>(?:[^"\\]++|\\.|"{1,2}+(?!"))*)"{3,5}', re.DOTALL)),
    (b"'''", re.compile(rb"'''(?>(?:[^']++|'{1,2}+(?!'))*)'{3,5}")),
    (b'"', re.compile(rb'"(?>(?:[^"\\\r\n]++|\\.)*)"')),
    (b"'", re.compile(rb"'[^'\r\n]*+'")),
)
LITERAL = re.compile(rb"true|false|[+-]?(?:inf|nan)|(?:\d{4}-\d\d-\d\d (?=\d))?[+-]?\d[\w:.+-]*+")
Path = tuple[str, ...]


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0
        self.fields: list[Field] = []
        self.arrays: dict[Path, int] = {}  # The last index of each array of tables.

    def fail(self) -> Malformed:
        return Malformed("it is not valid TOML", self.position)

    def match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        if not (found := pattern.match(self.data, self.position)):
            raise self.fail()
        self.position = found.end()
        return found

    def take(self, sign: bytes) -> bool:
        present = self.data.startswith(sign, self.position)
        self.position += len(sign) * present
        return present

    def key(self, closer: bytes) -> Path:
        parts: list[str] = []
        while not parts or (len(parts) < MAX_DEPTH and self.take(b".")):
            found = self.match(KEY)
            parts.append((found[1] or found[3] or unescape(found[2] or b"")).decode(errors="surrogateescape"))
        if not self.take(closer):
            raise self.fail()
        return tuple(parts)

    def header(self) -> Path:
        is_array = self.take(b"[")
        *parents, name = self.key(b"]]" if is_array else b"]")
        path: Path = ()
        for part in parents:
            path += (part,)
            path += (str(self.arrays[path]),) if path in self.arrays else ()
        path += (name,)
        if not is_array:
            return path
        self.arrays[path] = self.arrays.get(path, -1) + 1
        return (*path, str(self.arrays[path]))

    def value(self, path: Path) -> None:
        if len(path) > MAX_DEPTH:
            raise Malformed(f"it is nested more than {MAX_DEPTH} deep", self.position)
        while self.take(b" ") or self.take(b"\t"):
            pass
        if self.take(b"["):
            self.items(path, b"]")
        elif self.take(b"{"):
            self.items(path, b"}")
        else:
            self.fields.append(self.scalar(path))

    def items(self, path: Path, closer: bytes) -> None:
        index = 0
        while self.match(GAP) and not self.take(closer):
            self.value(path + (self.key(b"=") if closer == b"}" else (str(index),)))
            self.match(GAP)
            index += 1
            if not self.take(b",") and not self.data.startswith(closer, self.position):
                raise self.fail()

    def scalar(self, path: Path) -> Field:
        for quote, pattern in STRINGS:
            if self.data.startswith(quote, self.position):
                start, end = self.match(pattern).span()
                start, end = start + len(quote), end - len(quote)
                text = re.sub(rb"\A\r?\n", b"", self.data[start:end])
                return Field(path, start, end, unescape(text) if b'"' in quote else text, quote)
        found = self.match(LITERAL)
        return Field(path, *found.span(), found[0], typed=True)


def read_toml(data: bytes) -> list[Field]:
    reader = Reader(data)
    table: Path = ()
    while reader.match(GAP).end() < len(data):
        if reader.take(b"["):
            table = reader.header()
        else:
            reader.value(table + reader.key(b"="))
        reader.match(LINE_END)
    return reader.fields
