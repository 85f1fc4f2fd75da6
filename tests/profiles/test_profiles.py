import pytest

from warden import profiles
from warden.base.folders import within


@pytest.mark.parametrize(
    ("program", "name"),
    [
        ("/usr/local/bin/claude", "claude"),
        ("claude-agent-acp", "claude"),
        ("pip3.12", "pip"),
        ("bunx", "npx"),
        ("agent", None),
        ("bash", None),
    ],
)
def test_a_profile_is_picked_by_the_executables_name(program, name):
    profile = profiles.for_program(program)
    assert (profile and profile.name) == name


def test_an_unknown_profile_lists_the_known_ones(user):
    result = user.warden("--profile", "../home", "--", "true")
    assert result.returncode == 125 and "claude, codex" in result.stderr


@pytest.mark.parametrize("profile", profiles.every(), ids=lambda profile: profile.name)
def test_what_is_shared_lies_in_the_programs_state(profile):
    for path in (*profile.login, *profile.locks, *profile.history, *(seed.file for seed in profile.seeds)):
        assert any(within(path, state.rstrip("*")) for state in profile.state), path
    for cache in profile.caches:  # It would be a mount point in a folder that the program shapes.
        assert not any(within(cache, state) for state in profile.state)
    assert not set(profile.hosts) & set(profile.telemetry)
