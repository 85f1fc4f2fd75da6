"""The default policy, and the mistakes that an ACP proxy is known to make with it."""

import base64
import gzip
import json
import shlex

from tests.acp.transcript import PUPPET
from tests.redact.samples import github

SECRET = "hunter2-" + "Zq81xKw0pLm4"
HANDS_OFF = "rules: [{name: hands off, decision: deny, classes: [write], paths: ['vendor/*']}]"


def test_the_default_policy_needs_no_file(user, turn):
    user.write("~/notes.txt", "")
    user.path("link").symlink_to(user.path("~/notes.txt"))
    talk = turn()

    def at(*names):
        return {"locations": [{"path": str(user.path(name))} for name in names]}

    def run(command):
        return {"rawInput": {"command": command}}

    table = [
        ("read", at("a.py"), "allow"),
        ("search", at("src"), "allow"),
        ("search", {"rawInput": {"pattern": "x"}}, "allow"),
        ("edit", at("a.py"), "allow"),
        ("move", at("a.py", "b.py"), "allow"),
        ("think", {}, "allow"),
        ("execute", run("git log --grep=clean | head"), "allow"),
        ("execute", run("npm install"), "ask"),
        ("execute", run("git status && rm -rf build"), "ask"),
        ("execute", {"rawInput": {"command": "ls", "cwd": str(user.home)}}, "ask"),
        ("execute", {}, "ask"),
        ("delete", at("a.py"), "ask"),
        ("read", at("~/notes.txt"), "ask"),
        ("read", {"rawInput": {"file_path": "../notes.txt"}}, "ask"),
        ("edit", at("link"), "ask"),
        ("edit", at("a.py", "~/notes.txt"), "ask"),
        ("edit", at(".git/hooks/pre-commit"), "ask"),
        ("edit", at(".git/refs/heads/main"), "ask"),
        ("edit", at("warden.yaml"), "ask"),
        ("edit", at("agent-shield.yaml"), "ask"),
        ("other", {"title": "mail: send"}, "ask"),
        (None, {}, "ask"),
        ("fetch", {"rawInput": {"query": "weather"}}, "ask"),
        ("fetch", {"rawInput": {"url": "https://docs.example.com/"}}, "deny"),
    ]
    assert [(kind, call, talk.verdict(talk.permission(kind, **call))) for kind, call, _ in table] == table
    records = map(json.loads, user.warden("log", "--json").stdout.splitlines())
    assert sum(record["event"] == "decision" and record["door"] == "acp" for record in records) == len(table)


def test_a_policy_of_agent_shield_loads_and_decides(user, turn):
    talk = turn("""
scope: session
version: 1
rules:
  - {name: tests, decision: allow, classes: [execute], commands: ['^pytest']}
  - {name: no deletes, decision: deny, kinds: [delete], where: inside, reason: ask a human}
network: {fetch: ['*.example.com']}
mcp: {allow: []}
harnesses: {admit: []}
""")
    assert talk.verdict(talk.permission_to_run("pytest -q")) == "allow"
    assert talk.verdict(talk.permission("delete", locations=[{"path": "a"}])) == "deny"
    assert talk.verdict(talk.permission("fetch", rawInput={"url": "https://docs.example.com/"})) == "allow"
    assert talk.verdict(talk.permission("fetch", rawInput={"url": "https://example.org/"})) == "deny"


def test_a_title_counts_as_the_command_only_to_forbid_it_unless_the_agent_is_known_for_that(user, turn):
    gemini = user.write(f"{user.root}/bin/gemini", f"#!/bin/sh\nexec {shlex.join(PUPPET)}\n")
    gemini.chmod(0o755)
    policy = "rules: [{name: no deploys, decision: deny, commands: ['^make deploy']}]"
    for agent, listing in ((PUPPET, "ask"), ([gemini], "allow")):
        talk = turn(policy, agent=agent, flags=["--read", PUPPET[-1]])
        assert talk.verdict(talk.permission("execute", title="make deploy")) == "deny"
        assert talk.verdict(talk.permission("execute", title="ls")) == listing


def test_messages_of_up_to_64_mib_pass_both_ways_and_larger_ones_are_refused(turn):
    talk = turn()
    size = 10 << 20
    assert talk.prompt({"type": "text", "text": "x" * size})["length"] > size
    start, end = '{"jsonrpc":"2.0","id":5,"method":"_x/big","params":{"text":"', '"}}'
    room = (64 << 20) - len(start + end)
    talk.pull("write", text=f"{start}@FILL@{end}\n", fill=room)
    assert len(talk.editor_gets(id=5)["params"].pop("text")) == room
    talk.pull("write", text=f"{start}@FILL@{end}\n", fill=room + 1)
    assert "64 MiB" in talk.agent_gets(id=5)["error"]["message"]
    talk.editor_writes(f"{start}{'x' * (room + 1)}{end}\n".encode())
    assert "64 MiB" in talk.editor_gets(id=5)["error"]["message"]
    assert talk.end_turn() == "end_turn"


def test_all_that_the_agent_offers_reaches_the_editor(user, turn):
    talk = turn()
    model = {"id": "model", "name": "Model", "type": "select", "currentValue": "a", "options": []}
    assert talk.new_thread(_meta={"puppet": {"configOptions": [model]}})["result"]["configOptions"] == [model]
    talk.update("usage_update", used=1, size=2)
    talk.update("config_option_update", configOptions=[model])
    assert len(talk.updates("usage_update", "config_option_update")) == 2
    for method, params, result in [
        ("session/list", {}, {"sessions": []}),
        ("session/resume", {"sessionId": "old", "cwd": str(user.project)}, {}),
        (
            "session/set_config_option",
            {"sessionId": "old", "configId": "model", "value": "b"},
            {"configOptions": []},
        ),
        ("session/close", {"sessionId": "old"}, {}),
    ]:
        request = talk.editor_asks(method, **params)
        assert talk.agent_gets(id=request)["params"] == params
        talk.agent_sends(id=request, result=result)
        assert talk.editor_gets(id=request)["result"] == result


def test_the_editors_capabilities_reach_the_agent(turn):
    own = {"auth": {"terminal": True}, "elicitation": {"form": {}}, "_meta": {"terminal_output": True}}
    served = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
    talk = turn(capabilities=own)
    assert talk.agent_gets(method="initialize")["params"]["clientCapabilities"] == own | served


def test_only_the_person_may_say_always_or_pick_a_mode(turn):
    talk = turn()
    always = [{"optionId": "all", "name": "Always", "kind": "allow_always"}]
    request = talk.permission_to_run("ls", options=always)
    talk.choose("all")
    assert talk.outcome(request) == "all"
    for _ in range(2):
        request = talk.permission("switch_mode", title="Approve Plan")
        talk.choose("yes-always")
        assert talk.outcome(request) == "yes-always"


def test_odd_but_lawful_calls_do_not_end_the_turn(turn):
    talk = turn()
    talk.report(None)
    talk.report("switch_mode")
    talk.report("fetch", rawInput={"query": "weather"})
    talk.report("search")
    assert talk.end_turn() == "end_turn"


def test_malformed_calls_are_judged_or_refused_and_the_relay_goes_on(user, turn):
    talk = turn(valid=False)
    for text in ("a\0b", "\ud83d", "\udc80", "../" * 100_000, "\x1b[2J"):
        for kind in ("edit", "execute", "fetch"):
            given = dict.fromkeys(("command", "cwd", "url", "path", "content"), text)
            talk.report(
                kind, title=text, name=text, rawInput=given, locations=[{"path": text}, 3], content=[None]
            )
            talk.end_turn()
            talk.prompt()
    for params in ({}, {"toolCall": {}, "options": 3}, {"toolCall": {}, "options": [{}, {}]}):
        assert talk.agent_calls("session/request_permission", **params)["error"]["code"] == -32602
    for params in ({}, {"command": "ls", "args": "-l"}, {"command": "ls", "env": [{"name": "a=b"}]}):
        assert talk.agent_calls("terminal/create", **params)["error"]["code"] == -32602
    assert talk.verdict(talk.permission_to_run("ls")) == "allow"
    assert user.warden("log", "--verify").returncode == 0


def test_a_forbidden_call_ends_the_turn_with_the_reason(user, turn):
    talk = turn(HANDS_OFF, valid=False)
    place = {"locations": [{"path": str(user.path("vendor/lib.py"))}]}
    talk.report("read", **place)
    assert talk.end_turn() == "end_turn"

    talk.prompt()
    talk.report("a kind from the future", **place, status="in_progress")
    talk.agent_gets(method="session/cancel")
    assert "ended the turn" in talk.said() and "hands off" in talk.said()
    assert "error" in talk.agent_calls("fs/write_text_file", path=str(user.path("a.txt")), content="")
    assert talk.end_turn() == "cancelled"

    talk.prompt()
    assert talk.outcome(talk.permission("edit", toolCallId="a", **place)) == "no"
    talk.update("tool_call_update", toolCallId="a", status="completed")
    assert talk.end_turn() == "cancelled" and "ran it all the same" in talk.said()

    talk.prompt()
    talk.report("edit", **place, status="pending")  # It never asks, and never says that it has begun.
    talk.agent_gets(method="session/cancel")
    assert talk.editor_gets(id=talk.turn)["result"] == {"stopReason": "cancelled"}  # Nor does it stop.


def test_secrets_in_a_prompts_attachments_are_hidden(user, turn):
    talk = turn()
    text = f"PORT=3000\nDB_PASSWORD={SECRET}\n"
    attached = {"type": "resource", "resource": {"uri": user.path(".env").as_uri(), "text": text}}
    plain = {"type": "resource", "resource": {"uri": user.path("a.py").as_uri(), "text": "print(1)\r\n"}}
    blob = base64.b64encode(gzip.compress(f"token = '{github(1)}'".encode())).decode()
    packed = {"type": "resource", "resource": {"uri": user.path("a.py.gz").as_uri(), "blob": blob}}
    first, second, third = talk.prompt(attached, plain, packed)["params"]["prompt"]
    assert base64.b64decode(third["resource"]["blob"]).startswith(b"[withheld by Warden: a.py.gz")
    assert first["resource"]["text"].startswith("PORT=3000\nDB_PASSWORD=") and SECRET not in str(first)
    assert second == plain
