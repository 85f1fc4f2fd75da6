"""What a value's look says: harmless, random, or holding a password."""

import re

from warden.redact import names
from warden.redact.model import Span
from warden.redact.placeholders import SHORTEST, is_placeholder

FLAGS = frozenset(b"true false yes no on off 0 1 null none nil".split())
VARIABLE = (
    rb"\$\{[A-Za-z_]\w*\}|\$\{(?:env|input):[\w-]+\}|\$?\{\{[\w. ]+\}\}|\{env:\w+\}"
    rb"|\$[A-Z_][A-Z0-9_]*|\$\([A-Z_]+\)|%[A-Z_]+%"
)
STAND_IN = rb"(?i)example|change.?(?:me|this|it)|your[-_ ]|placeholder|dummy|x{6}|^<.*>$|\*\*\*|\.\.\."

# A password may hold any sign, so it runs to the last @. Digits and a slash are a port instead.
URL_PASSWORD = rb"://[^\s/:\"']{0,200}:(?!\d+[/,])((?:(?!://)[^\s\"'<>]){1,2000})@"
URL_TOKEN = rb"://([\w.~%-]{16,2000})(?::|:x-oauth-basic)?@"
HEADER = rb"(?i)(?:\b(?:bearer|basic)|authorization: *token|api-key:|-token:) +([\w.~+/=-]{8,})"
PAIR = (
    rb"(?<![\w.-])([\w.-]{1,100})(?:=| = )(?=(?:\\?[\"'])?"
    rb"((?<=\")[^\"\n]{1,2000}(?<!\\)(?=\\?\")|(?<=')[^'\n]{1,2000}(?=')|\{[^}]{1,500}\}|[^&;\s\"'<>]{1,2000}))"
)


def looks_random(value: bytes) -> bool:
    """Whether a machine made it up. Words, even joined or numbered, seldom switch case or to digits."""
    if len(value) < 12 or len(set(value)) < 7:
        return False
    value = value[:512]
    switches = len(re.findall(rb"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])", value))
    if switches >= max(4, min(len(value) // 5, 8)) and re.search(rb"[0-9]|[A-Z]{2}[a-z][A-Z]", value):
        return True
    return any(
        len(run.translate(None, b"aeiouyAEIOUY")) > 0.7 * len(run) and len(set(run)) > 11
        for run in re.findall(rb"[A-Za-z]{20,}", value)
    )


def is_reference(value: bytes) -> bool:
    """Whether it only points at a value kept elsewhere."""
    return re.fullmatch(rb"(?:(?:Bearer )?(?:%s)[\s:/]*)+|op://[\w ./-]+" % VARIABLE, value) is not None


def is_path(value: bytes) -> bool:
    found = re.fullmatch(rb"(?:~|\.{1,2}|\$\{?\w+\}?)?(?:/[\w.@ -]+)+/?", value)
    return found is not None and not (looks_random(value) and b"." not in value)


def is_plausible(value: bytes) -> bool:
    """Whether it could be a real password, as opposed to a word, a number or an example."""
    if is_placeholder(value):
        return True  # The masked text must have the same fields as the real one.
    if len(value) < 8 or re.search(STAND_IN, value) or re.search(rb"\$\{|\{\{", value):
        return False
    mixed = re.search(rb"[A-Za-z]", value) and re.search(rb"[0-9]", value) and b" " not in value
    return bool(mixed) or looks_random(value)


def is_distinctive(name: str, value: bytes) -> bool:
    """Whether the same bytes anywhere else can only be a copy of this secret."""
    if not SHORTEST <= len(value) <= 16384 or names.is_public(name) or re.search(STAND_IN, value):
        return False
    if is_path(value) or len(set(value)) < 7:
        return False
    if not names.is_secret(name):
        # Forty hex digits are most likely a commit, and hiding its copies would break git.
        return b" " not in value and looks_random(value) and not re.fullmatch(rb"[0-9a-f]{40}", value)
    is_address = re.search(rb"://|\.[a-z]{2,6}\Z", value) is not None
    return is_plausible(value) and (looks_random(value) or not is_address)


def is_not_the_secret(name: str, value: bytes) -> bool:
    """Whether a value under a secret's name only switches it on or says where it is."""
    return value.lower() in FLAGS or (names.may_name_a_file(name) and is_path(value))


def passwords_in(text: bytes) -> list[Span]:
    """Secrets inside a longer value: a URL, a connection string, a header, a command line."""
    spans = []
    if b"://" in text and b"@" in text:
        spans += [found.span(1) for found in re.finditer(URL_PASSWORD, text) if found[1] != b"x-oauth-basic"]
        spans += [found.span(1) for found in re.finditer(URL_TOKEN, text) if is_plausible(found[1])]
    if b" " in text:
        spans += [
            found.span(1)
            for found in re.finditer(HEADER, text)
            if not found[1].islower() or not found[1].isalpha()
        ]
    for pair in re.finditer(PAIR, text) if b"=" in text else ():
        if (names.is_secret(pair[1].decode()) or pair[1] == b"sig") and pair[2].lower() not in FLAGS:
            spans.append(pair.span(2))
    kept: list[Span] = []
    for start, end in sorted(spans):
        if is_placeholder(text[start:end]) or is_reference(text[start:end]):
            continue
        if kept and start < kept[-1][1]:
            kept[-1] = (kept[-1][0], max(end, kept[-1][1]))
        else:
            kept.append((start, end))
    return kept
