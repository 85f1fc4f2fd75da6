"""JSON-RPC as ACP frames it: one UTF-8 object a line. Messages stay dictionaries, so no field is lost."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Json = dict[str, Any]
Id = str | int
T = TypeVar("T")

MAX_MESSAGE = 64 << 20
PATH_MAX = 4096

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
CANCELLED = -32800
NOT_FOUND = -32002
REFUSED = -32010  # Never -32000: editors take that for "authentication required".

ENVELOPE = frozenset(("jsonrpc", "id", "method", "params", "result", "error"))


class Fault(Exception):
    """A request's failure, as its sender will see it."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Oversized(bytes):
    """The start of a line that was too long to keep."""


def chunks(descriptor: int) -> Iterator[bytes]:
    os.set_blocking(descriptor, True)
    try:
        while chunk := os.read(descriptor, 1 << 16):
            yield chunk
    except ConnectionError:  # Node gives its children sockets, not pipes.
        return


def lines(stream: Iterable[bytes], limit: int = MAX_MESSAGE) -> Iterator[bytes]:
    """Each line that is not blank, split at the byte \\n alone."""
    held = bytearray()
    skipping = False
    for chunk in stream:
        *ended, rest = chunk.split(b"\n")
        for line in ended:
            if held:
                held += line
                line = bytes(held)
                held.clear()
            if skipping:
                skipping = False
            elif len(line) > limit:
                yield Oversized(line[:200])
            elif line and not line.isspace():
                yield line
        if not skipping:
            held += rest
        if len(held) > limit:
            yield Oversized(held[:200])
            held.clear()
            skipping = True
    if held.strip():
        yield bytes(held)


class _RepeatedKey(Exception):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise _RepeatedKey
    return result


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


# Not msgspec, which refuses the half of a surrogate pair that a JavaScript agent may stream.
_strict = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_no_constant).decode
_lenient = json.JSONDecoder(parse_constant=_no_constant).decode
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def encode(message: Json) -> bytes:
    return _encode(message).encode()


def parse(line: bytes) -> tuple[Json, bytes]:
    """The message, and bytes for it that no other parser can read differently: nearly always `line`."""
    if type(line) is Oversized:
        raise Fault(INVALID_REQUEST, f"a message is over the limit of {MAX_MESSAGE >> 20} MiB")
    # Readers that also end a line at CR would find a second message in this one's white space.
    line = line.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b" ")
    try:
        text = line.decode()
        try:
            message, plain = _strict(text), True
        except _RepeatedKey:
            message, plain = _lenient(text), False
        if type(message) is not dict:
            raise Fault(INVALID_REQUEST, "a message must be one JSON object: batches are not part of ACP 1")
        if not message.keys() <= ENVELOPE:  # Go's parser would take "Method" for "method".
            message = {k: v for k, v in message.items() if k in ENVELOPE or k.casefold() not in ENVELOPE}
            plain = False
        if not plain:
            line = encode(message)
    except (ValueError, RecursionError):
        raise Fault(PARSE_ERROR, "a line is not JSON in UTF-8, or is nested too deeply") from None
    if "method" in message:
        valid = type(message["method"]) is str and type(message.get("id", 0)) in (str, int)
        valid = valid and "result" not in message and "error" not in message
    else:
        valid = type(message.get("id")) in (str, int, type(None)) and "id" in message
    if not valid:
        raise Fault(INVALID_REQUEST, "a message is neither a request, a notification nor a response")
    return message, line


def salvage(line: bytes) -> tuple[Id | None, bool]:
    """The id at the start of a message that cannot be read, and whether it is a response's."""
    import re

    start = (
        rb'\s*\{\s*(?:"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,\s*)*"id"\s*:\s*(-?[1-9]\d{0,18}|0|"[\w.:-]*")'
    )
    found = re.match(start + rb'\s*,\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?("result"|"error")?', line[:200])
    return (json.loads(found[1]), bool(found[2])) if found else (None, False)


def request(identifier: Id, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": identifier, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def success(identifier: Id, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": identifier, "result": result}


def failure(identifier: Id | None, fault: Fault) -> Json:
    return {"jsonrpc": "2.0", "id": identifier, "error": {"code": fault.code, "message": fault.message}}


def own_id() -> str:
    """An id for Warden's own request or tool call. Random, so that no agent can guess it."""
    return "warden-" + os.urandom(8).hex()


def get(holder: object, key: str, kind: type[T]) -> T:
    """A field that may be missing or malformed, in which case it is empty."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if type(value) is kind else kind()


def need(holder: Json, key: str, kind: type[T]) -> T:
    value = holder.get(key)
    if type(value) is not kind:
        names = {"str": "a string", "list": "an array", "dict": "an object", "int": "an integer"}
        raise Fault(INVALID_PARAMS, f"`{key}` must be {names[kind.__name__]}")
    return value


def count(holder: Json, key: str) -> int | None:
    """An optional field that holds a whole number."""
    if holder.get(key) is None:
        return None
    if (value := need(holder, key, int)) < 0:
        raise Fault(INVALID_PARAMS, f"`{key}` must not be negative")
    return value


def system_text(value: object, name: str) -> str:
    """A string that the kernel can take as a path, argument or variable."""
    try:
        if isinstance(value, str) and b"\0" not in os.fsencode(value):
            return value
    except UnicodeError:
        pass
    raise Fault(INVALID_PARAMS, f"`{name}` must be text without NUL characters")


def absolute(value: object, name: str) -> str:
    path = system_text(value, name)
    if not os.path.isabs(path) or len(path) > PATH_MAX:
        raise Fault(INVALID_PARAMS, f"`{name}` must be an absolute path")
    return path
