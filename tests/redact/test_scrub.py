"""The last line, and the environment."""

import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from tests.redact.samples import at, github, key_lines, pem, redactor, token

VALUE = f'{token(1, 30)}/+"<é ?>{token(2, 40)}'


@pytest.fixture
def using():
    using = redactor()
    using.mask_environment({"API_KEY": VALUE})
    return using


@pytest.mark.parametrize("padding", [0, 200_000])
@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
        lambda text: json.dumps(json.dumps(text, ensure_ascii=False), ensure_ascii=False)[3:-3],
        quote,
        quote_plus,
        lambda text: quote(text, safe=""),
    ],
)
def test_a_known_secret_becomes_its_placeholder(using, spell, padding):
    before = b"." * padding
    expected = before + b"a" + using.variable("API_KEY").placeholder + b"b"
    assert using.scrub(before + f"a{spell(VALUE)}b".encode()) == (expected, ["$API_KEY"])


@pytest.mark.parametrize("lead", ["", "a", "ab", "a" * 50])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_at_any_alignment_stays_base64_without_the_secret(using, lead, encode):
    body, names = using.scrub(json.dumps(encode(f"{lead}{VALUE} and the rest".encode()).decode()).encode())
    decoded = base64.urlsafe_b64decode(json.loads(body))
    assert names == ["$API_KEY"]
    assert decoded.startswith(lead.encode()) and decoded.endswith(b"and the rest")
    assert b"EDACTED_API_KEY" in decoded and token(2, 40)[5:15].encode() not in decoded


def test_a_private_key_that_was_seen_is_scrubbed(using):
    request = json.dumps({"prompt": pem()}).encode()
    assert using.scrub(request) == (request, [])
    using.mask(at("~/.ssh/id_rsa"), pem().encode())
    body, names = using.scrub(request)
    assert names == ["~/.ssh/id_rsa"]
    assert not any(line in json.loads(body)["prompt"] for line in key_lines())


def test_a_word_is_scrubbed_only_by_force(using):
    using.mask(at(".env"), b"PASSWORD=postgres123\nOTHER_PASSWORD=q7Rt2xLm9Kd4")
    assert using.scrub(b"postgres123 q7Rt2xLm9Kd4")[1] == [".env#OTHER_PASSWORD"]
    using.learn(b"postgres", "$PW", b"REDACTED_PW", force=True)
    assert using.scrub(b"a postgres") == (b"a REDACTED_PW", ["$PW"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            (name, "cat")
            for name in ["API_KEY", "PGPASSWORD", "npm_config_authToken", "SENTRY_DSN", "DECLARED"]
        ),
        ("AWS_SECRET_ACCESS_KEY", "/" + token(1, 39)),
        ("ODD", github()),
        ("ODD", pem()),
        ("ODD", "eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln"),
        ("ODD", VALUE),
    ],
)
def test_a_secret_variable_becomes_a_placeholder(using, name, value):
    masked = using.mask_environment({name: value}, ["DECLARED"])[name]
    assert "REDACTED" in masked and value not in masked
    assert (using.variable(name).value, using.variable(name).placeholder) == (value.encode(), masked.encode())


def test_a_url_in_a_variable_loses_only_its_password(using):
    masked = using.mask_environment({"DATABASE_URL": "postgres://app:pw@db/shop"})["DATABASE_URL"]
    assert masked.startswith("postgres://app:REDACTED_") and masked.endswith("@db/shop")


def test_ordinary_variables_pass(using):
    env = {
        "PWD": "/a", "SSH_AUTH_SOCK": "/tmp/a", "GIT_AUTHOR_NAME": "Pat", "XAUTHORITY": "/a",
        "EMPTY_TOKEN": "", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "AUTH_PROVIDER": "github",
        "TOKENIZERS_PARALLELISM": "false", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "9000", "GIT_CONFIG_KEY_0": "a.b",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/pat/sa.json", "GITHUB_SHA": token(1, 40, "0123456789abcdef"),
        "KEYBOARD": "us", "GIT_ASKPASS": "askpass", "LANG": "\udcff", "PASSWORD_STORE_DIR": "store",
    }  # fmt: skip
    assert using.mask_environment(env) == env
