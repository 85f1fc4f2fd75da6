"""Undo and redo of what a program did with git, ref by ref, and of nothing that the user did."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import pytest

from tests.changes.work import SECRET, on_linux, sessions, stage, succeed, take_turns

pytestmark = on_linux
COMMIT = "echo two >> file; echo new > new; git add file new; git commit -qm second"
AGAIN = "echo again > again; git add again; git commit -qm again"
MINE = "echo mine > mine; git add mine"
MY_COMMIT = f"{MINE}; git commit -qm mine"
MY_STASH = f"{MINE}; git stash -qm kept"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
CLASH = "echo ours > aside; git add aside; git commit -qm clash; ! git {} side >/dev/null 2>&1"
# The subjects that each ref reaches, a star for the one that is checked out, the stashes and the status.
STATE = """for ref in $(git for-each-ref --format='%(refname:short)' refs/heads refs/tags); do
echo "$ref$([ "$(git branch --show-current)" != $ref ] || echo '*'):" $(git log --format=%s $ref --); done
git stash list --format=%gs; git status --short
git status | grep -Eo 'rebase in progress|unmerged paths' || :"""
SIDE = "side: aside first"
START = f"main*: first|{SIDE}"


class Case(NamedTuple):
    turns: list[str]  # The program's, the user's and perhaps the program's again.
    state: str  # After undo.
    said: Sequence[str] = ()
    before: str = ""


CASES = {
    "alone": Case(
        [f"{COMMIT}; git tag v1; git branch -qD side"], START, ["took back commit", "removed tag v1"]
    ),
    "only added": Case(["echo new > new; git add new", MINE], f"{START}|A  mine"),
    "staged before and since": Case(
        [COMMIT, MINE], f"{START}|A  early|A  mine", before="touch early; git add early"
    ),
    "built on": Case(
        [COMMIT, MY_COMMIT], f"main*: mine second first|{SIDE}| M file| D new", ["second (on main: it has"]
    ),
    "branched from": Case(
        ["echo two >> file; git commit -qam second", "git switch -qc mine"],
        f"main: first|mine*: second first|{SIDE}| M file",
    ),
    "between": Case(
        [COMMIT, MY_COMMIT, AGAIN],
        f"main*: mine second first|{SIDE}| M file| D new",
        ["took back commit", "again (on main)", "left commit"],
    ),
    "new branch": Case([f"git switch -qc work; {COMMIT}", "git status"], START, ["moved HEAD to main"]),
    "committed on its branch": Case(
        ["git switch -q side", MY_COMMIT], "main: first|side*: mine aside first", ["left HEAD"]
    ),
    "switched away and back": Case(
        ["git switch -qc work", "git switch -q main; git switch -q work"], f"main: first|{SIDE}|work*: first"
    ),
    "tagged, stashed, committed elsewhere and packed": Case(
        [f"{COMMIT}; git branch work", f"git tag v1; {MY_STASH}; git switch -q side; {MY_COMMIT}; git gc -q"],
        "main: first|side*: mine aside first|v1: second first|On main: kept",
    ),
    "stashes": Case(
        ["git stash drop -q; echo two >> file; git stash -qm its", MY_STASH],
        f"{START}|On main: kept|On main: old",
        ["removed stash", "restored stash"],
        before="echo old >> file; git stash -qm old",
    ),
    "needed elsewhere": Case(
        [
            "git branch work; echo two >> file; git stash -qm its; echo three >> file",
            "git worktree add -q ../other work; echo mine > file",
        ],
        f"{START}|work: first|On main: its| M file",
        ["checked out in another worktree", "left stash"],
    ),
    "its backup": Case(
        ["git branch backup; git reset -q --soft HEAD~", "git commit -qm redone"],
        f"backup: mine first|main*: redone first|{SIDE}",
        ["it has commits that main has lost"],
        before=MY_COMMIT,
    ),
    "its merge": Case([CLASH.format("merge"), "git tag v1; git gc -q"], f"{START}|v1: clash first"),
    "its rebase": Case([CLASH.format("rebase"), "git status"], START),
    "my rebase": Case(
        [COMMIT, "git -c sequence.editor='echo break >' rebase -qi HEAD"],
        f"main: second first|{SIDE}| M file| D new|rebase in progress",
        ["finish or abort it"],
    ),
    "then pruned": Case(
        ["git branch -qD side", PRUNE], "main*: first", ["left branch side (git no longer has"]
    ),
    "pruned inside": Case([f"git branch -qD side; {COMMIT}; {PRUNE}"], START),
    "wrecked": Case([f"{COMMIT}; rm -rf .git/objects .git/refs .git/index"], START),
}
ELSEWHERE = {
    "secret": ("staged before and since", "pruned inside"),
    "worktree": ("alone", "only added", "between"),
    "staged": ("new branch", "built on"),
}


def start(user, where="plain"):
    user.write("file", "one\n")
    if where == "secret":
        user.write(".env", f"TOKEN={SECRET}\n")
    user.commit("first")
    outside(
        user, "git switch -qc side; echo theirs > aside; git add .; git commit -qm aside; git switch -q main"
    )
    if where == "worktree":
        outside(user, "git pack-refs --all; git switch -q --detach; git worktree add -q ../other main")
        user.project = user.home / "other"


def outside(user, script):
    result = user.outside(f"set -e; {script}")
    assert result.returncode == 0, result.stderr
    return result.stdout


def state(user):
    user.git("fsck", "--full", "--strict")
    return "|".join(outside(user, STATE).splitlines())


@pytest.mark.parametrize(
    ("name", "where"),
    [
        *((name, "plain") for name in CASES),
        *((n, where) for where, names in ELSEWHERE.items() for n in names),
    ],
)
def test_undo_keeps_the_users_history_and_redo_returns_the_programs(user, name, where):
    case = CASES[name]
    start(user, where)
    outside(user, case.before)
    if where == "staged":
        stage(user, case.turns[0])
        succeed(user, "apply", "--yes")
        outside(user, case.turns[1])
    else:
        take_turns(user, *case.turns)
    last = state(user) if name != "wrecked" else None
    said = succeed(user, "undo", "--yes").stderr
    assert state(user) == case.state, said
    assert [words for words in case.said if words not in said] == [], said
    assert where != "secret" or user.git("show", ":.env") == user.read(".env") == f"TOKEN={SECRET}\n"
    said = succeed(user, "redo", "--yes").stderr
    assert state(user) == last if last else not user.path(".git/refs").exists(), said


@pytest.mark.parametrize("where", ["plain", "worktree"])
def test_checkpoints_name_their_commits_and_undo_goes_back_to_one(user, where):
    start(user, where)
    user.write(".env", f"TOKEN={SECRET}\n")
    user.write("~/message", f"use {SECRET} \x1b[2J")
    quoting = user.git("commit-tree", "-pHEAD", f"-F{user.home}/message", "HEAD^{tree}").strip()
    prompt = "warden hook prompt </dev/null"
    take_turns(user, f"git update-ref HEAD {quoting}; {prompt}; {COMMIT}; {prompt}; {AGAIN}")
    session = sessions(user)[0]["id"]
    points = json.loads(succeed(user, "sessions", session, "--json").stdout)["checkpoints"]
    assert [[commit.split()[1] for commit in p["commits"]] for p in points] == [
        [],
        ["use"],
        ["second"],
        ["again"],
    ]
    lock = user.path(user.git("rev-parse", "--git-path", "index.lock").strip())
    lock.touch()
    assert "git holds the lock" in user.warden("undo", "--yes").stderr and user.path("again").exists()
    lock.unlink()
    said = succeed(user, "undo", "--yes", "--only", "again").stderr
    assert "again (--only takes back files, not history)" in said and " D again" in state(user)
    succeed(user, "undo", "--yes", "--to", "1", "--only", ".git")
    assert user.git("status", "-suno") == " M file\n"
    succeed(user, "undo", "--yes", "--to", "1")
    assert user.git("rev-parse", "HEAD").strip() == quoting and user.git("status", "-suno") == ""
    shown = [succeed(user, *command) for command in (["sessions", session], ["diff"], ["undo", "--yes"])]
    for text in (result.stdout + result.stderr for result in shown):
        assert f"{quoting[:7]} use " in text and SECRET not in text and "\x1b" not in text
    assert state(user) == f"{START}|?? .env"


def test_undo_from_another_branch_spares_its_files_and_the_users_uncommitted_work(user):
    start(user)
    outside(user, "echo mine > precious")
    take_turns(
        user, "git switch -qc work; echo two >> file; git add -A; git commit -qm all", "git switch main"
    )
    assert "switch to it and undo again" in succeed(user, "undo", "--yes").stderr
    assert state(user) == f"{START}|work: all first"
    outside(user, "git switch work")
    succeed(user, "undo", "--yes")
    assert (user.read("precious"), user.read("file")) == ("mine\n", "one\n")
    assert user.git("status", "--short") == "?? precious\n"

    outside(user, "rm precious; git reset --hard; git switch side")
    take_turns(user, "git revert --no-edit HEAD", "git switch main")
    succeed(user, "undo", "--yes")
    assert state(user).startswith(START) and not user.git("status", "--short")
    outside(user, "git switch side")
    assert "switch to another branch" in succeed(user, "redo", "--yes").stderr
    assert not user.git("status", "--short")
    outside(user, "git switch main")
    assert "restored commit" in succeed(user, "redo", "--yes").stderr


def test_what_the_user_staged_of_the_programs_is_named(user):
    start(user)
    take_turns(user, "echo two >> file; echo new > new", "git add -A")
    assert "file: staged\n  new: staged" in succeed(user, "undo", "--yes").stderr


def test_a_submodule_goes_back_by_its_own_refs(user):
    start(user)
    outside(user, "git -c protocol.file.allow=always submodule -q add ./ inner; git commit -qm inner")
    take_turns(
        user,
        f"(cd inner; {COMMIT}); git commit -qam bump",
        "cd inner; git branch keep; git gc -q; git status",
    )
    assert "second (on inner: main)" in succeed(user, "undo", "--yes").stderr
    assert state(user) == f"main*: inner first|{SIDE}"
    user.project = user.path("inner")
    assert state(user) == "keep: second first|main*: first"
