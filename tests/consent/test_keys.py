"""Answers are kept under typed keys, and no name that a user or a program chooses stands in for a type."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.policy.world import CONTEXT, PROJECT, policies
from warden.base import folders
from warden.consent import answers
from warden.policy import decide
from warden.policy.action import Action, Basis
from warden.policy.consent_key import ConsentKey, parse

SPELLINGS = {
    "read ~/My Documents": ConsentKey("read", ("~/My Documents",)),
    "read src/a.py in an install": ConsentKey("read in install", ("src/a.py",)),
    "change .envrc": ConsentKey("change", (".envrc",)),
    "change warden.yaml (0123456789abcdef)": ConsentKey(
        "change", ("warden.yaml",), digest="0123456789abcdef"
    ),
    "change a (copy)/.envrc": ConsentKey("change", ("a (copy)/.envrc",)),
    "write ~/code/hotfix": ConsentKey("worktree", ("~/code/hotfix",)),
    "delete under the rule `no ci`": ConsentKey("rule", ("no ci",), "delete"),
    "read under the project's rule `x`": ConsentKey("project rule", ("x",), "read"),
    "connect [::1]:80": ConsentKey("connect", ("[::1]:80",)),
    "connect a.test:22, a.test:443": ConsentKey("connect", ("a.test:22", "a.test:443")),
    "connect localhost:5432 with its password (0a1b)": ConsentKey(
        "connect", ("localhost:5432",), digest="0a1b"
    ),
    "use your login for a.test": ConsentKey("login", ("a.test",)),
    "use your login for a.test in an install": ConsentKey("login in install", ("a.test",)),
    "start the MCP server my db (0a1b)": ConsentKey("mcp server", ("my db",), digest="0a1b"),
    "secret_exec a: GET x; b: GET y": ConsentKey("secret exec", ("a: GET x; b: GET y",)),
    "tool: run a, tool: run b\nc": ConsentKey("tool", ("a, tool: run b\nc",), "run"),
    "tool: write a, tool: write b": ConsentKey("tool", ("a", "b"), "write"),
    "tool: execute": ConsentKey("tool", ("",), "execute"),
    "use the force": ConsentKey("unknown", ("use the force",)),
}


@pytest.mark.parametrize("sentence", SPELLINGS)
def test_each_spelling_reads_back(sentence):
    assert parse(sentence) == SPELLINGS[sentence]
    assert str(SPELLINGS[sentence]) == sentence


@given(st.sampled_from(list(SPELLINGS)), st.integers(0, 60), st.text())
def test_any_sentence_can_be_listed_as_it_was_typed(sentence, at, junk):
    sentence = sentence[:at] + junk + sentence[at:]
    assert str(parse(sentence)).split() == sentence.split()


def test_answers_of_version_1_are_all_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    old = {sentence: bool(number % 2) for number, sentence in enumerate(SPELLINGS)}
    path = os.path.join(folders.private(folders.project_state(PROJECT)), "answers.json")
    with open(path, "w") as file:
        json.dump({"version": 1, "answers": old}, file)
    expected = {SPELLINGS[sentence]: allowed for sentence, allowed in old.items()}
    expected[ConsentKey("project rule", ("no ci",), "delete")] = old["delete under the rule `no ci`"]
    assert answers.stored(PROJECT) == expected
    answers.store(PROJECT, ConsentKey("read", ("~/\udcff",)), True)
    assert answers.stored(PROJECT) == expected | {ConsentKey("read", ("~/\udcff",)): True}


def test_an_answer_about_an_install_opens_no_folder_of_that_spelling(user):
    user.write("~/notes in an install/a.txt", "private")
    user.write("~/notes/a.txt", "shared")
    for sentence in ("read ~/notes in an install", "read ~/notes"):
        assert user.warden("trust", "--allow", sentence).returncode == 0
    result = user.inside("cat ~/notes/a.txt ~/'notes in an install'/a.txt")
    assert result.stdout == "shared" and "blocked a read of ~/notes in an install" in result.stderr


def test_a_projects_rule_shares_no_answer_with_the_users_rule_of_that_name(user):
    rule = "rules: [{name: careful, decision: ask, classes: [read], paths: [%s]}]"
    user.write("~/.config/warden/warden.yaml", rule % "mine.txt")
    user.write("warden.yaml", rule % "theirs.txt")
    user.write("mine.txt", "mine")
    user.write("theirs.txt", "theirs")
    user.warden("trust", "--allow", "read under the project's rule `careful`")
    assert user.inside("cat mine.txt theirs.txt").stdout == "theirs"


@pytest.mark.parametrize("basis", [basis for basis in Basis if basis.value], ids=lambda basis: basis.name)
def test_a_rule_named_like_a_built_in_one_is_still_a_written_rule(basis):
    team = json.dumps({"rules": [{"name": basis.value, "decision": "ask", "hosts": ["a.test"]}]})
    decision = decide(Action("proxy", "connect", host="a.test", port=443), CONTEXT, policies(team=team))
    assert (decision.basis, decision.rule) == (Basis.WRITTEN_RULE, basis.value)
