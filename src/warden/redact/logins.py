"""Secrets that have no name, but a place: in a URL, a header, a command line or a call that logs in."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from warden.redact import literals
from warden.redact.finding import Finding
from warden.redact.names import Strength


class Place(Struct, frozen=True):
    """Where a secret stands. Each group of `pattern` that matches may be one."""

    name: str
    hint: bytes  # A short part of each match, for both `re` and RE2.
    pattern: bytes
    strength: Strength = Strength.PASSWORD
    before: int = 0  # How far before the hint a match can start.


_WORD = rb"""(?:\\?"([^\s"\\]{1,200})\\?"|'([^\s']{1,200})'|([^\s"'`\\;|&<>(),]{1,200}))"""
_STRING = rb"""\\?["']([^\s"'\\]{1,200})\\?["']"""
_ARGUMENT = rb"""(?:\\?["'][^"'\n]{0,200}["']|[\w$.]{1,60}),\s{0,40}"""
_OPTIONS = rb"(?: (?:[^\n|;&]|\\\r?\n){0,200}?)? "
_USER = rb"""://[^\s/:"'<>]{0,200}"""
# A password may hold any sign, so it runs to the last @. Digits and a comma are a port in a list of hosts.
_TO_HOST = rb"""(?!\d+,)([^\s"'<>/]{1,200}|(?!\d+/)[^\s"'<>/:@]{1,60}/[^\s"'<>:@,]{1,60})@[\w\[$%{/]"""
_LOGIN = rb"(?:[aA]uth(?:enticate|entication)?|[lL]ogin|Credentials?|WiFi\.begin)\("
_NAMED_LOGIN = rb"""(?i:auth|login|cred(?:ential)?s?)["']?\]? ?[:=] ?"""
_PAIR = rb"\s{0,40}%s%s,?\s{0,40}" % (_ARGUMENT, _STRING)
_ACL_USER = rb"(?i:user) [\w.@:-]{1,60} (?:reset\w{0,8} )?o(?:n|ff) "
_ACL_RULES = rb"""(?:[^\s>]{1,80} ){0,20}>([^\s"']{1,200})"""
_CONNECT = rb"(?:getConnection|PDO(?:->__construct)?|mysqli|mysqli?_connect)\("
_SIGN = rb"jwt\.(?:sign|verify|encode|decode)\("
_PIPED = rb"password-stdin|chpasswd|sudo -S"
_JOINED_P = rb"(?:mysql|mariadb)[\w-]{0,12}|\b(?:7z[az]?|(?:un)?rar)"
_SPACED_P = (
    rb"sshpass|login|mongo\w{0,8}|mosquitto_\w{3}|sqlcmd|cqlsh|cypher-shell|(?:unlock|create)-keychain"
)
_OPENSSL = rb"""-pass(?:in|out|word)? ["']?pass:"""
_STORE = rb"(?:gh secret|user-secrets) set "
_DIGITS = rb"[MNO][DTjz][AEIMQUYcgk][w-z0-5]"  # Three of them, in base64.
_PGPASS = rb"""(?m):%s:[\w*-]+:[\w.*-]+:([^\s:"']{6,200})\r?$"""
_WEAK = Strength.WEAK

PLACES = (
    Place("URL password", _USER + rb""":[^\s"'<>]{1,200}@""", rb"%s:%s" % (_USER, _TO_HOST)),
    Place(
        "URL token", _USER + rb":?(?:x-oauth-basic)?@", rb"://([\w.~%-]{16,})(?::|:x-oauth-basic)?@", _WEAK
    ),
    Place("URL password", rb"@(?:tcp|unix)\(", rb""":([^\s"':]{6,})@(?:tcp|unix)\(""", before=200),
    Place("URL password", rb"jdbc:oracle:|sqlplus ", rb"(?:jdbc:oracle:\w+:|sqlplus )\w+/([^\s@]{1,200})@"),
    Place("webhook", rb"hook(?:s?/|s\.[a-z]{1,20}\.com/)", rb"hook[\w./@-]{0,200}/([\w-]{20,})", _WEAK),
    Place("Telegram token", rb"\d:AA", rb"\d{8}:(AA[\w-]{33})", _WEAK, before=7),
    Place(
        "Discord token",
        _DIGITS * 2 + rb"[\w-]{16,20}\.",
        rb"(?<!\w)[\w-]{24,28}\.[\w-]{6}\.([\w-]{27,40})",
        _WEAK,
    ),
    Place("bearer token", rb"(?:Bearer|Basic) [\w.~+/=-]{16}", rb"\w+ ([\w.~+/=-]{16,})", _WEAK),
    Place("signing key", _SIGN, rb"%s(?:\{[^{}]{0,200}\}|[\w.]{1,60}), ?%s" % (_SIGN, _STRING)),
    # A line of .pgpass. Grep's output looks much the same, so a plain word counts only at a port of Postgres.
    Place("password", rb":\d{4}:[a-z*]", _PGPASS % rb"(?:[56]43\d|6543)"),
    Place("password", rb":\d{4}:[a-z*]", _PGPASS % rb"\d{4}", Strength.TOKEN),
    Place("password", rb" -p[^\s-]", rb"(?:%s)%s-p%s" % (_JOINED_P, _OPTIONS, _WORD), before=220),
    Place(
        "password",
        rb" -[pP] ",
        rb"(?:%s)%s-[pP] %s" % (_SPACED_P, _OPTIONS, _WORD),
        before=220,
    ),
    Place("password", rb" -P ", rb"\b(?:(?:un)?zip|ipmitool|bcp)%s-P %s" % (_OPTIONS, _WORD), before=220),
    Place("password", rb"signtool", rb"signtool(?:\.exe)?%s/p %s" % (_OPTIONS, _WORD)),
    Place("password", rb"openssl ", rb"openssl%s-k %s" % (_OPTIONS, _WORD)),
    Place("password", _OPENSSL, rb"""%s([^\s"']{1,200})""" % _OPENSSL),
    Place("password", rb" -U [\w.@/\\-]{1,80}%", rb" -U [\w.@/\\-]{1,80}%%%s" % _WORD),
    Place("password", rb"rabbitmqctl ", rb"rabbitmqctl (?:add_user|change_password) \S{1,80} %s" % _WORD),
    Place("password", rb"mc alias set ", rb"mc alias set \S{1,80} http\S{1,200} \S{1,80} %s" % _WORD),
    Place("secret", _STORE, rb"%s\S{1,80} (?:(?:--body|-b) )?%s" % (_STORE, _WORD), Strength.TOKEN),
    Place("password", rb"<<<", rb"(?:%s)[^\n|;&]{0,120}<<< ?%s" % (_PIPED, _WORD), before=140),
    Place("password", rb'"AUTH" "', rb'"AUTH" (?:"[^"\s]{1,80}" )?%s' % _STRING),  # Redis's MONITOR.
    # Postfix's table of logins.
    Place("password", rb"\]:(?:25|465|587)[ \t]", rb"\]:\d{2,3}[ \t]{1,80}[\w.@+-]{1,80}:(\S{1,200})"),
    Place("password", rb"redis-cli ", rb"redis-cli%s-a %s" % (_OPTIONS, _WORD)),
    Place("password", rb" -w ", rb"ldap[a-z]{3,6}%s-w %s" % (_OPTIONS, _WORD), before=220),
    Place("password", rb" -(?:u|-user|-auth)[ =]", rb""" -[\w-]+[ =]["']?[\w.@-]+:([^\s"'\\]{6,200})"""),
    Place("password", rb" -a ", rb"""\b(?:https?|xh)%s-a ["']?[\w.@-]+:%s""" % (_OPTIONS, _WORD), before=220),
    Place("password", rb" -u ", rb""" -u ["']?([\w-]{20,200}):["' ]""", _WEAK),
    Place("password", rb"htpasswd -", rb"htpasswd -\w{0,4}b\w{0,4} \S+ \S+ %s" % _WORD),
    Place(
        "password",
        _PIPED,
        rb"""echo ["']?(?:\w{1,40}:)?([^\s"']{6,200})["']? ?\|[^\n]{0,120}(?:%s)""" % _PIPED,
        before=380,
    ),
    Place("password", rb"(?i:identified (?:by|with) )", rb"(?i:identified (?:with \w+ )?by) %s" % _STRING),
    Place("password", rb"IDENTIFIED BY ", rb"IDENTIFIED BY (\w{1,200})(?![\w ]*')"),
    Place("password", rb"ConvertTo-Secure", rb"ConvertTo-SecureString (?:-String )?%s" % _STRING),
    Place(
        "password",
        rb"""%s(?:\\?["']|[\w$.]{1,60},)""" % _LOGIN,
        rb"%s%s%s(?:\.\w{1,20}\(\))?\)" % (_LOGIN, _ARGUMENT, _STRING),
    ),
    # A user and a password, as a tuple or a list. A list is as often one of methods.
    Place("password", _NAMED_LOGIN + rb"\(", rb"%s\(%s\)" % (_NAMED_LOGIN, _PAIR)),
    Place("password", _NAMED_LOGIN + rb"\[", rb"%s\[%s\]" % (_NAMED_LOGIN, _PAIR), Strength.TOKEN),
    # Redis's `user` and `ACL SETUSER`.
    Place("password", _ACL_USER, rb"%s%s(?: %s)?(?: %s)?" % (_ACL_USER, _ACL_RULES, _ACL_RULES, _ACL_RULES)),
    Place("password", _CONNECT, rb"%s\s{0,40}%s%s%s" % (_CONNECT, _ARGUMENT, _ARGUMENT, _STRING)),
)
JWT = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%\w\w))eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{16,}+"
# The subject of the token that jwt.io shows, and the issuer of Supabase's local keys, at each alignment.
EXAMPLE_JWT = rb"eyJzdWIiOiIxMjM0NTY3ODkw|c3VwYWJhc2UtZGVtby|N1cGFiYXNlLWRlbW8|zdXBhYmFzZS1kZW1v"
HINT = b"|".join((*(place.hint for place in PLACES), rb"\.eyJ"))


def _token(data: bytes, dot: int) -> Iterator[Finding]:
    """The JSON Web Token whose header ends at `dot`."""
    start = data.rfind(b"eyJ", max(dot - 4096, 0), dot)
    token = re.compile(JWT).match(data, start, dot + 32768) if start >= 0 else None
    if token and token.end() > dot and not literals.is_filled_in(token[0]):
        yield Finding(*token.span(), "JSON Web Token", example=bool(re.search(EXAMPLE_JWT, token[0])))


@cache
def _hints() -> list[tuple[Place, re.Pattern[bytes]]]:
    return [(place, re.compile(place.hint)) for place in PLACES]


def read(data: bytes, at: int) -> Iterator[Finding]:
    """The secrets of the places whose hint is at `at`."""
    if data.startswith(b".eyJ", at):
        yield from _token(data, at)
    for place, hint in _hints():
        if not hint.match(data, at):
            continue
        pattern = re.compile(place.pattern)
        if place.before:
            found = list(pattern.finditer(data, max(at - place.before, 0), at + 256))
            matches = [match for match in found if match.start() <= at < match.end()]
        else:
            matches = [match] if (match := pattern.match(data, at, at + 2048)) else []
        for match in matches:
            for group, value in enumerate(match.groups(), 1):
                if value and literals.is_secret(value, place.strength):
                    yield Finding(*match.span(group), place.name)
