"""The path matcher, against a table and against a slow reading of its rules."""

import random
import re
import time
from fnmatch import fnmatchcase

import pytest

from tests.user import User
from warden.base.expansion import matching_files
from warden.base.patterns import PathPattern, escape, matches
from warden.contract.tree import Folders


@pytest.mark.parametrize(
    ("pattern", "path", "crossing", "within_a_name"),
    [
        ("*.pem", "a.pem", True, True),
        ("*.pem", "keys/a.pem", True, False),
        ("a?b", "a/b", True, False),
        ("**/a", "a", True, True),
        ("**/a", "x/y/a", True, True),
        ("**/a", "xa", False, False),
        ("a**/b", "ax/y/b", True, False),
        ("a/**", "a/x/y", True, True),
        ("a/**", "ab", False, False),
        ("**", "a/b\n", True, True),
        ("app/[id]/s.json", "app/[id]/s.json", True, True),
        ("app/[id]/s.json", "app/d/s.json", True, True),
        ("app/[id]/s.json", "app/x/s.json", False, False),
        ("app/[id]/v[0-9].json", "app/[id]/v1.json", True, True),
        ("[[...all]]/[id]*.json", "[[...all]]/[id].local.json", True, True),
        ("[!a]", "b", True, True),
        ("[z-a", "[z-a", True, True),
    ],
)
def test_dialects(pattern, path, crossing, within_a_name):
    assert matches(path, pattern, crossing=True) == crossing
    assert matches(path, pattern, crossing=False) == within_a_name


def slowly(text, pattern, crossing, at_name=True):
    def rest(used, length):
        return slowly(text[used:], pattern[length:], crossing, pattern[length - 1] == "/")

    if not pattern or (not text and re.fullmatch(r"(/\*\*)+", pattern)):
        return not text
    if pattern.startswith("**/") and (crossing or at_name) and not re.fullmatch(r"\*\*(/\*\*)+", pattern):
        return any(rest(n, 3) for n in range(len(text) + 1) if n == 0 or text[n - 1] == "/")
    if at_name and re.fullmatch(r"\*\*(/\*\*)*", pattern):
        return True
    reach = len(text if crossing else text.partition("/")[0])
    if pattern[0] == "*":
        return any(rest(n, 1) for n in range(reach + 1))
    one = re.match(r"\?|\[!?+\]?+[^\]]*\]", pattern)
    if one and reach and (crossing or "/" not in one[0]) and fnmatchcase(text[0], one[0]):  # noqa: SIM102
        if rest(1, one.end()):
            return True
    return text[:1] == pattern[0] != "?" and rest(1, 1)


def test_random_patterns_mean_what_the_rules_say():
    chance = random.Random(1)
    pieces = ["a", "b", "/", "*", "**/", "?", "[ab]", "[!a]", "[", "]"]
    matched = 0
    for _ in range(1500):
        pattern = "".join(chance.choices(pieces, k=chance.randint(1, 5))) + chance.choice(["", "", "a/**"])
        for _ in range(8):
            text = "".join(chance.choices(["a", "a", "b", "/", "[ab]", "]"], k=chance.randint(1, 4)))
            for crossing in (True, False):
                expected = slowly(text, pattern, crossing)
                assert matches(text, pattern, crossing=crossing) == expected, (pattern, text, crossing)
                matched += expected
        assert matches(pattern, escape(pattern))
    assert matched > 500


@pytest.mark.parametrize("piece", ["*a", "**/a/", "*[a]", "[", "*", "***/", "*?", "[[a]"])
def test_hostile_patterns_and_names_are_quick(piece):
    began = time.process_time()
    for crossing in (True, False):
        for text in ("a" * 4000, "a/" * 2000, "[a]" * 1300):
            assert not matches(f"b{text}/a/", piece * (4000 // len(piece)) + "b", crossing=crossing)
    assert time.process_time() - began < 2


@pytest.mark.parametrize("written", ["s/*.json", "../p*/s/*.json", "/[ab]/p*/s/*.json", "~/p*/s/*.json"])
def test_the_project_and_the_home_are_no_patterns(written):
    pattern = PathPattern(written, "/[ab]/p*", "/[ab]", crossing=False)
    assert pattern.matches("/[ab]/p*/s/x.json")
    assert not pattern.matches("/a/p*/s/x.json")


def test_expansion_follows_links_and_ends_in_a_loop_of_them(tmp_path):
    for name in ("p[1]/[id]/.s.json", "p[1]/d/deep/s.json", "p[1]/d/s.txt", "elsewhere/s.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    top = tmp_path / "p[1]"
    for name, target in {"a": ".", "b": ".", "c": "d", "out": "../elsewhere"}.items():
        (top / name).symlink_to(target)

    def found(pattern):
        return [path.removeprefix(f"{top}/") for path in matching_files(str(top), pattern)]

    assert found("**/*.json") == ["[id]/.s.json", "d/deep/s.json", "out/s.json"]
    assert found("[id]/**") == ["[id]/.s.json", "d/deep/s.json", "d/s.txt"]
    assert found("d") == []


def test_brackets_in_every_kind_of_path(tmp_path):
    user = User(tmp_path / "a[1]*")
    user.write("app/[id]/v1.json", '{"k": "hunter2"}')
    user.write("app/[id]/plan1.txt", "the merger")
    user.write("app/[id]/.env", "API_TOKEN=tok-9fQ2xLw7Zr4Vb8Nc1Md6\n")
    user.write(
        "~/.config/warden/warden.yaml",
        """
        filesystem: {deny: ['app/[id]/plan[0-9].txt']}
        agent:
          redaction:
            files: [{path: 'app/[id]/v[0-9].json', format: json, fields: [/k]}]
            reveal: ['app/[id]']
        """,
    )
    script = "cat app/*/* app/*/.env"
    assert "hunter2" in (plain := user.outside(script).stdout) and "merger" in plain
    shown = user.inside(script).stdout
    assert '"k": "REDACTED' in shown and "tok-9fQ2" in shown and "merger" not in shown
    assert Folders([str(user.project)]).glob("**/[id]/*[0-9].json") == ["app/[id]/v1.json"]
