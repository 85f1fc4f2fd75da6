import pytest

from tests.redact.credential_files import FILES
from tests.redact.samples import at, hidden, redactor, token
from warden.redact import table
from warden.redact.model import Refused


def filled(name):
    first, *rest = FILES[name].split("§")
    values = [token(f"{name}{index}") for index in range(len(rest))]
    return first + "".join(value + piece for value, piece in zip(values, rest, strict=True)), values


@pytest.mark.parametrize("name", FILES)
def test_a_credential_file_loses_its_secrets_and_nothing_else(name):
    text, values = filled(name)
    assert hidden(name, text) == values
    assert hidden(name, "\ufeff" + text.replace("\n", "\r\n")) == values
    assert hidden(name + ".bak", text) == values


@pytest.mark.parametrize("name", FILES)
def test_it_takes_an_ordinary_name_only_if_it_has_one(name):
    using, real = redactor(), filled(name)[0].encode()
    using.mask(at(name), real)
    assert using.stays_hidden(at(name), at("notes.txt"), real) == (using.rule(at(name)) is None)
    assert using.stays_hidden(at(name), at(name + "~"), real)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("~/.netrc", "machine a # service account\n password {}"),
        ("settings.py", 'SECRET_KEY: str | None = "{}"'),
        ("~/.m2/settings.xml", "<password><![CDATA[{}]]></password>"),
        ("~/.m2/settings.xml", "<password><!-- ci -->{}</password>"),
    ],
)
def test_what_stands_between_a_name_and_its_value_does_not_show_it(name, text):
    value = "Xk<29fjq0Zp1m" if "CDATA" in text else "Xk29fjq0Zp1mAAq9"
    assert hidden(name, text.format(value)) == [value]


def test_a_short_password_is_hidden_in_a_credential_file_but_a_word_stays_in_settings():
    assert hidden("~/.pypirc", "[pypi]\npassword = cat") == ["cat"]
    assert hidden("~/.pypirc", "a = C:\\\npassword = cat\nb = c\n  token = dog=") == ["cat", "dog="]
    assert hidden("~/.pypirc", "[pypi]\npassword = /cat") == ["/cat"]
    assert hidden("settings.py", "FIELDS = ['password', 'new_password1']") == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# x=don't\nexport TOKEN='a b'", ["a b"]),
        ("alias a='TOKEN=\"a b\" run'", ["a b"]),
        ("A=1 B_KEY=b run; setenv C_KEY c", ["b", "c"]),
    ],
)
def test_shell_quoting_hides_no_assignment_from_view(text, expected):
    assert hidden("~/.zshrc", text) == expected


@pytest.mark.parametrize(
    "name",
    [
        "~/.bash_history",
        "a/b.p12",
        "A.PFX",
        "~/.gnupg/private-keys-v1.d/a.key",
        "gcloud/credentials.db",
        "x.kdbx.bak",
    ],
)
def test_stores_and_histories_are_absent(name):
    assert redactor().rule(at(name)).absent


@pytest.mark.parametrize(
    "name", ["config", "src/config.json", "credentials", "app/debug.keystore", "token", "a.key.ts"]
)
def test_an_ordinary_name_has_no_rule(name):
    assert redactor().rule(at(name)) is None


def test_each_listed_path_of_the_home_has_a_rule():
    paths = [glob.replace("*", "x") for glob in table.home_globs() if not glob.startswith(".ssh")]
    assert [path for path in paths if redactor().rule(at("~/" + path)) is None] == []


def test_the_programs_own_login_stays_real_and_nothing_can_be_moved_there():
    name = "~/.claude/.credentials.json"
    using = redactor(own_login=[at(name)])
    text = '{"accessToken": "sk-ant-' + f'oat01-{token(1)}"}}'
    assert hidden(name, text, using) == hidden(name + ".tmp.1", text, using) == []
    assert len(hidden("~/.codex/auth.json", text, using)) == 1
    with pytest.raises(Refused):
        using.move(at(".env"), b"K=secret", at(name))


def test_a_link_lends_its_name():
    using = redactor()
    using.alias(at("~/dotfiles/npm"), at("~/.npmrc"))
    assert (hidden("~/dotfiles/npm", "_auth=a", using), using.generation) == (["a"], 1)
