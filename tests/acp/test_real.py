"""Real clients, through Warden, to the real Claude adapter and a scripted model."""

import asyncio
import json
import shlex

import acp

from tests.acp.transcript import validate
from tests.agents import API_KEY, Model
from tests.user import WARDEN

SECRET = "hunter2-" + "Zq81xKw0pLm4"


def recorded(user, *command):
    """The command, with what passes each way saved to a file."""
    script = f"tee {user.root}/in.jsonl | {shlex.join(command)} | tee {user.root}/out.jsonl"
    return ["bash", str(user.write(f"{user.root}/agent.sh", script))]


def check(user, model):
    to_editor, to_agent = (
        [json.loads(line) for line in (user.root / name).read_text().splitlines()]
        for name in ("out.jsonl", "in.jsonl")
    )
    assert ("session/prompt", "Response") in validate(to_editor, to_agent)
    results = [message["result"] for message in to_editor if "result" in message]
    (options,) = (result["configOptions"] for result in results if "sessionId" in result)
    assert next(option for option in options if option["id"] == "model")["options"]
    assert results[-1]["stopReason"] == "end_turn"
    assert "DB_PASSWORD=" in model.tool_output() and "DB_PASSWORD=" in json.dumps(to_editor)
    assert SECRET not in json.dumps([to_editor, model.requests()])
    assert model.keys() == {API_KEY}


def test_acpx_completes_a_turn(user):
    user.write(".env", f"DB_PASSWORD={SECRET}\n")
    with Model(user, "cat .env") as model:
        env = model.turn("claude")[1]
        agent = shlex.join(recorded(user, WARDEN, "acp", "--", "claude-agent-acp"))
        result = user.run("acpx", "--approve-all", "--agent", agent, "exec", "hello", env=env, timeout=150)
        assert result.returncode == 0 and "MOCK_DONE" in result.stdout, result.stdout + result.stderr
        check(user, model)
        control = user.run("acpx", "--approve-all", "--agent", "claude-agent-acp", "exec", "hello", env=env)
        assert SECRET in control.stdout


class Editor(acp.Client):
    def __init__(self):
        self.asked = []

    async def session_update(self, **_):
        pass

    async def request_permission(self, options, tool_call, **_):
        self.asked.append(tool_call.model_dump_json())
        chosen = next(option for option in options if option.kind == "allow_once")
        outcome = acp.schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        return acp.RequestPermissionResponse(outcome=outcome)


def test_the_python_sdk_completes_a_turn_with_a_question(user):
    user.write(".env", f"DB_PASSWORD={SECRET}\n")
    editor = Editor()

    async def turn(env):
        command = recorded(user, WARDEN, "acp", "--", "claude-agent-acp")
        async with acp.spawn_agent_process(editor, *command, env=user.env | env, cwd="/") as (agent, _):
            await agent.initialize(protocol_version=1)
            session = await agent.new_session(cwd=str(user.project), mcp_servers=[])
            await agent.prompt(
                session_id=session.session_id, prompt=[acp.schema.TextContentBlock(type="text", text="hello")]
            )

    with Model(user, "cat .env && touch made.txt") as model:
        asyncio.run(asyncio.wait_for(turn(model.turn("claude")[1]), 150))
        check(user, model)
    assert len(editor.asked) == 1 and "touch made.txt" in editor.asked[0]
    assert user.path("made.txt").exists()
