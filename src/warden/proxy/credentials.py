"""Puts a real credential in a request's header, and takes it out of whatever comes back. No I/O."""

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote_from_bytes

from warden.proxy.binding import Binding
from warden.proxy.control import basic
from warden.redact.placeholders import first_placeholder
from warden.redact.spellings import base64_core

Headers = list[tuple[bytes, bytes]]

SHORTEST_ECHO = 8  # A shorter key is a stand-in such as "ollama", and a word that answers may use.
MOST_AROUND = 80  # Bytes beside a placeholder in its header: a scheme, or a user's name.
_OPENING = 3


def _redacted_word(text: bytes) -> tuple[int, int] | None:
    """An agent that has no placeholder at hand may make one up."""
    found = re.search(rb"\b(?=\w*REDACTED)\w+", text)
    return found.span() if found else None


def _substitute(text: bytes, bindings: Sequence[Binding]) -> bytes:
    """The first placeholder in `text` becomes a bound value: its own, or else that of the first binding."""
    own = next((binding for binding in bindings if binding.placeholder and binding.placeholder in text), None)
    if own:
        start = text.index(own.placeholder)
        end = start + len(own.placeholder)
    elif found := first_placeholder(text) or _redacted_word(text):
        start, end = found
    else:
        return text
    binding = own or bindings[0]
    # Padding could push the value's end out of an error message, and the rest would not be recognised.
    if len(text) - (end - start) > (MOST_AROUND if binding.always else len(b"Bearer ")):
        return text
    return text[:start] + binding.value + text[end:]


def _filled(value: bytes, bindings: Sequence[Binding]) -> bytes:
    scheme, _, rest = value.partition(b" ")
    if scheme.lower() == b"basic":
        with contextlib.suppress(ValueError):
            login = base64.b64decode(rest, validate=True)
            if (real := _substitute(login, bindings)) != login:
                return basic(real)
    return _substitute(value, bindings)


def authorize(headers: Headers, bindings: Sequence[Binding]) -> Headers:
    """`bindings` are those of the request's destination. Only their own headers change."""
    for name in dict.fromkeys(binding.header.lower() for binding in bindings):
        bound = [binding for binding in bindings if binding.header.lower() == name]
        sent = next((value for key, value in headers if key.lower() == name), b"")
        real = _filled(sent, bound)
        if real == sent:
            # With no placeholder, a provider's header is the agent's own login, and stays.
            real = next((binding.default_header() for binding in bound if binding.always), b"")
        if real:
            # A range could ask for an echo in pieces too short to recognise.
            dropped = (name, b"range", b"if-range")
            headers = [*(h for h in headers if h[0].lower() not in dropped), (bound[0].header, real)]
    return headers


def _spellings(value: bytes) -> Iterator[bytes]:
    escaped = json.dumps(value.decode(errors="replace"))[1:-1].encode()
    yield from (value, escaped, escaped.replace(b"/", b"\\/"), value.hex().encode())
    yield from (quote_from_bytes(value, safe).encode() for safe in ("", "/"))
    for shift in range(3):  # In base64 a value looks one of three ways; the letters at its edges vary.
        inner = base64_core(value, shift)
        yield from (inner, inner.replace(b"+", b"-").replace(b"/", b"_"))


class Echo:
    """Blanks values in a stream, however it is cut into pieces. The length stays the same."""

    def __init__(self, values: Iterable[bytes], shortest: int = SHORTEST_ECHO) -> None:
        forms = {form for value in values if len(value) >= shortest for form in _spellings(value) if form}
        self._forms = sorted(forms, key=len, reverse=True)
        self._held = b""
        self.found = False

    def __bool__(self) -> bool:
        return bool(self._forms)

    def blank(self, data: bytes) -> bytes:
        for form in self._forms:
            if form in data:
                data = data.replace(form, b"REDACTED".ljust(len(form), b"x")[: len(form)])
                self.found = True
        return data

    def feed(self, piece: bytes) -> bytes:
        data = self.blank(self._held + piece)
        cut = min((_earliest_start(data, form) for form in self._forms), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _earliest_start(data: bytes, form: bytes) -> int:
    """Where an unfinished `form` may begin at the end of `data`.

    Only the opening bytes are compared. Were all, a program could learn a key letter by letter from which
    of its guesses are held back. A line end frees all before it, so events are never delayed.
    """
    at = max(len(data) - len(form) + 1, data.rfind(b"\n") + 1)
    while (at := data.find(form[:1], at)) >= 0:
        if form.startswith(data[at : at + _OPENING]):
            return at
        at += 1
    return len(data)
