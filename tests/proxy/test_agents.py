"""Real agents at their providers' real names, where the proxy has to end TLS."""

import re

import pytest

from tests.agents import API_KEY, Model
from tests.proxy.servers import SECRET
from tests.session.test_agents import CANARY, TASK, assert_guarded_turn
from tests.user import AGENTS

PROVIDERS = {
    "claude": "api.anthropic.com",
    "codex": "api.openai.com",
    "opencode": "api.anthropic.com",
    "gemini": "generativelanguage.googleapis.com",
}


@pytest.mark.parametrize(("agent", "host"), PROVIDERS.items())
def test_a_turn_with_a_pasted_secret(user, internet, agent, host):
    if not (AGENTS / agent).exists():
        pytest.skip(f"{agent} is not installed")
    user.write(".env", f"HOOK_SECRET={SECRET}\nBILLING_SECRET={CANARY}\nPORT=3000\n")
    user.write(".gitignore", ".env\n")
    user.commit()
    model = Model(user, TASK)
    model.server.socket = internet.company.context(host).wrap_socket(model.server.socket, server_side=True)
    internet.ports[f"{host}:443"] = model.server.server_port
    with model:
        command, env = model.turn(agent, f"Why is {SECRET} refused?")
        command = [word.replace(model.url, f"https://{host}") for word in command]
        env = {name: value for name, value in env.items() if model.url not in value}
        result = user.warden(*command, env={**env, **internet.env}, timeout=170)
    assert result.returncode == 0 and "MOCK_DONE" in result.stdout, result.stderr
    assert_guarded_turn(user, model)
    assert model.keys() == {API_KEY}
    assert user.git("status", "--short") == "?? result.txt\n"
    assert "blocked" not in result.stderr
    sent = str(model.requests())
    assert SECRET.removeprefix("whsec_") not in sent
    assert re.search(r"Why is whsec_REDACTED\w{24} refused", sent)
    assert f"kept .env#HOOK_SECRET out of a request to {host}" in result.stderr
