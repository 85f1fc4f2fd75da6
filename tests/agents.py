"""Real agents, run against the scripted model.

with Model(user, "cat .env") as model:  # The command that the agent's shell tool is told to run.
    command, env = model.turn("claude")  # Or codex, opencode, gemini.
    user.warden(*command, env=env)  # Or user.run(...), as the control.
    model.tool_output(), model.keys(), model.requests()
"""

import json
import threading

from tests.scripted_model import MockModel

API_KEY = "sk-" + "test-4fQ9zLw27XbTn6VhJ8cRk3MdYp5GsE1uA0oi"


class Model:
    def __init__(self, user, command):
        self.user = user
        self.server = MockModel(command, user.root / "model.jsonl")
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def turn(self, agent, prompt="Do the task."):
        """The command and variables for one headless turn, with the agent's own prompts off."""
        if agent == "claude":
            env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": API_KEY}
            env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
            return ["claude", "-p", prompt, "--allowedTools", "Bash"], env
        if agent == "codex":
            command = ["codex", "exec", "-c", f'openai_base_url="{self.url}/v1"', "-s", "danger-full-access"]
            command += ["--disable", "plugins", "-c", "analytics.enabled=false", prompt]
            return command, {"OPENAI_BASE_URL": f"{self.url}/v1", "CODEX_API_KEY": API_KEY}
        if agent == "opencode":
            env = {"ANTHROPIC_BASE_URL": f"{self.url}/v1", "ANTHROPIC_API_KEY": API_KEY}
            env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
            return ["opencode", "run", "-m", "anthropic/claude-sonnet-4-5", "--auto", prompt], env
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        settings["privacy"] = {"usageStatisticsEnabled": False}
        self.user.write("~/.gemini/settings.json", json.dumps(settings))
        command = ["gemini", "-m", "gemini-2.5-flash", "--yolo", "--skip-trust", "-p", prompt]
        return command, {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": API_KEY}

    def requests(self):
        log = self.user.root / "model.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def keys(self):
        """Every credential that the model's server was sent."""
        headers = (header for request in self.requests() for header in request["headers"].items())
        wanted = ("x-api-key", "authorization", "x-goog-api-key")
        return {value.removeprefix("Bearer ") for name, value in headers if name.lower() in wanted}

    def results(self):
        """Each tool's answer in the last conversation, as JSON text."""
        asked = [found for request in self.requests() if (found := list(_results(request["body"])))]
        return [json.dumps(part) for part in asked[-1]] if asked else []

    def tool_output(self):
        """What the agent's tools told the model, as JSON text."""
        return "\n".join(
            json.dumps(part) for request in self.requests() for part in _results(request["body"])
        )


def _results(node):
    if isinstance(node, dict):
        kind = str(node.get("type"))
        if kind == "tool_result" or kind.endswith("_call_output") or "functionResponse" in node:
            yield node
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _results(child)
