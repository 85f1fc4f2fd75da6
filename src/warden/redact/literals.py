"""Whether a literal that stands where a secret would is one, or is a setting, a label or a piece of code.

A value is judged alone, and never compared with other text of its file. The program can write that text, so
it could put a guess there and see whether the value is still hidden.
"""

import re

from warden.redact import values
from warden.redact.names import Strength
from warden.redact.placeholders import holds_placeholder, is_placeholder

SHORTEST = 6
WORD = rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
# Holes that a program fills in, and the marks of a regular expression.
TEMPLATE = (
    rb"[$#%]?\{\{.*|[$#%]\{.*|\$\(.*|\{[\w.:!\[\]]*\}|%\(\w+\)[sdr]|%[sdvqr]|<%.*|\\\(.*|^\$[A-Za-z_][\w:.]*$"
    rb"|\$[A-Z_]{3,}|%\w+%|^@[\w.]+@$|^__\w+__$|^<.*>$|^\[.*\]$|^\(\(.*|^`.*"
)
PATTERN = rb"\\[dswbSW][*+{]|\[\^|[aA]-[zZ]|0-9|\(\?[:P=!<i]|\.[*+]\??[)$]"
ADDRESS = (
    rb"(?i)[a-z][a-z0-9+.-]*://.*|(?:arn|urn|env|file|vault|secretsmanager|ssm|ref\+\w+|classpath|sha\d+):.*"
    rb"|[\w.+-]+@[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,}|(?:[a-z]:\\|\.{1,2}[/\\]|~/|projects/|@\w+/).*"
    rb"|[\w./\\-]+\.(?:pem|key|crt|json|ya?ml|txt|p12|pfx|jks|env|html?|[jt]sx?|py|php|png|svg|com|org|net|io)"
    rb"|#[0-9a-f]{3,8}|[v^~<>=]*\d+\.\d+[\w.+*-]*|\d{4}-\d\d-\d\dt.*|//.*|[\d.:/-]*[.:/-]\d+|0x[0-9a-f]{1,16}|\d+[a-z]{1,3}"
)
PUBLISHABLE = (
    rb"pk_(?:live|test)_|pk\.eyJ|sb_publishable_|phc_"
    rb"|ssh-(?:rsa|ed25519)|age1|MFkwEw|MIIBIjAN|MIGfMA0|MCowBQ|sha\d{1,3}-|-----"
)
# Parts of the words with which code names, describes or asks for a secret.
VOCABULARY = (
    rb"(?i)pass|pwd|secret|token|key|auth|credential|bearer|login|user|string|text|required|optional|hidden"
    rb"|value|field|input|valid|error|missing|unknown|undefined|none|null|empty|false|true|abled|default"
    rb"|redact|masked|filter|sensitive|crypt|hash|config|option|param|header|cookie|session|boolean|number"
    rb"|object|bytes|buffer|integer|varchar|prompt|include|inherit|origin|environ|generate|random|unset"
    rb"|ignore|delete|remove|create|update|change|confirm|current|request|response|result|require|private"
    rb"|public|protect|secure|signature|method|function|callback|always|never|provide|identi|custom|manual"
    rb"|wachtwoord|contrase|kennwort|salasana|adgangskode|lozinka|parol|senha|heslo|geslo"
)
DEFAULTS = frozenset(
    b"""
    abc123 admin admin123 administrator grafana guest hunter2 keycloak letmein mariadb minio123 minioadmin
    mongodb mysql oracle postgres postgresql qwerty rabbitmq redis root rootroot toor vagrant wordpress
    """.split()
)
EXAMPLE = (
    rb"(?i)example|sample|change.?(?:me|this|it|in)|replace|your|placeholder|dummy|fake|insecure|foobar"
    rb"|not.?(?:a|so|for|real|very).?(?:real|secret|prod)|x{5}|0{8}|12345|abcde|deadbeef|s3cr3t|p[a@4]ssw0rd|p@ss"
    rb"|^(?:my|super|top|very|some|the|dev|test|demo|local|mock)[\w-]*(?:secret|pass|key|token)"
    rb"|^(?:dev|test|demo|mock|todo)(?:ing)?(?:[\W_]|\d*$)|^(?:[a-z]+[_-]?)?(?:pass(?:word)?|secret)[\W_]?\d{0,3}!?$"
)
ENCRYPTED = (
    rb"ENC[\[(]|\$ANSIBLE_VAULT|encrypted:|\{(?:cipher|bcrypt|S?SHA\d*)\}|vault:v\d|Ag[A-Za-z0-9+/]{300}"
    rb"|\$(?:2[abxy]?|[156y]|apr1|argon2\w*|scrypt|pbkdf2[\w-]*)\$|(?:pbkdf2|argon2|bcrypt|scrypt|md5|sha1)\w*\$"
)


def _in_words(value: bytes) -> float:
    """The share of its letters and digits that are in words which can be spoken."""
    words = (word.lower() for word in re.findall(WORD, value) if len(word) > 2)
    spoken = (
        word for word in words if re.search(rb"[aeiouy]", word) and not re.search(rb"[^aeiouy]{6}", word)
    )
    return sum(map(len, spoken)) / max(len(re.sub(rb"[^A-Za-z0-9]", b"", value)), 1)


def is_generated(value: bytes) -> bool:
    """Whether a machine made it up. Unlike `values.looks_random`, no numbered identifier passes."""
    value = value[:256]
    if (
        len(value) < 12
        or len(set(value)) < 7
        or not re.search(rb"[A-Za-z0-9]{8}|^(?:\S*?[!@#%^&*]){3}", value)
    ):
        return False
    share = _in_words(value)
    return (
        share < 0.75 and values.looks_random(value) if share > 0.2 else bool(re.search(rb"[A-Za-z]", value))
    )


def is_example(value: bytes) -> bool:
    """Whether it looks like a well-known default, an example or an encrypted value."""
    value = value[:1024]
    if value.lower() in DEFAULTS or len(value) < 8 or len(set(value)) < 5 or re.match(ENCRYPTED, value):
        return True
    if value.startswith(b"django-insecure-"):
        return not is_generated(value[16:])
    if is_generated(value):
        return re.search(rb"(?i)example|x{6}|0{12}|1234567|abcdefg|deadbeef", value) is not None
    return re.search(EXAMPLE, value) is not None or (value.isalpha() and len(value) < 10) or _is_term(value)


def _is_term(value: bytes) -> bool:
    return re.search(rb"[0-9]", value) is None and re.search(VOCABULARY, value) is not None


def is_filled_in(value: bytes) -> bool:
    """Whether it is no value yet, or no longer: a reference, a template, a pattern or a stand-in."""
    if is_placeholder(value) or holds_placeholder(value) or values.is_reference(value):
        return True
    if re.search(rb"\*\*\*|\.\.\.|\xe2\x80[\xa2\xa6]|^(.)\1*$|[$#]\{|\{\{", value):
        return True
    rest = re.sub(TEMPLATE, b" ", value)
    return rest != value and (len(value) < 20 or not any(map(is_generated, rest.split())))


def _is_mixed(value: bytes) -> bool:
    """Whether it is spelled as people spell passwords, and not as they spell names."""
    if not re.search(rb"[A-Za-z]", value):
        return False
    if re.fullmatch(rb"[\w./:-]+", value) and re.search(rb"[_./:-]", value):
        return re.search(rb"\d\d|[a-z]\d[a-z]", value) is not None and not re.search(VOCABULARY, value)
    return re.search(rb"[0-9]|[A-Za-z][!@#$%^&*]", value) is not None


def _is_worded(value: bytes) -> bool:
    """Whether it is a password made of words. One word with a capital is a label: "Passwort"."""
    if value.lower() in DEFAULTS or re.match(rb"(?i)change.?(?:me|this|it)|(?:my|super|top).?secret", value):
        return True
    is_words = re.fullmatch(rb"[a-z]+|[a-z]+(?:-[a-z]+){2,}|(?:[A-Z][a-z]{2,}){3,}|\d{6,}", value)
    return is_words is not None and not _is_term(value)


def is_phrase(value: bytes) -> bool:
    """Whether it is a row of unrelated words, as a passphrase is and a sentence is not."""
    is_prose = re.search(rb"\b(?:the|an?|is|to|of|for|not|or|and|be|in|de|la)\b|pass|secret|key", value)
    return re.fullmatch(rb"[a-z]{3,}(?: [a-z]{3,}){3,}", value) is not None and not is_prose


def is_secret(value: bytes, strength: Strength) -> bool:
    """Whether this literal is a secret, under a name of this strength."""
    if not strength or len(value) < SHORTEST or re.search(rb"[\x00-\x1f]", value):
        return False
    if b" " in value:
        return strength is Strength.PASSWORD and is_phrase(value)
    if re.match(ENCRYPTED, value):
        return strength > Strength.WEAK and len(value) > 20 and not holds_placeholder(value)
    value = value[:1024]
    if strength is Strength.WEAK and (len(value) < 16 or not re.fullmatch(rb"[!-\[\]-~]+", value)):
        return False
    if is_filled_in(value) or re.fullmatch(ADDRESS, value) or re.match(PUBLISHABLE, value):
        return False
    if values.is_path(value) or re.search(rb"(?i)abcdefghijklmnop|\\[xu][0-9a-f]{2}", value):
        return False
    if re.search(PATTERN, value) and re.search(rb"[\[\\]|\(\?", value):
        return False
    if is_generated(value):
        return True
    if strength is Strength.WEAK or re.search(rb"[<>\[\]{}|\\]|\(.*\)|^[-.:/]|[:=,]$", value):
        return False
    if strength is Strength.TOKEN:
        return len(value) >= 8 and _is_mixed(value) and re.search(rb"\d\d|\d[a-zA-Z]+\d", value) is not None
    return _is_mixed(value) or _is_worded(value)


def spelled(name: str) -> str:
    """A name for people. A key can be a token itself, and a name is shown everywhere."""

    def cut(word: re.Match[str]) -> str:
        return "..." if values.looks_random(word[0].encode()) else word[0]

    return re.sub("[A-Za-z0-9]{20,}", cut, name)
