"""Worktrees made inside, in a repository that has the usual protected files."""

import json

import pytest

from tests.agents import API_KEY, Model
from tests.terminal import PROMPT, Terminal

TOKEN = "hunter2-" + "8Kq3vZp1Lm7Xw"
HOOK = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh .claude/hooks/stop.sh"}]}]}}
TRACKED = {
    ".claude/settings.json": json.dumps({**HOOK, "permissions": {"deny": ["Bash(rm:*)"]}}),
    ".claude/hooks/stop.sh": "true\n",
    ".envrc": "layout python\n",
    ".githooks/pre-push": "true\n",
    "scripts/hooks/pre-commit": "true\n",
    "warden.yaml": "network: {allow: [example.test]}\n",
    "ci.env": f"TOKEN={TOKEN}\n",
    ".worktreeinclude": ".env\n",
    ".gitignore": ".env\n.claude/worktrees\n",
}
WORK = "cat ci.env; echo new >new.txt; git add -A; git commit -qm new"


@pytest.fixture
def shop(user):
    for name, text in TRACKED.items():
        user.write(name, text)
    user.write(".env", f"API_KEY={TOKEN[::-1]}\n")
    user.commit()
    user.git("config", "core.hooksPath", ".githooks")
    assert user.warden("trust", "--yes").returncode == 0
    return user


def assert_whole(user, folder):
    assert {name: (folder / name).read_text() for name in TRACKED} == TRACKED
    assert user.git("status", "-s", cwd=folder) == ""
    assert user.git("show", "--format=%s", "--name-only", cwd=folder).split() == ["new", "new.txt"]


def test_claude_works_in_a_worktree_of_its_own(shop):
    with Model(shop, WORK) as model:
        command, env = model.turn("claude")
        result = shop.warden(*command, "--worktree", "fix", env=env)
    assert result.returncode == 0 and "blocked" not in result.stderr, result.stderr
    assert "TOKEN=REDACTED" in model.tool_output() and TOKEN not in model.tool_output()
    assert_whole(shop, shop.path(".claude/worktrees/fix"))
    assert "left with placeholders in place of values: .claude/worktrees/fix/.env\n" in result.stderr


@pytest.mark.parametrize("place", ["home", "elsewhere"])
def test_a_worktree_beside_the_project_is_asked_for_once(shop, place):
    if place == "elsewhere":
        (shop.root / "code").mkdir()
        shop.project = shop.project.rename(shop.root / "code/project")
        shop.warden("trust", "--yes")
    beside = shop.project.parent / "x"
    (beside.parent / "other").mkdir()
    with Terminal(shop) as terminal:
        terminal.run(f"warden -- sh -ec 'git worktree add -q ../x; cd ../x; {WORK}; ! touch ../other/a'")
        terminal.wait_for(f"sh wants to make and work in the folder {'~/x' if place == 'home' else beside}")
        terminal.answer("a")
        assert terminal.exit_code() == 0, terminal.screen()
        assert "TOKEN=REDACTED" in terminal.screen()
    assert_whole(shop, beside)

    later = shop.inside("set -e; cat ../x/ci.env; git worktree remove ../x; git worktree add -q ../x")
    assert later.returncode == 0 and "blocked" not in later.stderr, later.stderr
    assert TOKEN not in later.stdout
    assert_whole(shop, beside)


def test_with_no_yes_nothing_is_made_and_the_summary_says_how(shop):
    result = shop.inside("git worktree add ../x")
    assert result.returncode and not shop.path("~/x").exists()
    assert "warden trust --allow 'write ~/x'" in result.stderr
    shop.warden("trust", "--allow", "write ~/x")
    assert shop.inside("git worktree add ../x x").returncode == 0


def test_an_answer_opens_no_folder_but_a_worktree(shop):
    shop.write("~/x/notes", "mine\n")
    for name in ("x", "y", "bin", ".z"):
        shop.warden("trust", "--allow", f"write ~/{name}")
    shop.inside(
        """mkdir ../y; git worktree add ../bin; git worktree add ../.z
        mkdir -p .git/worktrees/x; cd .git/worktrees/x; echo ../.. >commondir; echo ~/x/.git >gitdir
        echo theirs >~/x/notes"""
    )
    assert shop.read("~/x/notes") == "mine\n"
    assert not any(shop.path(f"~/{name}").exists() for name in ("y", "bin", ".z"))


def test_a_worktree_turns_on_nothing_new(shop):
    shop.git("worktree", "add", "-q", "mine")
    shop.write("tasks.json", '{"tasks": [{"command": "planted"}]}')
    shop.commit()
    script = """git worktree add -q w; git worktree add -qb v .vscode
        for file in {w,mine}/{.envrc,.githooks/pre-push,.githooks/post-merge,scripts/hooks/pre-commit}
        do echo planted >>$file; done; rm mine/.claude/settings.json"""
    shop.inside(script)
    assert shop.path("w/.envrc").exists() and shop.path("mine/.claude/settings.json").exists()
    assert shop.outside("grep -rl planted {w,mine}/{.envrc,.githooks,scripts} .vscode").stdout == ""

    shop.outside(script)
    assert "planted" in shop.read("mine/.githooks/post-merge")


def test_values_do_not_arrive_where_they_would_show(shop):
    policy = shop.write("~/policy.yaml", "agent: {redaction: {reveal: ['fixtures/**']}}")
    result = shop.inside("git worktree add -q fixtures/w; cat fixtures/w/ci.env", "--policy", str(policy))
    assert "TOKEN=REDACTED" in result.stdout and TOKEN not in shop.read("fixtures/w/ci.env")
    assert "left with placeholders in place of values: fixtures/w/ci.env" in result.stderr


def test_only_the_same_hooks_may_be_named_unasked(shop):
    script = "git config core.hooksPath {}; git config core.hooksPath"
    assert shop.inside(script.format("$PWD/scripts")).stdout == ".githooks\n"
    assert shop.inside(script.format("$PWD/.githooks")).stdout == f"{shop.project}/.githooks\n"


def test_git_says_nothing_of_a_masked_file_that_it_ignores(shop):
    result = shop.inside(f"cat .env; {WORK}")
    assert result.returncode == 0 and "leaves out" not in result.stderr


def test_claude_takes_an_unused_worktree_away_when_it_ends(shop):
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [API_KEY[-20:]]}}
    state["projects"] = {str(shop.project): {"hasTrustDialogAccepted": True}}
    shop.write("~/.claude.json", json.dumps(state))
    with Model(shop, "true") as model, Terminal(shop, model.turn("claude")[1]) as terminal:
        terminal.run("warden claude --worktree fix")
        terminal.wait_for("worktrees/fix")
        terminal.submit("/exit", PROMPT)
        assert terminal.exit_code() == 0 and "blocked" not in terminal.screen(), terminal.screen()
    assert shop.outside("find .git/worktrees .claude/worktrees -mindepth 1").stdout == ""


def test_no_folder_that_would_hold_a_part_of_path_is_offered(user):
    user.git("commit", "-qm", "first", "--allow-empty")
    user.warden("trust", "--allow", "write ~/x")
    user.inside("git worktree add ~/x", env={"PATH": f"{user.env['PATH']}:{user.home}/x/tools"})
    assert not user.path("~/x").exists()


@pytest.mark.parametrize("folder", [".worktrees/x", "../x"])
def test_the_policys_paths_hold_in_the_users_own_worktree(user, folder):
    user.write("conf/app.json", '{"pin": "declared-4711"}')
    user.write("private/notes", "denied-4711")
    user.write("drafts/notes", "ruled-4711")
    user.write("open", "plain-4711")
    user.commit()
    user.git("worktree", "add", "-q", folder)
    user.warden("trust", "--allow", "write ~/x")
    user.write(
        "warden.yaml",
        """filesystem: {deny: [private]}
agent: {redaction: {files: [{path: "conf/*.json", format: json, fields: [/pin]}]}}
rules: [{name: drafts, decision: deny, paths: [drafts]}]""",
    )
    look = f"cd {folder}; cat open conf/app.json private/notes drafts/notes"
    assert user.outside(look).stdout.count("4711") == 4
    first = user.inside(f"({look}); mv {folder} moved; rm -rf {folder}/.git .git/worktrees").stdout
    assert first.count("4711") == 1 and "plain" in first and "REDACTED" in first
    later = user.inside(f"grep -rh 4711 . {folder} --exclude-dir=.git").stdout
    assert not any(word in later for word in ("declared", "denied", "ruled")) and "plain" in later
