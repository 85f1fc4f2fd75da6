import json
import tomllib

import pytest

from tests.redact.samples import at, hidden, redactor, shown
from warden.base.errors import WardenError
from warden.redact.model import Declared, Unreadable


def declaring(format, *selectors, path="conf", **options):
    return redactor(declared=[Declared(path, format, selectors)], **options)


@pytest.mark.parametrize(
    ("format", "selector", "text", "expected"),
    [
        ("dotenv", "PORT", "PORT=1\nB=2\n#PORT=3", ["1", "3"]),
        ("dotenv", "*", "PORT=1\nB=${A}", ["1", "${A}"]),
        ("json", "/a/b", '{"a": {"b": "x", "c": "y"}, "b": "z"}', ["x"]),
        ("json", "/a/1", '{"a": ["x", "y"]}', ["y"]),
        ("json", "/a~1b/c~0", '{"a/b": {"c~": "x"}}', ["x"]),
        ("json", "/a", '{"\\u0061": "x", "a": "y"}', ["x", "y"]),
        ("json", "/a", '{"a": {"b": ["x", 12]}}', ["x", "12"]),
        ("json", "/*/k", '[{"k": "x"}, {"k": "y", "l": "z"}]', ["x", "y"]),
        ("jsonc", "/a", '\ufeff// "a": 1\r\n{/* } */ "a": "x//y",}', ["x//y"]),
        ("yaml", "a.b", "a:\n  b: x # note\n  c: y", ["x"]),
        ("yaml", "a[1].b", "a:\n- b: x\n- {b: 'y''z'}", ["y''z"]),
        ("yaml", "/a", "a: !!str &n >- # c\n  x\n  y\n\nb: z", ["x\n  y"]),
        ("yaml", "db.pw", "base: &pw x\ndb:\n  pw: *pw", ["x"]),
        ("yaml", "prod.pw", "base: &b\n  pw: x\n  host: h\nprod:\n  <<: *b", ["x"]),
        ("yaml", "a", "\ufeffa: é\r\n---\r\na:\tb\r\n", ["é", "b"]),
        ("yaml", "a.b.c", "a:\n  b.c: x", ["x"]),
        ("toml", "a.b", "[a]\nb = 'x'\n[c]\nb = 'y'", ["x"]),
        ("toml", "/s/1/k/v", '[[s]]\nk.v = "x"\n[[s]]\n[s.k]\nv = """y""""', ['y"']),
        ("toml", 'a."b.c"', 'a = {"b.c" = "x", b = {c = 1}}', ["x"]),
        ("ini", "db.pass", "[db]\r\npass = a;b\r\n; pass = old\r\n[x]\r\npass = y", ["a;b", "old"]),
        ("ini", "db.pass", "[DB]\nPass = a", ["a"]),
        ("json", "/a", '{"b": NaN, "a": "x"}', ["x"]),
        ("ini", "db.pass", "[db]\npass: abc=", ["abc="]),
        ("ini", "db.pass", "[db]\npass = a\\\nb=c\nuser = u", ["a\\\nb=c"]),
        ("ini", "/db/pass", "[db]\npass: YWI=\nuser: u", ["YWI="]),
        ("ini", "db.pass", "[db]\npass =\n  one\n  two\nuser = u", ["one\n  two"]),
        ("ini", "//host/:_authToken", "//host/:_authToken=x", ["x"]),
    ],
)
def test_a_selector_hides_its_field_and_no_other(format, selector, text, expected):
    using = declaring(format, selector)
    using.check_declared(using.declared[0], {at("conf"): text.encode()})
    assert hidden("conf", text, using) == expected


def test_a_number_becomes_a_string_so_that_the_file_stays_valid():
    assert "REDACTED" in json.loads(shown("conf", '{"pin": 1234}', declaring("json", "/pin")))["pin"]
    assert "REDACTED" in tomllib.loads(shown("conf", "pin = 1234", declaring("toml", "pin")))["pin"]


def test_a_glob_covers_each_match_and_their_backups():
    using = declaring("json", "/k", path="env/**/*.json")
    names = ["env/a.json", "env/x/y/b.json", "env/a.json.bak", "env/a.json.tmp.12.ab", "a.json", "env/a.txt"]
    assert [hidden(name, '{"k": "x"}', using) for name in names] == [["x"]] * 4 + [[], []]


def test_a_declared_field_adds_to_the_automatic_ones_and_outranks_reveal():
    assert hidden(".env", "PORT=1\nK=a", declaring("dotenv", "PORT", path=".env")) == ["1", "a"]
    assert hidden(".env", "PORT=1\nK=a", declaring("dotenv", "PORT", path=".env", reveal=[".env"])) == ["1"]


@pytest.mark.parametrize(
    ("format", "text", "problem"),
    [
        ("json", '{"j": "x"}', "does not exist"),
        ("json", '{"k": ""}', "names an empty value"),
        ("json", '{"k": null}', "names an empty value"),
        ("yaml", "k:\nj: x", "names an empty value"),
        ("dotenv", "#k=x", "does not exist"),
        ("dotenv", "k=", "names an empty value"),
    ],
)
def test_a_selector_must_name_a_value(format, text, problem):
    using = declaring(format, "k")
    with pytest.raises(WardenError, match=f"^conf: the field k {problem}"):
        using.check_declared(using.declared[0], {at("conf"): text.encode()})


@pytest.mark.parametrize(
    ("format", "text", "cause"),
    [
        ("json", b'{"a": 1,\n"k": hunter2}', r"not valid JSON \(line 2\)"),
        ("json", b'{"k": "hunter2"} {', "not valid JSON"),
        ("json", b"[" * 100_000, "nested"),
        ("toml", b"a = 1\nk = hunter2", r"not valid TOML \(line 2\)"),
        ("toml", b"k = " + b"[" * 100_000, "nested"),
        ("yaml", b"k: hunter2: {{ x }\n", "not valid YAML"),
        ("yaml", b"k: hunter2\xe9\n", "not valid YAML"),
        ("yaml", b"k: hunter2\n" * 40_000, "lines"),
        ("yaml", b"[" * 2000 + b"]" * 2000, "nested"),
        (
            "yaml",
            b"a0: &a0 [x]\n"
            + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)),
            "many",
        ),
        ("ini", b"k=hunter2\n" * 2_000_000, "larger than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_parsed_is_unreadable_and_is_not_quoted(format, text, cause):
    with pytest.raises(Unreadable, match=cause) as caught:
        declaring(format, "k").mask(at("conf"), text)
    assert "hunter2" not in caught.value.message + caught.value.hint


def test_a_field_gives_its_decoded_value_and_its_placeholder():
    using, text = declaring("json", "/k"), b'{"k": "a\\u00e9\\n"}'
    secret = using.field(at("conf"), text, "/k")
    assert secret.value == "aé\n".encode()
    assert secret.placeholder == json.loads(using.mask(at("conf"), text).text)["k"].encode()
    assert "é" not in repr(secret)
