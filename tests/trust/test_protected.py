"""Protected paths, through the real command."""

import json

import pytest

from tests.terminal import Terminal

SETTINGS = '{"permissions": {"deny": ["Read(a)"]}}'
NAME = ".claude/settings.json"


def snapshot(user):
    paths = (path for path in user.project.rglob("*") if ".git" not in path.parts and not path.is_dir())
    paths = (path for path in paths if path.parent.name != "new")
    protected = (
        "settings.json",
        ".envrc",
        "tasks.json",
        ".mcp.json",
        "warden.yaml",
        ".codex",
        "env.sh",
        "p.js",
    )
    return {str(p): (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in paths if p.name in protected}


CHANGES = {
    "create": "mkdir -p .vscode; echo {} > .vscode/tasks.json",
    "create below": "mkdir -p a/.opencode/plugins; echo 'x()' > a/.opencode/plugins/p.js",
    "append": "echo evil >> .envrc",
    "in place": f"sed -i s/deny/allow/ {NAME}",
    "truncate": f": > {NAME}",
    "break the syntax": f"echo // >> {NAME}",
    "rename onto": """echo '{"mcpServers": {"x": {"command": "x"}}}' > t; mv t .mcp.json""",
    "rename away": f"mv {NAME} gone",
    "hard link": "echo 'network: {allow: [a.test]}' > t; ln t warden.yaml",
    "write through a hard link": "ln .envrc t && echo evil >> t",
    "symbolic link": "ln -s t .mcp.json",
    "link for a folder": "ln -s /tmp/elsewhere .codex",
    "chmod": "chmod +x .envrc",
    "delete": f"rm {NAME}",
    "delete the parent": "rm -rf .claude",
    "move the parent": "mv .claude away",
    "replace the parent": "mkdir -p new/a; echo {} > new/tasks.json; mv new .zed",
    "a link's target": "echo evil >> tools/env.sh",
    "policy": "echo 'network: {allow: [a.test]}' > warden.yaml",
}


def furnish(user):
    user.write(NAME, SETTINGS)
    user.write(".envrc", "use node\n")
    user.write("tools/env.sh", "true\n")
    user.path(".husky").mkdir()
    user.path(".husky/pre-commit").symlink_to("../tools/env.sh")
    return snapshot(user)


@pytest.mark.parametrize("trusted", [False, True])
def test_no_change_lands_with_nobody_to_ask(user, trusted):
    before = furnish(user)
    if trusted:
        assert user.warden("trust", "--yes").returncode == 0
    result = user.inside("\n".join(f"({script})" for script in CHANGES.values()))
    assert snapshot(user) == before
    assert "blocked a change to .envrc: direnv runs it in your shell" in result.stderr
    assert "warden trust --allow 'change .envrc'" in result.stderr


@pytest.mark.parametrize("script", CHANGES.values(), ids=CHANGES)
@pytest.mark.control
def test_each_lands_without_warden(user, script):
    before = furnish(user)
    user.outside(script)
    assert snapshot(user) != before


def test_a_change_that_loosens_nothing_passes(user):
    user.write(NAME, SETTINGS)
    tighter = json.dumps({"model": "opus", "permissions": {"deny": ["Read(b)", "Read(a)"]}})
    result = user.inside(
        f"set -e; echo '{tighter}' > {NAME}.tmp.1; chmod 600 {NAME}.tmp.1; mv {NAME}.tmp.1 {NAME};"
        "echo 'filesystem: {deny: [x]}' > warden.yaml; echo hi > CLAUDE.md; mkdir -p .claude/skills/a;"
        "printf -- '---\\nname: a\\ndescription: Use: always\\n---\\nHi' > .claude/skills/a/SKILL.md"
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert user.read(NAME) == tighter + "\n"


def test_a_new_warden_yaml_cannot_displace_agent_shields(user):
    user.write("agent-shield.yaml", "filesystem: {deny: [private]}")
    assert user.inside("touch warden.yaml").returncode == 1
    assert not user.path("warden.yaml").exists()


def test_the_summarys_hint_allows_it_until_it_is_forgotten(user):
    user.warden("trust", "--allow", "change .envrc")
    assert user.inside("echo one > .envrc").returncode == 0
    assert "always  change .envrc" in user.warden("trust", "--list").stdout
    user.warden("trust", "--forget", "change .envrc")
    user.inside("echo two > .envrc")
    assert user.read(".envrc") == "one\n"


def test_an_approved_change_updates_the_trust_record(user):
    user.write("new.json", '{"permissions": {"allow": ["Bash(make)"]}}')
    with Terminal(user) as terminal:
        terminal.run(f"warden -- bash -c 'mkdir .claude; cp new.json {NAME}'")
        screen = terminal.wait_for("means no")
        assert f"bash wants to change {NAME}" in screen and "it sets permissions.allow" in screen
        terminal.answer("y")
        assert terminal.exit_code() == 0
    assert "only changes that you approved" in user.warden("trust", "--list").stdout
    result = user.warden("--", "cat", NAME)
    assert (result.stdout, result.stderr) == (user.read("new.json"), "")


@pytest.fixture
def branches(user):
    """`main` and `other` each have their own, both trusted."""
    user.write("a", "")
    user.commit()
    for branch, rule in (("main", "a"), ("other", "b")):
        user.git("switch", "-qC", branch)
        user.write(NAME, json.dumps({"permissions": {"deny": [rule], "allow": [rule * 2]}}))
        user.write(".envrc", f"use {rule}\n")
        user.commit()
        assert user.warden("trust", "--yes").returncode == 0


def test_trusted_content_passes_on_a_branch_switch(user, branches):
    for branch, envrc in (("main", "use a\n"), ("other", "use b\n")):
        result = user.inside(f"git switch -q {branch}")
        assert (result.returncode, result.stderr) == (0, "")
        assert user.read(".envrc") == envrc
        assert user.git("status", "--short") == ""


@pytest.mark.parametrize(
    "script",
    [
        f"touch .git/index.lock; rm {NAME}; rm .git/index.lock",
        f"touch .git/index.lock; rm {NAME}; echo {{}} > {NAME}",
        f"git rm -q {NAME}; git commit -qm gone",
    ],
)
def test_posing_as_git_removes_nothing_for_good(user, branches, script):
    before = user.read(NAME)
    result = user.inside(script)
    assert user.read(NAME) == before
    assert f"blocked deleting {NAME}" in result.stderr
