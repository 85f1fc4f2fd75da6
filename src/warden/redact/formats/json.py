"""JSON, with the comments and trailing commas of JSONC."""

import re
from collections.abc import Iterator

from warden.redact.formats.escapes import unescape
from warden.redact.model import MAX_DEPTH, Field, Malformed

TOKEN = re.compile(
    rb'(?>(?:\s++|//[^\r\n]*+|/\*.*?\*/)*)(?:("(?>(?:[^"\\\r\n]++|\\[^\r\n])*)")'
    rb"|(-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?|true|false|null|NaN|-?Infinity)|([][{}:,]|\Z)|(.))",
    re.DOTALL,
)
STRING, LITERAL = 1, 2


class Reader:
    def __init__(self, data: bytes) -> None:
        self.tokens = TOKEN.finditer(data)
        self.fields: list[Field] = []
        self.advance()

    def advance(self) -> None:
        self.token = next(self.tokens)

    def take(self, sign: bytes) -> bool:
        if self.token[3] != sign:
            return False
        self.advance()
        return True

    def fail(self) -> Malformed:
        return Malformed("it is not valid JSON", self.token.end())

    def value(self, path: tuple[str, ...]) -> None:
        token = self.token
        if len(path) > MAX_DEPTH:
            raise Malformed(f"it is nested more than {MAX_DEPTH} deep", token.end())
        if token[STRING]:
            start, end = token.span(STRING)
            self.fields.append(Field(path, start + 1, end - 1, unescape(token[STRING][1:-1]), b'"'))
            self.advance()
        elif token[LITERAL]:
            value = b"" if token[LITERAL] == b"null" else token[LITERAL]
            self.fields.append(Field(path, *token.span(LITERAL), value, typed=True))
            self.advance()
        elif self.take(b"["):
            for index in self.items(b"]"):
                self.value((*path, str(index)))
        elif self.take(b"{"):
            for _ in self.items(b"}"):
                self.value((*path, self.key()))
        else:
            raise self.fail()

    def items(self, closer: bytes) -> Iterator[int]:
        index = 0
        while not self.take(closer):
            yield index
            index += 1
            if not self.take(b",") and self.token[3] != closer:
                raise self.fail()

    def key(self) -> str:
        if not (key := self.token[STRING]):
            raise self.fail()
        self.advance()
        if not self.take(b":"):
            raise self.fail()
        return unescape(key[1:-1]).decode(errors="surrogateescape")


def read_json(data: bytes) -> list[Field]:
    reader = Reader(data)
    if reader.token[3] != b"":
        reader.value(())
    if reader.token[3] != b"":
        raise reader.fail()
    return reader.fields
