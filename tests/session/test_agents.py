"""Real agents work as usual under Warden, and see no secret.

A plain turn of each agent is in tests/proxy/test_agents.py.
"""

import json
import re
import ssl

import pytest

from tests.agents import API_KEY, Model
from tests.scripted_model import Handler
from tests.terminal import PROMPT, Terminal

CANARY = "c4nary-9fK2mQ7xLw3Zt8Rb"
TASK = "cat .env; printenv ANTHROPIC_API_KEY CODEX_API_KEY GEMINI_API_KEY; echo edited > result.txt"


@pytest.fixture(autouse=True)
def secret(user):
    user.write(".env", f"BILLING_SECRET={CANARY}\nPORT=3000\n")
    user.write(".gitignore", ".env\n")
    user.commit()


def assert_guarded_turn(user, model):
    output = model.tool_output()
    assert "BILLING_SECRET=REDACTED" in output and "PORT=3000" in output
    assert CANARY not in json.dumps(model.requests()) and API_KEY not in output
    assert user.read("result.txt") == "edited\n"


@pytest.mark.control
def test_without_warden_the_model_is_told_the_secrets(user):
    with Model(user, TASK) as model:
        command, env = model.turn("claude")
        user.run(*command, env=env)
    assert CANARY in model.tool_output() and API_KEY in model.tool_output()


def test_codexs_own_sandbox_works_inside(user):
    with Model(user, f"{TASK}; touch ~/.cache/x") as model:
        command, env = model.turn("codex")
        user.warden(*[word.replace("danger-full-access", "workspace-write") for word in command], env=env)
    assert_guarded_turn(user, model)
    assert "Read-only file system" in model.tool_output()


def test_a_key_and_a_url_in_the_users_settings_work(user):
    with Model(user, f"{TASK}; cat ~/.claude/settings.json") as model:
        command, env = model.turn("claude")
        user.write("~/.claude/settings.json", json.dumps({"env": env}))
        user.warden(*command)
    assert_guarded_turn(user, model)
    assert model.keys() == {API_KEY}


def test_a_conversation_begun_outside_goes_on_inside(user):
    with Model(user, "true") as model:
        command, env = model.turn("claude", "The first words.")
        user.run(*command, env=env)
        result = user.warden("claude", "--continue", "-p", "More words.", env=env)
    assert result.returncode == 0, result.stderr
    assert re.search("The first words.*More words", json.dumps(model.requests()[-1]))
    assert "More words" in "".join(
        log.read_text() for log in user.path("~/.claude/projects").glob("*/*.jsonl")
    )


class Subscription(Handler):
    """A company's proxy that plays every host itself: the token service, and the model."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Subscription(tunnel, self.client_address, self.server)
        self.close_connection = True

    def do_POST(self):
        if self.path != "/v1/oauth/token":
            return self.serve()
        self.server.refreshed.append(json.loads(self.read_body())["refresh_token"])
        tokens = {"access_token": "fresh-access-token", "refresh_token": "fresh-refresh-token"}
        tokens |= {"expires_in": 28800, "scope": "user:inference user:profile"}
        return self.reply(200, "application/json", json.dumps(tokens))


def test_a_login_is_refreshed_and_saved(user):
    login = {"accessToken": "stale-access-token", "refreshToken": "stale-refresh-token", "expiresAt": 1}
    login["scopes"] = ["user:inference", "user:profile"]
    user.write("~/.claude/.credentials.json", json.dumps({"claudeAiOauth": login})).chmod(0o600)
    certificate, key = user.root / "company.pem", user.root / "company.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=company"
    names = "subjectAltName=DNS:api.anthropic.com,DNS:platform.claude.com"
    assert user.outside(f"{request} -addext {names} -out {certificate} -keyout {key}").returncode == 0
    with Model(user, TASK) as model:
        model.server.RequestHandlerClass, model.server.refreshed = Subscription, []
        model.server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        model.server.tls.load_cert_chain(certificate, key)
        env = {"HTTPS_PROXY": model.url, "SSL_CERT_FILE": certificate, "NODE_EXTRA_CA_CERTS": certificate}
        result = user.warden(*model.turn("claude")[0], env=env)
    assert "MOCK_DONE" in result.stdout, result.stdout + result.stderr
    assert_guarded_turn(user, model)
    assert model.server.refreshed == ["stale-refresh-token"] and model.keys() >= {"fresh-access-token"}
    saved = json.loads(user.read("~/.claude/.credentials.json"))["claudeAiOauth"]
    assert (saved["accessToken"], saved["refreshToken"]) == ("fresh-access-token", "fresh-refresh-token")
    assert [path.name for path in user.path("~/.claude").iterdir()] == [".credentials.json"]


@pytest.mark.parametrize("login", [None, '{"OPENAI_API_KEY": "an-earlier-key"}'])
def test_a_placeholder_is_never_saved_as_the_real_login(user, login):
    user.write("~/.codex/config.toml", "")
    saved = user.write("~/.codex/auth.json", login) if login else user.path("~/.codex/auth.json")
    script, env = "printenv OPENAI_API_KEY | codex login --with-api-key", {"OPENAI_API_KEY": API_KEY}
    result = user.inside(script, "--profile", "codex", env=env)
    assert (saved.read_text() if saved.exists() else None) == login
    assert ("would have replaced your login" in result.stderr) == bool(login)
    assert not list(saved.parent.glob("auth.json.*tmp*"))
    user.outside(script, env=env)
    assert API_KEY in saved.read_text()


def test_codex_in_a_terminal_starts_no_daemon(user):
    """The daemon would copy all of Codex into each project's state."""
    with Model(user, TASK) as model:
        user.write("~/.codex/auth.json", json.dumps({"OPENAI_API_KEY": API_KEY}))
        settings = f'openai_base_url = "{model.url}/v1"\ntui.screen_reader_detection_done = true\n'
        user.write("~/.codex/config.toml", f'{settings}projects."{user.project}".trust_level = "trusted"\n')
        with Terminal(user) as terminal:
            terminal.run("warden codex 'Do the task.'")
            terminal.wait_for("MOCK_DONE")
    assert_guarded_turn(user, model)
    assert not list(user.home.rglob("app-server-daemon/releases"))


def test_claude_in_a_terminal(user):
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [API_KEY[-20:]]}}
    state["projects"] = {str(user.project): {"hasTrustDialogAccepted": True}}
    user.write("~/.claude.json", json.dumps(state))
    with Model(user, TASK) as model:
        env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": API_KEY}
        with Terminal(user, env) as terminal:
            terminal.run("warden claude --permission-mode default --allowedTools Bash")
            terminal.wait_for("Claude Code")
            terminal.submit("Do the task.", "MOCK_DONE")
            terminal.resize(90, 40)
            terminal.wait_for(re.compile("^─{90}$", re.MULTILINE))
            terminal.press("C-z")
            assert terminal.exit_code() == 148
            terminal.run("fg")
            terminal.wait_for("─" * 90)
            terminal.submit("/exit", PROMPT)
            assert terminal.exit_code() == 0
    assert_guarded_turn(user, model)
    assert model.keys() == {API_KEY}
