"""Which fields of a protected file are secret."""

import re
from collections import Counter
from collections.abc import Iterator

from warden.redact import formats, literals, names, settings, values
from warden.redact.model import Field, Malformed, Rule, Secret, Span, Unreadable
from warden.redact.placeholders import Mint, is_placeholder
from warden.redact.rules import Rules
from warden.redact.selectors import selection, spell

COMMENTED_FORMATS = ("json", "yaml", "toml")


def read(label: str, rule: Rule, data: bytes) -> list[Field]:
    """The fields of a protected file. Raises Unreadable."""
    if rule.absent:
        raise Unreadable(label, f"a {rule.why} is hidden whole")
    try:
        fields = formats.read(rule.format, data)
    except Malformed as error:
        line = "" if error.offset is None else f" (line {len(data[: error.offset + 1].splitlines())})"
        hint = "mend it outside Warden, or list it under agent.redaction.reveal if it holds no secret"
        raise Unreadable(label, error.cause + line, hint) from None
    if rule.format in COMMENTED_FORMATS and not rule.declared:
        fields += _in_comments(data, fields)
    return fields


def _in_comments(data: bytes, fields: list[Field]) -> Iterator[Field]:
    position = 0
    for start, end in [*((field.start, field.end) for field in fields), (len(data), 0)]:
        for comment in re.compile(rb"(?<!\S)(?:#|//)[^\r\n]*").finditer(data, position, start):
            at = comment.start()
            for field in formats.read("loose", comment[0]):
                if values.is_plausible(field.value):
                    yield Field(
                        field.path, at + field.start, at + field.end, field.value, field.quote, commented=True
                    )
        position = max(position, end)


def name_of(field: Field) -> str:
    """The last key on the way to a field: an array's elements go by the array's name."""
    return next((part for part in reversed(field.path) if not part.isdigit()), "")


def is_selected(field: Field, selectors: tuple[str, ...], format: str) -> bool:
    if format == "ini":  # Its readers ignore letter case.
        return tuple(map(str.lower, field.path)) in selection(tuple(map(str.lower, selectors)))
    return field.path in selection(selectors)


def _is_named(rule: Rule, field: Field, previous: Field | None) -> bool:
    name = name_of(field)
    if previous and previous.path[:-1] == field.path[:-1]:
        after_option = name == "args" and previous.value.startswith(b"-") and b"=" not in previous.value
        if after_option or (name == "value" and name_of(previous) == "name"):
            name = previous.value.decode(errors="replace")
    if rule.format == "ini":
        name = name.rpartition(":")[2]  # //registry.example.com/:_authToken
    if names.is_secret(name):
        return not values.is_not_the_secret(name, field.value)
    is_variable = rule.format == "shell" or field.path[-2:-1] in (("env",), ("headers",), ("environment",))
    return is_variable and bool(name) and name == field.path[-1] and _is_token(name, field.value)


def _is_token(name: str, value: bytes) -> bool:
    return re.fullmatch(rb"[\w+/=.-]{20,}", value) is not None and values.is_distinctive(name, value)


def _is_reference(rule: Rule, field: Field) -> bool:
    if field.quote == b"'" and rule.format in ("dotenv", "shell") and b"{" not in field.value:
        return False  # No dialect expands '$NAME'.
    is_command = rule.format == "shell" and re.fullmatch(rb"\$\(.*\)", field.value)
    return not values.looks_random(field.value) if is_command else values.is_reference(field.value)


def _spelled(field: Field) -> str:
    return literals.spelled(spell(field.path)) if any(field.path) else "value"


def _spans(rule: Rule, field: Field, previous: Field | None, data: bytes) -> list[Span]:
    whole = [(field.start, field.end)]
    if not (field.value if rule.declared else field.value.strip()) or is_placeholder(field.value):
        return []
    if is_selected(field, rule.fields, rule.format):
        return whole if rule.declared or not _is_reference(rule, field) else []
    if rule.pick == "listed" or _is_reference(rule, field):
        return []
    if rule.within and not field.commented and field.path not in selection(rule.within):
        return []
    raw = data[field.start : field.end]
    if rule.pick == "all":
        if settings.is_setting(name_of(field), field.value):
            return []
        parts = settings.secret_parts(name_of(field), raw)
        return whole if parts is None else [(field.start + start, field.start + end) for start, end in parts]
    if field.typed and name_of(field).lower() not in ("password", "pin"):
        return []
    if _is_named(rule, field, previous):
        return whole
    return [(field.start + start, field.start + end) for start, end in values.passwords_in(raw)]


def find(path: str, data: bytes, rules: Rules, mint: Mint) -> tuple[list[Secret], list[Span]]:
    """The secret fields in order, and the spans of those that the policy reveals."""
    chosen: list[tuple[int, int, Field, Rule]] = []
    shown: list[Span] = []
    revealed = selection(rules.revealed_fields(path))
    for rule in rules.of(path):
        previous = None
        for field in read(rules.label(path), rule, data):
            if not rule.declared and field.path in revealed:
                shown.append((field.start, field.end))
            else:
                chosen += [(*span, field, rule) for span in _spans(rule, field, previous, data)]
            previous = field
    secrets: list[Secret] = []
    seen: Counter[str] = Counter()
    for start, end, field, rule in sorted(chosen, key=lambda entry: (entry[0], -entry[1])):
        if secrets and end <= secrets[-1].end:
            continue
        start = max(start, secrets[-1].end) if secrets else start
        name = _spelled(field)
        value = field.value if (start, end) == (field.start, field.end) else data[start:end]
        placeholder = mint.stand_in(data[start:end], path, name, seen[name], same_length=False)
        example = not rule.declared and literals.is_example(value)
        secrets.append(Secret(start, end, "field", name, rule.why, placeholder, value, field, example))
        seen[name] += 1
    return secrets, shown
