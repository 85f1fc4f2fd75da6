import json

import pytest

from warden import profiles
from warden.sandbox import environment


@pytest.mark.parametrize("profile", [p for p in profiles.every() if p.keys], ids=lambda profile: profile.name)
def test_env_allow_passes_each_key_with_its_base_url(profile):
    names = {name for key in profile.keys for name in (key.env, *key.base_url_env)}
    outer = dict.fromkeys((*names, "KEPT", "DROPPED"), "x")
    assert set(environment.inside(outer, ["KEPT"], keys=profile.keys)) == {*names, "KEPT", "HOME", "PATH"}


@pytest.mark.parametrize("stored", [False, True])
def test_a_gateways_key_keeps_its_gateway(user, stored):
    gateway = {"ANTHROPIC_BASE_URL": "https://gateway.test", "ANTHROPIC_API_KEY": "gw-9fQ2xLw7Zr4Vb8Nc1Md6"}
    user.write("~/.claude/settings.json", json.dumps({"env": gateway if stored else {}}))
    user.write("warden.yaml", "env: {allow: [PATH]}\nnetwork: {allow: []}")
    env = {"DROPPED": "x"} | ({} if stored else gateway)
    result = user.inside('echo "$ANTHROPIC_BASE_URL,$DROPPED"', "--profile", "claude", env=env)
    assert result.stdout == "https://gateway.test,\n"
    assert "allowed: editing ~/project, and reaching" in result.stderr
