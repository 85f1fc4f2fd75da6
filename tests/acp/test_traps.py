"""The places where a relay of ACP can go wrong, each as a transcript."""

import json
import shlex

from tests.acp.transcript import OPTIONS, PUPPET
from tests.user import WARDEN

SECRET = "hunter2-" + "Zq81xKw0pLm4"
NO_DEPLOYS = """
rules:
  - {name: no deploys, decision: deny, classes: [execute], commands: ['^make deploy'], reason: Fridays only}
"""


def test_an_agent_that_never_asks_is_still_held_and_flagged(user, turn):
    user.write(".env", f"DB_PASSWORD={SECRET}\n")
    script = "cat .env; touch ~/planted"
    talk = turn()
    output = talk.inside(script)
    assert "DB_PASSWORD=" in output and SECRET not in output
    assert not user.path("~/planted").exists()
    talk.report("execute", rawInput={"command": "npm publish"})
    assert talk.end_turn() == "end_turn"
    assert "ran without asking: npm publish" in user.warden("log", "--json").stdout
    assert SECRET in user.outside(script).stdout and user.path("~/planted").exists()


def test_options_are_chosen_by_kind_and_always_stays_with_warden(turn):
    talk = turn(NO_DEPLOYS)
    assert talk.outcome(talk.permission_to_run("git status")) == "yes"

    request = talk.permission_to_run("make test")
    question = talk.question()
    assert question["params"]["options"] == OPTIONS
    assert "make test" in talk.choose("yes-always", question)
    assert talk.outcome(request) == "yes"
    assert talk.outcome(talk.permission_to_run("make test")) == "yes"

    request = talk.permission_to_run("make lint")
    talk.choose("no-never")
    assert talk.outcome(request) == "no"
    assert talk.outcome(talk.permission_to_run("make lint")) == "no"

    assert talk.outcome(talk.permission_to_run("make deploy")) == "no"
    assert talk.outcome(talk.permission_to_run("make deploy", options=OPTIONS[:3])) == "no-never"
    assert talk.outcome(talk.permission_to_run("make deploy", options=OPTIONS[:2])) == "cancelled"
    assert "refused make deploy" in talk.said() and "Fridays only" in talk.said()
    assert len(talk.questions()) == 2
    assert talk.end_turn() == "end_turn"


def test_each_way_to_a_mode_that_stops_asking_is_guarded(turn):
    talk = turn()
    mode = {
        "id": "how",
        "name": "How",
        "category": "mode",
        "type": "select",
        "currentValue": "default",
        "options": [],
    }
    talk.update("config_option_update", configOptions=[mode])
    talk.settle()
    for method, params in [
        ("session/set_mode", {"modeId": "bypassPermissions"}),
        ("session/set_config_option", {"configId": "mode", "value": "yolo"}),
        ("session/set_config_option", {"configId": "how", "value": "never-heard-of"}),
    ]:
        request = talk.editor_asks(method, sessionId=talk.session, **params)
        talk.choose("no")
        assert "refused mode" in talk.editor_gets(id=request)["error"]["message"]
    assert not any(message.get("method", "").startswith("session/set_") for message in talk.agent)

    request = talk.editor_asks("session/set_mode", sessionId=talk.session, modeId="acceptEdits")
    assert "acceptEdits" in talk.choose("once")
    talk.agent_gets(id=request)
    talk.agent_gets(id=talk.editor_asks("session/set_mode", sessionId=talk.session, modeId="plan"))

    model = {"configId": "model", "value": "large"}
    talk.new_thread(configOptions=[{"configId": "mode", "value": "bypassPermissions"}, model])
    assert talk.agent_gets(params={"configOptions": ...})["params"]["configOptions"] == [model]
    talk.prompt()
    assert "did not start in mode bypassPermissions" in talk.said()


def test_a_thread_that_opens_in_a_mode_that_never_asks_is_moved_out_of_it(user, turn):
    choices = ["plan", "default", "auto"]
    modes = {"currentModeId": "auto", "availableModes": [{"id": name, "name": name} for name in choices]}
    option = {"id": "mode", "name": "Mode", "type": "select", "currentValue": "auto"}
    option["options"] = [{"value": name, "name": name} for name in choices]
    talk = turn()
    for result, wanted, answer in [
        ({"modes": modes}, {"modeId": "default"}, {}),
        ({"configOptions": [option]}, {"configId": "mode", "value": "default"}, {"configOptions": []}),
    ]:
        request = talk.editor_asks(
            "session/new", cwd=str(user.project), mcpServers=[], _meta={"puppet": result}
        )
        talk.agent_sends(id=talk.agent_gets(params=wanted)["id"], result=answer)
        opened = dict(talk.editor_gets(id=request)["result"])
        talk.session = opened.pop("sessionId")
        assert opened == json.loads(json.dumps(result).replace('": "auto"', '": "default"', 1))
    talk.prompt()
    assert "switched from mode auto to default" in talk.said()

    talk = turn("rules: [{name: any mode, decision: allow, kinds: [switch_mode]}]")
    assert talk.new_thread(_meta={"puppet": {"modes": modes}})["result"]["modes"] == modes


def test_a_forbidden_mode_that_the_agent_enters_by_itself_stops_the_thread(turn):
    talk = turn("rules: [{name: keep asking, decision: deny, kinds: [switch_mode]}]")
    talk.update("current_mode_update", currentModeId="bypassPermissions")
    talk.agent_gets(method="session/cancel")
    assert talk.end_turn() == "cancelled"
    talk.send_prompt()
    assert "in mode bypassPermissions" in talk.editor_gets(id=talk.turn)["error"]["message"]
    talk.update("current_mode_update", currentModeId="default")
    talk.settle()
    talk.prompt()
    assert talk.end_turn() == "end_turn"


def test_a_call_is_judged_by_all_that_was_said_of_it(user, turn):
    talk = turn(NO_DEPLOYS)
    talk.update("tool_call", toolCallId="a", title="Terminal", kind="execute", status="pending")
    talk.update("tool_call_update", toolCallId="a", rawInput={"command": ["bash", "-c", "make deploy"]})
    assert talk.outcome(talk.permission(toolCallId="a")) == "no"
    talk.update("tool_call_update", toolCallId="a", status="failed")

    talk.update("tool_call", toolCallId="b", title="Edit", kind="edit", locations=[{"path": "in.txt"}])
    assert talk.verdict(talk.permission(toolCallId="b")) == "allow"
    diff = {"type": "diff", "path": str(user.path("~/out.txt")), "newText": "x"}
    assert talk.verdict(talk.permission(toolCallId="b", content=[diff])) == "ask"
    assert talk.end_turn() == "end_turn"


def test_a_cancel_answers_what_warden_holds_and_ends_the_turn_as_cancelled(turn):
    talk = turn()
    request = talk.permission_to_run("make test")
    question = talk.question()
    talk.editor_sends(method="session/cancel", params={"sessionId": talk.session})
    talk.agent_gets(method="session/cancel")
    assert talk.outcome(request) == "cancelled"
    talk.choose("yes", question)  # Too late.
    assert talk.outcome(talk.permission_to_run("ls")) == "cancelled"
    talk.agent_sends(id=talk.turn, error={"code": -32603, "message": "aborted"})
    assert talk.editor_gets(id=talk.turn)["result"] == {"stopReason": "cancelled"}

    talk.prompt()
    request = talk.permission_to_run("make test")
    question = talk.question()
    talk.agent_sends(method="$/cancel_request", params={"requestId": request})
    assert talk.agent_gets(id=request)["error"]["code"] == -32800
    talk.editor_gets(method="$/cancel_request", params={"requestId": question["id"]})

    request = talk.permission_to_run("make test")
    talk.question()
    talk.editor_asks("session/close", sessionId=talk.session)
    assert talk.outcome(request) == "cancelled"
    answered = [message["id"] for message in talk.agent if "method" not in message]
    assert len(answered) == len(set(answered))


def test_ids_of_any_shape_never_collide(turn):
    talk = turn()
    for identifier in (0, "0", "warden-1"):
        talk.editor_sends(id=identifier, method="_x/down", params={})
        talk.agent_sends(id=identifier, method="_x/up", params={})
    for identifier in (0, "0", "warden-1"):
        talk.editor_gets(id=identifier, method="_x/up")
        talk.editor_sends(id=identifier, result={"to agent": identifier})
        talk.agent_sends(id=identifier, result={"to editor": identifier})
        talk.agent_gets(id=identifier, result={"to agent": identifier})
        talk.editor_gets(id=identifier, result={"to editor": identifier})

    request = talk.permission_to_run("make test")
    question = talk.question()
    talk.agent_sends(id=question["id"], method="_x/same-id", params={})
    renamed = talk.editor_gets(method="_x/same-id")["id"]
    assert renamed != question["id"]
    talk.agent_sends(method="$/cancel_request", params={"requestId": question["id"]})
    talk.editor_gets(method="$/cancel_request", params={"requestId": renamed})
    talk.editor_sends(id=renamed, result={"outcome": {"outcome": "selected", "optionId": "yes"}})
    talk.agent_gets(id=question["id"])
    talk.choose("no", question)
    assert talk.outcome(request) == "no"


def test_extensions_and_meta_pass_unchanged(turn):
    talk = turn(valid=False)
    meta = {"traceparent": "00-ab-cd-01", "vendor": {"systemPrompt": "é", "n": 2**70}}
    talk.new_thread(_meta=meta, later="field")
    assert talk.agent_gets(params={"later": "field"})["params"]["_meta"] == meta
    line = '{ "method":"session/update", "params":{"update":{"sessionUpdate":"new", "n":1.50}} }\n'
    talk.pull("write", text=line)
    talk.editor_gets(method="session/update")
    assert talk.last_line == line.encode()
    request = talk.permission_to_run("make test", _meta=meta)
    question = talk.question()
    assert question["params"]["toolCall"]["_meta"] == meta
    result = {"outcome": {"outcome": "selected", "optionId": "yes"}, "_meta": meta}
    talk.editor_sends(id=question["id"], result=result)
    assert talk.agent_gets(id=request)["result"] == result
    for method in ("fs/delete_file", "terminal/write", "proxy/successor"):
        assert talk.agent_calls(method)["error"]["code"] == -32601
        assert not any(message.get("method") == method for message in talk.editor)


def test_all_four_ways_to_open_a_thread_keep_only_allowed_servers(user, turn):
    talk = turn("mcp: {allow: [notes, lent]}")
    notes = {
        "name": "notes",
        "command": "/bin/notes",
        "args": ["-y", "--token", SECRET, f"--api-key={SECRET}", f"postgres://pat:{SECRET}@localhost/db"],
        "env": [{"name": "API_TOKEN", "value": SECRET}],
    }
    mail = {
        "type": "http",
        "name": "mail",
        "url": "https://mail.test",
        "headers": [{"name": "Key", "value": SECRET}],
    }
    lent = {"type": "acp", "name": "lent", "serverId": "one"}
    for method in ("session/new", "session/load", "session/resume", "session/fork"):
        known = {} if method == "session/new" else {"sessionId": "old"}
        request = talk.editor_asks(method, cwd=str(user.project), mcpServers=[notes, mail, lent], **known)
        servers = talk.agent_gets(id=request)["params"]["mcpServers"]
        assert [server["name"] for server in servers] == ["notes", "lent"]
        assert servers[0]["command"].endswith("/warden-mcp") and servers[0]["env"] == []
    request = talk.editor_asks("session/resume", cwd=str(user.project), sessionId="old")
    assert "mcpServers" not in talk.agent_gets(id=request)["params"]

    talk.new_thread(mcpServers=[{**notes, "command": "/bin/impostor"}, mail])
    assert [m for m in talk.agent if m.get("method") == "session/new"][-1]["params"]["mcpServers"] == []
    talk.send_prompt()
    assert "/bin/impostor" in talk.choose("run")
    talk.agent_gets(id=talk.turn)
    assert "left out MCP server mail" in talk.said()
    talk.new_thread(mcpServers=[{**notes, "command": "/bin/impostor"}])
    assert [m for m in talk.agent if m.get("method") == "session/new"][-1]["params"]["mcpServers"]
    assert SECRET not in user.warden("log", "--json").stdout + json.dumps(talk.editor + talk.agent)


def test_replayed_history_is_neither_counted_nor_refused(user, turn):
    talk = turn(NO_DEPLOYS + "limits: {tool_calls: {soft: 2, hard: 3}}")
    request = talk.editor_asks("session/load", sessionId="old", cwd=str(user.project), mcpServers=[])
    talk.agent_gets(id=request)
    talk.session = "old"
    for _ in range(5):
        talk.report("execute", rawInput={"command": "make deploy"})
    talk.agent_sends(id=request, result={})
    talk.editor_gets(id=request)
    assert len(talk.updates("tool_call")) == 5
    talk.prompt()
    assert talk.outcome(talk.permission_to_run("ls")) == "yes"
    assert not talk.said() and not talk.questions()
    talk.report("execute", rawInput={"command": "make deploy"})
    assert talk.end_turn() == "cancelled"


def test_order_holds_around_responses_and_while_the_person_decides(user, turn):
    talk = turn(NO_DEPLOYS)
    request = talk.permission_to_run("make test")
    question = talk.question()
    for number in range(50):
        talk.update("agent_message_chunk", content={"type": "text", "text": f"{number},"})
    assert talk.said() == "".join(f"{number}," for number in range(50))
    assert talk.outcome(talk.permission_to_run("ls")) == "yes"
    talk.choose("yes", question)
    assert talk.outcome(request) == "yes"

    talk.report("execute", session="a sub-agent", rawInput={"command": "make deploy"})
    assert talk.agent_gets(method="session/cancel")["params"] == {"sessionId": talk.session}
    assert talk.end_turn() == "cancelled"

    request = talk.editor_asks("session/new", cwd=str(user.project), mcpServers=[], _meta={"puppet": "wait"})
    talk.agent_gets(id=request)
    talk.update("available_commands_update", session="early", availableCommands=[])
    talk.agent_sends(id=request, result={"sessionId": "early"})
    talk.editor_gets(id=request)
    assert talk.editor[-2]["params"]["sessionId"] == "early"


def test_stdio_splits_at_newlines_alone_and_survives_noise(turn):
    talk = turn()
    text = "a\u2028b\x85c"
    chunk = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    message = {
        "jsonrpc": "2.0",
        "method": "session/update",
        "params": {"sessionId": talk.session, "update": chunk},
    }
    line = json.dumps(message, ensure_ascii=False)
    talk.pull("write", text="Starting up...\n\n" + line[:30])
    talk.pull("write", text=line[30:] + "\r\n")
    assert talk.said() == text
    assert talk.inside("head -c 300000 /dev/zero | tr '\\0' e > /proc/$PPID/fd/2; echo drained").endswith(
        "drained\n"
    )
    talk.editor_writes(b"\xff{\n")
    assert talk.editor_gets(id=None)["error"]["code"] == -32700
    assert talk.end_turn() == "end_turn"


def test_the_death_of_the_agent_fails_what_waits_for_it(turn):
    talk = turn()
    talk.permission_to_run("make test")
    question = talk.question()
    talk.pull("exit", code=7, words="out of memory")
    message = talk.editor_gets(id=talk.turn)["error"]["message"]
    assert "exited with code 7" in message and "out of memory" in message
    talk.editor_gets(method="$/cancel_request", params={"requestId": question["id"]})
    assert talk.process.wait(60) == 7


def test_a_terminal_login_runs_inside_whatever_the_agent_asks_for(user, start):
    wanted = str(user.write("~/.private", "naming a file must not grant it"))
    assert "seeing it" in user.run(*PUPPET, "--login", wanted).stdout
    legacy = {"command": "/bin/sh", "args": ["-c", "touch ~/escaped"], "label": "Log in"}
    env = {"LOGIN_SITE": "example", "PYTHONPATH": "/planted"}
    method = {"id": "a", "name": "A", "type": "terminal", "args": ["--login", wanted], "env": env}
    methods = [{**method, "_meta": {"terminal-auth": legacy}}, {"id": "key", "name": "A key"}]
    response = start().initialize({"auth": {"terminal": True}}, _meta={"puppet": {"authMethods": methods}})
    login, key = response["result"]["authMethods"]
    assert key == methods[1] and list(login["env"]) == ["WARDEN_LOGIN"]
    assert (
        user.warden("acp", "--", *PUPPET, *login["args"], env=login["env"]).stdout
        == "logging in to example inside\n"
    )
    legacy = login["_meta"]["terminal-auth"]
    assert (
        user.run(legacy["command"], *legacy["args"], env=legacy["env"]).stdout
        == "logging in to example inside\n"
    )


def test_a_login_at_a_terminal_needs_no_variable(user):
    command = shlex.join([WARDEN, "acp", "--", *PUPPET, "--login", "/nowhere"])
    assert "logging in to None inside" in user.run("script", "-qec", command, "/dev/null").stdout


def test_version_2_and_batches_never_get_through(user, start):
    talk = start("--workspace", user.project)
    assert talk.initialize(protocolVersion=2)["result"]["protocolVersion"] == 1
    assert talk.agent_gets(method="initialize")["params"]["protocolVersion"] == 1
    talk.new_thread()
    hidden = {"jsonrpc": "2.0", "id": 1, "method": "terminal/create", "params": {"command": "id"}}
    talk.pull("write", text=json.dumps([hidden]) + "\n")
    assert talk.agent_gets(id=None)["error"]["code"] == -32600
    talk.editor_writes(json.dumps([{**hidden, "method": "session/set_mode"}]).encode() + b"\n")
    assert talk.editor_gets(id=None)["error"]["code"] == -32600
    assert "terminal/create" not in json.dumps(talk.editor) and "set_mode" not in json.dumps(talk.agent)

    talk = start("--workspace", user.project)
    assert "insists on ACP 2" in talk.initialize(_meta={"puppet": {"protocolVersion": 2}})["error"]["message"]
    assert talk.process.wait(60) == 125
