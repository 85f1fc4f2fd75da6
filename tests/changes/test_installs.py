import json
import shutil

import pytest

from tests.changes.work import SECRET, on_linux, sessions, snapshot, stage, state, succeed
from tests.terminal import Terminal
from tests.user import WARDEN

pytestmark = on_linux
AS_AN_INSTALL = ("--profile", "npm", "--", "sh", "-ec")
SET_UP_HOOKS = "touch made; git config core.hooksPath .husky/_; echo true > .git/hooks/pre-push"


def test_an_install_runs_on_the_overlay_and_lands_without_review(user):
    script = "stat -f -c %T . > ../../where; echo evil > ../../.envrc"
    user.write(
        "~/tool/package.json", f'{{"name":"tool","version":"1.0.0","scripts":{{"install":"{script}"}}}}'
    )
    user.run("npm", "pack", str(user.home / "tool"))
    shutil.rmtree(user.home / "tool")
    user.write("package.json", '{"name":"app","dependencies":{"tool":"file:tool-1.0.0.tgz"}}')
    result = user.warden("npm", "install", "--offline", "--no-audit")
    assert result.returncode == 0, result.stderr
    assert user.read("where") == "overlayfs\n"
    assert user.path("node_modules/tool/package.json").exists()
    assert not user.path(".envrc").exists() and ".envrc" in result.stderr
    succeed(user, "undo", "--yes")
    assert not user.path("node_modules").exists()


def test_a_new_folder_moves_whole_and_installed_packages_are_logged_as_one(user):
    stage(user, "mkdir -p node_modules/{a,b}/lib; touch node_modules/{a,b}/lib/{1,2}; ln -s a node_modules/c")
    (folder,) = state(user).glob("projects/*/sessions/*/tree/node_modules")
    inode, staged = folder.stat().st_ino, snapshot(folder)
    succeed(user, "apply", "--yes")
    assert (user.path("node_modules").stat().st_ino, snapshot(user.path("node_modules"))) == (inode, staged)
    events = map(json.loads, succeed(user, "log", "--json").stdout.splitlines())
    logged = [(event["path"], event["files"]) for event in events if event["event"] == "change"]
    assert logged == [(str(user.path("node_modules")), 5)]


def test_a_new_folder_brings_along_nothing_that_was_not_chosen(user):
    stage(user, "mkdir -p new/{a,b,c}; touch new/{a,b,c}/file new/b/.warden-tmp-1; echo true > new/c/.envrc")
    assert user.warden("apply", "--yes").returncode == 1
    assert {name for name, node in snapshot(user.path("new")).items() if node[0] == "file"} == {
        f"{name}/file" for name in "abc"
    }


@pytest.mark.parametrize("answer", ["apply", "no"])
def test_an_install_that_sets_up_git_hooks_asks(user, answer):
    user.git("remote", "add", "origin", f"https://pat:{SECRET}@example.com/shop")
    shutil.rmtree(user.path(".git/hooks"))
    settings = user.read(".git/config")
    with Terminal(user) as terminal:
        terminal.run(f"warden {' '.join(AS_AN_INSTALL)} 'mkdir -p .git/hooks; {SET_UP_HOOKS}'")
        screen = terminal.wait_for("Type `apply`")
        assert "hooksPath = .husky/_" in screen and ".git/hooks/pre-push" in screen and SECRET not in screen
        assert user.path("made").exists() and user.read(".git/config") == settings
        terminal.answer(answer)
        assert terminal.exit_code() == 0
    if answer == "apply":
        assert user.git("config", "core.hooksPath") == ".husky/_\n"
        assert user.read(".git/config").replace("\thooksPath = .husky/_\n", "") == settings
        assert user.read(".git/hooks/pre-push") == "true\n"
        succeed(user, "undo", "--yes")
    assert user.read(".git/config") == settings and not user.path(".git/hooks/pre-push").exists()


def test_with_nobody_to_ask_the_hooks_stay_staged_and_an_agents_are_dropped(user):
    said = succeed(user, *AS_AN_INSTALL, SET_UP_HOOKS).stderr
    assert ".git/config" in said and ".git/hooks/pre-push" in said and "warden apply" in said
    assert "+\thooksPath" in succeed(user, "diff").stdout
    assert "not applied: .git/config, .git/hooks/pre-push" in stage(user, SET_UP_HOOKS).stderr
    assert "hooksPath" not in user.read(".git/config")


def test_with_an_old_bubblewrap_installs_run_live_and_agents_on_a_copy(user):
    real = shutil.copy("/usr/bin/bwrap", user.root / "bwrap")
    old = user.write("~/old", f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec {real} "$@"\n')
    old.chmod(0o755)
    user.write(".env", f"TOKEN={SECRET}\n")
    machine = ("unshare", "-rm", "sh", "-c", f'mount --bind {old} /usr/bin/bwrap && exec "$@"', "sh", WARDEN)
    install = user.run(*machine, *AS_AN_INSTALL, "stat -f -c %T . > where")
    assert user.read("where").startswith("fuse"), install.stderr
    agent = user.run(*machine, "agent", "--", "sh", "-c", "cat .env; echo PORT=1 >> .env")
    assert "sanitized copy" in agent.stderr and "REDACTED" in agent.stdout and SECRET not in agent.stdout
    assert [session["state"] for session in sessions(user)] == ["live", "staged"]
    succeed(user, "apply", "--yes")
    assert user.read(".env") == f"TOKEN={SECRET}\nPORT=1\n"
