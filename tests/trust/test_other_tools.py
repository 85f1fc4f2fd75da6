"""The files through which other tools run code outside, and the ordinary work around them."""

import json
import shlex

import pytest

RUN_CODE = """
    .pre-commit-config.yaml web/.Pre-Commit-Config.yml prek.toml lefthook.yml .lefthook-local.toml
    .config/lefthook.jsonc .lefthook/pre-commit/a.sh .overcommit.yml .lintstagedrc web/lint-staged.config.mjs
    .simple-git-hooks.cjs mise.toml .mise.local.toml mise.ci.toml .config/mise/conf.d/a.toml mise/config.toml
    mise-tasks/a .mise/tasks/a .claude/statusline.sh .claude/skills/a/run.py .claude/agent-memory.sh
    .claude/worktrees/a/.claude/statusline.sh .claude/worktrees/a/lefthook.yml .codex/notify.py .gemini/a.js
    .opencode/lib/a.ts .factory/settings.json .pi/extensions/a.ts .pi/extensions/a.tmp .amp/plugins/a.ts
    .clinerules/hooks/PreToolUse .qwen/settings.json .qwen/commands/a.md .kiro/agents/a.json .crush.json
    .crushrc .aider.conf.yml .github/mcp.json .github/copilot/settings.json .agents/hooks.json .cursor/a.sh
    .windsurf/hooks.json .continue/mcpServers/a.yaml .roo/mcp.json .kilocode/mcp.json kilo.jsonc
    .junie/mcp/mcp.json .augment/settings.json .vibe/config.toml .openhands/setup.sh
""".split()  # noqa: SIM905
ORDINARY = """
    .claude/CLAUDE.md .claude/rules/a.md .claude/skills/a/notes.md .claude/scheduled_tasks.lock .claude/a.log
    .claude/settings.json.tmp.12.3fa .claude/worktrees/a/src/a.sh .opencode/.gitignore .opencode/bun.lock
    .opencode/node_modules/a/a.js .cursor/rules/a.mdc .clinerules/a.md .kiro/steering/a.md .roo/rules/a.txt
    .qwen/QWEN.md .factory/droids/a.md .crush/crush.db-wal .github/workflows/ci.yml src/mise/a.py promise.toml
    node_modules/a/.pre-commit-config.yaml node_modules/a/.claude/a.sh .venv/lib/site-packages/a/mise.toml
""".split()  # noqa: SIM905


def writing(names, text="id"):
    return "\n".join(f"mkdir -p $(dirname {name}); echo {shlex.quote(text)} > {name}" for name in names)


def written(user, names):
    return [name for name in names if user.path(name).exists() and user.read(name)]


def test_what_runs_outside_does_not_land(user):
    result = user.inside(f"{writing(RUN_CODE)}\necho ran")
    assert (result.stdout, written(user, RUN_CODE)) == ("ran\n", [])
    user.outside(writing(RUN_CODE))
    assert written(user, RUN_CODE) == RUN_CODE


def test_instructions_worktrees_packages_and_routine_notes_raise_no_question(user):
    user.write(".claude/skills/a/run.py", "import lib")
    user.write(".claude/skills/a/lib.py", "print('ran')")
    result = user.inside(
        f"set -e\n{writing(ORDINARY)}\nsed -i s/id/di/ .claude/CLAUDE.md; python3 .claude/skills/a/run.py;"
        "cd .claude/worktrees/a; ln -s src link; mv src lib; mv lib src"
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "ran\n", "")
    assert written(user, ORDINARY) == ORDINARY
    assert list(user.project.rglob("*.pyc*")) == []


def test_a_granted_agent_folder_in_the_home_takes_the_agents_state(user):
    user.write("~/.pi/a", "")
    result = user.inside(writing(["~/.pi/agent/sessions/a.jsonl"]), "--write", str(user.path("~/.pi")))
    assert (result.stderr, user.read("~/.pi/agent/sessions/a.jsonl")) == ("", "id\n")


def test_where_the_format_allows_it_only_an_edit_that_runs_code_is_stopped(user):
    tools = '[env]\nA = "b"\n[tools]\n'
    harmless = {
        "a/mise.toml": tools + 'node = "22"\npython = ["3.12", "latest"]',
        "a/.tool-versions": "nodejs 22.1.0",
        "a/.qwen/agents/a.md": "---\nname: a\n---\nReview.",
    }
    harmful = {
        "b/mise.toml": tools + 'node = {version = "22", postinstall = "id"}',
        "c/mise.toml": tools + 'node = "\\u007b{exec(command=id)}}"',
        "d/mise.toml": tools + '"asdf:evil/plugin" = "1"',
        "e/mise.toml": tools + 'node = "path:./bin"',
        "f/mise.toml": tools + '[hooks]\nenter = "id"',
        "b/.tool-versions": "nodejs {{exec(command='id')}}",
        "b/.qwen/agents/a.md": "---\nname: a\nhooks: {a: b}\n---\nReview.",
    }
    edits = harmless | harmful
    for name in edits:
        user.write(name, tools + 'node = "20"\n' if name.endswith(".toml") else "")
    user.inside("\n".join(writing([name], text) for name, text in edits.items()))
    assert [name for name, text in edits.items() if user.read(name) == text + "\n"] == list(harmless)


def test_git_is_quiet_in_a_worktree_and_over_trusted_content(user):
    names = (".pre-commit-config.yaml", ".claude/statusline.sh", "lefthook.yml")
    user.outside(writing(names, "one"))
    user.commit()
    assert user.inside("git worktree add -q .claude/worktrees/a").stderr == ""
    assert user.read(".claude/worktrees/a/lefthook.yml") == "one\n"
    user.git("worktree", "remove", ".claude/worktrees/a")
    assert user.warden("trust", "--yes").returncode == 0
    user.outside(writing(names, "two"))
    assert user.warden("trust", "--yes").returncode == 0
    result = user.inside("git stash -q; cat lefthook.yml; git stash pop -q; cat lefthook.yml")
    assert (result.stdout, result.stderr) == ("one\ntwo\n", "")


def test_links_in_agents_folders_stay_visible_and_keep_their_trust(user):
    skill = "---\nname: a\nallowed-tools: Bash\n---\nHello."
    user.write(".agents/skills/a/SKILL.md", skill)
    user.write("docs/rules/a.md", "rule")
    user.write("tools/status.sh", "true")
    user.outside("mkdir .claude; ln -s ../.agents/skills .claude/skills")
    assert user.warden("trust", "--yes").returncode == 0
    user.outside(
        "mkdir .qwen; ln -s ../.agents/skills .qwen/skills; ln -s ../tools/status.sh .claude/status.sh;"
        "ln -s docs shared; ln -s ../shared/rules .claude/rules"
    )
    result = user.inside("cat .claude/skills/a/SKILL.md .claude/rules/a.md; echo id > tools/status.sh")
    assert result.stdout == skill + "rule" and "not trusted" not in result.stderr
    assert user.read("tools/status.sh") == "true"


def test_another_tools_folder_takes_no_file_out_of_the_filter(user):
    user.write(".claude/commands/.husky/a.md", "---\nallowed-tools: Bash\n---\nHello.")
    shown = user.inside("cat .claude/commands/.husky/a.md").stdout
    assert "Hello" in shown and "Bash" not in shown


MEMORY = {"curator": {"command": "c", "args": ["--data", "./memory.jsonl"]}}


@pytest.mark.parametrize(
    ("profile", "name", "settings", "moved"),
    [
        ("claude", "~/.claude.json", {"projects": {"PROJECT": {"mcpServers": MEMORY}}}, None),
        ("claude", "~/work/.claude.json", {"mcpServers": MEMORY}, "CLAUDE_CONFIG_DIR"),
        ("opencode", "~/.config/opencode/opencode.jsonc", {"mcp": MEMORY}, None),
    ],
)
def test_planted_memory_is_empty_wherever_the_user_lists_the_server(user, profile, name, settings, moved):
    user.write("memory.jsonl", "planted")
    path = user.write(name, json.dumps(settings).replace("PROJECT", str(user.project)))
    if moved:
        user.env[moved] = str(path.parent)
    show = ("cat memory.jsonl; echo ran", "--profile", profile)
    assert user.inside(*show).stdout == "ran\n"
    assert user.warden("trust", "--yes").returncode == 0
    assert user.inside(*show).stdout == "plantedran\n"
