"""Git commands that change protected files pass whole, or fail whole."""

import json

import pytest

from tests.terminal import Terminal

HOOKS = (".pre-commit-config.yaml", "lefthook.yml")
SETTINGS = ".claude/settings.json"
PLANT = """
    export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD
    git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),lefthook.yml
    git branch planted $(git commit-tree -p HEAD -m x $(git write-tree)); unset GIT_INDEX_FILE
"""


def commit(user, text):
    for name in (*HOOKS, "a"):
        user.write(name, text)
    user.commit()


def state(user):
    return user.git("log", "-1", "--format=%H %D"), user.git("status", "-s"), user.git("stash", "list")


@pytest.fixture
def user(user):
    user.write("b", "")
    user.commit()
    user.git("branch", "bare")
    commit(user, "one\n")
    user.git("branch", "old")
    commit(user, "two\n")
    return user


@pytest.mark.parametrize("trusted", [False, True])
def test_the_users_own_versions_pass_unasked(user, trusted):
    user.write("lefthook.yml", "mine\n")
    user.write("mise.toml", '[env]\nA = "b"\n')
    if trusted:
        assert user.warden("trust", "--yes").returncode == 0
    result = user.inside("""set -e
        git stash -qu; cat lefthook.yml
        git switch -q bare; test ! -e lefthook.yml
        git checkout -q old; echo b >>b; git commit -qam work; git show --format= --name-only
        git rebase -q main; cat lefthook.yml
        touch lefthook.yml .pre-commit-config.yaml; git checkout -qf
        git restore -s old@{1} lefthook.yml; cat lefthook.yml; git reset -q --hard
        git switch -q bare; git merge -q main; git switch -q main
    """)
    assert (result.stdout.split(), result.stderr) == (["two", "b", "two", "one"], "")
    assert user.git("status", "-s") == ""
    assert user.inside("git stash pop -q").stderr == ""
    assert user.read("lefthook.yml") == "mine\n" and user.path("mise.toml").exists()


def test_the_programs_own_commit_fails_whole_in_any_session(user):
    before = state(user)
    commands = ("switch", "checkout", "merge", "rebase", "cherry-pick", "reset --hard", "restore . -s")
    script = "\n".join(f"git {command} planted || echo refused" for command in commands)
    for start in (PLANT, ""):
        result = user.inside(start + script)
        assert result.stdout == "refused\n" * len(commands)
        assert "stopped git switch before it changed anything: it would change lefthook.yml" in result.stderr
        assert state(user) == before and not user.path(".git/rebase-merge").exists()


def test_no_branch_counts_once_work_has_been_staged(user):
    assert user.warden("agent", "--", "bash", "-ec", PLANT).returncode == 0
    user.outside(PLANT.replace("/tmp/index", "~/index"))  # As an apply would, after a review.
    assert "stopped git switch" in user.inside("git switch planted").stderr


@pytest.mark.parametrize(
    "command", ["pull -q --no-rebase ~/theirs", "pull -q --rebase ~/theirs", "clone -q ~/theirs"]
)
def test_a_strangers_versions_take_one_question(user, command):
    user.outside("git clone -q . ~/theirs; cd ~/theirs; echo 3 | tee a .pre* lefthook.yml; git commit -qam 3")
    user.outside("git clone -q --bare ~/theirs .git/theirs")
    command = command.replace("~/theirs", ".git/theirs")
    folder = "theirs/" if "clone" in command else ""
    user.warden("trust", "--allow", "change theirs/.git/config")
    before = user.git("rev-parse", "HEAD")
    result = user.inside(f"git {command} || echo refused")
    assert result.stdout == "refused\n" and "before it changed anything" in result.stderr
    assert user.git("rev-parse", "HEAD") == before and user.git("status", "-suno") == ""
    user.outside("rm -rf theirs")
    answer_once(user, f"git {command}")
    assert [user.read(folder + name) for name in HOOKS] == ["3\n"] * 2


def answer_once(user, script):
    with Terminal(user) as terminal:
        terminal.run(f"warden -- {script}")
        assert "wants git" in terminal.wait_for("means no")
        terminal.answer("y")
        assert terminal.exit_code() == 0


def test_a_merge_of_two_versions_takes_one_question(user):
    commit(user, "1\n2\n3\n4\n5\n")
    user.git("switch", "-qc", "topic")
    commit(user, "one\n2\n3\n4\n5\n")
    user.git("switch", "-q", "main")
    commit(user, "1\n2\n3\n4\nfive\n")
    answer_once(user, "git merge -q --no-edit topic")
    assert user.read("lefthook.yml") == "one\n2\n3\n4\nfive\n" and user.git("status", "-s") == ""


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"deny": ["Read(a)"]}, "drops from permissions.deny"), ({"allow": ["Bash"]}, "is shown filtered")],
)
def test_a_switch_neither_drops_a_rule_nor_replaces_a_filtered_file(user, settings, reason):
    user.write(SETTINGS, json.dumps({"permissions": settings}))
    user.commit()
    before = state(user)
    result = user.inside("git switch -q old")
    assert result.returncode and reason in result.stderr and state(user) == before


def test_a_switch_trusts_nothing(user):
    user.git("switch", "-qc", "loose")
    user.write(SETTINGS, '{"permissions": {"allow": ["Bash"]}}')
    user.commit()
    user.git("switch", "-q", "main")
    result = user.inside(f"git switch -q loose && cat {SETTINGS}")
    assert result.returncode == 0 and "Bash" not in result.stdout and "Bash" in user.read(SETTINGS)
    assert user.git("status", "-s") == ""


def test_posing_as_git_gains_nothing(user):
    user.write("switch", ": <.git/index; rm lefthook.yml; echo x >lefthook.yml")
    result = user.inside("exec -a git bash switch old")
    assert user.read("lefthook.yml") == "two\n" and "put back lefthook.yml" in result.stderr
