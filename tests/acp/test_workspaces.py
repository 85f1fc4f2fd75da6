import json

import pytest

from tests.acp.transcript import PUPPET
from tests.changes.work import WITHOUT_FUSE

HOOK = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}})


def test_each_threads_cwd_is_its_workspace_wherever_warden_started(user, start):
    names = ("launch", "first", "second")
    launch, first, second = (user.write(f"{user.root}/{name}/name.txt", name).parent for name in names)
    look = f"cat name.txt {first}/name.txt {launch}/name.txt 2>/dev/null; touch made"
    talk = start(cwd=launch)
    assert talk.initialize()["result"]["agentCapabilities"]["loadSession"]
    assert talk.inside(look) == ""
    talk.agent_gets(id=talk.editor_calls("authenticate", methodId="key")["id"])

    sessions = []
    for folder in (first, second):
        request = talk.editor_asks("session/new", cwd=str(folder), mcpServers=[])
        again = talk.agent_gets(method="authenticate")
        assert again["params"] == {"methodId": "key"}
        talk.agent_gets(id=request)
        sessions.append(talk.editor_gets(id=request)["result"]["sessionId"])
    talk.session = sessions[0]
    assert talk.inside(look) == "firstfirst"
    talk.session = sessions[1]
    assert talk.inside(look) == "second"
    assert (first / "made").exists() and (second / "made").exists() and not (launch / "made").exists()
    stolen = talk.agent_calls("fs/read_text_file", sessionId=sessions[0], path=str(first / "name.txt"))
    assert "another workspace" in stolen["error"]["message"]
    talk.pull("exit", code=1, words="")
    talk.session = sessions[0]
    assert talk.inside("cat name.txt") == "first"
    assert talk.close() == 0
    assert not list(user.home.rglob("warden-lobby-*"))


def test_a_folder_that_cannot_be_a_workspace_is_refused_and_the_editor_can_go_on(user, start):
    talk = start(cwd="/")
    talk.initialize()
    for cwd, words in ((user.home, "home"), (user.root / "nowhere", "not a folder"), ("project", "absolute")):
        assert words in talk.editor_calls("session/new", cwd=str(cwd), mcpServers=[])["error"]["message"]
    (user.root / "link").symlink_to(user.project)
    talk.new_thread(user.root / "link")
    assert talk.inside("pwd") == f"{user.project}\n"


def test_additional_directories_are_part_of_the_workspace(user, start):
    library = user.write("~/library/a.txt", "shared").parent
    user.write("sub/own.txt", "")
    user.write("beside.txt", "")
    talk = start()
    talk.initialize()
    talk.new_thread(user.path("sub"), additionalDirectories=[str(library)])
    assert talk.agent_gets(method="session/new")["params"]["additionalDirectories"] == [str(library)]
    assert talk.agent_calls("fs/read_text_file", path=str(library / "a.txt"))["result"] == {
        "content": "shared"
    }
    assert "result" in talk.agent_calls("fs/write_text_file", path=str(library / "b.txt"), content="new")
    assert user.read("~/library/b.txt") == "new"
    assert "error" in talk.agent_calls("fs/read_text_file", path=str(user.path("beside.txt")))


def test_a_policys_workspace_is_the_only_one(user, start):
    policy = user.write("~/policy.yaml", "filesystem: {write: [./project]}\nagent: {workspace: ./project}")
    talk = start("--policy", policy)
    talk.initialize()
    talk.inside("touch early")
    other = str(user.write("~/other/a.txt", "").parent)
    assert "agent.workspace" in talk.editor_calls("session/new", cwd=other, mcpServers=[])["error"]["message"]
    talk.new_thread()
    talk.close()
    assert user.path("early").exists() and user.warden("undo", "--yes").returncode == 0
    assert not user.path("early").exists()
    assert not list(user.home.rglob("warden-lobby-*"))


def test_a_fixed_workspace_holds_every_thread(user, start):
    other = user.write("~/other/a.txt", "").parent
    talk = start("--workspace", user.project)
    talk.initialize()
    talk.new_thread(other, additionalDirectories=[str(user.home)])
    params = talk.agent_gets(method="session/new")["params"]
    assert (params["cwd"], params["additionalDirectories"]) == (str(user.project), [])
    talk.prompt()
    assert f"{other} is left out" in talk.said()


def test_an_agent_whose_code_is_in_the_project_starts_there(user, start):
    user.write("agent/puppet.py", open(PUPPET[-1]).read())  # noqa: SIM115
    user.write("agent/main.py", "import puppet\npuppet.main()\n")
    talk = start(agent=[PUPPET[0], "agent/main.py"])
    talk.initialize()
    talk.new_thread()
    assert talk.inside("ls") == "agent\n"


def test_the_view_and_the_proxy_ask_through_the_editor(user, turn):
    talk = turn()
    for hook, answer in ((".git/hooks/pre-push", "no"), (".git/hooks/pre-commit", "once")):
        talk.start_inside(f"echo x > {hook}")
        assert hook in talk.choose(answer)
        talk.result_inside()
        assert user.path(hook).exists() == (answer == "once")
    talk.start_inside("curl -sS https://unknown.test/")
    assert "unknown.test" in talk.choose("no")
    assert "403" in talk.result_inside()


def test_folder_trust_is_asked_in_the_editor_and_holds_for_new_threads(user, start):
    for settings, answer in ((HOOK, "no"), (HOOK, None), (HOOK.replace("ran", "ran twice"), "always")):
        user.write(".claude/settings.json", settings)
        talk = start("--workspace", user.project, "--profile", "claude")
        talk.initialize()
        talk.new_thread()
        talk.send_prompt()
        if answer:  # After a no, only changed settings are asked about again.
            assert "touch ran" in talk.choose(answer)
        talk.agent_gets(id=talk.turn)
        assert ("stay off" in talk.said()) == (answer != "always")
        assert answer == "always" or "touch ran" not in talk.inside("cat .claude/settings.json")
        talk.new_thread()
        talk.prompt()
        assert ("touch ran" in talk.inside("cat .claude/settings.json")) == (answer == "always")
        talk.close()
    assert "folders that you trust" in user.warden("uninstall").stdout


@pytest.mark.parametrize("cause", ["the policy", "no FUSE"])
def test_edits_are_staged_where_they_cannot_be_live(user, start, cause):
    user.write("a.txt", "before")
    if cause == "no FUSE":
        talk = start(warden=WITHOUT_FUSE)
    else:
        talk = start("--policy", user.write("~/policy.yaml", "agent: {redaction: {apply: review}}"))
    talk.initialize()
    talk.new_thread()
    talk.prompt()
    path = str(user.path("a.txt"))
    assert "result" in talk.agent_calls("fs/write_text_file", path=path, content="after")
    assert talk.agent_calls("fs/read_text_file", path=path)["result"] == {"content": "after"}
    assert "staged" in talk.said() and talk.close() == 0
    assert user.read("a.txt") == "before"
    assert user.warden("apply", "--yes").returncode == 0
    assert user.read("a.txt") == "after"


def test_a_failure_to_start_reaches_the_editor_with_its_cause(user, start):
    talk = start("--policy", user.write("~/policy.yaml", "rulez: []"))
    assert "rulez" in talk.initialize()["error"]["message"]
    assert talk.process.wait(60) == 125
    talk = start(agent=["no-such-agent"])
    assert "no-such-agent" in talk.initialize()["error"]["message"]
    talk = start("--policy", user.write("~/policy.yaml", "harnesses: {admit: [codex]}"))
    assert "harnesses.admit" in talk.initialize()["error"]["message"]


def test_requests_that_do_not_wait_for_each_other_are_all_answered(user):
    requests = [
        ("initialize", {"protocolVersion": 1}),
        ("session/new", {"cwd": str(user.project), "mcpServers": []}),
    ]
    lines = (
        json.dumps({"jsonrpc": "2.0", "id": name, "method": name, "params": params})
        for name, params in requests
    )
    result = user.warden("acp", "--", *PUPPET, input="\r\n".join(lines))
    answered = {
        message["id"] for message in map(json.loads, result.stdout.splitlines()) if "result" in message
    }
    assert answered == {"initialize", "session/new"} and result.returncode == 0


def test_the_agent_ends_with_warden(user, turn):
    talk = turn()
    talk.start_inside("touch started; exec sleep 9876")
    user.outside("until [ -e started ]; do sleep 0.02; done")
    talk.process.terminate()
    assert talk.process.wait(60) == 143
    assert user.run("pgrep", "-f", "^sleep 9876").stdout == ""


def test_the_form_that_editors_use_starts_without_click(user):
    policy = user.write("~/policy.yaml", "scope: session")
    result = user.warden("acp", "--policy", policy, "--", *PUPPET, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "warden.acp.relay" in result.stderr and " click" not in result.stderr
