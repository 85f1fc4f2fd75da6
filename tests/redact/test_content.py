"""Private keys, vendors' shapes and copies, in files whose names say nothing."""

import base64
import json
import re
import string
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.redact.samples import at, github, hidden, key_lines, pem, redactor, shown, token
from warden.redact import shapes, sieve
from warden.redact.model import REACH
from warden.redact.placeholders import splice

SECRET = token("copied")
PGP = pem("PGP PRIVATE KEY BLOCK", headers="Version: GnuPG v2\n\n").replace("\n-----END", "\n=Ab1c\n-----END")
HEX = "0123456789abcdef"


@pytest.mark.parametrize(
    "text",
    [
        *(pem(f"{kind} PRIVATE KEY".strip()) for kind in ("", "RSA", "EC", "DSA", "OPENSSH", "ENCRYPTED")),
        PGP,
        pem("RSA PRIVATE KEY", headers=f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{'0A' * 16}\n\n"),
        pem().replace("\n", "\r\n"),
        pem().replace("\n", " "),
        pem().replace("\n", "&#10;"),
        json.dumps({"key": pem()}),
        json.dumps(json.dumps(pem())),
        "key: |\n" + textwrap.indent(pem(), "    "),
        textwrap.indent(pem(), "# "),
        textwrap.indent(pem(), "2027-01-02 10:00:00 app | "),
        "".join(f'  "{line}\\n" +\n' for line in pem().splitlines()),
        pem().partition("-----END")[0],
    ],
    ids=range(18),
)
def test_a_private_keys_body_is_hidden_and_its_frame_is_kept(text):
    masked = shown("notes.txt", text)
    assert [line for line in key_lines() if line in masked] == []
    assert (len(masked), masked.count("\n")) == (len(text), text.count("\n"))
    assert masked.count("PRIVATE KEY") == text.count("PRIVATE KEY")


def test_a_key_in_json_leaves_valid_json():
    text = json.dumps({"key": pem()}).replace("/", "\\/")
    assert "REDACTED" in json.loads(shown("a.json", text))["key"]


@pytest.mark.parametrize(
    "text",
    [
        pem("CERTIFICATE"),
        pem("PUBLIC KEY"),
        'a = "-----BEGIN PRIVATE KEY-----" + encodeWholeKeyAsBase64(key) + "-----END PRIVATE KEY-----"',
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "gh" + "p_" + "x" * 36,
        "see task-" + token(1, 48),
        "class sk-proj-this-is-only-a-long-name-for-some-style-rule",
        "export GITHUB_TOKEN=ghp_ and so on; os.environ['STRIPE_SECRET_KEY']",
    ],
)
def test_what_only_resembles_a_key_stays(text):
    assert hidden("notes.txt", text) == []


@pytest.mark.parametrize(
    "key",
    [
        github(),
        "github_" + f"pat_{token(1, 22)}_{token(2, 59)}",
        "sk-ant-" + f"api03-{token(3, 93)}AA",
        "sk-ant-" + f"oat01-{token(4, 95)}",
        "sk-" + f"proj-{token(5, 156)}",
        "sk_" + f"live_{token(6, 24)}",
        "AK" + "IA" + token(7, 16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
        "AI" + f"za{token(8, 35)}",
        "xox" + f"b-123456789012-1234567890123-{token(9, 24)}",
        "gl" + f"pat-{token(10, 20)}",
        "np" + f"m_{token(11, 36)}",
        "S" + f"G.{token(12, 22)}.{token(13, 43)}",
        "dop" + f"_v1_{token(14, 64, HEX)}",
    ],
    ids=lambda key: key[:6],
)
def test_a_vendors_key_is_hidden_whatever_stands_beside_it(key):
    text = f"{key}, f({key}) ?x={key}&y <v>{key}</v> \\n{key} %3D{key}"
    assert hidden("a.py", text) == [key] * 6
    assert redactor().mask(at("a.py"), text.encode(), origin="fixture").secrets == []


def test_a_token_used_as_a_key_shows_in_no_name():
    text = json.dumps({"auths": {github(): {"auth": "a"}}})
    assert hidden("~/.docker/config.json", text) == [github(), "a"]
    assert (
        redactor().mask(at("~/.docker/config.json"), text.encode()).secrets[1].field == "/auths/ghp_.../auth"
    )


def test_about_forty_vendors_are_known():
    assert len({name.split()[0] for name, _, _ in shapes.SHAPES}) >= 40


def knowing(line):
    using = redactor()
    using.mask(at(".env"), line.encode())
    return using


def test_a_copy_of_a_known_secret_is_hidden_and_is_news():
    using = redactor()
    assert hidden("a.log", f"saw {SECRET}", using) == []
    using.mask(at(".env"), f"K={SECRET}".encode())
    assert (hidden("a.log", f"saw x{SECRET}y", using), using.generation) == ([SECRET], 1)
    assert using.scan(SECRET.encode())[0].why == "copy of .env#K"
    using.mask(at(".env"), f"K={SECRET}".encode())
    assert using.generation == 1


def test_each_reading_and_spelling_of_a_value_is_a_copy():
    value = f'{SECRET[:9]}"$/é {SECRET[9:]}'
    using = knowing(f"PASSWORD='{value}'\nDB=mysql://u:{token(1)}%40@db\nK={token(2)}#rest")
    encoded = base64.b64encode(value.encode()).decode()
    for copy in (
        value,
        json.dumps(value),
        quote(value),
        value.replace("$", "$$"),
        encoded,
        token(1) + "@",
        token(2),
    ):
        assert len(hidden("a.log", copy, using)) == 1, copy


@pytest.mark.parametrize(
    "line",
    [
        "PASSWORD=postgres",
        "PASSWORD=hunter2",
        "TOKEN=12345678901234567890",
        "SECRET=your-secret-key-here-123",
        "SECRET=internationalization",
        "THING=django.db.backends.postgresql",
        "THING=MyVeryOwnApplicationName",
        "THING=https://shop.internal/orders/2024",
        "KEY=/run/secrets/signing_key_2024",
        f"COMMIT_SHA={token(1, 40, HEX)}",
        f"DEPLOYED={token(1, 40, HEX)}",
        "JWT_SIGNER=https://shop2.internal/orders",
        f"NEXT_PUBLIC_MAP={token(2)}",
    ],
)
def test_a_common_short_or_public_value_is_not_hunted(line):
    assert hidden("a.py", "saw " + line.partition("=")[2], knowing(line)) == []


def test_a_copy_lacks_the_comment_that_an_ini_value_keeps():
    using = redactor()
    using.mask(at("~/.pypirc"), f"password = {SECRET}  ; mine".encode())
    assert hidden("a.log", SECRET, using) == [SECRET]


def test_overlapping_copies_leave_no_end_showing():
    using = knowing(f"A={SECRET[:24]}\nB={SECRET[8:]}")
    assert hidden("a.log", SECRET, using) == [SECRET]


@pytest.mark.parametrize("name", ["a.log", "b/.env"])
def test_a_learned_guess_at_a_hidden_neighbour_is_not_confirmed(name):
    visible, results = "A1_B2_C3_D4_E5_F6_G7=", set()
    text = f"{visible}{SECRET}"
    for guess in (SECRET[0], "!"):
        using = knowing(f"K={SECRET}")
        using.begin()
        using.mask(at("guess.env"), f"KEY='{visible}{guess}'".encode())
        results.add(shown(name, text, using))
    assert len(results) == 1


@settings(max_examples=40)
@given(st.integers(-300, 300), st.sampled_from([pem(), github(), SECRET]))
def test_windows_agree_with_the_whole_file(offset, secret):
    using, edge = knowing(f"K={SECRET}"), 2 * REACH
    data = b"\n" * (edge + offset) + secret.encode() + b"\n" * edge
    first, second = data[: edge + REACH], data[edge - REACH :]
    pieces = splice(first, using.scan(first))[:edge] + splice(second, using.scan(second))[REACH:]
    assert pieces == using.mask(at("big"), data).text != data


def example_of(pattern):
    def pick(found):
        alphabet = re.findall(found[1], string.printable)
        return token(found.start(), int(found[2]), alphabet)

    required = re.sub(r"\(\?:.*\)\?|\\b", "", pattern.decode())
    return re.sub(r"(\[.*?\]|\\w)\{(\d+)[,\d]*\}", pick, required).replace("\\", "").encode()


def test_every_shape_is_found_before_and_after_the_sieve_is_compiled():
    using = knowing(f"K={SECRET}")
    texts = [prefix + example_of(rest) for prefix, rest, _ in shapes.PREFIXES]
    for _ in range(2):
        for text in (*texts, SECRET.encode()):
            assert [secret.value for secret in using.scan(b"\xff %s\n" % text)] == [text]
        assert len(using.scan(pem().encode())) == 1
        assert using.scan(bytes(sieve.WORTH_COMPILING)) == []
