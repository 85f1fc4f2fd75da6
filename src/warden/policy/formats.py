"""Settings files as plain values, and back. What another parser might read differently is refused."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warden.policy.schema import Document

PolicyParser = Callable[[bytes, str], "Document"]  # Takes a file's bytes, and its name for errors.

MAX_BYTES = 1 << 20
BODY = "(inline shell)"
LENIENT = "(comments or trailing commas)"
STRAY = "(unreadable front matter)"

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = rf"({_STRING})|//[^\r\n\u2028\u2029]*+(?=\r?\n|\Z)|/\*.*?\*/|(/.*|\".*)"
_TRAILING_COMMA = rf'({_STRING}|".*)|,(?=\s*+[]}}])'
_SHELL = r"!(?=`)|(?:```|~~~)[ \t]*+!"
_KEY = r"([A-Za-z_][\w-]*)[ \t]*:(?:\s|$)"


def parse_policy(data: bytes, origin: str) -> "Document":
    from warden.policy import schema, yamlfile

    return yamlfile.parse(data, schema.Document, origin)


def parse(form: str, data: bytes, policy_parser: PolicyParser = parse_policy) -> dict[str, Any]:
    """The file's values by key. ValueError if it has no keys to go by.

    A caller that may do I/O can pass a `policy_parser` with a cache, to spare loading the YAML library.
    """
    if form == "code" or len(data) > MAX_BYTES:
        raise ValueError("not compared by key")
    try:
        value = _policy(data, policy_parser) if form == "policy" else _PARSERS[form](data.decode("utf-8-sig"))
        _check_depth(value)
    except (RecursionError, SyntaxError, MemoryError) as error:
        raise ValueError("not readable") from error
    if not isinstance(value, dict):
        raise ValueError("not a mapping")
    return value


def render(form: str, kept: dict[str, Any], data: bytes) -> bytes:
    """The file `data`, reduced to the values in `kept`."""
    if form in ("json", "jsonc"):
        return json.dumps(kept, indent=2).encode() + b"\n"
    if form == "toml":
        return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in kept.items()).encode()
    if form == "starlark":
        return "".join(rule["text"] + "\n" for rule in kept.get("rules", ())).encode()
    return _render_markdown(kept, data.decode("utf-8-sig")).encode() if form == "markdown" else b""


def blank(form: str) -> bytes:
    return b"{}\n" if form in ("json", "jsonc") else b""


def _check_depth(value: Any, depth: int = 0) -> None:
    if depth > 50:
        raise ValueError("nested too deeply")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(inner, depth + 1)


def _json(text: str) -> Any:
    return json.loads(text) if text.strip() else {}


def _strict_json(text: str) -> Any:
    """A comment may make the tool skip the whole file, so it counts as an entry that loosens."""
    try:
        return _json(text)
    except ValueError:
        values = _jsonc(text)
        return values | {LENIENT: True} if isinstance(values, dict) else values


def _jsonc(text: str) -> Any:
    bare = re.sub(_COMMENT, lambda match: match[1] or match[2] or " ", text, flags=re.S)
    return _json(re.sub(_TRAILING_COMMA, lambda match: match[1] or "", bare, flags=re.S))


def _read_toml(text: str) -> Any:
    import tomllib

    return tomllib.loads(text)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


def _starlark(text: str) -> Any:
    """Starlark's syntax is a part of Python's. Only a call of literals is known to do what it says."""
    import ast
    import warnings

    with warnings.catch_warnings(action="ignore"):
        # To quote a syntax error Python opens the named file, by default ./<unknown>. No file is called "".
        statements = ast.parse(text, filename="").body
    rules = []
    for statement in statements:
        rule = {"text": ast.unparse(statement)}
        match statement:
            case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
                try:
                    rule["decision"] = {k.arg: ast.literal_eval(k.value) for k in keywords}["decision"]
                except (ValueError, TypeError, KeyError):
                    rule["decision"] = "allow"
        rules.append(rule)
    return {"rules": rules}


def _policy(data: bytes, parser: PolicyParser) -> Any:
    from warden.base.errors import WardenError

    try:
        documents = parser(data, "").flattened()
    except WardenError as error:
        raise ValueError(error.message) from None
    return {str(number): policy_values(d) for number, d in enumerate(documents)}


def policy_values(document: "Document") -> dict[str, Any]:
    import msgspec

    values: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(document))
    values.pop("policies", None)
    return values


def _has_front_matter(text: str) -> bool:
    empty = re.match(r"---\s+---", text) and text.count("---") == 2
    return text.lstrip().startswith("---") and text.count("---") > 1 and not empty


def _split(text: str) -> tuple[list[tuple[str, str]], str]:
    """The front matter as each key with its lines, and the text after it. Agents accept front matter that
    is not YAML, so any line that starts with a name counts as that key."""
    if not _has_front_matter(text):
        return [], text
    opening, _, rest = text.lstrip()[3:].partition("\n")
    front, closing, body = rest.partition("\n---")
    blocks = [(STRAY, [opening])] if opening.strip() else []
    for line in f"{front}\n".splitlines(keepends=True):
        if key := re.match(_KEY, line):
            blocks.append((key[1], [line]))
        elif blocks and (line[0] in " \t\r\n#" or re.match(r"-\s", line)):
            blocks[-1][1].append(line)
        elif line.strip() and not line.startswith("#"):
            blocks.append((STRAY, [line]))
    return [(key, "".join(lines)) for key, lines in blocks], body if closing else "\n"


def _block_value(key: str, lines: str) -> Any:
    if plain := re.fullmatch(
        r"[\w-]+: +((?!(?:true|false|null|yes|no|on|off)$)[A-Za-z][^\n#]*)", lines.rstrip()
    ):
        return plain[1]  # Most front matter is a name and a sentence, which need no YAML.
    from warden.base.errors import WardenError
    from warden.policy import yamlfile

    try:
        return json.loads(json.dumps(yamlfile.compose(lines.encode(), "").plain()[key], default=str))
    except (WardenError, LookupError, TypeError):
        return lines


def _markdown(text: str) -> Any:
    blocks, body = _split(text)
    values: dict[str, Any] = {}
    for key, lines in blocks:
        values[STRAY if key in values else key] = _block_value(key, lines)
    if re.search(_SHELL, body):
        values[BODY] = re.findall(r"!`[^`]*`?|(?:```|~~~)[ \t]*+!.*?(?:```|~~~|\Z)", body, re.S)
    return values


def _render_markdown(kept: dict[str, Any], text: str) -> str:
    blocks, body = _split(text)
    if BODY not in kept:
        body = re.sub(_SHELL, lambda match: match[0].replace("!", " (not run) "), body)
    if not blocks and not _has_front_matter(text):
        return body
    shown = {}
    for key, lines in blocks:
        if key in kept and key not in shown:
            whole = kept[key] == _block_value(key, lines)
            shown[key] = lines if whole else f"{key}: {json.dumps(kept[key])}\n"
    front = "".join(shown.values()) or "#\n"  # With no line here, some parsers read on into the body.
    return f"---\n{front}---{body}"


_PARSERS: dict[str, Any] = {
    "json": _strict_json,
    "jsonc": _jsonc,
    "toml": _read_toml,
    "starlark": _starlark,
    "markdown": _markdown,
}
