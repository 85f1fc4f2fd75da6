"""Secrets that are found by what stands around them, in files that have no rule for their name."""

import base64
import json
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
        *('"-p",', "pw\x1b[m", "pw:1", "pw=a1@", "INSERT INTO a (token) VALUES (\\'"),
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


def spellings(raw):
    """Bytes as the literals of several languages."""

    def escaped(form):
        return "".join(chr(byte) if chr(byte).isalnum() and byte < 128 else form % byte for byte in raw)

    yield "a.py", "SECRET_KEY = §\n", repr(raw)
    yield "a.py", "app.secret_key = §\n", repr(raw)[1:]
    yield "a.py", "AES_KEY = §\n", '"' + escaped("\\x%02x") + '"'
    yield "a.c", "static const char hmac_key[] = §;\n", '"' + escaped("\\%03o") + '"'
    yield "a.json", '{"secret": §}\n', '"' + escaped("\\u%04x") + '"'
    yield "a.rs", "let secret = §;\n", '"' + escaped("\\u{%x}") + '"'
    yield "a.sh", "PASSWORD=$§\n", "'" + escaped("\\x%02x") + "'"


def test_random_bytes_are_hidden_however_they_are_escaped():
    prepared, chance = redactor(), random.Random(1)
    prepared.prepare()
    for size in (16, 24, 32) * 20:
        for name, form, literal in spellings(chance.randbytes(size)):
            text = form.replace("§", literal)
            for using in (redactor(), prepared):
                masked = using.mask(at(name), text.encode(), origin="committed", learn=False)
                assert [secret.value.decode() for secret in masked.secrets] == [literal.lstrip("b")[1:-1]]
                assert b"\\" not in masked.text


@pytest.mark.parametrize(
    ("line", "values"),
    [
        (r"""SECRET_KEY = b'_5#y2L"Zq2\n\xec]/'""", [r'_5#y2L"Zq2\n\xec]/']),
        (r"c['SECRET_KEY'] = b'Zq9bytes\x8f\x02k3Jd82hs'", [r"Zq9bytes\x8f\x02k3Jd82hs"]),
        (r'{"password": "Tom\u0026Jerry71"}', [r"Tom\u0026Jerry71"]),
        (r"db.password=Gr\u00fcnkohl71", [r"Gr\u00fcnkohl71"]),
        (r"password = 'Harbor\'s71'", [r"Harbor\'s71"]),
        (r"PASSWORD_PATTERN = '^[\x21-\x7e]{8,64}$'", []),
        (r"PASSWORD_FORMAT = '\x02%s\x1f%s\x03 at %d'", []),
        (r"TOKEN = '[^\x00-\x1f\x7f-\x9f()<>@,;:]+'", []),
        (r"PASS = '\033[1;32mPASS\033[0m'", []),
        (r'{"password": "\u5bc6\u7801\u4e0d\u6b63\u786e"}', []),
        (r'{password:"Mot de passe oubli\xe9 ?",secret:"Contrase\xf1a"}', []),
        (r"secret_key = b'\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09'", []),
        (r"secret_key = b'\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff'", []),
        (r"private_key = 'C:\certs\2024\server'", []),
        ("BASIC_AUTH = ('admin', 'Zq8tuplePw1')", ["Zq8tuplePw1"]),
        ('{"http_auth": ["admin", "Zq8tuplePw1"]}', ["Zq8tuplePw1"]),
        ("CREDENTIALS = (\n    'admin',\n    'sunflowermeadow',\n)", ["sunflowermeadow"]),
        ("auth: ['basic', 'oauth2']", []),
        ("mariadb-dump -u blog -pZq12dump1 blog", ["Zq12dump1"]),
        ("user worker on >Zq21aclPw9 ~* +@all >Zq22aclPw9", ["Zq21aclPw9", "Zq22aclPw9"]),
        ("ACL SETUSER worker on ~jobs:* >Zq21aclPw9", ["Zq21aclPw9"]),
        ("adduser worker >install1.log", []),
        ("# password policy\n# Password complexity", []),
    ],
)
def test_escapes_pairs_and_commands(line, values):
    prepared = redactor()
    prepared.prepare()
    assert hidden("a.txt", f"{line}\n") == hidden("a.txt", f"{line}\n", prepared) == values


@pytest.mark.parametrize("mark", ["# ", "#", "// ", "; ", "-- ", "% ", "! ", "REM "])
def test_an_entry_stays_hidden_when_it_is_commented_out(mark):
    for entry in ("requirepass §", "password §", "  password: §", "db.password = §", "set DB_PASSWORD=§"):
        for value in ("Zq11redisConf", "sunflowermeadow", "harbor71"):
            assert hidden("a.conf", f"port 1\n{mark}{entry.replace('§', value)}\n") == [value]


@pytest.mark.parametrize(
    "form",
    [
        "# - name: DB_PASSWORD\n#   value: §\n",
        "// <name>db.password</name>\n// <value>§</value>\n",
        "# secret: >-\n#   §\n",
        "api_keys:\n  # - §\n",
        "# - --token\n# - §\n",
        "kind: Secret\nstringData:\n  # MAILGUN: §\n",
        "# kind: Secret\n# data:\n#   mailgun: §\n# type: Opaque\n",
        "site,user,password\n# My Bank,pat,§\n",
        "INSERT INTO users (id, password) VALUES\n-- (1, '§'),\n  (2, NULL);\n",
    ],
)
def test_so_does_an_entry_of_several_lines(form):
    prepared, text = redactor(), form.replace("§", PASSWORDS[0])
    prepared.prepare()
    assert hidden("a.txt", text) == hidden("a.txt", text, prepared) == [PASSWORDS[0]]


def found_both_ways(text, sieve):
    """What a short session hides, which a long one with its compiled sieve must hide too."""
    values = hidden("a.log", text)
    mint, data = Mint(b"key"), text.encode()
    assert [one.value.decode() for one in context.find(data, sieve.spans(data), mint, "a")] == values, text
    return values


@pytest.fixture(scope="module")
def sieve():
    compiled = Sieve(context.hints)
    compiled.compile()
    return compiled


@pytest.mark.parametrize("escape", ["\x1b", r"\u001b", r"\x1b", "#033"])
def test_colour_codes_do_not_part_a_name_from_its_value(escape, sieve):
    for form in (
        "{ user: «32m'k'«39m, password: «32m'§'«39m }",  # Node
        '  «0m«34;1m"password"«0m«1;39m: «0m«0;32m"§"«0m«1;39m,',  # jq
        '    «35mapiToken«39m: "§"',  # pino-pretty
        "«2m10:00«0m [info] login «36mpassword«0m=«35m§«0m «36muser«0m=«35mk«0m",  # structlog
        "«1m{«0m«32m'secret'«0m: «32m'§'«0m«1m}«0m",  # rich
        "DB_«01;31m«KPASS«m«KWORD=§",  # grep
        "«31mpass: §«0m",
        '{"message":"password: «32m§«39m"}',
        "«1m+ mysql -u root -p§«0m",
        "[ «32m'redis-cli'«39m, «32m'-a'«39m, «32m'§'«39m ]",
    ):
        for value in ("Col0rPw77x", PASSWORDS[0]):
            text = form.replace("«", escape + "[").replace("§", value) + "\n"
            assert found_both_ways(text, sieve) == [value], text
    for form in ("«32mPASS«39m src/login2.test.js", "password: «90mundefined«39m", "token: «33m12«39m"):
        assert found_both_ways(form.replace("«", escape + "[") + "\n", sieve) == []


def as_lists(words):
    yield json.dumps(words)
    yield json.dumps(words, indent=2)
    yield json.dumps({"log": json.dumps(words)})
    yield f"subprocess.run({words!r})"
    yield f"spawn({words[0]!r}, {words[1:]!r})"
    yield f"exec.Command({json.dumps(words)[1:-1]})"
    yield f"test: [{', '.join(words)}]"
    yield "test:" + "".join(f"\n  - {word}" for word in words)
    yield "test:" + "".join(f'\r\n  # - "{word}"' for word in words)
    yield f"command: {json.dumps(words[:1])}\nargs: {json.dumps(words[1:])}"
    yield "".join(f"\n  <string>{word}</string>" for word in words)


@pytest.mark.parametrize(
    "command",
    [
        *("mongo -u root -p §", "redis-cli -a § ping", "mysqladmin ping -p§", "sshpass -p § ssh host"),
        *("curl -u pat:§ localhost", "ldapsearch -x -w §", "htpasswd -bc users pat §", "sqlcmd -U sa -P §"),
        *("redis-server --requirepass §", "app --db-password § -v", "sqlplus pat/§@db"),
    ],
)
def test_a_command_given_as_a_list_is_read_like_its_line(command, sieve):
    for value in ("HealthPw83kd", "sunflowermeadow"):
        line = command.replace("§", value)
        for text in (line, *as_lists(line.split())):
            assert found_both_ways(text + "\n", sieve) == [value], text


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('["mongo", "-p", "Ha;r(b,or71"], ["mysql", "-pHa&rbor71"]', ["Ha;r(b,or71", "Ha&rbor71"]),
        ('run(["redis-cli", "-a", cachepw, "shutdown"])', []),
        ('[["mongo", "--quiet"], ["mkdir", "-p", "backups"]]', []),
        ('["docker", "run", "--name", "mongo", "-p", "27017:27017"]', []),
        ('["mysql", "-p", "shopdata"], ["mongo", "-p", "${PASSWORD}"]', []),
        ("SESSION_KEYS: ['§1', '§2']", ["§1", "§2"]),
        ("SIGNING_KEYS = (\n    b'§1',\n    b'§2',\n)", ["§1", "§2"]),
        ('{"cookieKeys": ["§1", "old", "§2"]}', ["§1", "§2"]),
        ("session_keys: [§1, §2]", ["§1", "§2"]),
        ("session_keys:\n  - §1\n  - §2", ["§1", "§2"]),
        ("env:\n  - MAIL_PASSWORD=\n  - MAIL_PORT=25\n  - PORT=8000\n", []),
        ("  DB_PASSWORD=\n  DB_PORT=5432\n", []),
        ("db:\n  passwords:\n  - §1\n  - password:\n      §2\n", ["§1", "§2"]),
        ("SESSION_KEYS = ['user_id', 'shoppingcart']\nSESSION_KEY = '_auth_user_id'", []),
    ],
)
def test_lists(text, values, sieve):
    random_part = "Sess1Kq82mZx0L"
    expected = [value.replace("§", random_part) for value in values]
    assert found_both_ways(text.replace("§", random_part) + "\n", sieve) == expected


@pytest.mark.parametrize(
    "form",
    [
        'Content-Disposition: form-data; name="password"\r\n\r\n§\r\n--boundary--',
        "GET /cb?next=%2Flogin%3Fpassword%3D§%26a%3D1 200",
        "DbConfig{User:ann Password:§ Host:db}",
        "Config(username=pat, password=§, port=1)",
        "//host/share /mnt cifs username=pat,password=§,uid=1 0 0",
        "kubectl create secret generic db --from-literal=password=§",
        '[{db, [{password, "§"}]}].',
        '{password, <<"§">>},',
        '1700.1 [0 127.0.0.1:5] "AUTH" "§"',
        "[smtp.mail.test]:587 pat@mail.test:§",
        'WiFi.begin("home", "§");',
        'sudo -S ls <<< "§"',
    ],
)
def test_dumps_logs_and_other_settings(form, sieve):
    for value in ("Harbor1987x", PASSWORDS[0]):
        assert found_both_ways(form.replace("§", value) + "\n", sieve) == [value]


@pytest.mark.parametrize(
    "command",
    [
        *(
            "openssl pkcs12 -passout pass:§ -in a",
            "openssl enc -k § -in a",
            "zip -P § a.zip",
            "7z a -p§ a.7z",
        ),
        *("smbclient //h/s -U pat%§", "gh secret set DB --body §", "dotnet user-secrets set Db:Main §"),
        *("rabbitmqctl add_user pat §", "mc alias set a http://localhost pat §", "signtool sign /p § a.exe"),
        *("security unlock-keychain -p §", "http -a pat:§ localhost", "ipmitool -P §", "cqlsh -u pat -p §"),
    ],
)
def test_other_commands_that_take_a_password(command, sieve):
    line = command.replace("§", "Harbor1987x")
    for text in (line, *as_lists(line.split())):
        (value,) = found_both_ways(text + "\n", sieve)
        assert value.removeprefix("pass:") == "Harbor1987x"
