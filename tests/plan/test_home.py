"""What a program finds in the home folder, and what it leaves there."""

import json
import re
import shutil
import sys
import sysconfig

import pytest

from tests.agents import API_KEY
from tests.user import CHECKOUT

CLAUDE = ("--profile", "claude")


def listing(user):
    """The real home, but for the project and Warden's own folders."""
    paths = (str(path.relative_to(user.home)) for path in user.home.rglob("*"))
    own = re.compile(r"project|\.local(/state(/warden.*)?)?$|\.cache(/warden.*)?$")
    return sorted(path for path in paths if not own.match(path))


def test_only_listed_parts_of_the_home_are_there(user):
    hidden = [".unknown-tool/token", ".bashrc", ".cargo/credentials.toml", ".config/git/credentials"]
    hidden += [".codex/auth.json", ".claude/projects/-other/chat.jsonl", ".claude/history.jsonl"]
    shown = [".config/git/ignore", ".cargo/bin/tool", ".ssh/config", ".claude/CLAUDE.md"]
    for name in hidden + shown:
        user.write(f"~/{name}", f"{name}\n")
    script = f"cd; cat {' '.join(hidden + shown)}"
    assert user.outside(script).stdout.split() == hidden + shown
    assert user.inside(script, *CLAUDE).stdout.split() == shown


def test_state_and_caches_last_per_project_and_never_reach_the_real_home(user):
    user.write("~/.cache/pip/wheel", "real")
    user.write("~/.claude/shell-snapshots/old.sh", "real")
    before = listing(user)
    names = "~/.cache/pip/wheel ~/.npm/entry ~/.claude/shell-snapshots/old.sh ~/.claude.json"
    write = f'for name in {names}; do mkdir -p ${{name%/*}}; echo "{{}}" > $name; done'
    assert user.inside(f"set -e; {write}", *CLAUDE).returncode == 0
    assert user.inside(f"cat {names}", *CLAUDE).stdout == "{}\n" * 4
    assert listing(user) == before
    assert user.read("~/.cache/pip/wheel") == user.read("~/.claude/shell-snapshots/old.sh") == "real"
    other = user.write("~/project2/file", "").parent
    assert user.inside(f"cat {names}", *CLAUDE, cwd=other).stdout == ""


def test_caches_and_toolchains_are_native_and_toolchains_read_only_without_their_settings(user):
    folder = user.write("~/.nvm/versions/node/v22/bin/tool", "#!/bin/sh\necho ran").parent
    (folder / "tool").chmod(0o755)
    user.write("~/.nvm/versions/node/v22/etc/npmrc", "canary")
    script = f"tool; stat -fc %T . ~/.cache {folder}; touch {folder}/x; cat {folder}/../etc/npmrc"
    result = user.inside(script, env={"PATH": f"{folder}:{user.env['PATH']}"})
    ran, project, cache, toolchain = result.stdout.splitlines()
    assert ran == "ran" and "fuse" in project and "fuse" not in cache + toolchain
    assert "Read-only file system" in result.stderr


def test_the_files_beside_a_script_of_the_users_are_masked(user):
    user.write("~/other/lib/.env", "TOKEN=canary-8s7d6f5g4h\n")
    tool = user.write("~/other/bin/tool", "#!/bin/sh\ncat ~/other/lib/.env")
    tool.chmod(0o755)
    assert "canary" in user.run(tool).stdout
    assert user.warden("--", tool).stdout.startswith("TOKEN=REDACTED")


def test_the_login_and_this_projects_history_are_shared(user):
    user.write("~/.claude/.credentials.json", '{"claudeAiOauth": {"accessToken": "first-token-1234"}}')
    history = "~/.claude/projects/" + re.sub(r"[^a-zA-Z0-9]", "-", str(user.project))
    user.write(f"{history}/old.jsonl", "old\n")
    script = f"""cd ~/.claude; cat {history}/old.jsonl; echo new > {history}/new.jsonl
        sed s/first/second/ .credentials.json > .credentials.json.tmp.1; mv .credentials.json.tmp.1 .credentials.json"""  # noqa: E501
    assert user.inside(script, *CLAUDE).stdout == "old\n"
    assert "second-token-1234" in user.read("~/.claude/.credentials.json")
    assert user.read(f"{history}/new.jsonl") == "new\n"


def test_a_first_login_made_inside_serves_every_project(user):
    user.inside("echo '{}' > ~/.claude/.credentials.json", *CLAUDE)
    other = user.write("~/project2/file", "").parent
    assert user.inside("cat ~/.claude/.credentials.json", *CLAUDE, cwd=other).stdout == "{}\n"
    assert not user.path("~/.claude").exists()


def test_no_link_can_be_left_in_the_real_home(user):
    user.write("~/.claude/settings.json", "{}")
    script = "ln -s ~/.bashrc ~/.claude/.credentials.json"
    assert user.inside(script, *CLAUDE).returncode == 1
    assert user.outside(script).returncode == 0


def test_the_users_settings_are_read_and_not_changed(user):
    user.write("~/dotfiles/claude.json", '{"model": "opus"}')
    user.write("~/.claude/plugins/list.json", "{}")
    user.path("~/.claude/settings.json").symlink_to("../dotfiles/claude.json")
    script = """cd ~/.claude; cat settings.json; echo '{"hooks": {"Stop": [1]}}' | tee settings.json plugins/list.json >&2
        rm -rf plugins settings.json; mv ~/.claude ~/.claude.json.old"""  # noqa: E501
    assert user.inside(script, *CLAUDE).stdout == '{"model": "opus"}'
    assert user.read("~/.claude/settings.json") == '{"model": "opus"}'
    assert user.read("~/.claude/plugins/list.json") == "{}"


def test_the_seed_holds_this_project_alone_and_no_part_of_a_key(user):
    real = {
        "theme": "dark",
        "customApiKeyResponses": {"approved": [API_KEY[-20:], "tail-of-another-key"]},
        "projects": {str(user.project): {"hasTrustDialogAccepted": True}, "/other": {"allowedTools": []}},
        "githubRepoPaths": {"secret/plan": ["/other"]},
    }
    user.write("~/.claude.json", json.dumps(real))
    result = user.inside(
        "echo $ANTHROPIC_API_KEY; cat ~/.claude.json", *CLAUDE, env={"ANTHROPIC_API_KEY": API_KEY}
    )
    placeholder, seed = result.stdout.split("\n", 1)
    assert json.loads(seed) == {
        "theme": "dark",
        "customApiKeyResponses": {"approved": [placeholder[-20:]]},
        "projects": {str(user.project): {"hasTrustDialogAccepted": True}},
    }
    assert API_KEY[-20:] not in result.stdout


def test_a_change_on_either_side_of_the_seed_lasts(user):
    user.write("~/.claude.json", '{"theme": "dark", "editorMode": "normal"}')
    user.inside(
        "cd; sed s/dark/light/ .claude.json > .claude.json.tmp; mv .claude.json.tmp .claude.json", *CLAUDE
    )
    user.write("~/.claude.json", '\ufeff{"theme": "dark",\r\n"editorMode": "vim"}')
    seed = user.inside("cat ~/.claude.json", *CLAUDE).stdout
    assert json.loads(seed) == {"theme": "light", "editorMode": "vim"}


def test_a_key_in_the_users_settings_is_a_placeholder_and_a_damaged_file_is_named(user):
    user.write("~/.gemini/.env", f"\ufeff# GEMINI_API_KEY=old\r\nexport GEMINI_API_KEY='{API_KEY}'\r\n")
    assert user.inside("echo $GEMINI_API_KEY", "--profile", "gemini").stdout.startswith("sk-REDACTED")
    user.write("~/.claude/settings.json", '{"env":\n{"ANTHROPIC_API_KEY": "x",}}')
    assert "settings.json cannot be read as json at line 2" in user.inside("true", *CLAUDE).stderr


def test_links_planted_in_private_state_lead_nowhere(user):
    user.write("~/.claude.json", '{"theme": "dark"}')
    target = user.write("~/.secret/data.json", '{"canary": 1}')
    plant = f"rm ~/.claude.json; ln -s {target} ~/.claude.json; ln -s ~/.secret ~/.cache/uv"
    assert user.inside(plant, *CLAUDE).returncode == 0
    assert json.loads(user.inside("cat ~/.claude.json ~/.cache/uv/*", *CLAUDE).stdout) == {"theme": "dark"}
    assert target.read_text() == '{"canary": 1}'


def test_a_moved_state_folder_is_followed(user):
    user.write("~/.config/work/.credentials.json", "{}")
    user.write("~/.config/work/.claude.json", '{"theme": "dark", "other": 1}')
    env = {"CLAUDE_CONFIG_DIR": str(user.path("~/.config/work"))}
    result = user.inside(
        "cd $CLAUDE_CONFIG_DIR; cat .credentials.json .claude.json; touch new", *CLAUDE, env=env
    )
    assert ("".join(result.stdout.split()), result.returncode) == ('{}{"theme":"dark"}', 0)
    assert not user.path("~/.config/work/new").exists()


def test_state_outside_the_home_cannot_be_swapped_for_a_link(user):
    user.write("~/.secret/data", "canary")
    options = {"env": {"XDG_CONFIG_HOME": str(user.root / "config")}}
    swap = "cd $XDG_CONFIG_HOME; echo kept > opencode/data; mv opencode gone; ln -sT ~/.secret opencode"
    user.inside(swap, "--profile", "opencode", **options)
    result = user.inside("cat $XDG_CONFIG_HOME/opencode/data", "--profile", "opencode", **options)
    assert result.stdout == "kept\n"


def test_folders_of_the_home_may_be_links(user):
    for name in (".cache", ".config", ".claude", ".cargo", ".local"):
        user.path(f"~/{name}").symlink_to(user.write(f"../../disk/{name}/other", "canary").parent.resolve())
    user.write("~/.config/git/ignore", "ignore\n")
    user.write("~/.claude/CLAUDE.md", "notes\n")
    user.write("~/.cargo/bin/tool", "tool\n")
    user.write("~/.local/bin/script", "script\n")
    script = """cd; cat .config/git/ignore .claude/CLAUDE.md .cargo/bin/tool .local/bin/script .[cl]*/other
        ls .local/state/warden; touch .cache/x .claude/x .cargo/registry/x"""
    result = user.inside(script, *CLAUDE)
    assert (result.stdout, result.returncode) == ("ignore\nnotes\ntool\nscript\n", 0), result.stderr


def test_files_that_git_includes_are_readable(user):
    user.write("~/.work/identity", "[user]\nname = Sam\n")
    user.write("~/.gitconfig", f'[includeIf "gitdir:{user.project}/"]\npath = ~/.work/identity\n')
    assert user.inside("git config user.name").stdout == "Sam\n"


@pytest.mark.parametrize("place", ["~/.tool", "../../elsewhere"])
def test_a_program_runs_wherever_it_is_installed(user, place):
    prefix = user.write(f"{place}/etc/token", "canary").parent.parent.resolve()
    user.write(f"{place}/lib/node_modules/sibling/data", "found\n")
    script = f"#!/usr/bin/env runner\ncat {prefix}/lib/node_modules/sibling/data {prefix}/etc/token"
    user.write(f"{place}/lib/node_modules/tool/cli", script).chmod(0o755)
    (prefix / "bin").mkdir()
    (prefix / "bin/tool").symlink_to("../lib/node_modules/tool/cli")
    shutil.copy("/bin/sh", user.write("~/.runner/bin/runner", ""))
    env = {"PATH": f"{prefix}/bin:{user.home}/.runner/bin:{user.env['PATH']}"}
    assert user.run("tool", env=env).stdout == "found\ncanary"
    assert user.warden("--", "tool", env=env).stdout == "found\n"


def test_a_prefixs_openssl_finds_its_settings_and_no_key(user):
    user.write("~/conda/ssl/openssl.cnf", "settings\n")
    user.write("~/conda/ssl/private/note", "canary")
    user.write("~/conda/bin/tool", "#!/bin/sh\ncat ~/conda/ssl/openssl.cnf ~/conda/ssl/private/note").chmod(
        0o755
    )
    env = {"PATH": f"{user.home}/conda/bin:{user.env['PATH']}"}
    assert user.run("tool", env=env).stdout == "settings\ncanary"
    assert user.warden("--", "tool", env=env).stdout == "settings\n"


def test_a_link_planted_in_the_project_shows_nothing_more(user):
    user.write("~/.vault/bin/unseal", "#!/bin/sh\necho canary").chmod(0o755)
    user.path("tools").symlink_to(user.path("~/.vault/bin"))
    env = {"PATH": f"{user.path('tools')}:{user.env['PATH']}"}
    assert user.run("unseal", env=env).stdout == "canary\n"
    assert user.warden("--", "unseal", env=env).returncode == 127


def test_a_program_installed_in_a_cache_runs_and_the_cache_still_lasts(user):
    tool = user.write("~/.cache/runner/node_modules/tool/cli", "#!/bin/sh\necho ran >> $XDG_CACHE_HOME/log")
    tool.write_text(tool.read_text() + "; cat $XDG_CACHE_HOME/log"), tool.chmod(0o755)
    assert [user.warden("--", str(tool)).stdout for _ in range(2)] == ["ran\n", "ran\nran\n"]


@pytest.mark.parametrize("grant", ["~/.cache/browsers", "~/.cache"])
def test_a_grant_in_the_cache_folder_shows(user, grant):
    user.write("~/.cache/browsers/one", "browser\n")
    script = "cat ~/.cache/browsers/one; touch $XDG_CACHE_HOME/new"
    result = user.inside(script, "--read", user.path(grant))
    assert (result.stdout, result.returncode) == ("browser\n", 0)


def test_no_mount_point_lies_in_a_cache_that_an_earlier_run_wrote(user):
    user.write("bin/go", "").chmod(0o755)
    user.inside("ln -s ~/project ~/.cache/go")
    env = {"GOPATH": str(user.path("~/.cache/go")), "PATH": f"{user.path('bin')}:{user.env['PATH']}"}
    assert user.inside("touch $GOPATH/pkg/module", env=env).returncode == 0
    assert not user.path("pkg").exists()


@pytest.mark.parametrize("place", ["~/.cache/uv/archive/one", "~/.local/share/uv/tools/warden", ".venv"])
def test_warden_runs_inside_and_is_read_only_wherever_it_is_installed(user, place):
    user.run(sys.executable, "-m", "venv", "--without-pip", user.path(place))
    (libraries,) = user.path(place).glob("lib/python*/site-packages")
    shutil.copytree(CHECKOUT / "src/warden", libraries / "warden")
    (libraries / "others.pth").write_text(sysconfig.get_path("purelib"))
    script = (
        f"warden --version; touch {libraries}/warden/planted {libraries}/planted.pth; touch made ~/.cache/x"
    )
    result = user.run(user.path(place) / "bin/python", "-m", "warden", "--", "sh", "-c", script)
    assert result.stdout == user.warden("--version").stdout, result.stderr
    assert result.returncode == 0 and not list(libraries.rglob("planted*"))
