"""A checkpoint at each of the user's prompts."""

import json

import pytest

from tests.agents import Model


def checkpoints(user):
    (session,) = json.loads(user.warden("sessions", "--json").stdout)
    listing = json.loads(user.warden("sessions", session["id"], "--json").stdout)
    return [(each["cause"], each["files"]) for each in listing["checkpoints"]]


def test_the_command_makes_one_and_reads_nothing_prints_nothing_and_never_fails(user):
    outside = user.warden("hook", "prompt")
    assert (outside.returncode, outside.stdout, outside.stderr) == (0, "", "")
    script = """echo 1 > before; echo unread | { warden hook prompt 2>&1; echo $?; cat; }
        WARDEN_PROXY= warden hook prompt 2>&1 <&-; echo $?; echo 2 > after"""
    assert user.inside(script).stdout == "0\nunread\n0\n"
    assert checkpoints(user) == [("start", []), ("prompt", ["before"]), ("end", ["after"])]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_agents_prompt_makes_one_with_no_set_up_and_the_users_own_hook_still_runs(user, agent):
    own = {"type": "command", "command": "echo from-the-users-hook"}
    user.write("~/.claude/settings.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [own]}]}}))
    with Model(user, "echo 2 > after") as model:
        command, env = model.turn(agent)
        script = 'echo 1 > before; exec "$@"'
        result = user.warden("--profile", agent, "--", "sh", "-c", script, "sh", *command, env=env)
        assert result.returncode == 0, result.stderr
        sent = json.dumps(model.requests())
    assert checkpoints(user) == [("start", []), ("prompt", ["before"]), ("end", ["after"])]
    assert "hook prompt" not in sent
    assert ("from-the-users-hook" in sent) == (agent == "claude")
