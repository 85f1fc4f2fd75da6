"""Restoring: edits land, values return byte for byte, and nothing hidden becomes readable."""

import contextlib
import random
import re

import pytest

from tests.redact.credential_files import FILES
from tests.redact.samples import at, github, key_lines, pem, redactor, token
from warden.redact import formats
from warden.redact.model import Declared, Malformed, Refused, Restored, Unreadable

A, B = token("a"), "two #words\\n"
ENV = f"PORT=3000\nA={A}\nB='{B}' # note\nDB=postgres://u:hunter2@localhost/shop\n"
DECLARED = [
    Declared(f"conf.{format}", format, ("/k", "/list/1")) for format in ("json", "yaml", "toml", "ini")
]


def edited(name, real, pattern, replacement, using=None):
    using = using or redactor(declared=DECLARED)
    masked = using.mask(at(name), real.encode()).text.decode()
    changed = re.sub(pattern, replacement, masked, count=1, flags=re.M)
    assert changed != masked
    result = using.restore(at(name), real.encode(), changed.encode())
    return result.data.decode(), [secret.field for secret in result.dropped]


@pytest.mark.parametrize(
    ("pattern", "replacement", "expected", "dropped"),
    [
        ("3000", "4000", ENV.replace("3000", "4000"), []),
        (r"\Z", "NEW=value\n", ENV + "NEW=value\n", []),
        ("^A=", "# A=", ENV.replace("A=", "# A=", 1), []),
        ("^A=", "export A = ", ENV.replace("A=", "export A = ", 1), []),
        (r"(PORT.*\n)(A.*\n)", r"\2\1", f"A={A}\n" + ENV.replace(f"A={A}\n", ""), []),
        ("/shop", ":5433/test", ENV.replace("/shop", ":5433/test"), []),
        (r"'(\w+)'", r"\1", ENV, []),
        (r"^A=(\w+)", r'A="\1"', ENV, []),
        ("^A=.*\n", "", ENV.replace(f"A={A}\n", ""), ["A"]),
        ("^A=.*", "A=new", ENV.replace(A, "new"), ["A"]),
    ],
)
def test_an_edit_lands(pattern, replacement, expected, dropped):
    assert edited(".env", ENV, pattern, replacement) == (expected, dropped)


def test_a_duplicate_can_go_while_the_other_stays():
    assert edited(".env", "K=old\nK=new\n", "^K.*\n", "") == ("K=new\n", ["K"])


def test_a_formatter_may_reflow_a_structured_file():
    assert edited("conf.json", '{"k":12,"a":1}', '"k":', '\n  "k": ')[0] == '{\n  "k": 12,"a":1}'
    assert edited("conf.yaml", "k: 'a: b'", r"'(\w+)'", r"\1 # c")[0] == "k: 'a: b' # c"


@pytest.mark.parametrize(
    ("name", "real", "pattern", "replacement"),
    [
        *(
            (".env", ENV, *edit)
            for edit in [
                ("^A=", "PORT="),
                (r"^A=(\w+)", r"A=\1\nC=\1"),
                (r"^A=(\w+)", r"A=\1x"),
                (r"^A=(\w+)", r"A=x\1"),
                (r"^A=(\w+)\w", r"A=\1"),
                (r"^A=(\w+)", lambda found: found[0].lower()),
                (r"^A=\w+", "A=REDACTED"),
                ("^A=REDACTED", "A=X"),
                ("^A=", "# see "),
                (r"^A=(\w+)\nB='(\w+)'", r"A=\2\nB='\1'"),
                ("^A=", "APP_NAME='\nA="),
                ("@localhost", "/localhost"),
                ("u:", "u/"),
                (r"\Z", "C=REDACTED_C_0123456789ab\n"),
                (r"\Z", "\0"),
            ]
        ),
        ("conf.json", '{"k": "v"}', '"k"', '"j"'),
        ("conf.json", '{"k": "v"}', "}", ""),
        ("conf.json", '{"k": "v"}', "(.+)", r"{} // \1"),
        ("conf.json", '{"k": "v"}', "(.+)", r"[\1]"),
        ("conf.json", '{"list": ["a", "v"]}', '"a", ', ""),
        ("conf.yaml", "k: v", "k", "# k"),
        ("conf.yaml", "k: |\n  a\n  b\n", r"\|\n ", ""),
        ("conf.yaml", "k: a,b", "(.+)", r"{\1}"),
        ("conf.toml", "k = 'v'", "^", "[t]\n"),
        (".mcp.json", '{"mcpServers": {"a": {"args": ["--token", "v"]}}}', "--token", "--name"),
        ("id", pem(), "BEGIN", "BEGUN"),
        ("id", pem(), "PRIVATE", "PUBLIC"),
        ("id", pem(), "^REDACTED.*\n", ""),
        ("id", pem(), "^REDACTED", "." * 300 + "\nREDACTED"),
        ("id", pem(), "^REDACTED", "Comment: REDACTED"),
        ("id", pem(), "^REDACTED", "-----END \nREDACTED"),
        ("a.py", f"k = '{github()}'", "'ghp", "'xghp"),
        ("a.py", f"k = '{github()}'", "'$", "example'"),
        (".env", f"K={A}\n# as in ({A})\n", "^K.*\n", ""),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_an_edit_that_would_expose_or_lose_a_value_is_refused(name, real, pattern, replacement):
    with pytest.raises(Refused) as caught:
        edited(name, real, pattern, replacement)
    assert not any(value in caught.value.message for value in (A, B, "hunter2", github(), key_lines()[0]))


def test_a_known_value_does_not_excuse_breaking_the_shape_that_the_next_session_needs():
    using = redactor()
    using.mask(at("deep/.env"), f"K={github()}".encode())
    with pytest.raises(Refused):
        edited("a.py", f"k = '{github()}'", "'ghp", "'xghp", using)


def test_another_files_placeholder_never_takes_a_values_place():
    using = redactor()
    other = using.mask(at(".env.local"), b"K=other\n").text
    with pytest.raises(Refused, match="take the place"):
        using.restore(at(".env"), b"K=real\n", other)
    assert using.restore(at(".env.bak"), b"", other).data == other


def test_a_disclosed_value_shows_in_its_field_alone_and_survives_edits():
    using, real = redactor(), ENV.encode()
    earlier = using.mask(at(".env"), real)
    generation = using.generation
    using.disclose(at(".env"), earlier.secrets[0])
    text = using.mask(at(".env"), real).text
    assert (A.encode() in text, b"hunter2" in text, using.generation) == (True, False, generation + 1)
    assert using.scan(A.encode()) and using.scrub(A.encode())[1] == [".env#A"]
    assert b"other" not in using.mask(at(".env"), b"A=other").text
    for draft in (earlier.text, text):
        assert using.restore(at(".env"), real, draft) == Restored(real, [])
        assert using.move(at("sedX1"), draft, at(".env"), real) == Restored(real, [])
    assert using.restore(at(".env"), real, text.replace(A.encode(), b"new")).dropped == earlier.secrets[:1]


def test_a_backup_made_by_rename_can_be_edited_back_into_place():
    using, real = redactor(), ENV.encode()
    using.move(at(".env"), real, at(".env~"))
    draft = using.mask(at(".env~"), real).text.replace(b"3000", b"4000")
    assert using.restore(at(".env"), real, draft).data == real.replace(b"3000", b"4000")


@pytest.mark.parametrize(
    ("old", "data", "new", "stays"),
    [
        (".env", ENV, ".env.local", True),
        (".env", ENV, ".env.example", False),
        (".env", f"K={A}", "a.txt", False),
        (".env", ENV, ".env.json", False),
        (".env", ENV, "open/.env", False),
        (".env", "PORT=1", "a.txt", True),
        (".env", "K=\0", "a.txt", False),
        ("id", pem(), "a.txt", True),
        ("id", pem(), "open/id", False),
    ],
    ids=range(9),
)
def test_a_rename_must_keep_values_hidden(old, data, new, stays):
    using = redactor(reveal=["open/**"])
    using.mask(at(old), data.replace("\0", "").encode())
    assert using.stays_hidden(at(old), at(new), data.encode()) is stays


SUBJECTS = {
    ".env": "PORT=1\nA=§\n# B='§'\nC=\"§\n§\" # c\nD=redis://:§@localhost\n",
    "conf.json": '{"k": "§", // c\n "list": ["a", "§"], "z": "1"}\n',
    "conf.yaml": "k: |\n  §\n  §\nlist:\n- a\n- '§'\nz: 1\n",
    "conf.toml": 'k = """§\n§"""\nlist = ["a", \'§\']\n[z]\n',
    "conf.ini": "k = §\n[z]\na = 1\n",
    "notes.txt": f"a\n{pem()}b = '{github()}'\n",
    **{
        name: FILES[name]
        for name in (".mcp.json", "~/.bashrc", "~/.netrc", "~/.m2/settings.xml", "compose.yaml")
    },
}
PIECES = [*"\"'`#\\\n\r =:,{}[]|&*$@/;<>-x\0", '"""', "PORT=", "k: ", "//", "-----END ", "example", "\ufeff"]


def mutated(text, chance):
    for _ in range(chance.randint(1, 3)):
        start, to = chance.randrange(len(text) + 1), chance.randrange(len(text) + 1)
        lines = text.splitlines(keepends=True)
        token_ = chance.choice(re.findall(rb"\w+", text) or [b""])
        text = chance.choice(
            [
                text[:start] + chance.choice(PIECES).encode() + text[start:],
                text[:start] + chance.choice(PIECES).encode() + text[start:],
                text[:start] + text[start + chance.randint(1, 4) :],
                text[:start],
                text[:to] + token_ + text[to:],
                b"".join(chance.sample(lines, len(lines))),
                b"".join(line for line in lines if chance.random() > 0.2),
            ]
        )
    return text


@pytest.mark.parametrize("name", SUBJECTS)
def test_no_edit_makes_a_value_readable_or_lands_a_placeholder_in_its_place(name):
    chance, outcomes = random.Random(name), set()
    real = re.sub("§", lambda found: token(found.start(), 20), SUBJECTS[name]).encode()
    masked = redactor(declared=DECLARED).mask(at(name), real)
    parts = [part for secret in masked.secrets for part in re.findall(rb"[\w+/]{12,}", secret.value)]
    for _ in range(400):
        using = redactor(declared=DECLARED)
        using.mask(at(name), real)
        try:
            result = using.restore(at(name), real, mutated(masked.text, chance))
        except Refused as refusal:
            outcomes.add("refused")
            assert not any(part.decode() in refusal.message for part in parts)
            continue
        outcomes.add("kept" if not result.dropped else "dropped")
        next_session = redactor(declared=DECLARED).mask(at(name), result.data, learn=False).text
        assert not any(part[:8] in next_session or part[-8:] in next_session for part in parts)
        assert not (result.dropped and b"REDACTED" in result.data)
        gone = [secret for secret in masked.secrets if real[secret.start : secret.end] not in result.data]
        assert gone == result.dropped
    assert outcomes == {"refused", "kept", "dropped"}


@pytest.mark.parametrize("name", [*SUBJECTS, "~/.pgpass", "prod.tfvars", ".git/config", ".env.swp"])
def test_damaged_files_mask_and_restore_or_are_unreadable(name):
    chance, using = random.Random(name), redactor(declared=DECLARED)
    sample = {**FILES, ".env.swp": ENV, **SUBJECTS}[name].replace("§", "hunter2024").encode()
    for _ in range(300):
        real = mutated(sample, chance)
        with contextlib.suppress(Unreadable):
            masked = using.mask(at(name), real)
            if name != ".env.swp":
                assert using.restore(at(name), real, masked.text).data == real


@pytest.mark.parametrize(
    "format",
    ["dotenv", "json", "toml", "ini", "shell", "code", "xml", "netrc", "pgpass", "yarnrc", "loose", "text"],
)
def test_long_runs_of_one_piece_are_read_in_time(format):
    """A reader that is quadratic would take hours here, and meet the test's time limit."""
    for piece in (
        b'"',
        b"a='\n",
        b"a",
        b" ",
        b"<a ",
        b"/*",
        b'#a="\n',
        b"a=",
        b"://:",
        b"a=<<b\n",
        b"a=\\\n",
        b"-----BEGIN A-----\n",
    ):
        data = piece * (100_000 // len(piece))
        with contextlib.suppress(Malformed):
            assert all(0 <= field.start <= field.end <= len(data) for field in formats.read(format, data))
