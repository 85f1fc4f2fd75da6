"""Secrets that have no name, but a place: in a URL, a header, a command line or a call that logs in."""

import re
from collections.abc import Iterator

from msgspec import Struct

from warden.redact import literals
from warden.redact.finding import Finding
from warden.redact.names import Strength


class Place(Struct, frozen=True):
    """`pattern` is for both `re` and RE2, and its first group that matches is the secret."""

    name: str
    pattern: bytes
    strength: Strength = Strength.PASSWORD


_WORD = rb"""(?:\\?"([^\s"\\]{1,200})\\?"|'([^\s']{1,200})'|([^\s"'`\\;|&<>(),]{1,200}))"""
_STRING = rb"""\\?["']([^\s"'\\]{1,200})\\?["']"""
_OTHER = rb"""(?:\\?["'][^"'\n]{0,200}["']|[\w$.]{1,60}),\s{0,40}"""
_OPTIONS = rb"(?:[ ](?:[^\n|;&]|\\\r?\n){0,200}?)?[ ]"
_USER = rb"""[^\s/:"'<>]{0,200}"""
# A password may hold any sign, so it runs to the last @.
_TO_HOST = rb"""([^\s"'<>/]{1,200}|[^\s"'<>/:@]{1,60}/[^\s"'<>:@,]{1,60})@[\w\[$%{/]"""

PLACES = (
    Place("URL password", rb"://%s:%s" % (_USER, _TO_HOST)),
    Place("URL token", rb"://([\w.~%-]{16,500})(?::|:x-oauth-basic)?@", Strength.WEAK),
    Place("password", rb""":\d{4}:[\w*-]{1,60}:[\w.*-]{1,60}:([^\s:"']{6,200})(?m:\r?$)"""),  # As in .pgpass.
    Place("URL password", rb""":([^\s"':]{6,40})@(?:tcp|unix)\("""),
    Place("URL password", rb"(?:jdbc:oracle:\w{1,8}:|sqlplus[ ])\w{1,60}/([^\s@]{1,200})@"),
    Place(
        "webhook", rb"(?:hooks?|webhooks?|IncomingWebhook)[./][\w./@-]{0,200}/([\w-]{20,200})", Strength.WEAK
    ),
    Place("Telegram token", rb"\d{8,10}:(AA[\w-]{33})", Strength.WEAK),
    Place("Discord token", rb"[MNO][DTjz][\w-]{22,26}\.[\w-]{6}\.([\w-]{27,40})", Strength.WEAK),
    Place(
        "signing key",
        rb"jwt\.(?:sign|verify|encode|decode)\((?:\{[^{}]{0,200}\}|[\w.]{1,60}),[ ]?%s" % _STRING,
    ),
    Place("bearer token", rb"(?:Bearer|Basic)[ ]([\w.~+/=-]{16,})", Strength.WEAK),
    Place("password", rb"(?:mysql|mariadb)\w{0,8}%s-p%s" % (_OPTIONS, _WORD)),
    Place(
        "password", rb"(?:sshpass|login|mongo\w{0,8}|mosquitto_\w{3}|sqlcmd)%s-[pP][ ]%s" % (_OPTIONS, _WORD)
    ),
    Place("password", rb"redis-cli%s-a[ ]%s" % (_OPTIONS, _WORD)),
    Place("password", rb"ldap[a-z]{3,6}%s-w[ ]%s" % (_OPTIONS, _WORD)),
    Place("password", rb"""[ ](?:-u|--user|--auth)[ =]["']?[\w.@-]{1,100}:([^\s"'\\]{6,200})"""),
    Place("password", rb"""[ ]-u[ ]["']?([\w-]{20,200}):["' ]""", Strength.WEAK),
    Place("password", rb"htpasswd[ ]-\w{0,4}b\w{0,4}[ ]\S{1,200}[ ]\S{1,60}[ ]%s" % _WORD),
    Place(
        "password",
        rb"""echo[ ]["']?(?:\w{1,40}:)?([^\s"']{6,200})["']?[ ]?\|[^\n]{0,120}(?:passw|sudo[ ]-S)""",
    ),
    Place("password", rb"(?i:identified[ ](?:with[ ]\w{1,40}[ ])?by)[ ]%s" % _STRING),
    Place("password", rb"IDENTIFIED[ ]BY[ ](\w{1,200})"),
    Place("password", rb"ConvertTo-SecureString[ ](?:-String[ ])?%s" % _STRING),
    Place(
        "password",
        rb"(?:[aA]uth(?:enticate|entication)?|[lL]ogin|Credentials?|auth[ ]?=[ ]?)"
        rb"\(\s{0,40}%s%s(?:\.\w{1,20}\(\))?\)" % (_OTHER, _STRING),
    ),
    Place(
        "password",
        rb"(?:getConnection|PDO(?:->__construct)?|mysqli?|mysqli?_connect)\(\s{0,40}%s%s%s"
        % (_OTHER, _OTHER, _STRING),
    ),
)
JWT = rb"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{16,}"
# The subject of the token that jwt.io shows, and the issuer of Supabase's local keys, at each alignment.
EXAMPLE_JWT = rb"eyJzdWIiOiIxMjM0NTY3ODkw|c3VwYWJhc2UtZGVtby|N1cGFiYXNlLWRlbW8|zdXBhYmFzZS1kZW1v"
HINTS = [*(place.pattern for place in PLACES), JWT]
TRIGGERS = (
    rb"://|:\d{4}:|:[^\s\"':]{6,40}@(?:tcp|unix)\(|jdbc:o|sqlplus|hook|webhook|incomingw|bearer |basic "
    rb"|mysql|mariadb"
    rb"|sshpass|login|mongo|mosquitto|sqlcmd|redis-cli|ldap| -u| --user| --auth|htpasswd|echo |identified "
    rb"|convertto-|auth|credential|getconnection|pdo|eyj|jwt\.|\d\d{7,9}:aa"
    rb"|[mno][\w-]{23,27}\.[\w-]{6}\."
)


def read(data: bytes, at: int) -> Iterator[Finding]:
    if data.startswith(b"eyJ", at):
        is_start = not data[at - 1 : at].isalnum() or re.search(
            rb"\\[nrt]$|%\w\w$", data[max(at - 3, 0) : at]
        )
        token = re.compile(JWT).match(data, at, at + 16384) if is_start else None
        if token and not literals.is_filled_in(token[0]):
            yield Finding(*token.span(), "JSON Web Token", example=bool(re.search(EXAMPLE_JWT, token[0])))
        return
    for place in PLACES:
        found = re.compile(place.pattern).match(data, at, at + 8192)
        if found and re.match(rb"://[^/]*\.[a-z]+:\d+,", found[0]):
            continue  # A port, in a list of hosts.
        if found and found.lastindex and literals.is_secret(found[found.lastindex], place.strength):
            yield Finding(*found.span(found.lastindex), place.name)
