"""Which names may be one, and that a folder which tells them apart is left alone."""

import pytest

from warden.base import stored_names
from warden.base.patterns import PathPattern
from warden.base.spelling import fold, is_plain


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (".GIT", ".git"),
        ("caf\u00e9", "CAFE\u0301"),
        (".v\u017fcode", ".vscode"),
        (".g\u200cit", ".git"),
        (".g\u0131t", ".git"),
        (".env\ufe0frc", ".envrc"),
        ("con\ufb01g\udcff", "config\udcff"),
    ],
)
def test_spellings_of_one_name(one, other):
    assert fold(one) == fold(other)
    assert fold(one) != fold(other + "x")


def test_names_that_more_than_case_can_confuse():
    assert not any(map(is_plain, ["GIT~1", "SETTIN~1.JSO", "se3f2a~1.jso", "a.", "a ", "\u00e9"]))
    assert all(map(is_plain, [".git", "notes.txt~", "A b.c"]))


def test_a_pattern_ignores_case_only_where_folders_do():
    pattern = PathPattern("Keys/*.PEM", "/P", "/h", crossing=True, caseless=("/P",))
    assert pattern.matches("/P/keys/a.pem") and pattern.matches("/P/Keys/a.PEM")
    assert not pattern.matches("/p/keys/a.pem")
    assert not PathPattern("Keys/*.PEM", "/P", "/h", crossing=True).matches("/P/keys/a.pem")


def test_two_names_stay_two_where_case_counts(user):
    user.write("private/x", "the merger")
    user.write("~/.config/warden/warden.yaml", "filesystem: {deny: [private]}")
    assert stored_names.ignoring_case([str(user.project)]) == ()
    assert stored_names.real_path(f"{user.project}/PRIVATE") == f"{user.project}/PRIVATE"
    script = "mkdir Private; echo a >Private/x; echo b >x.; echo c >X~1; cat Private/x x. X~1 private/x"
    assert user.inside(script).stdout == "a\nb\nc\n"
