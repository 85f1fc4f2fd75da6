"""Secrets that are found by what stands around them, in files that have no rule for their name."""

import base64
import random
import re
import time
from pathlib import Path

import pytest

from tests.redact.samples import at, hidden, redactor, token
from warden.redact import context
from warden.redact.model import Refused
from warden.redact.placeholders import Mint
from warden.redact.sieve import Sieve

SHAPES = {
    head.split()[0]: (*head.split()[1:3], "crlf" in head or "bom" in head, body)
    for block in re.split(r"(?m)^@ ", (Path(__file__).parent / "shapes.txt").read_text())[1:]
    for head, _, body in [block.partition("\n")]
}
# Shapes of which one secret still shows: nothing around it tells it from an id or a variable.
KNOWN_MISSES = {"alertmanager", "compose-default", "ecs-task", "home-assistant", "rpc-url", "yaml-flow"}
PASSWORDS = ("Vt7mK2xQ9pLw4Rz8Nc3B", "Harbor1987!", "sunflowermeadow")
HEX = "0123456789abcdef"


def made_up(slot, seed, password):
    digest = random.Random(seed).randbytes(64)
    return {
        "pw": password,
        "pw64": base64.b64encode(password.encode()).decode(),
        "key": token(seed),
        "hex": token(seed, 32, HEX),
        "b64": base64.b64encode(digest[:32]).decode(),
        "aws": base64.b64encode(digest[:30]).decode(),
        "azure": base64.b64encode(digest).decode(),
        "uuid": "-".join(token(seed + str(size), size, HEX) for size in (8, 4, 4, 4, 12)),
        "django": token(seed, 50, "abcdefghijklmnopqrstuvwxyz0123456789!@#%^&*(-_=+)"),
        "jwt": f"eyJhbGciOiJIUzI1NiJ9.eyJ{token(seed, 41)}.{token(seed, 43)}",
        "v:aws": "AK" + "IA" + token(seed, 16, "ABCDEFGHIJKLMNOPQRSTUVWYZ234567"),
        "v:ya29": "ya" + "29.a0" + token(seed, 120),
        "v:sonar": "sq" + "p_" + token(seed, 40, HEX),
        "v:entra": "abc8Q" + "~" + token(seed, 34),
        "v:telegram": "7012345987:A" + "A" + token(seed, 33),
        "v:discord": "MTExNDkxNDEwNDA1MTA1NzI1Mw" + ".GM1sMZ." + token(seed, 38),
        "v:slackhook": "hooks.slack" + ".com/services/T0AB12CD34/B0AB12CD34/" + token(seed, 24),
    }[slot]


def filled(name, password):
    _, path, is_windows, body = SHAPES[name]
    planted = []

    def fill(slot):
        planted.append(made_up(slot[1], f"{name}{slot.start()}", password))
        return planted[-1]

    text = re.sub(r"<<([a-z][\w:]*)>>", fill, body)
    return path, text.replace("\n", "\r\n") if is_windows else text, planted


def is_right(name, password):
    path, text, planted = filled(name, password)
    hidden(path, text)  # It restores, and its stand-ins are no findings.
    seen = redactor().mask(at(path), text.encode(), origin="committed").text.decode()
    return not any(value in seen for value in planted) if planted else seen == text


def test_ordinary_files_lose_their_secrets_and_their_look_alikes_stay():
    wrong = {name for name in SHAPES for password in PASSWORDS if not is_right(name, password)}
    assert wrong == KNOWN_MISSES


SPACED = [
    ("a.json", '{"user": "pat", "password": "§"}\n'),
    ("a.yaml", 'db:\n  password: "§"\n'),
    ("a.yaml", "db:\n  password: §\n  port: 1\n"),
    ("a.yaml", "- name: DB_PASSWORD\r\n  value: § # live\r\n"),
    ("a.ini", '[db]\npassword = "§"\n'),
    ("a.ini", "[db]\npassphrase = §"),
    ("a.py", 'import os\nconnect(user="pat", password="§")\n'),
]


@pytest.mark.parametrize(("name", "form"), SPACED)
def test_a_password_with_spaces_is_hidden_and_a_sentence_is_not(name, form):
    prepared = redactor()
    prepared.prepare()
    for using in (None, prepared):
        for value in ("Maple Harbor 71", "ox ferry 2031!", "plum river tiger oak", "Plum River Tiger Oak"):
            assert hidden(name, form.replace("§", value), using) == [value]
        for label in (
            "Enter your password",
            "Minimum length 8",
            "Minimum length 12",
            "must have eight letters",
        ):
            assert hidden(name, form.replace("§", label), using) == []


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("2026-03-01 10:00:01 INFO connecting with password=Maple-Harbor-71", ["Maple-Harbor-71"]),
        ("[warn] retry, password: Maple-Harbor-71 (attempt 2)", ["Maple-Harbor-71"]),
        ("10:00:01 INFO login failed password=maple7harbor from 10.0.0.1", ["maple7harbor"]),
        ("def connect(\n    host, password=default2\n):", []),
        ("password=qTXwbKzrNf\npassword=aB3xY9kLm2", ["qTXwbKzrNf", "aB3xY9kLm2"]),
        ("id,password\n1,qTXwbKzrNf\n2,notSetYet", ["qTXwbKzrNf"]),
        ("db.internal:5432:shop:app:sunflowermeadow", ["sunflowermeadow"]),
        ("db.internal:7001:shop:app:Harbor1987!", ["Harbor1987!"]),
        ("src/a.c:1234:warning:unused:something", []),
    ],
)
def test_a_password_in_a_log_is_told_from_a_word(line, values):
    assert hidden("a.log", f"{line}\n") == values


def test_the_one_pass_loses_nothing_that_a_search_without_it_finds():
    sieve, chance, mint = Sieve(context.hints), random.Random(1), Mint(b"key")
    sieve.compile()
    texts = [filled(name, password)[1].encode() for name in SHAPES for password in PASSWORDS]
    for text in texts[:]:
        for _ in range(2):
            cut, other = chance.randrange(len(text)), chance.choice(texts)
            start = chance.randrange(len(other))
            texts.append(text[:cut] + other[start : start + chance.choice((1, 3, 30))] + text[cut + 1 :])
    for text in texts:
        slow = context.find(text, [(0, len(text))], mint, "a")
        assert context.find(text, sieve.spans(text), mint, "a") == slow, text


@pytest.mark.parametrize(
    "unit",
    [
        *("password", "password=", 'token="', "key:a1b", "a,password\n", "kind: Secret\ndata:\n", "://a:"),
        *("eyJ.eyJ", "mysql -pa", "INSERT INTO a (token) VALUES ('", "password:\n - ", "secret{", "hooks/"),
        *("pw:1", "pw=a1@", "INSERT INTO a (token) VALUES (\\'"),
    ],
)
def test_hostile_text_takes_linear_time(unit):
    using, costs = redactor(), []
    using.prepare()
    for size in (4_000, 24_000):
        start = time.process_time()
        using.scan(unit.encode() * (size // len(unit)))
        costs.append(time.process_time() - start)
    assert costs[1] < 12 * costs[0] + 0.05


@pytest.mark.parametrize(
    ("value", "is_example"),
    [
        *(("changeme", True), ("postgres", True), ("my-secret-key", True), ("cGFzc3dvcmQxMjM=", True)),
        *((f"ENC[AES256_GCM,data:{token(1)}]", True), ("$2b$12$" + token(2, 53), True)),
        *((password, False) for password in PASSWORDS),
    ],
)
@pytest.mark.parametrize("name", ["a.txt", ".env"])
def test_defaults_and_encrypted_values_are_examples(name, value, is_example):
    (secret,) = redactor().mask(at(name), f"DB_PASSWORD='{value}'\n".encode()).secrets
    assert secret.example is is_example


@pytest.mark.parametrize(
    ("name", "text", "is_hidden"),
    [
        ("secrets/db_password.txt", "sunflowerhouse", True),
        ("deploy.key", token(1, 64, HEX), True),
        ("anything", token(1), True),
        ("release.sha256", token(1, 64, HEX), False),
        (".next/BUILD_ID", token(1, 21), False),
        ("word.txt", "sunflowerhouse", False),
    ],
)
def test_a_file_that_is_one_word(name, text, is_hidden):
    assert hidden(name, text + "\n") == ([text] if is_hidden else [])


def test_a_stand_in_tells_nothing_of_its_value_and_outlasts_other_edits():
    def stand_in(text):
        return redactor().mask(at("a.yaml"), text.encode()).secrets[-1].placeholder

    first = stand_in("password: Harbor1987!\n")
    assert first == stand_in(f"a: 1\ntoken: {token(1)}\npassword: Meadow2001! # new\n")


def test_what_is_written_beside_a_value_does_not_confirm_a_guess():
    for guess in ("sunflowerhouse", "somethingelses"):
        text = f"{guess}_password: sunflowerhouse\n{guess}: 1\n"
        assert hidden("a.yaml", text) == ["sunflowerhouse"]


@pytest.mark.parametrize(("old", "new"), [(b"password", b"colour"), (b": ", b": x"), (b"password: ", b"")])
def test_an_edit_that_would_show_a_value_is_refused(old, new):
    using, real = redactor(), b"password: Harbor1987!\n"
    with pytest.raises(Refused):
        using.restore(at("a.yaml"), real, using.mask(at("a.yaml"), real).text.replace(old, new))


def test_a_file_with_values_is_edited_in_every_usual_way(user):
    text = f"port: 1\npassword: Harbor1987!\nurl: amqp://a:sunflowerhouse@mq/\napi_key: {token(1)}\n"
    for name in ("sed.yaml", "append.yaml", "save.yaml", "renamed.yaml"):
        user.write(name, text)
    result = user.inside(
        "sed -i 's/port: 1/port: 2/' sed.yaml; echo 'debug: true' >>append.yaml;"
        "(echo '# top'; cat save.yaml) >save.tmp && mv save.tmp save.yaml;"
        "sed -i s/password/colour/ renamed.yaml || echo refused; cat *.yaml"
    )
    assert not re.search(f"Harbor|sunflower|{token(1)}", result.stdout + result.stderr)
    assert result.stdout.startswith("refused") and result.stdout.count("@mq/") == 4
    assert user.read("sed.yaml") == text.replace("port: 1", "port: 2")
    assert user.read("append.yaml") == text + "debug: true\n"
    assert user.read("save.yaml") == "# top\n" + text
    assert user.read("renamed.yaml") == text


def test_the_key_of_a_firebase_app_is_public_but_another_beside_it_is_not():
    public, private = ("AI" + "za" + token(seed, 35) for seed in (1, 2))
    text = f'app({{apiKey: "{public}", authDomain: "a.firebaseapp.com"}}); gemini("{private}")'
    assert hidden("a.js", text) == [private]


def test_only_a_distinctive_value_has_its_copies_hidden():
    using = redactor()
    using.mask(at("config.yaml"), f"api_key: {token(1)}\npassword: sunflowerhouse\n".encode())
    assert hidden("a.log", f"saw {token(1)} and sunflowerhouse", using) == [token(1)]
