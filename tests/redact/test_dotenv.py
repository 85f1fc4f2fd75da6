import pytest

from tests.redact.samples import at, hidden, pem, redactor, shown, token
from warden.redact.model import Unreadable


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("K=a#b", ["a#b"]),
        ("K=#ab", ["#ab"]),
        ("K=a #b", ["a"]),
        ("K= # none yet", []),
        ("K='hunter2'  # local", ["hunter2"]),
        ('K="a\\"b"', ['a\\"b']),
        ("K='a\\' #b'", ["a\\' #b"]),
        ("K='C:\\'\nL='x'", ["C:\\", "x"]),
        ("K=`a\nb`", ["a\nb"]),
        ("K = a b  ", ["a b"]),
        ("K: a", ["a"]),
        ("K=a\\\nb\nL=c", ["a\\\nb", "c"]),
        ("K=pa$word", ["pa$word"]),
        ("K='$ECRET'\nL=$(a)", ["$ECRET", "$(a)"]),
        ("PASSWORD_DB=cat\nREQUIRE_PASS=dog\nMAX_TOKEN=a\nDB=hunter2024", ["cat", "dog", "a", "hunter2024"]),
        (f"# the old one was {token(4)}", [token(4)]),
        ("K=${A}y", ["${A}y"]),
        ("K=${A:-fallback}", ["${A:-fallback}"]),
        ('K="a"b', ['"a"b']),
        ('K=a"b #c"', ['a"b #c"']),
        ('K="a\nrest of it', ['"a', "rest of it"]),
        ('K="a\nL=b\n# c"', ["a\nL=b\n# c"]),
        ("export K=a\n\texport\tL=b", ["a", "b"]),
        ("K=a\r\nL='b'\r\n", ["a", "b"]),
        ("K=a\rL=b\r", ["a", "b"]),
        ("\ufeffK=a", ["a"]),
        ("K=old\nK=new", ["old", "new"]),
        ("#K=a\n# export L='b'\n## M_KEY: c", ["a", "b", "c"]),
        ('# K="a\n# b"\nPORT=1', ["a\n# b"]),
        ('# K="a\nPORT=1\nL="b"', ['"a', "b"]),
        ("K=a # was TOKEN=b", ["a", "b"]),
        ("# or use postgres://app:hunter2@db/shop", ["hunter2"]),
        ("# the old password: hunter2024", ["hunter2024"]),
        ("# Note: see https://example.com/?page=2", []),
        ("ПАРОЛЬ=тайна", ["тайна"]),
        ("K=" + pem() + "PORT=1", [pem().strip()]),
        (token(1) + "==", [token(1) + "=="]),
        ("set -a\nsource ./other\nINHERITED\nif true; then export TOKEN=a; fi", ["a"]),
        ("DATABASE_URL=postgres://app:p@ss/w@localhost:5432/shop", ["p@ss/w"]),
        ("REDIS_URL=redis://:pw@127.0.0.1", ["pw"]),
        ("DB=postgres://app:pw@localhost/shop?sslmode=disable", ["pw"]),
        ("URL=http://localhost/?token=abc&page=1", ["abc"]),
        (f"URL=http://localhost/{token(2)}", [token(2)]),
        ("DATABASE_URL=postgres://app:pw@db.internal/shop", ["pw"]),
        ("URL=http://u:pw@localhost@db.internal", ["pw@localhost"]),
        (
            "PASSWORD=true\nPIN=1234\nSECRET=development\nFRUIT=banana",
            ["true", "1234", "development", "banana"],
        ),
        (f"APP_NAME={token(3)}", [token(3)]),
        ("NEXT_PUBLIC_SECRET=abc", ["abc"]),
        (f"SENTRY_DSN=https://{token(5)}@o1.ingest.example.com/4505", [token(5)]),
        (f"ALERT_WEBHOOK_URL=https://chat.example.com/in/{token(6)}", [token(6)]),
        ("DB=Server=db;User Id=sa;Password=cat;", ["cat"]),
        ("DB=postgres://app:a<b@db/shop", ["postgres://app:a<b@db/shop"]),
        ("DB_HOST=app:cat@db", ["app:cat@db"]),
        ("DB_PASSWORD=admin@example.com\nAPI_KEY=30d", ["admin@example.com", "30d"]),
    ],
)
def test_the_widest_reading_is_hidden(text, expected):
    assert hidden(".env", text) == expected


@pytest.mark.parametrize(
    "line",
    [
        "PORT=3000",
        "DEBUG=true",
        "NODE_ENV=development",
        "A=${OTHER}",
        'A="$OTHER"',
        "TOKEN=${A}:${B}",
        "A=",
        'A=""',
        "LOG_LEVEL=info",
        "HOST=0.0.0.0",
        "DB_HOST=db",
        "AWS_REGION=eu-west-1",
        "TZ=Europe/Oslo",
        "TOKEN_TTL=3600",
        "AUTH_ENABLED=false",
        "USE_AUTH=1",
        "API_URL=https://api.example.com/v1",
        "NEXTAUTH_URL=http://localhost:3000",
        "DATABASE_URL=sqlite:///db.sqlite3",
        "DB=postgres://app:${PW}@localhost/shop",
        "MAX_TOKENS=4096",
        "VITE_TITLE=Shop",
        "KEY_FILE=./certs/dev.key",
        "DJANGO_SETTINGS_MODULE=shop.settings.dev",
        "MODEL=claude-sonnet-4-5",
        "ADMIN=admin@example.com",
        "JWT_EXPIRES_IN=7d",
        "MAX_UPLOAD_BYTES=10485760",
        'ORIGINS_OK=["http://localhost:3000", "https://shop.example.com"]',
        'NIGHTLY="0 3 * * *"',
        "RUST_LOG=info,sqlx=warn",
        "BROKER=redis://redis:6379/0",
        "MAIL_PASSWORD=null",
        "MAILER_DSN=null://null",
        "GOOGLE_CLIENT_ID=4821-a8f3k2.apps.googleusercontent.com",
        "PAY=pk_test_51MadeUpQ8vTz4LkW7Rk2",
        "DB_USER=shop",
        "WORKERS=${WORKERS:-4}",
    ],
)
def test_a_plainly_harmless_value_stays(line):
    assert shown(".env", line) == line


@pytest.mark.parametrize(
    "name",
    [
        ".env",
        ".ENV",
        "a/b/.env.local",
        "prod.env",
        ".env.production.local",
        ".dev.vars",
        ".flaskenv",
        ".env.keys",
        ".env~",
        ".env.bak",
        ".env.tmp.123",
        "prod.env.orig",
        "prod.env~",
        "#.env#",
        ".env-prod",
        "~/.env",
    ],
)
def test_names_that_are_protected(name):
    assert hidden(name, "K=secret") == ["secret"]


@pytest.mark.parametrize(
    "name",
    [
        ".env.example",
        ".env.sample",
        ".env.local.template",
        "example.env",
        ".env.dist",
        ".env.example~",
        "env.py",
        "env",
    ],
)
def test_templates_stay_readable(name):
    assert redactor().rule(at(name)) is None


def test_other_formats_under_a_dotenv_name():
    assert hidden(".env.json", '{"K": "v", "PORT": 1}') == ["v"]
    assert hidden(".env.d.ts", "declare const env: { TOKEN: string }") == []


def test_vims_swap_file_is_masked_and_can_always_be_written():
    swap = b"b0VIM 9.0".ljust(4096, b"\0") + b"ad\0\0\x10\x0f\0\0PORT=3000\0TOKEN=hunter2\0"
    using = redactor()
    masked = using.mask(at(".env.swp"), swap).text
    assert b"hunter2" not in masked and b"PORT=3000" in masked
    result = using.restore(at(".env.swp"), swap, masked[:-5])
    assert (result.data, len(result.dropped)) == (masked[:-5], 1)


def test_utf16_with_no_mark_is_unreadable_and_says_why():
    with pytest.raises(Unreadable, match=r"^\.env cannot be masked: it is not text, or is UTF-16"):
        redactor().mask(at(".env"), "K=a".encode("utf-16-le"))


def test_a_placeholder_depends_on_its_place_and_the_key_alone():
    first = shown(".env", "K=a\nK=a\nL=a").split()
    assert len({line[2:] for line in first}) == 3
    assert shown(".env", "K=other\n#K=b\nL=c").replace("#", "").split() == first
    assert shown("a/.env", "K=a") != first[0]
    assert (
        type(redactor())(b"other", at(""), "/", memory=redactor().memory)
        .mask(at(".env"), b"K=a")
        .text.decode()
        != first[0]
    )


def test_bash_reads_every_placeholder(user):
    user.write("masked", shown(".env", 'A=a b\nB="x\ny"\nC=\'$(c)\'\nD="a"b\nE=a\\\nb\nF=<f>\n'))
    words = user.outside("set -e; source ./masked; echo $A $B $C $D $E $F").stdout.split()
    assert [word[:10] for word in words] == [f"REDACTED_{name}" for name in "ABCDEF"]


def test_reveal_exempts_a_file_or_one_field():
    using = redactor(reveal=["tests/fixtures/**", "demo", ".env#DATABASE_URL"])
    assert hidden("tests/fixtures/a/.env", "K=a\n" + pem(), using) == hidden("demo/.env", "K=a", using) == []
    assert hidden(".env", "DATABASE_URL=mysql://u:p@db\nK=a", using) == ["a"]
    assert hidden("tests/.env", "DATABASE_URL=b", using) == ["b"]
