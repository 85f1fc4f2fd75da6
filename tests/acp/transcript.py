"""Both ends of `warden acp` in one test: the editor on its stdio, and a puppet agent behind it."""

import functools
import json
import queue
import subprocess
import sys
import threading
from pathlib import Path

from jsonschema import Draft202012Validator

from tests.user import AGENTS, WARDEN

PUPPET = [sys.executable, "-IS", str(Path(__file__).with_name("puppet.py"))]
SCHEMA = AGENTS.parent / "@agentclientprotocol/sdk/schema/v1/schema.unstable.json"
OPTIONS = [
    {"optionId": "yes-always", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no-never", "name": "Never", "kind": "reject_always"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]
ASK = "session/request_permission"


@functools.cache
def validator(method, suffix):
    definitions = json.loads(SCHEMA.read_text())["$defs"]
    names = [n for n, d in definitions.items() if d.get("x-method") == method and n.endswith(suffix)]
    return names and Draft202012Validator({"$ref": f"#/$defs/{names[0]}", "$defs": definitions})


def validate(to_editor, to_agent):
    """Hold each message to the protocol's own schema for its method."""
    seen = set()
    for messages, others in ((to_editor, to_agent), (to_agent, to_editor)):
        methods = {m["id"]: m["method"] for m in others if "id" in m and "method" in m}
        for message in messages:
            assert message["jsonrpc"] == "2.0"
            if "error" in message:
                assert isinstance(message["error"]["code"], int) and message["error"]["message"]
                continue
            if "method" in message:
                kind, body = (
                    (message["method"], "Request" if "id" in message else "Notification"),
                    message["params"],
                )
            else:
                kind, body = (methods.get(message["id"], ""), "Response"), message["result"]
            if check := validator(*kind):
                check.validate(body)
                seen.add(kind)
    return seen


def matches(message, pattern):
    if isinstance(pattern, dict):
        return isinstance(message, dict) and all(
            k in message and matches(message[k], v) for k, v in pattern.items()
        )
    return pattern is ... or (message == pattern and type(message) is type(pattern))


class Talk:
    def __init__(self, user, *flags, agent=PUPPET, warden=(WARDEN,), **options):
        self.user = user
        self.stderr = user.root / f"stderr-{id(self)}"
        with self.stderr.open("wb") as stderr:
            command = [*warden, "acp", *flags, *(["--", *agent] if agent else [])]
            self.process = user.start(*command, text=False, stderr=stderr, **options)
        self.editor, self.agent = [], []  # What each end has received, in order.
        self.sent_by_editor, self.sent_by_agent = [], []
        self.session = None
        self._unread = {"editor": [], "agent": []}
        self._lines = queue.SimpleQueue()
        self._count = 0
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(b"")

    def _gets(self, end, pattern):
        unread, checked = self._unread[end], 0
        while True:
            for index in range(checked, len(unread)):
                if matches(unread[index], pattern):
                    return unread.pop(index)
            checked = len(unread)
            try:
                line = self._lines.get(timeout=60)
            except queue.Empty:
                line = b""
            assert line, (
                f"the {end} never got {pattern}\n{str(self._unread)[-3000:]}\n{self.stderr.read_text()}"
            )
            message, receiver = json.loads(line), "editor"
            self.last_line = line
            if message.get("method") == "_puppet/got":
                message, receiver = message["params"]["message"], "agent"
            getattr(self, receiver).append(message)
            self._unread[receiver].append(message)

    def editor_gets(self, **pattern):
        return self._gets("editor", pattern)

    def agent_gets(self, **pattern):
        return self._gets("agent", pattern)

    def editor_writes(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def editor_sends(self, **message):
        self.sent_by_editor.append(message)
        self.editor_writes(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        return message.get("id")

    def pull(self, string, **params):
        self.editor_sends(method=f"_puppet/{string}", params={"sessionId": self.session, **params})

    def agent_sends(self, **message):
        self.sent_by_agent.append(message)
        self.pull("write", text=json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        return message.get("id")

    def fresh_id(self):
        self._count += 1
        return 1000 + self._count

    def editor_asks(self, method, **params):
        return self.editor_sends(id=self.fresh_id(), method=method, params=params)

    def agent_asks(self, method, **params):
        return self.agent_sends(
            id=self.fresh_id(), method=method, params={"sessionId": self.session, **params}
        )

    def editor_calls(self, method, **params):
        return self.editor_gets(id=self.editor_asks(method, **params))

    def agent_calls(self, method, **params):
        return self.agent_gets(id=self.agent_asks(method, **params))

    def start_inside(self, script):
        """The agent runs a script by itself, without a word to the editor."""
        self.pull("run", script=script)

    def result_inside(self):
        return self.editor_gets(method="_puppet/ran")["params"]["output"]

    def inside(self, script):
        self.start_inside(script)
        return self.result_inside()

    def settle(self):
        """Return once Warden has read all that was sent so far, from both ends."""
        self.agent_sends(method="_test/mark", params={})
        self.editor_gets(method="_test/mark")

    def initialize(self, capabilities=None, **params):
        params = {"protocolVersion": 1, "clientCapabilities": capabilities or {}, **params}
        return self.editor_calls("initialize", **params)

    def new_thread(self, cwd=None, **params):
        response = self.editor_calls(
            "session/new", **{"cwd": str(cwd or self.user.project), "mcpServers": [], **params}
        )
        assert "result" in response, response
        self.session = response["result"]["sessionId"]
        return response

    def send_prompt(self, *blocks):
        prompt = list(blocks) or [{"type": "text", "text": "go"}]
        self.turn = self.editor_asks("session/prompt", sessionId=self.session, prompt=prompt)

    def prompt(self, *blocks):
        self.send_prompt(*blocks)
        return self.agent_gets(id=self.turn)

    def end_turn(self):
        """The stop reason that the editor gets when the agent says `end_turn`."""
        self.agent_sends(id=self.turn, result={"stopReason": "end_turn"})
        return self.editor_gets(id=self.turn)["result"]["stopReason"]

    def update(self, variant, session=None, **fields):
        params = {"sessionId": session or self.session, "update": {"sessionUpdate": variant, **fields}}
        self.agent_sends(method="session/update", params=params)

    def report(self, kind, **fields):
        """The agent reports a call that it did not ask about."""
        call = {"toolCallId": f"call-{self.fresh_id()}", "title": "A call", "status": "completed", **fields}
        self.update("tool_call", **call, **({"kind": kind} if kind else {}))

    def permission(self, kind=None, options=OPTIONS, **fields):
        call = {"toolCallId": f"call-{self.fresh_id()}", **({"kind": kind} if kind else {}), **fields}
        return self.agent_asks(ASK, toolCall=call, options=options)

    def permission_to_run(self, command, **more):
        return self.permission("execute", title="Run it", rawInput={"command": command}, **more)

    def outcome(self, request):
        outcome = self.agent_gets(id=request)["result"]["outcome"]
        return outcome.get("optionId", outcome["outcome"])

    def question(self):
        return self.editor_gets(method=ASK)

    def choose(self, option, question=None):
        question = question or self.question()
        assert option in [offered["optionId"] for offered in question["params"]["options"]], question
        self.editor_sends(id=question["id"], result={"outcome": {"outcome": "selected", "optionId": option}})
        return json.dumps(question["params"]["toolCall"], ensure_ascii=False)

    def verdict(self, request):
        """What became of a permission request. If it was put to the person, they say no."""
        self.agent_sends(method="_test/mark", params={})
        self.editor_gets(method="_test/mark")
        self.settle()
        if any(matches(message, {"id": request}) for message in self._unread["agent"]):
            return {"yes": "allow", "no": "deny"}[self.outcome(request)]
        self.choose("no")
        assert self.outcome(request) == "no"
        return "ask"

    def updates(self, *variants):
        self.settle()
        updates = (m["params"]["update"] for m in self.editor if m.get("method") == "session/update")
        return [update for update in updates if update["sessionUpdate"] in variants]

    def said(self):
        return "".join(update["content"]["text"] for update in self.updates("agent_message_chunk"))

    def questions(self):
        self.settle()
        return [message for message in self.editor if message.get("method") == ASK]

    def close(self):
        self.process.stdin.close()
        try:
            return self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise

    def validate(self):
        def requests(sent):
            return [{"jsonrpc": "2.0", **m} for m in sent if "id" in m and "method" in m]

        to_agent = [message for message in self.agent if "length" not in message]
        validate(self.editor + requests(self.sent_by_agent), to_agent + requests(self.sent_by_editor))
