"""What a variable's or field's name says about its value."""

import re
from enum import IntEnum
from functools import lru_cache


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SECRET_WORDS = _set(
    "credential credentials creds dsn mnemonic pass passcode pat pepper pin psk pw pwd salt secrets"
)
SECRET_ENDINGS = (  # These also count at the end of a longer word, as in PGPASSWORD.
    *("password", "passwords", "passwd", "passphrase", "secret", "token", "sshpass", "requirepass"),
    *("apikey", "accesskey", "accountkey", "authkey", "masterkey", "privatekey", "secretkey"),
)
# These name a subject as often as a secret: AUTH_PROVIDER, COOKIE_DOMAIN.
WEAK_WORDS = _set("auth authorization bearer cookie jwt otp webhook")
NOT_SECRET_KEYS = _set(
    "cache config env foreign hot partition primary pub public publishable routing site sort"
)
SWITCHES = _set("allow always disable enable has is max min no num require show skip use")

# Last words that describe a secret and do not hold one: TOKEN_TTL, PASSWORD_FILE.
DESCRIPTIONS = _set("""
    age algorithm bytes command count days dir directory disabled enabled encoding endpoint expiration
    expires expiry file filename folder format helper hours interval iterations length lifetime limit minutes
    mode ms name path policy prefix process provider regex required rounds scope scopes seconds size sock
    socket store timeout ttl type uri url var variable version
""")
# Last words of ordinary settings. After a secret's word they only say whose it is: PASSWORD_DB.
SETTINGS = DESCRIPTIONS | _set("""
    adapter arch audience backend browser bucket cache callback channel charset color concurrency connection
    currency database db debug delay dialect disk domain driver editor engine env environment flags home host
    hostname hosts issuer lang language level locale mailer method model module namespace options opts origin
    origins platform port profile protocol pythonpath queue region retries schema scheme secure shell source
    stage strategy suffix target theme threads timezone title tz workers zone
""")
# Wherever they stand in a name, these say that it is an ordinary setting's: MAIL_FROM, DOCKER_IMAGE_WEB.
SUBJECTS = _set("""
    address agent alg allowed audience author backend branch class client cluster collection command company
    config container cors country datacenter dbname default description distro driver email encryption
    endpoint engine extensions feature features flavor from group groups header host image index interface ip
    label lang locales log logging method methods mode model name names network org organization owner
    packages path plan port prefix profiles project realm role schedule sender server servers service site
    sitename stack storage subject superuser table tags team template topic type types ui user username users
    variant version volume
""")
# Last words of names whose values look random but are quoted all over a project.
IDENTIFIERS = _set(
    "arn branch checksum commit digest fingerprint hash id ref release rev revision sha tag uuid"
)
# Bundlers put these variables in the page that they send to browsers.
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
    return tuple(word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[-200:])) or ("",)


@lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    words = _words(name)
    if words[-2:] in (("secret", "id"), ("webhook", "url")):
        return True
    if words[-1] in DESCRIPTIONS or words[-1] in (
        "alg",
        "header",
        "id",
        "issuer",
        "scheme",
        "user",
        "username",
    ):
        return False
    return any(
        word in SECRET_WORDS
        or word.endswith(SECRET_ENDINGS)
        or (word in ("key", "keys") and before not in NOT_SECRET_KEYS)
        or (word in WEAK_WORDS and words[-1] not in SETTINGS)
        for before, word in zip(("", *words), words, strict=False)
    )


def is_switch(name: str) -> bool:
    return _words(name)[0] in SWITCHES


def is_setting(name: str) -> bool:
    words = _words(name)
    is_named = (
        words[-1] in SETTINGS | IDENTIFIERS
        or words[-1].endswith("ttl")
        or not SUBJECTS.isdisjoint(words)
        or is_switch(name)
    )
    return is_named and not is_secret(name)


def may_name_a_file(name: str) -> bool:
    """Whether a secret's name is also used for the path of a file that holds it."""
    return _words(name)[-1] in ("key", "keys", "credentials", "creds", "secrets", "auth", "cookie")


def is_public(name: str) -> bool:
    """Whether the value is meant to be seen elsewhere, so that a copy of it is no leak."""
    words = _words(name)
    if name.startswith(PUBLIC_PREFIXES):
        return not any(word.endswith(("secret", "password", "private")) for word in words)
    return (words[-1] in IDENTIFIERS or words[-1] == "version" or "public" in words) and not is_secret(name)


class Strength(IntEnum):
    """How little a value must look like a secret to be taken for one under a name, in any text."""

    NONE = 0
    WEAK = 1  # `key`, `auth`: only what a machine made up.
    TOKEN = 2  # `token`: also letters mixed with digits.
    KEY = 3  # `secret`, `api_key`: also words run together.
    PASSWORD = 4  # `password`: also one word.


PASSWORD_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "pwd", "secret", "apikey", "secretkey"),
    *("sshpass", "requirepass", "storepass", "keypass", "dbpass", "masterauth", "bindpw", "rootpw"),
    *("accesskey", "authkey", "masterkey", "authtoken", "mnemonic"),
)
# Before `key` or `token`, these say that it is neither a mapping's key nor a lexer's token.
OWNERS = _set("""
    access account admin api app application auth bearer bot client consumer crypto deploy encryption hmac
    jwt licence license master private refresh secret service shared signing subscription webhook
""")
# Before `key`, these name a key that signs or encrypts, but as often an entry: SESSION_KEY = "cart".
SIGNED = _set("aes cipher cookie csrf encrypt session sign signature")
# Last words that only say which secret it is, or how it is spelled: PASSWORD_PROD, SECRET_KEY_BASE.
QUALIFIERS = _set("""
    admin b base confirmation data db dev development hex live local new old plain plaintext prod production
    root secondary staging str string test v value
""")
# With one of these, a name is a message's, a switch's or a public value's: forgot_password, PublicKeyToken.
LABELS = SWITCHES | _set("""
    ask btn button change choose confirm edit empty enter err error existing expired forgot forgotten hide
    icon incorrect invalid label missing msg repeat reset retype toggle update weak wrong
""")
PUBLIC = _set("anon cache gpg idempotency page pgp pub public publickey publishable site sitekey")


@lru_cache(maxsize=4096)
def strength(name: str) -> Strength:
    words = _words(name)
    while len(words) > 1 and words[-1] in QUALIFIERS:
        words = words[:-1]
    before, last = ("", *words)[-2:]
    if last.endswith(PASSWORD_ENDINGS) or last in ("pass", "pw", "psk"):
        found = Strength.PASSWORD if last.endswith(("password", "pass", "pwd")) else Strength.KEY
    elif is_public(name) or not PUBLIC.isdisjoint(words[-3:]):
        return Strength.NONE
    elif last in ("key", "keys", "token", "tokens") and before in OWNERS:
        found = Strength.KEY
    elif (
        (last in ("key", "keys") and before in SIGNED)
        or last.endswith("token")
        or last in ("credential", "credentials", "secrets", "authorization")
    ):
        found = Strength.TOKEN
    elif (
        is_secret(name)
        or is_secret("_".join(words))
        or last in ("tokens", "oauth", "session", "sessionid", "sig")
    ):
        is_about_it = last in IDENTIFIERS | SETTINGS | {"address", "chars", "pattern", "re", "regex"}
        return Strength.NONE if is_about_it and before not in ("secret", "webhook") else Strength.WEAK
    else:
        return Strength.NONE
    return found if LABELS.isdisjoint(words[-3:]) else Strength.WEAK
