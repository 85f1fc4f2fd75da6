"""Undo of what a live session did with git, on the real git folder and on the stand-in."""

import pytest

from tests.changes.work import SECRET, on_linux, succeed

pytestmark = on_linux
COMMIT = "echo two >> file; echo new > new; git add file new; git commit -qm second"
MINE = "echo mine > mine; git add mine"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
# What the program does, what the user does next, and after undo: the commits, the status, the branches.
CASES = {
    "commit": (COMMIT, "", "first", "", "main side"),
    "index refreshed": (
        COMMIT,
        "touch file.x; rm file.x; git update-index --force-write-index",
        "first",
        "",
        "main side",
    ),
    "staged since": (COMMIT, MINE, "first", "A  mine", "main side"),
    "built on": (
        COMMIT,
        f"{MINE}; git commit -qm third",
        "third second first",
        " M file| D new",
        "main side",
    ),
    "new branch": (f"git switch -qc work; {COMMIT}", "git status", "first", "", "main side"),
    "only added": ("echo new > new; git add new", MINE, "first", "A  mine", "main side"),
    "committed beside": (
        "git branch work; touch file; git status",
        f"{MINE}; git commit -qm mine",
        "mine first",
        "",
        "main side",
    ),
    "branch deleted": ("git branch -qD side", "", "first", "", "main side"),
    "then pruned": ("git branch -qD side", "git prune --expire=now", "first", "", "main"),
    "pruned inside": (f"git branch -qD side; {COMMIT}; {PRUNE}", "", "first", "", "main side"),
}
ON_THE_STAND_IN = ("commit", "staged since", "new branch", "pruned inside")


@pytest.mark.parametrize(
    ("case", "secret"), [*((case, False) for case in CASES), *((case, True) for case in ON_THE_STAND_IN)]
)
def test_undo_leaves_a_sound_repository_and_the_users_own_work(user, case, secret):
    inside, outside, commits, status, branches = CASES[case]
    user.write("file", "one\n")
    if secret:
        user.write(".env", f"TOKEN={SECRET}\n")
    user.commit("first")
    user.git("branch", "side", user.git("commit-tree", "-pHEAD", "-maside", "HEAD^{tree}").strip())
    for result in (user.inside(f"set -e; {inside}"), user.outside(f"set -e; {outside}")):
        assert result.returncode == 0, result.stderr
    said = succeed(user, "undo", "--yes").stderr
    user.git("fsck", "--full", "--strict")
    assert user.git("log", "--format=%s").split() == commits.split()
    assert "|".join(user.git("status", "--short").splitlines()) == status
    assert user.git("branch", "--format=%(refname:short)").split() == branches.split()
    assert ("its branches stay" in said) == (case in ("built on", "then pruned"))
    assert not secret or user.git("show", ":.env") == user.read(".env") == f"TOKEN={SECRET}\n"


@pytest.mark.parametrize("case", ["staged since", "new branch", "built on", "then pruned"])
def test_the_same_in_a_linked_worktree(user, case):
    inside, outside, commits, status, branches = CASES[case]
    user.write("file", "one\n")
    user.commit("first")
    user.git("branch", "side", user.git("commit-tree", "-pHEAD", "-maside", "HEAD^{tree}").strip())
    user.git("pack-refs", "--all")
    user.git("switch", "-q", "--detach")
    user.git("worktree", "add", "-q", "../other", "main")
    user.project = user.home / "other"
    for result in (user.inside(f"set -e; {inside}"), user.outside(f"set -e; {outside}")):
        assert result.returncode == 0, result.stderr
    succeed(user, "undo", "--yes")
    user.git("fsck", "--full", "--strict")
    assert user.git("log", "--format=%s").split() == commits.split()
    assert "|".join(user.git("status", "--short").splitlines()) == status
    assert user.git("branch", "--format=%(refname:short)").split() == branches.split()
