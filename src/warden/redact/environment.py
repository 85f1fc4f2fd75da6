"""Which environment variables are secret."""

import os
from collections.abc import Container, Mapping

from warden.redact import names, settings, values
from warden.redact.finder import Finder
from warden.redact.model import Secret, Span
from warden.redact.placeholders import holds_placeholder, splice

# Names that only look secret, and values that nothing works without.
NEVER = frozenset({"PWD", "OLDPWD", "PATH", "HOME", "LS_COLORS", "STARSHIP_SESSION_KEY"})


def _spans(name: str, value: bytes) -> tuple[list[Span], str]:
    """What to hide of a variable that nobody declared, and why."""
    is_setting = values.is_not_the_secret(name, value)
    if names.is_secret(name) and not (is_setting or settings.is_setting(name, value)):
        parts = settings.secret_parts(name, value)
        return [(0, len(value))] if parts is None else parts, "its name"
    if value.startswith(b"eyJ") and value.count(b".") == 2 and not names.is_public(name):
        return [(0, len(value))], "a JSON Web Token"
    return values.passwords_in(value), "a password in its value"


def _hide(finder: Finder, name: str, value: bytes, spans: list[Span], why: str) -> Secret:
    parts = [
        Secret(
            start,
            end,
            "field",
            name,
            why,
            finder.mint.stand_in(value[start:end], "$", name, nth, same_length=False),
            value[start:end],
        )
        for nth, (start, end) in enumerate(spans)
    ]
    for part in parts:
        inner = [part.value[start:end] for start, end in values.passwords_in(part.value)]
        for reading in (part.value, *inner):
            finder.learn(reading, f"${name}", part.placeholder)
    for key in finder.scan(value, by_context=False) if b"PRIVATE KEY" in value else ():
        if key.kind == "key":
            finder.learn_key(key, f"${name}")
    return Secret(0, len(value), "field", name, why, splice(value, parts), value)


def find(finder: Finder, env: Mapping[str, str], declared: Container[str]) -> dict[str, Secret]:
    """The secret variables. A placeholder here is the whole value as the program will see it."""
    real = {name: os.fsencode(value) for name, value in env.items() if name in declared or name not in NEVER}
    real = {name: value for name, value in real.items() if value and not holds_placeholder(value)}
    hidden = {}
    for name, value in real.items():
        spans, why = (
            ([(0, len(value))], "declared in the policy") if name in declared else _spans(name, value)
        )
        if spans:
            hidden[name] = _hide(finder, name, value, spans, why)
    shown = {name: hidden[name].placeholder if name in hidden else value for name, value in real.items()}
    if finder.scan(b"\0".join(shown.values()), by_context=False):
        for name, text in shown.items():
            if found := finder.scan(text, by_context=False):
                whole = name in hidden or found[0].kind == "key"
                spans = [(0, len(real[name]))] if whole else [(secret.start, secret.end) for secret in found]
                hidden[name] = _hide(finder, name, real[name], spans, found[0].why)
    return hidden
