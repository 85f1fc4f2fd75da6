"""What is plainly a setting, in a file whose other values are all hidden; and the secret parts of a URL."""

import re

from warden.redact import literals, names, values
from warden.redact.model import Span
from warden.redact.names import Strength
from warden.redact.placeholders import holds_placeholder

NOTHING = frozenset(b"null none nil (null) undefined".split())
WORDS = values.FLAGS | frozenset(
    b"""
    * all always auto ci console debug default dev development disable disabled en enabled error file http
    https info json lax local localhost memory never prod production require smtp ssl stage staging starttls
    stderr stdout strict test testing text tls trace utc utf-8 utf8 verbose warn warning
    """.split()
)
MEASURE = (
    rb"(?i)-?\d{1,12}(?:\.\d{1,6})? ?(?:%|[mun]?s|[mhdwy]|[kmgt]i?b?|(?:sec|min|hour|day|week|month)[a-z]*)"
)
HOST = (
    rb"(?:(?:[a-z0-9*-]*\.)+[a-z]{2,12}|localhost|\d{1,3}(?:\.\d{1,3}){3}(?:/\d\d?)?"
    rb"|\[?[0-9a-f]*::[0-9a-f:]*\]?)"
)
EMAIL = rb"[\w.+-]+@(?:localhost|[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,12})"
# Values that say by their own form that they are no password.
FORMS = (
    rb"-?\d{1,5}|\d{1,4}0{3,9}|v?\d{1,4}(?:\.\d{1,6}){1,3}(?:-[a-z]+[\d.]*)?|(?:\d+[hms])+|\d+/[a-z]+",
    rb"%s(?::\d{1,5})?|[a-z0-9_-]*:\d{2,5}" % HOST,
    rb"(?:mailto:)?%s|[\w .${}-]*<%s>" % (EMAIL, EMAIL),
    rb"[\d*/,-]+(?: [\dA-Z*/,?-]+){4,5}|@(?:hourly|daily|weekly)",  # A schedule.
    rb"[a-z]{2}[_-][A-Z]{2}(?:\.[\w-]+)?|[A-Z][a-z]+/[A-Z][A-Za-z_]+|#[0-9a-fA-F]{6}|\d{4}-\d\d-\d\d",
    rb"[A-Z][A-Za-z]+(?:\\{1,2}[A-Z][A-Za-z]+)+|[a-z_]+(?:\.[A-Za-z_]+){2,}",  # A class or a module.
    rb"[a-z][a-z./-]+:(?:latest|v?\d+(?:\.\d+)*-[a-z][\w.-]*|v?\d+(?:\.\d+)+)",  # An image.
    rb"\.{1,2}/?|[a-z_.-]+(?:/[a-z_.-]+)*/(?:[\w-]+\.[a-z]{2,6})?|arn:aws[\w:/.*-]+",
)
URL = rb"(?i)[a-z][a-z0-9+.:_-]*://\S*|(?:sqlite3?|file):[\w./:?=&-]+"
COMMAND = rb"\$\([a-z]+ [\w ./$|-]+\)"


def _is_plain(value: bytes) -> bool:
    """Whether it holds no password, and nothing that a machine made up."""
    runs = re.findall(rb"[\w+=-]{12,}", value)
    return not values.passwords_in(value) and not any(map(literals.is_generated, runs))


def _has_form(value: bytes) -> bool:
    if value.lower() in WORDS or re.fullmatch(MEASURE, value) or values.is_path(value):
        return True
    return any(re.fullmatch(form, value) for form in FORMS) or secret_parts_of_url(value) == []


def _is_list(value: bytes) -> bool:
    """Whether it is a list of settings, or of names with one each: `["a.com"]`, `info,sqlx=warn`."""
    items = re.findall(rb"""[^\s,;\[\]{}"'\\]+""", re.sub(rb""""[\w-]+" ?:""", b"", value))
    if value in (b"[]", b"{}") or not items:
        return value in (b"[]", b"{}")
    return items != [value] and all(_has_form(re.sub(rb"^[\w:.-]+=", b"", item)) for item in items)


def is_setting(name: str, value: bytes) -> bool:
    if (default := re.fullmatch(rb"\$\{\w+:?-([^{}]*)\}", value)) is not None:
        return not default[1] or is_setting(name, default[1])
    if names.is_secret(name):
        return _describes_secret(name, value)
    if len(value) > 2000:
        return False
    if names.is_public(name) or re.match(literals.PUBLISHABLE, value):
        return b"PRIVATE KEY" not in value and not values.passwords_in(value)
    if not _is_plain(value):
        return False
    if re.fullmatch(COMMAND, value) or _has_form(value) or _is_list(value):
        return True
    if re.search(rb"://|:[^@]*@", value) or re.search("(?i)ur[il]$", name) or not names.is_setting(name):
        return False
    return not (value.isalnum() and values.is_plausible(value) and re.search(rb"\d{3}|[A-Z]", value))


def _describes_secret(name: str, value: bytes) -> bool:
    """Whether a value under a secret's name is about the secret: JWT_EXPIRES_IN=7d, MAIL_PASSWORD=null."""
    if value.lower() in NOTHING or (names.may_name_a_file(name) and values.is_path(value)):
        return True
    if names.is_switch(name) and (value.lower() in values.FLAGS or re.fullmatch(rb"\d{1,3}", value)):
        return True
    if names.strength(name) > Strength.WEAK or re.search("(?i)(?:pin|otp|code|salt|pepper|key)$", name):
        return re.match(rb"pk_(?:live|test)_", value) is not None
    return _is_plain(value) and not re.fullmatch(rb"\d{4,}", value) and (_has_form(value) or _is_list(value))


def secret_parts_of_url(value: bytes) -> list[Span] | None:
    """The credentials and the random parts of the path. None if it is no URL, or its parts are in doubt."""
    if len(value) > 4000 or not re.fullmatch(URL, value):
        return None
    spans = values.passwords_in(value)
    rest = bytearray(value)
    for start, end in spans:
        rest[start:end] = b" " * (end - start)
    if b"://" not in rest:
        return spans if _is_plain(value) else None
    authority = re.compile(rb"://(?:([^/@:]*)(:[^@]*)?@)?[^/?#;]*").search(rest)
    assert authority
    password = (authority[2] or b"")[1:].strip()
    if password and not (literals.is_filled_in(password) or password == b"x-oauth-basic"):
        return None
    if authority[1] and not authority[2] and values.is_plausible(authority[1]):
        spans.append(authority.span(1))
    for run in re.compile(rb"[\w+~%-]{12,}=*").finditer(rest, authority.end()):
        if literals.is_generated(bytes(run[0])):
            spans.append(run.span())
    return sorted(span for span in spans if not holds_placeholder(value[slice(*span)]))


def secret_parts(name: str, value: bytes) -> list[Span] | None:
    """What to hide of a URL or a connection string. None if all of the value must be hidden."""
    if names.strength(name) > Strength.WEAK:
        return None
    if re.fullmatch(rb"(?:[A-Za-z][\w ]{0,40}=[^;]*;){2,}(?:[A-Za-z][\w ]{0,40}=[^;]*)?", value[:4000]):
        entries = [entry for entry in re.finditer(rb"([^=;]+)=([^;]+)", value) if not _is_plain(entry[0])]
        is_simple = not re.search(rb"""["'{]""", value)
        return [entry.span(2) for entry in entries if not holds_placeholder(entry[2])] if is_simple else None
    spans = secret_parts_of_url(value)
    is_bare_webhook = spans == [] and "webhook" in name.lower() and not holds_placeholder(value)
    if is_bare_webhook and (last := re.search(rb"://[^/]+/(?:.*/)?([\w-]*\d[\w-]*)/?$", value)):
        return [last.span(1)] if len(last[1]) >= 6 else []
    return spans
