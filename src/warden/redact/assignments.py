"""A literal that is given a secret's name, in whatever syntax.

No file is parsed. Each word that a secret's name can hold is a place to look, and what follows it is read as
an assignment, a mapping, an attribute, an element, an argument, or the first half of a name and value pair.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from warden.redact import escapes, literals, names
from warden.redact.finding import Finding
from warden.redact.names import Strength

WORDS = (
    rb"pass|pwd|pw|psk|secret|token|mnemonic|key|auth|salt|pepper|cred|cookie|jwt|bearer|dsn|session|webhook"
    rb"|pat\b|sig\b"
)
# The ends of names under which a value need not look random.
_QUALIFIED = rb"(?:[_.-]?(?:%s|\d))*" % "|".join(sorted(names.QUALIFIERS)).encode()
STRONG = (
    rb"(?:pass(?:words?|wd|phrase|code)?|pwd?|psk|secret|masterauth|mnemonic|(?:%s)[_.-]?(?:key|token))%s"
    % (
        "|".join(sorted(names.OWNERS)).encode(),
        _QUALIFIED,
    )
)

QUOTE = rb"""(?:"\\"|\\{0,3}["'`]|&quot;)"""
REST = rb"[\w.-]{0,60}"
BLANKS = rb"[ \t]{0,80}"
BREAK = rb"[ \t\r\n]{0,120}"
# What may start a line, since an entry that is commented out still counts.
COMMENT = rb"(?:[ \t]{0,80}(?:[#;]|//|--))?"
GAP = rb"%s(?:\n%s[ \t]{0,80})?" % (BREAK, COMMENT)
TYPE = rb"(?::[ ]?[&A-Za-z][\w.\[\]|&?' ]{0,40}|[ ]string|\[\d{0,4}\])"
SIGN = rb"(?:\{[ ]get;[ ]set;[ ]\}[ ]=|=>|:=|[?|]{1,2}=|<-|:-|%3[dD]|[:=])"
# From the end of a name to the `value` that goes with it.
PAIR = (
    rb"(?:</\w{1,20}>|%s)?[,;]?%s(?:\{[^{}]{0,200})?(?:(?:type|description)[\"']?[:=][^\n]{0,80}%s)?"
    rb"(?:<(?:value|string)>|%s?(?:parameter|android:)?(?:value|default)%s?%s[:=])"
) % (QUOTE, GAP, GAP, QUOTE, QUOTE, BLANKS)
LINK = (
    rb"(?:(?P<pair>%(pair)s)|(?P<element>%(q)s?(?:[ ][\w:]{1,20}=\"[\w-]{0,20}\")?>)"
    rb"|(?P<part>\"\r?\n\r?\n)|(?P<term>,[ ](?:<<)?)|(?P<item>\r?\n%(c)s%(b)s-[ ])"
    rb"|%(q)s?[\])]?%(type)s?%(b)s(?P<sign>%(sign)s)|%(q)s(?P<comma>,)"
    rb"|%(q)s?[\])]?%(b)s(?P<fallback>\|\||\?\?|\?:|or[ ]|\{[ ]|\.unwrap_or\()|(?P<call>\()"
    rb"|[ ]is:?[ ]|(?P<blank>[ \t]))"
) % {b"pair": PAIR, b"q": QUOTE, b"type": TYPE, b"b": BLANKS, b"c": COMMENT, b"sign": SIGN}
# What may stand before a string without changing it: a list's bracket, a conversion, a prefix.
WRAPPER = (
    rb"(?:(?:\[\]byte|new[ ]\w{1,30}|[\w.:]{0,30}(?:str|string|from|secret|some|of|bytes|decode|field))\("
    rb"(?:\)\.encode\(|default=)?|\{%s\"[\w.-]{1,60}\.[a-z]{2,6}\":[ ]?"
    rb"|default[ ]?=[ ]?|[\[(]%s)?(?:[bruN@$]|r#)?" % (BREAK, BREAK)
)
NEXT_LINE = (
    rb"(?:\r?\n%s[ \t]{1,80}-[ ]"
    rb"|(?:[|>][+-]?\r?\n%s[ \t]|\r?\n[ \t]|<<[~-]?[A-Z]{1,20}\r?\n)[ \t]{0,80}(?:-[ ])?)"
) % (COMMENT, COMMENT)
SCHEME = rb"(?:(?:bearer|basic|token|bot|apikey|key)[ ])?"
OPENING = rb"%s(?:&\w{1,40}[ ])?(?P<below>%s)?" % (BLANKS, NEXT_LINE)  # With YAML's anchor.
_IN_QUOTES = rb"%s(?P<quote>%s)" % (WRAPPER, QUOTE)
_OUT_OF_QUOTES = rb"(?:<!\[CDATA\[|\[)"
LEAD = rb"%s(?:%s|%s)?%s" % (OPENING, _IN_QUOTES, _OUT_OF_QUOTES, SCHEME)

# The least that a value must start with, so that most code is passed over without a closer look: under any
# name, under a strong name, and in quotes or after a mere blank under a strong name.
SCRAMBLED = rb"[0-9][a-z][a-z0-9]|[a-z][0-9]{4}|(?-i:[a-z][A-Z]{2,9}[a-z]{1,2}[A-Z])|" + escapes.NUMERIC
RANDOM = rb"[\w+/.:~!@#$%%^&*()=-]{0,60}(?:%s)|[ -~]{1,6}%s" % (SCRAMBLED, escapes.NUMERIC)
_SIGNS = rb"[0-9!@#$%^&*+/~]"
PHRASE = rb"[a-z]{3,12}[ ][a-z]{3,12}[ ][a-z]{3,12}[ ][a-z]{3}|[a-z][\w !@#&*]{1,99}[ ][a-z]{0,20}[0-9]{2}"
BARE = rb"""[\w.=-]{1,40}%s|[0-9!@#%%^+/~][!-~]{3}|[a-z-]{6,60}(?:[\s"'`;&<\\}=]|$)|%s""" % (_SIGNS, PHRASE)
QUOTED = rb"""[^\s"'`]{0,60}%s|[a-z-]{6,60}["'`&\\=]|%s|[ -~]{0,60}%s""" % (_SIGNS, PHRASE, escapes.NUMERIC)
SPACED = rb"""[\w.-]{1,40}[0-9!@#%^]|[a-z]{6,60}(?:[\r\n;]|[ ]-|[ ]\\|$)"""
_SIGNED = LINK.replace(rb"|(?P<blank>[ \t])", b"")
HINTS = [
    rb"(?i:%s(?:%s%s%s(?:%s)|%s%s%s(?:%s)|[ \t]{1,80}(?:%s)))"
    % (
        STRONG,
        LINK,
        OPENING + _IN_QUOTES,
        SCHEME,
        QUOTED,
        _SIGNED,
        OPENING + _OUT_OF_QUOTES + b"?",
        SCHEME,
        BARE,
        SPACED,
    ),
    rb"(?i:(?:%s)%s%s%s(?:%s))" % (WORDS, REST, LINK, LEAD, RANDOM),
]

# In `Password:value Host:db` the value is no type. RE2 cannot look ahead, so the hints do without that.
AFTER_NAME = rb"(?i)%s%s" % (LINK.replace(TYPE, rb"(?:%s(?!%s:[^=]))" % (TYPE, BLANKS)), LEAD)
NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
STATEMENT = (
    rb"(?i)(?:\xef\xbb\xbf)?[ \t]*(?:@?rem |dnl |::|<!--|[\"'] )?[ \t#;/*>%!-]*"
    rb"(?:(?:export|env|arg|set|setenv|define|local|readonly)(?: -\w+)* +)?[\"':]?"
)
CODE = (
    rb"(?m)^[ \t]*(?:def|return|func|fn|const|let|var|import|class|elif|raise|public|private|function)[ (]"
    rb"|\w\(.*\)[:;]?\r?$|\b(?:self|this)\.\w|[(;]\r?$|^[ \t]*end\r?$"
)
INLINE = rb"[\w+/.~!@#%^*$-]{1,2048}+(?>(?:[:=]{1,2}+[\w+/.~!@#%^*$-]{0,2048}+){0,2})(?![:=])"
REST_OF_LINE = rb"(\S{1,40}+(?>(?: [^\s#;]\S{0,40}+){1,30}))(?:[ \t]++[#;][^\n]{0,200})?[ \t\r]*+(?:\n|\Z)"
# Spelled as no variable is: Harbor1987, Maple-Harbor-71, s3cret!x.
NO_VARIABLE = (
    rb"(?:[A-Za-z]+\d{3,}|[A-Z][A-Za-z]{2,}\d{2,}[a-z]{1,3}|(?:[A-Za-z]{3,}-){2,}[A-Za-z]*\d{2,})[!@#$%*]*"
    rb"|[A-Z][A-Za-z]*\d+[A-Za-z]+\d{2,}[A-Za-z]{0,3}|\w+[!@#]\S*"
)
FORM_PART = rb"([^\r\n]{1,4096}+)\r?\n--"  # The body of a part of multipart/form-data.
URL_ENCODED = rb"((?:[\w.~!*-]|%2[1-57-9A-Fa-f]|%[3-9A-Fa-f]\w){1,2048})"  # Up to an encoded blank or &.
LONGEST = 4096


def _string_end(data: bytes, start: int, quote: bytes) -> int:
    """Where the string that `quote` opened ends on its line, or -1."""
    body = rb"(?:(?!%s)(?:\\.|[^\r\n])){0,%d}" % (re.escape(quote), LONGEST)
    found = re.compile(rb"(?>%s)(?=%s)" % (body, re.escape(quote))).match(data, start)
    return found.end() if found else -1


def _quoted(data: bytes, link: re.Match[bytes], name: str, strength: Strength) -> Iterator[Finding]:
    start, quote = link.end(), link["quote"].replace(b'"\\"', b'\\"')
    if link["comma"] or link["call"] or link["blank"] or link["fallback"]:
        strength = min(strength, _strength_of_argument(data, link, name))
    while (end := _string_end(data, start, quote)) >= 0:
        after = data[end + len(quote) : end + len(quote) + 130]
        # In `"password=" + x + "&"`, the quote closes a string. In `"password", "key": 1`, a name follows.
        if re.match(rb"\w| ?=>", after) or (re.match(rb':[ "]', after) and not link["sign"]):
            return
        if literals.is_secret(data[start:end], strength):
            yield Finding(start, end, name)
        elif not link["below"]:
            strength = min(strength, Strength.TOKEN)  # The rest of the list may be names too.
        following = re.match(rb"(?:,[\s#/]*|\s*\n[\s#]*- )b?%s" % re.escape(quote), after)
        is_list = link["below"] or re.search(rb"\[|[:=] ?\(", link[0])
        if not (following and is_list and end - link.start() < LONGEST):
            return
        start = end + len(quote) + following.end()


def _strength_of_argument(data: bytes, link: re.Match[bytes], name: str) -> Strength:
    """With no sign between them, a string after a name is as often the next name of a list, or a key."""
    before = data[max(link.start() - len(name) - 40, 0) : link.start() - len(name)]
    if link["comma"]:
        is_setter = re.search(
            rb"(?i)(?:env|define|set|put|add|fetch|config|propert|header)[\w.]*\( ?.$", before
        )
        is_value = is_setter or (name.isupper() and before[-2:-1] == b"(") or name.startswith("--")
        return Strength.PASSWORD if is_value else Strength.TOKEN if b"(" in before[-3:] else Strength.WEAK
    if link["call"] and re.search(r"(?i)(?:get|is|has|check|read|find|parse|expect|eat|match)[^.]*$", name):
        return Strength.WEAK
    return Strength.PASSWORD


def _in_code(data: bytes, at: int) -> bool:
    return re.compile(CODE).search(data[max(at - 400, 0) : at + 400]) is not None


def _bare(data: bytes, link: re.Match[bytes], name: str, strength: Strength) -> Iterator[Finding]:
    """A value with no quotes, which in a programming language would be an expression."""
    start, name_start = link.end(), link.start() - len(name)
    before = data[max(name_start - 120, 0) : name_start].rpartition(b"\n")[2]
    if link["element"] or (link[0].rstrip().endswith((b">", b"CDATA[")) and not link["sign"]):
        text = re.compile(rb"\s{0,200}([^<\r\n]{1,4096}?)\s{0,200}(?:</|\]\]>)").match(data, start)
        if text and literals.is_secret(text[1], strength):
            yield Finding(*text.span(1), name)
        return
    if link["comma"] or link["call"] or link["fallback"]:
        return
    if link["part"] or link["sign"] in (b"%3D", b"%3d"):
        field = re.compile(FORM_PART if link["part"] else URL_ENCODED).match(data, start)
        if field and literals.is_secret(field[1], strength):
            yield Finding(*field.span(1), name)
        return
    line = re.compile(rb"(\S{1,4096}+)(?:[ \t]++(?:[#;][^\n]{0,200}|\\))?[ \t\r]*+(?:\n|\Z)").match(
        data, start
    )
    is_statement = (link["pair"] or re.fullmatch(STATEMENT, before)) and not link[0].startswith(b" is")
    if is_statement and (link["sign"] in (b":", b"=") or link["pair"]):
        phrase = re.compile(REST_OF_LINE).match(data, start)
        if phrase and literals.is_secret(phrase[1], strength) and not _in_code(data, start):
            yield Finding(*phrase.span(1), name)
            return
    if line and is_statement and not re.search(rb"""[,;({\["'`]$|^[&*!]\w+$|;\w[\w ]*=""", line[1]):
        end, is_whole = line.end(1), True
    elif word := re.compile(INLINE).match(data, start):
        end, is_whole = start + len(word[0].rstrip(b".:")), False
    else:
        return
    value, after = data[start:end], data[end : end + 1]
    is_tight = link[0] in (b"=", b":-") or (link[0] in (b":", b":=") and before.endswith(b"${"))
    is_option = name.startswith("-")
    if after in (b"(", b"[", b"{") or _is_expression(value):
        return
    if link["blank"] and not (is_option or is_whole or re.search(rb"(?i)\b(?:login|user\w*) \S+ $", before)):
        strength = min(strength, Strength.WEAK)
    if link["below"] and not is_whole:
        return
    if link[0].endswith(b"[") and not (link["sign"] == b":" and literals.is_generated(value)):
        return
    if not literals.is_secret(value, strength):
        return
    if not literals.is_generated(value) and not re.fullmatch(NO_VARIABLE, value):
        # It could be the name of a variable, or a word of a sentence.
        is_text = is_option or (
            is_tight and (name.isupper() or re.search(rb"""(?:[;?&{"']|\w=[^\s,]+ )$""", before))
        )
        if is_tight and before.endswith(b" ") and re.search(rb"\d", value) and not after.strip():
            is_text = is_text or not _in_code(data, start)  # A field of a log's line.
        if is_text and after in b",)" and after:
            return
        if is_tight and is_whole and "." in name and not name.startswith(("self.", "this.")):
            is_text = True  # Java's properties.
        is_prose = link["blank"] and re.search(rb"[#/*;]", before) and _are_two_words(name, value)
        if not is_text and (not is_whole or is_prose or _in_code(data, start)):
            return
    yield Finding(start, end, name)
    if link["below"] or link[0].endswith(b"["):
        below = rb"\r?\n%s[ \t]*+- (\S{1,500})(?=\r?\n|\Z)" % COMMENT
        item = re.compile(below if link["below"] else rb",\s{0,120}([^\s,\]]{1,500})")
        while (found := item.match(data, end)) and end - start < LONGEST:
            if literals.is_secret(found[1], strength):
                yield Finding(*found.span(1), name)
            end = found.end()


def _are_two_words(name: str, value: bytes) -> bool:
    """Whether a comment is a heading, such as "password policy", and no entry that is commented out."""
    is_word = re.fullmatch(r"(?i)pass(?:words?|phrase|code)|secret", name) is not None
    return is_word and value.isalpha() and (len(value) < 12 or name.istitle())


def _is_expression(value: bytes) -> bool:
    if re.match(rb"[!&*@$:+-]*[A-Za-z_$][\w$]*(?:(?:[?!]?\.|->|::)[A-Za-z_$#][\w$]*)+(?:$|[^\w.-])", value):
        return not any(len(part) >= 16 and literals.is_generated(part) for part in re.split(rb"\W", value))
    if re.match(
        rb"[!&*]*[A-Za-z_][\w.:!]*[(\[<{]|[(\[{=]|\$[A-Za-z_]|[!&*@:]+[A-Za-z_]+$|[\d_.*+-]+$", value
    ):
        return len(value) < 32 or not literals.is_generated(value) or bool(re.search(rb"""["'.,\[]""", value))
    is_identifier = re.fullmatch(rb"[A-Za-z_]\w*", value) is not None
    is_name = is_identifier and (b"_" in value or re.search(rb"\d\d", value) is None) and not value.isalpha()
    is_name = is_name or (value.isalpha() and not value.islower())
    is_random = literals.is_scrambled(value) or literals.is_jumbled(value)
    return is_name and not is_random and not re.fullmatch(rb"[a-z]+\d[a-z\d]*", value)


@lru_cache(maxsize=4096)
def _is_strong(name: str) -> bool:
    return re.search(STRONG + b"$", name.lower().encode()) is not None


def _may_be_hinted(data: bytes, name: str, end: int) -> bool:
    """False only where `_is_hinted` is. It spares a small file of settings the compiling of AFTER_NAME."""
    if _is_strong(name) or len(data) - end > LONGEST:
        return True
    return re.compile(SCRAMBLED, re.IGNORECASE).search(data, end) is not None


def _is_hinted(data: bytes, name: str, link: re.Match[bytes]) -> bool:
    """Whether HINTS match here. A short session does without them, and must find no more than a long one."""
    if re.compile(RANDOM, re.IGNORECASE).match(data, link.end()):
        return True
    if not _is_strong(name):
        return False
    if link["blank"] and not link["quote"]:
        return link[0].isspace() and bool(re.compile(SPACED, re.IGNORECASE).match(data, link.end()))
    return bool(re.compile(QUOTED if link["quote"] else BARE, re.IGNORECASE).match(data, link.end()))


def _is_sibling(data: bytes, start: int, link: re.Match[bytes]) -> bool:
    """Whether the next line is an entry of its own. A value stands deeper than its name, or in a list."""
    if not link["below"].startswith((b"\r", b"\n")):
        return False
    lines = data[max(start - 200, 0) : start].rpartition(b"\n")[2], link["below"].rpartition(b"\n")[2]
    own, below = (line.lstrip(b" \t#;/") for line in lines)
    deeper = (len(lines[1]) - len(below)) - (len(lines[0]) - len(own))
    if below.startswith(b"-"):
        return deeper < 0 or (deeper == 0 and own.startswith(b"- "))
    return deeper <= 0 and not link["quote"]


def read(data: bytes, at: int) -> Iterator[Finding]:
    """The values of the name that holds the byte at `at`."""
    head, tail = data[max(at - 100, 0) : at], data[at : at + 100]
    start, end = at - len(head) + len(head.rstrip(NAME_BYTES)), at + len(tail) - len(tail.lstrip(NAME_BYTES))
    if data[start - 1 : start] == b"\\" and data[start : start + 1] in b"nrt":
        start += 1  # The escape of a line end, in a string that holds a whole file.
    name = data[start:end].decode()
    strength = names.strength(name)
    if strength and _may_be_hinted(data, name, end) and (found := re.compile(AFTER_NAME).match(data, end)):
        if not _is_hinted(data, name, found):
            return
        before = data[max(start - 3, 0) : start]
        if found["element"] and before.endswith(b"/"):
            return  # The closing tag.
        if name.lower().endswith("session") and not found["pair"] and found[0] != b"=":
            return  # It is a credential only as a cookie.
        if name.lower().endswith("sig") and found[0] != b"=":
            return  # A signature grants access only in a URL.
        if name == "pass" and found["blank"]:
            return  # The verb.
        if found["item"] and not name.startswith("--"):
            return  # Only an option takes the next item of a list for its value.
        if found["term"] and not (found["quote"] and before.endswith(b"{")):
            return  # Only in a tuple of Erlang's is a bare name followed by its value.
        if name == "key" and before.endswith((b"{", b",")):
            return  # An entry of a table in minified code.
        if re.search(rb"""\? ?["'`]$""", before):
            return  # The first branch of `a ? "pass" : "fail"`.
        if found["below"] and _is_sibling(data, start, found):
            return  # The name has no value.
        yield from (_quoted if found["quote"] else _bare)(data, found, name, strength)
