"""What a variable's or field's name says about its value."""

import re
from functools import lru_cache


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SECRET_WORDS = _set("""
    auth authorization bearer cookie credential credentials creds dsn jwt mnemonic otp pass passcode pat
    pepper pin psk pw pwd salt secrets webhook
""")
SECRET_ENDINGS = (  # These also count at the end of a longer word, as in PGPASSWORD.
    *("password", "passwords", "passwd", "passphrase", "secret", "token", "sshpass"),
    *("apikey", "accesskey", "accountkey", "authkey", "masterkey", "privatekey", "secretkey"),
)
NOT_SECRET_KEYS = _set(
    "cache config env foreign hot partition primary pub public publishable routing site sort"
)
SWITCHES = _set("allow always disable enable has is max min no num require show skip use")

# Last words of names that describe a setting, even beside a secret word: TOKEN_TTL, PASSWORD_FILE.
SETTINGS = _set("""
    adapter age algorithm arch backend browser bucket cache channel charset color command concurrency
    connection count currency database db days debug delay dialect dir directory disabled disk domain driver
    editor enabled encoding endpoint engine env environment expiration expires expiry file filename flags
    folder format helper home host hostname hosts hours interval lang language length level lifetime limit
    locale mailer method minutes mode model module ms name namespace options opts origin origins path platform
    policy port prefix profile protocol provider pythonpath queue region required retries root rounds schema
    scheme scope scopes seconds secure shell size sock socket source stage store strategy suffix target theme
    threads timeout timezone title ttl type tz uri url var variable version workers zone
""")
# Last words of names whose values look random but are quoted all over a project.
IDENTIFIERS = _set(
    "arn branch checksum commit digest fingerprint hash id ref release rev revision sha tag uuid"
)
PUBLIC_PREFIXES = (
    "NEXT_PUBLIC_",
    "NUXT_PUBLIC_",
    "EXPO_PUBLIC_",
    "PUBLIC_",
    "VITE_",
    "REACT_APP_",
    "GATSBY_",
)


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[-200:]))


@lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    words = _words(name)
    if not words or (words[0] in SWITCHES and len(words) > 1):
        return False
    if words[-2:] in (("secret", "id"), ("webhook", "url")):
        return True
    if words[-1] in SETTINGS or words[-1] in ("id", "user", "username"):
        return False
    return any(
        word in SECRET_WORDS
        or word.endswith(SECRET_ENDINGS)
        or (word in ("key", "keys") and before not in NOT_SECRET_KEYS)
        for before, word in zip(("", *words), words, strict=False)
    )


def is_setting(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[-1] in SETTINGS or words[0] in SWITCHES) and not is_secret(name)


def is_public(name: str) -> bool:
    """Whether the value is meant to be seen elsewhere, so that a copy of it is no leak."""
    words = _words(name)
    if name.startswith(PUBLIC_PREFIXES):
        return not any(word.endswith(("secret", "password", "private")) for word in words)
    named = bool(words) and (words[-1] in IDENTIFIERS or words[-1] == "version" or "public" in words)
    return named and not is_secret(name)
