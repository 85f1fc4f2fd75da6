"""YAML, through tree-sitter, since PyYAML rejects a sixth of the language's own test suite."""

import re
from collections.abc import Iterator

import tree_sitter_yaml
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from warden.redact.formats.escapes import unescape
from warden.redact.model import BLOCK, MAX_DEPTH, Field, Malformed

LANGUAGE = Language(tree_sitter_yaml.language())
MAX_LINES = 32_767  # The grammar counts rows in 16 bits.
MAX_FIELDS = 200_000  # Aliases multiply.
NOT_CONTENT = ("comment", "anchor", "tag", "yaml_directive", "tag_directive", "reserved_directive")
Path = tuple[str, ...]


def _content(node: Node) -> Iterator[Node]:
    return (child for child in node.named_children if child.type not in NOT_CONTENT)


def _fold(text: bytes) -> bytes:
    return b" ".join(line.strip() for line in text.splitlines()) if b"\n" in text else text


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.fields: list[Field] = []
        self.anchors: dict[bytes, list[Field]] = {}  # With paths relative to the anchored node.

    def text(self, node: Node) -> bytes:
        return self.data[node.start_byte : node.end_byte]

    def walk(self, node: Node, path: Path, depth: int = 0) -> None:
        if depth > 3 * MAX_DEPTH or len(self.fields) > MAX_FIELDS:
            raise Malformed("it is nested too deep, or has too many values", node.start_byte)
        first = len(self.fields)
        if node.type.endswith("_scalar"):
            self.fields.append(self.scalar(node, path))
        elif node.type == "alias":
            # The value is written at the anchor, so that is where a secret of this name is hidden.
            anchored = self.anchors.get(self.text(node)[1:], [])
            self.fields += [replace(field, path=path + field.path) for field in anchored]
        elif node.type.endswith("_pair"):
            self.pair(node, path, depth)
        elif node.type == "flow_mapping":
            for child in _content(node):
                if child.type == "flow_pair":  # Anything else is a key with no value.
                    self.walk(child, path, depth + 1)
        else:
            for index, child in enumerate(_content(node)):
                self.walk(child, (*path, str(index)) if node.type.endswith("_sequence") else path, depth + 1)
        for child in node.named_children[:2]:
            if child.type == "anchor":
                below = [replace(field, path=field.path[len(path) :]) for field in self.fields[first:]]
                self.anchors[self.text(child)[1:]] = below

    def pair(self, node: Node, path: Path, depth: int) -> None:
        key, value = node.child_by_field_name("key"), node.child_by_field_name("value")
        name, first = self.name(key), len(self.fields)
        if value and name == "<<":
            self.walk(value, (), depth + 1)
            listed = self.text(value).startswith((b"[", b"-"))
            self.fields[first:] = [
                replace(field, path=path + field.path[listed:]) for field in self.fields[first:]
            ]
        elif value:
            self.walk(value, (*path, name), depth + 1)
        else:
            self.fields.append(Field((*path, name), node.end_byte, node.end_byte, b""))

    def name(self, key: Node | None) -> str:
        """An alias or a collection used as a key goes by its own text, which never holds a hidden value."""
        node = next(_content(key), None) if key else None
        if node is None:
            return ""
        text = self.scalar(node, ()).value if node.type.endswith("_scalar") else b""
        return (text or self.text(node)).decode(errors="surrogateescape")

    def scalar(self, node: Node, path: Path) -> Field:
        start, end, text = node.start_byte, node.end_byte, self.text(node)
        if node.type == "double_quote_scalar":
            return Field(path, start + 1, end - 1, unescape(_fold(text[1:-1])), b'"')
        if node.type == "single_quote_scalar":
            return Field(path, start + 1, end - 1, _fold(text[1:-1]).replace(b"''", b"'"), b"'")
        if node.type == "block_scalar":
            body = text[len(re.split(rb"[\r\n]", text, maxsplit=1)[0]) :].lstrip()
            value = b"\n".join(line.strip() for line in body.rstrip().splitlines())
            return Field(path, end - len(body), end - len(body) + len(body.rstrip()), value, BLOCK)
        return Field(path, start, end, b"" if text in (b"~", b"null") else _fold(text))


def read_yaml(data: bytes) -> list[Field]:
    if data.count(b"\n") > MAX_LINES:
        raise Malformed(f"it has more than {MAX_LINES} lines")
    node = Parser(LANGUAGE).parse(data).root_node
    if node.has_error:
        while faulty := [child for child in node.children if child.has_error]:
            node = faulty[0]
        raise Malformed(
            "it is not valid YAML in UTF-8", node.end_byte if node.parent is None else node.start_byte
        )
    reader = Reader(data)
    reader.walk(node, ())
    return sorted(reader.fields, key=lambda field: field.start)
