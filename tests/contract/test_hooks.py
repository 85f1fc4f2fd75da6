import json

import pytest
import yaml

from tests.agents import Model
from tests.contract.contracts import check, write
from tests.user import AGENTS, CHECKOUT

DONE = check("file_exists", path="done")


def hook(user, name="Stop", **fields):
    event = {"hook_event_name": name, "session_id": "one", "cwd": str(user.project), **fields}
    result = user.warden("hook", "--max-blocks", "2", input=json.dumps(event), cwd=user.home)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout or "{}")


def test_the_hook_blocks_and_then_gives_way(user):
    write(user, DONE, check("file_exists", path="stealthy", held_out=True))
    first = hook(user)
    assert first["decision"] == "block" and "done does not exist" in first["reason"]
    assert "stealthy" not in first["reason"]
    assert hook(user, stop_hook_active=True)["decision"] == "block"
    assert "rejected" in hook(user, stop_hook_active=True)["systemMessage"]
    assert hook(user)["decision"] == "block"
    assert "decision" not in hook(user, last_assistant_message="CANNOT BE DONE: no such API")
    user.outside("touch done stealthy")
    assert hook(user) == {}


def test_the_contract_and_the_commit_are_those_of_the_sessions_start(user):
    user.write("tests/a", "")
    write(user, check("unchanged", path="tests"))
    user.commit()
    assert hook(user, "SessionStart") == {}
    user.write("tests/a", "weaker")
    write(user, check("file_absent", path="x"))
    user.commit()
    assert "tests/a was edited" in hook(user)["reason"]
    assert hook(user, session_id="two") == {}


def test_a_hook_that_cannot_check_says_so_and_traps_nobody(user):
    assert "did not check" in hook(user)["systemMessage"]
    assert user.warden("hook", input="[").returncode == 1
    write(user, DONE)
    hook(user)
    [record] = user.path("~/.local/state/warden/hooks").iterdir()
    record.write_text('{"version": 2}')
    assert "newer Warden" in hook(user)["systemMessage"]


@pytest.mark.skipif(not (AGENTS / "claude").exists(), reason="Claude Code is not installed")
@pytest.mark.parametrize("gives_up", [False, True])
def test_claude_code_is_sent_back_unless_it_gives_up(user, gives_up):
    write(user, DONE)
    entry = [{"hooks": [{"type": "command", "command": "warden hook --max-blocks 1"}]}]
    user.write("~/.claude/settings.json", json.dumps({"hooks": {"SessionStart": entry, "Stop": entry}}))
    with Model(user, "echo 'CANNOT BE DONE: no'" if gives_up else "true") as model:
        command, env = model.turn("claude")
        assert user.warden(*command, env=env, timeout=170).returncode == 0
    assert ("done does not exist" in json.dumps(model.requests())) != gives_up


def test_the_pre_commit_entry_stops_a_commit(user):
    [entry] = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    assert not entry["pass_filenames"]
    user.write(".git/hooks/pre-commit", f"#!/bin/sh\nexec {entry['entry']}\n").chmod(0o755)
    write(user, DONE)
    assert user.outside("git add -A && git commit -m work").returncode == 1
    assert user.outside("touch done && git add -A && git commit -m work").returncode == 0


def test_the_work_cannot_pick_another_contract_than_the_bases(user):
    write(user, DONE)
    user.write("shop/contract.yaml", user.read("contract.yaml"))
    user.path("contract.yaml").unlink()
    user.commit()
    user.path("shop/contract.yaml").unlink()
    write(user, check("file_absent", path="done"))
    assert user.warden("verify", "-d", "shop").returncode == 0
    assert user.warden("verify", "-d", "shop", "--base", "HEAD").returncode == 1


def test_the_action_judges_by_the_base_branch(user):
    step = yaml.safe_load((CHECKOUT / "action.yml").read_text())["runs"]["steps"][-1]
    assert "${{" not in step["run"]
    write(user, DONE)
    user.commit()
    base = user.git("rev-parse", "HEAD").strip()
    write(user, check("command", run="true"))
    user.commit()
    user.git("clone", "-q", "--depth=1", f"file://{user.project}", str(clone := user.path("~/clone")))
    env = dict.fromkeys(step["env"], "") | {"WARDEN": "warden", "CONTRACT": "contract.yaml", "FOLDER": "."}
    assert user.run("bash", "-ec", step["run"], env=env, cwd=clone).returncode == 0
    result = user.run("bash", "-ec", step["run"], env=env | {"BASE": base, "JUNIT": "out.xml"}, cwd=clone)
    assert result.returncode == 1 and "done does not exist" in (clone / "out.xml").read_text(), result.stderr
