"""Which environment variables are secret."""

from warden.redact import names, values
from warden.redact.model import Span

# The shell's own, whose names only look secret or whose values hold other variables' names.
NEVER = frozenset({"PWD", "OLDPWD", "PATH", "HOME", "LS_COLORS", "STARSHIP_SESSION_KEY"})


def secret_spans(name: str, value: bytes) -> tuple[list[Span], str]:
    """What to hide of a variable that nobody declared, and why."""
    if name in NEVER or value.lower() in values.FLAGS or values.is_loopback_url(value):
        return ([] if name in NEVER else values.passwords_in(value)), "password in its value"
    if names.is_secret(name) and not values.is_path(value):
        return [(0, len(value))], "its name"
    if value.startswith(b"eyJ") and value.count(b".") == 2 and not names.is_public(name):
        return [(0, len(value))], "a JSON Web Token"
    return values.passwords_in(value), "password in its value"
