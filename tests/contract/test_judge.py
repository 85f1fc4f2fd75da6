import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.contract.contracts import SECRET, check, statuses, verify, write

SETTINGS = "~/.config/warden/judge.yaml"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append((self.path, self.headers, body))
        text = json.loads(body)["messages"][-1]["content"].splitlines()[-1]  # The question is the answer.
        self.send_response(int(text) if text.isdigit() else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        reply = {"content": [{"type": "text", "text": text}], "choices": [{"message": {"content": text}}]}
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_only_a_plain_yes_passes(user, model):
    user.write("a", "")
    answers = {"YES": "pass", "**Yes.** It does.": "pass", "NO, not yes": "fail", "Yes and no": "error"}
    answers |= {"Yesterday": "error", "500": "error", "302": "error"}
    write(user, *(check("llm_judge", file="a", prompt=text) for text in answers))
    env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "key-a", "ANTHROPIC_MODEL": "m"}
    assert statuses(verify(user, env=env)) == list(answers.values())
    assert {(path, headers["x-api-key"]) for path, headers, _ in model.requests} == {
        ("/v1/messages", "key-a")
    }


def test_the_file_is_masked_even_through_a_link(user, model):
    user.write(".env", f"DEBUG=on\nAPI_KEY={SECRET}\n")
    user.path("notes").symlink_to(".env")
    user.write("private/plan", "the plan")
    user.write("warden.yaml", "filesystem: {deny: ['private/**']}")
    user.write(SETTINGS, f"url: {model.url}/v1\nmodel: local\n")
    write(user, *(check("llm_judge", file=name, prompt="YES") for name in ("notes", "private/plan", "gone")))
    assert statuses(verify(user, env={"OPENAI_API_KEY": "key-of-a-vendor"})) == ["pass", "error", "fail"]
    [(path, headers, body)] = model.requests
    assert path == "/v1/chat/completions" and "Authorization" not in headers
    assert "DEBUG=on" in body and "REDACTED" in body and SECRET not in body


def test_a_judge_that_cannot_be_reached_never_passes(user):
    user.write("a", "")
    write(user, check("llm_judge", file="a", prompt="YES"))
    assert "no judge is set up" in verify(user)[0][1]
    [(status, evidence)] = verify(user, env={"OPENAI_BASE_URL": "http://127.0.0.1:1", "OPENAI_MODEL": "m"})
    assert status == "error" and "cannot be reached" in evidence


def test_a_command_as_the_judge_runs_away_from_the_project(user):
    user.write("a", "content")
    write(user, check("llm_judge", file="a", prompt="Good?"))
    user.write(SETTINGS, "command: grep -q content && test ! -e a && echo YES")
    assert verify(user) == [("pass", "YES")]
    user.write(SETTINGS, "command: echo YES; false")
    assert statuses(verify(user)) == ["error"]


@pytest.mark.parametrize("target", ["held/answers.py", "contract.yaml"])
def test_a_link_does_not_bring_what_is_held_out_to_a_visible_check(user, target):
    user.write("held/answers.py", "# 8675309")
    user.write("calc.py", "")
    user.path("link.py").symlink_to(target)
    user.write("tell", "#!/bin/sh\ncat >&2\n").chmod(0o755)
    user.write(SETTINGS, "command: echo NO; cat")
    judge = check("llm_judge", file="link.py", prompt="Good?")
    agrees = check("agrees_with", path="calc.py", implementations="link.py", inputs=["1"], python="./tell")
    write(user, judge, agrees, {**judge, "name": "n8675309", "held_out": True, "hide": "held"})
    results = verify(user, "--show-held-out")
    assert ["8675309" in evidence for _, evidence in results] == [False, False, True]
