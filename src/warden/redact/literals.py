"""Whether a literal that stands where a secret would is one, or is a setting, a label or a piece of code.

A value is judged alone, and never compared with other text of its file. The program can write that text, so
it could put a guess there and see whether the value is still hidden.
"""

import re
from base64 import b64decode
from functools import lru_cache

from warden.redact import escapes, values
from warden.redact.names import Strength
from warden.redact.placeholders import holds_placeholder, is_placeholder

SHORTEST = 6
# Each letter, then those that often follow it in a word.
FOLLOWERS = b"""
    abcdfgiklmnprstuvwxy baeilorsuy cacehiklortuy dadegilorsuy eabcdefglmnpqrstvwxy faefilortuy gaeghilnorsu
    haeiortu iabcdefgklmnoprstvxz jaeosu kaeis ladefilostuy mabeimopsu nacdefgiknostuvy oabcdfgiklmnoprstuvwx
    paehiloprstuy qu racdegikmnorstuvy sacehiklmopstuwy tacehilmoprstuwy uabcdefgilmnprst vaeio waehinors
    xept yelnops zaeo
"""
PAIRS = frozenset(bytes((row[0], follower)) for row in FOLLOWERS.split() for follower in row[1:])
NUMBERED_WORDS = rb"[A-Za-z][\w!@#&*]{1,20}(?:[ ][\w!@#&*]{1,20}){0,3}[ ][A-Za-z]{0,20}[0-9]{2,8}"
SENTENCE = (
    rb"(?i)\b(?:the|an?|is|to|of|for|not|or|and|be|in|de|la|your|must|should|please|enter)\b|pass|secret|key"
)
ALGORITHM = (
    rb"(?:SHA|[sS]ha|AES|aes|RSA|PBKDF|PKCS|KEM|DSA|[bB]ase|[uU]?[iI]nt)[_-]?\d\d|PBKDF2|Hmac|25519|secp\d"
)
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
    rb"|ssh-(?:rsa|ed25519)|age1|MFkwEw|MIIBIjAN|MIGfMA0|MCowBQ|sha\d{1,3}-|-----BEGIN"
)
# A UUID, or the id of a PGP key.
IDENTIFIER = rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9A-F]{16}(?:[0-9A-F]{24})?"
# Parts of the words with which code names, describes or asks for a secret.
VOCABULARY = (
    rb"(?i)pass|pwd|secret|token|key|auth|cred|bearer|login|user|string|text|required|optional|hidden"
    rb"|value|field|input|valid|error|missing|unknown|undefined|none|null|empty|false|true|abled|default"
    rb"|redact|masked|filter|sensitive|crypt|hash|config|option|param|header|cookie|session|boolean|number"
    rb"|object|bytes|buffer|integer|varchar|prompt|include|inherit|origin|environ|generate|random|unset"
    rb"|ignore|delete|remove|create|update|change|confirm|current|request|response|result|require|private"
    rb"|public|protect|secure|signature|method|function|callback|always|never|provide|identi|custom|manual"
    rb"|anonymous|wachtwoord|contrase|kennwort|salasana|adgangskode|lozinka|parol|senha|heslo|geslo"
)
DEFAULTS = frozenset(
    b"""
    abc123 admin admin123 administrator grafana guest hunter2 keycloak letmein mariadb minio123 minioadmin
    mongodb mysql oracle postgres postgresql qwerty rabbitmq redis root rootroot toor vagrant wordpress
    """.split()
)
EXAMPLE = (
    rb"(?i)example|sample|change.?(?:me|this|it|in)|replace|your|placeholder|dummy|fake|insecure|foobar"
    rb"|not.?(?:a|so|for|real|very).?(?:real|secret|prod)"
    rb"|x{5}|0{8}|12345|abcde|deadbeef|s3cr3t|p[a@4]ssw0rd|p@ss"
    rb"|^(?:my|super|top|very|some|the|dev|test|demo|local|mock)[\w-]*(?:secret|pass|key|token)"
    rb"|open sesame|^(?:dev|test|demo|mock|todo)(?:ing)?(?:[\W_]|\d*$)"
    rb"|^(?:[a-z]+[_-]?)?(?:pass(?:word)?|secret)[\W_]?\d{0,3}!?$"
)
ENCRYPTED = (
    rb"ENC[\[(]|\$ANSIBLE_VAULT|encrypted:|\{(?:cipher|bcrypt|S?SHA\d*)\}|vault:v\d|Ag[A-Za-z0-9+/]{300}"
    rb"|\$(?:2[abxy]?|[156y]|apr1|argon2\w*|scrypt|pbkdf2[\w-]*)\$|(?:pbkdf2|argon2|bcrypt|scrypt|md5|sha1)\w*\$"
)


def _is_generated_run(run: bytes) -> bool:
    if len(run) < 40 and re.search(ALGORITHM, run):
        return False
    words = [word for word in re.findall(rb"[A-Z][a-z]{3,}", run) if _spoken(word) == len(word) - 1]
    if len(words) > 1 and sum(map(len, words)) > 0.3 * len(run):
        return False
    share = _spoken(run) / len(run)
    if run.isalpha() and (run.islower() or run.isupper()):
        return len(run) >= 16 and share < 0.55
    return share < 0.5 and len(re.findall(rb"[a-z](?=[^a-z])|[A-Z](?=[^A-Za-z])|\d(?=\D)|[^\w]", run)) >= 3


def _spoken(text: bytes) -> int:
    """How many of its neighbouring letters follow each other as they do in words."""
    pairs = re.findall(rb"(?=([A-Z][A-Z]))" if text.isupper() else rb"(?=([A-Za-z][a-z]))", text)
    return sum(pair.lower() in PAIRS for pair in pairs)


def is_generated(value: bytes) -> bool:
    """Whether a machine made it up. Unlike with `values.looks_random`, no numbered identifier passes."""
    value = value[:256]
    if len(value) < 12 or len(set(value)) < 7 or not re.search(rb"[A-Za-z]", value):
        return False
    if value.islower() and re.match(rb"(?:[a-z]{3,12}_){3}", value):
        return False
    if len(re.findall(rb"[!@#%^&*]", value)) >= 2 and len(value) >= 16 and _is_generated_run(value):
        return True
    runs = re.findall(rb"[A-Za-z0-9]{8,}", value)
    if runs and _is_generated_run(re.sub(rb"[^A-Za-z0-9]", b"", value)):
        return any(_spoken(run) < 0.6 * len(run) and not run.isdigit() for run in runs)
    return any(len(run) >= 16 and _is_generated_run(run) for run in runs)


def is_scrambled(value: bytes) -> bool:
    """Whether it is generated, or is random letters that happen to spell something."""
    is_random = len(value) >= 16 and value.isalnum() and values.looks_random(value)
    return is_generated(value) or (
        is_random and not re.search(VOCABULARY, value) and not re.search(ALGORITHM, value)
    )


def is_jumbled(value: bytes) -> bool:
    """Whether it is a short random password, whose capitals and digits stand where no name has them."""
    if not (8 <= len(value) < 16 and value.isalnum()) or value.islower() or value.isupper():
        return False
    is_name = re.fullmatch(rb"[a-z]*(?:[A-Z][a-z]+)*[A-Z]*\d*|[A-Z]+(?:[A-Z][a-z]{3,})+\d*", value)
    if is_name or re.search(VOCABULARY, value) or re.search(ALGORITHM, value):
        return False
    return _spoken(value) < 0.5 * len(value)


def _decoded(value: bytes) -> bytes:
    """The text that `value` is the base64 of, less a user's name, or nothing."""
    if len(value) % 4 or not re.fullmatch(rb"[A-Za-z0-9+/]{4,200}={0,2}", value):
        return b""
    text = b64decode(value).rstrip(b"\n")
    return text.rpartition(b":")[2] if re.fullmatch(rb"[ -~]{4,}", text) else b""


def is_example(value: bytes) -> bool:
    """Whether it looks like a well-known default, an example or an encrypted value."""
    value, is_text = escapes.read(value)
    if not is_text:
        return False
    value = _decoded(value) or value[:1024]
    if value.lower() in DEFAULTS or len(value) < 8 or len(set(value)) < 5 or re.match(ENCRYPTED, value):
        return True
    if is_generated(value):
        return re.search(rb"(?i)example|x{6}|0{12}|1234567|abcdefg|deadbeef", value) is not None
    if re.search(EXAMPLE, value) or is_filled_in(value):
        return True
    return (value.isalpha() and len(value) < 10) or _is_term(value)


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
    if (
        not re.search(rb"[A-Za-z]", value)
        or re.search(ALGORITHM, value)
        or re.match(rb"\d+/|[a-z]+@$", value)
    ):
        return False
    if re.fullmatch(rb"[\w./:-]+", value) and re.search(rb"[_./:-]", value):
        return re.search(rb"\d\d|[a-z]\d[a-z]", value) is not None and not re.search(VOCABULARY, value)
    return re.search(rb"[0-9]|[A-Za-z][!@#$%^&*]", value) is not None


def _is_worded(value: bytes, shortest: int) -> bool:
    """Whether it is a password made of words. One word with a capital is a label: "Passwort"."""
    if value.lower() in DEFAULTS or re.match(rb"(?i)change.?(?:me|this|it)|(?:my|super|top).?secret", value):
        return True
    is_words = re.fullmatch(rb"[a-z]+|[a-z]{4,}(?:-[a-z]{4,}){2,}|(?:[A-Z][a-z]{2,}){3,}|\d{6,}", value)
    return is_words is not None and len(value) >= shortest and not _is_term(value)


def is_phrase(value: bytes) -> bool:
    """Whether it is a passphrase and no sentence: four unrelated words, or a few and a number."""
    if re.search(SENTENCE, value):
        return False
    if re.fullmatch(rb"[a-z]{3,}(?: [a-z]{3,}){3,}", value):
        return True
    is_words = re.fullmatch(NUMBERED_WORDS + rb"[!@#$%&*?]{0,3}|[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,}){3,}", value)
    return is_words is not None and not re.search(
        VOCABULARY + rb"|\b(?:min|max|least|length|type|rfc)", value
    )


@lru_cache(maxsize=512)
def is_secret(value: bytes, strength: Strength) -> bool:
    """Whether this literal is a secret, under a name of this strength."""
    if not strength or len(value) < SHORTEST or re.search(rb"[\x00-\x1f]", value):
        return False
    value, is_text = escapes.read(value)
    if not is_text:
        return escapes.is_random(value, 8 if strength >= Strength.KEY else 16) and not holds_placeholder(
            value
        )
    if len(value) < SHORTEST:
        return False
    if b" " in value:
        return strength >= Strength.KEY and is_phrase(value)
    if re.match(ENCRYPTED, value):
        return strength > Strength.WEAK and len(value) > 20 and not holds_placeholder(value)
    value = value[:1024]
    if strength is Strength.WEAK and (
        len(value) < 16 or not re.fullmatch(rb"[!-\[\]-~]+", value) or re.fullmatch(IDENTIFIER, value)
    ):
        return False
    if is_filled_in(value) or re.fullmatch(ADDRESS, value) or re.match(PUBLISHABLE, value):
        return False
    if values.is_path(value) or re.search(rb"(?i)abcdefghijklmnop", value):
        return False
    if re.search(PATTERN, value) and re.search(rb"[\[\\]|\(\?", value):
        return False
    if is_generated(value):
        return True
    if strength > Strength.WEAK and (is_scrambled(value) or (value.endswith(b"=") and _decoded(value))):
        return True
    if strength is Strength.WEAK or re.search(rb"[<>\[\]{}|\\]|\(.*\)|^[-.:/]|[:=,]$", value):
        return False
    if strength is Strength.TOKEN:
        return len(value) >= 8 and _is_mixed(value) and re.search(rb"\d\d|\d[a-zA-Z]+\d", value) is not None
    if is_jumbled(value):
        return True
    return _is_mixed(value) or _is_worded(value, SHORTEST if strength is Strength.PASSWORD else 10)


def spelled(name: str) -> str:
    """A name for people. A key can be a token itself, and a name is shown everywhere."""

    def cut(word: re.Match[str]) -> str:
        return "..." if values.looks_random(word[0].encode()) else word[0]

    return re.sub("[A-Za-z0-9]{20,}", cut, name)
