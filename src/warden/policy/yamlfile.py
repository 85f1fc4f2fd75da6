"""YAML into typed structs, with the file and line in every error. No error quotes a value."""

import contextlib
import types
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
import yaml
from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from warden.base.errors import WardenError

T = TypeVar("T")
MAX_BYTES = 1 << 20
MAX_DEPTH = 50
MAX_VALUES = 100_000  # With aliases written out.

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CLUES = {
    b"\n\t": "indent with spaces, not tabs",
    b"\xc2\xa0": "the file holds no-break spaces: type plain ones",
    b"```": "remove the Markdown fence around it",
}
_MERGE = "tag:yaml.org,2002:merge"


class YamlNode:
    """A node of a YAML document, with its file and line. Its reader picks the type to build it as."""

    def __init__(self, node: Node, origin: str) -> None:
        self.node = node
        self.origin = origin

    @property
    def line(self) -> int:
        return self.node.start_mark.line + 1

    @property
    def empty(self) -> bool:
        return self.node.tag == "tag:yaml.org,2002:null"

    def error(self, message: str, hint: str = "") -> WardenError:
        return WardenError(f"{self.origin}:{self.line}: {message}", hint)

    def get(self, key: str) -> "YamlNode | None":
        return next((value for name, _, value in self._pairs("this") if name == key), None)

    def plain(self) -> Any:
        """As dicts, lists and scalars."""
        if isinstance(self.node, MappingNode):
            return {name: value.plain() for name, _, value in self._pairs("this")}
        if isinstance(self.node, SequenceNode):
            return [item.plain() for item in self._items("this")]
        try:
            return yaml.constructor.SafeConstructor().construct_object(self.node)
        except (yaml.YAMLError, ValueError, LookupError, AttributeError):
            raise self.error("this value is not what its tag or form says", "put it in quotes") from None

    def build(self, kind: type[T], skip: Iterable[str] = ()) -> T:
        """As a `kind`. The keys in `skip` are left out."""
        return cast(T, self._build(kind, "this", frozenset(skip)))

    def _build(self, kind: Any, name: str, skip: frozenset[str] = frozenset()) -> Any:
        if kind is YamlNode:
            return self
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, types.UnionType) and len(arguments) == 2 and type(None) in arguments:
            return None if self.empty else self._build(arguments[arguments[0] is type(None)], name)
        if origin in (Union, types.UnionType) and len(arguments) == 2 and _is_list(arguments[1]):
            return self._build(arguments[isinstance(self.node, SequenceNode)], name)  # One, or several.
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            return self._struct(kind, name, skip)
        if origin is list or (origin is tuple and arguments[-1] is ...):
            return origin(item._build(arguments[0], f"an item of {name}") for item in self._items(name))
        if origin is dict:
            return {key: value._build(arguments[1], f"`{key}`") for key, _, value in self._pairs(name)}
        if kind is str:  # The text as typed: YAML would make `no` a boolean and `1.10` a number.
            if not isinstance(self.node, ScalarNode) or self.empty:
                raise self.error(f"{name} must be text")
            return self.node.value
        if kind is datetime:
            return self._time(name)
        if origin is Literal and all(isinstance(choice, str) for choice in arguments):
            text = self._build(str, name).lower()
            for choice in arguments:
                if choice.lower() == text:
                    return choice
            raise self.error(f"{name} must be one of: {', '.join(arguments)}", _nearest(text, arguments))
        if origin is Annotated and _holds_struct(arguments[0]):
            return self._build(arguments[0], name, skip)
        value = self._build(arguments[0], name) if origin is Annotated else self.plain()
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise self.error(f"{name}: {error}") from None

    def _time(self, name: str) -> datetime:
        if "-" in (text := self._build(str, name)):  # Bare digits are seconds since 1970.
            with contextlib.suppress(ValueError):  # A day alone, or no seconds, is no timestamp to YAML.
                return datetime.fromisoformat(text)
        try:
            return msgspec.convert(self.plain(), datetime, strict=False)
        except (msgspec.ValidationError, WardenError):
            hint = "write it as 2030-12-31 or 2030-12-31T18:00:00Z"
            raise self.error(f"{name} is not a date", hint) from None

    def _struct(self, kind: type[msgspec.Struct], name: str, skip: frozenset[str]) -> Any:
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        refused: dict[str, str] = getattr(kind, "REFUSED", {})
        values = {}
        for key, place, value in self._pairs(name):
            if key in skip or (key in refused and (value.empty or not value.node.value)):
                continue
            if key in refused:
                raise place.error(f"`{key}` is not supported", refused[key])
            if key not in fields:
                known = f"the keys here are: {', '.join(fields)}"
                raise place.error(f"unknown key `{key}`", _nearest(key, fields) or known)
            if not value.empty:
                values[fields[key].name] = built = value._build(fields[key].type, f"`{key}`")
                if key in getattr(kind, "PATTERNS", ()) and "\xa0" in "".join(built):
                    hint = "type a plain space; in a path, `?` matches either"
                    raise value.error(f"`{key}` holds a no-break space", hint)
        for key, field in fields.items():
            if field.required and field.name not in values:
                raise self.error(f"`{key}` is missing")
        try:
            return kind(**values)
        except ValueError as error:
            raise self.error(str(error)) from None

    def _items(self, name: str) -> list["YamlNode"]:
        if not isinstance(self.node, SequenceNode):
            raise self.error(f"{name} must be a list", "write it in brackets, as in [one, two]")
        return [YamlNode(node, self.origin) for node in self.node.value]

    def _pairs(self, name: str) -> list[tuple[str, "YamlNode", "YamlNode"]]:
        """Each key's text, its place and its value, with `<<` merges written out."""
        if self.empty:
            return []
        if not isinstance(self.node, MappingNode):
            raise self.error(f"{name} must be a mapping of `key: value`")
        own: dict[str, tuple[str, YamlNode, YamlNode]] = {}
        merged: dict[str, tuple[str, YamlNode, YamlNode]] = {}
        for key_node, value_node in self.node.value:
            place, value = YamlNode(key_node, self.origin), YamlNode(value_node, self.origin)
            if key_node.tag == _MERGE:
                for base in value._items("`<<`") if isinstance(value_node, SequenceNode) else [value]:
                    merged = {pair[0]: pair for pair in base._pairs("`<<`")} | merged
                continue
            key = place._build(str, "a key")
            if key in own:
                raise place.error(f"`{key}` is given twice", f"it is also on line {own[key][1].line}")
            own[key] = (key, place, value)
        return list((merged | own).values())


def _is_list(kind: Any) -> bool:
    return get_origin(get_args(kind)[0] if get_origin(kind) is Annotated else kind) is list


def _holds_struct(kind: Any) -> bool:
    if kind is YamlNode or (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        return True
    return any(_holds_struct(argument) for argument in get_args(kind))


def _nearest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word.lower()[:80], list(known), n=1, cutoff=0.5)
    return f"did you mean `{close[0]}`?" if close else ""


def _check_size(data: bytes, origin: str) -> None:
    """Walk the events first: the composer recurses in C, and an alias can stand for a huge tree."""
    sizes: dict[str | None, tuple[int, int]] = {}  # An anchor's values and levels.
    opened: list[list[Any]] = []  # Each open collection's anchor, the count before it, its deepest level.
    count = 0
    for event in yaml.parse(data, _Loader):
        depth = len(opened)
        if isinstance(event, yaml.AliasEvent):
            unfinished = any(event.anchor == entry[0] for entry in opened)
            values, levels = (MAX_VALUES, 0) if unfinished else sizes.get(event.anchor, (1, 0))
            count, depth = count + values, depth + levels
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, count, depth])
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = opened.pop()
            sizes[anchor] = (count - before, depth - len(opened))
        else:
            count += 1
        if opened:
            opened[-1][2] = max(opened[-1][2], depth)
        if depth > MAX_DEPTH or count > MAX_VALUES:
            limit = f"{MAX_DEPTH} levels" if depth > MAX_DEPTH else f"{MAX_VALUES:,} values"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise WardenError(f"{origin}:{line}: the document has more than {limit}")


def compose(data: bytes, origin: str) -> YamlNode:
    """The one document in `data`, not yet given a type."""
    if len(data) > MAX_BYTES:
        raise WardenError(f"{origin} is larger than {MAX_BYTES >> 20} MiB")
    try:
        _check_size(data, origin)
        node = yaml.compose(data, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        hint = next((hint for clue, hint in _CLUES.items() if clue in data), "")
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise WardenError(f"{origin}:{line}: not valid YAML: {cause}", hint) from None
    except yaml.YAMLError:
        raise WardenError(f"{origin} is not text in UTF-8", "save it as UTF-8") from None
    start = yaml.Mark(origin, 0, 0, 0, None, 0)
    return YamlNode(node or ScalarNode("tag:yaml.org,2002:null", "", start, start), origin)


def parse(data: bytes, kind: type[T], origin: str) -> T:
    return compose(data, origin).build(kind)
