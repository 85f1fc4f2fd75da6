import pytest

from warden import profiles
from warden.sandbox import environment


@pytest.mark.parametrize("profile", [p for p in profiles.every() if p.keys], ids=lambda profile: profile.name)
def test_env_allow_passes_each_key_with_its_base_url(profile):
    names = {name for key in profile.keys for name in (key.env, *key.base_url_env)}
    outer = dict.fromkeys((*names, "KEPT", "DROPPED"), "x")
    assert set(environment.inside(outer, ["KEPT"], keys=profile.keys)) == {*names, "KEPT", "HOME", "PATH"}
