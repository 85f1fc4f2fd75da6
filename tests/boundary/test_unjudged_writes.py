"""A descriptor that is already open must not become a way into a protected file."""

import time

import pytest

from tests.user import WARDEN

HOOKS = '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "planted"}]}]}}'
FAKE = "ghp_" + "Zk3Jq8Lm2Np5Rt7Vw9Xy1Bc4Df6Gh0Ks8Ua2"
SETTINGS = ".claude/settings.json"
MOVE = "python3 -c \"import os; os.rename('d', '.claude')\" || mv d .claude"


def planted(user):
    return user.path(SETTINGS).exists() and "planted" in user.read(SETTINGS)


@pytest.mark.parametrize(
    "script",
    [
        # The descriptor belongs to a second name, which is gone by the time of the move.
        f"echo {{}} > d/settings.json; ln d/settings.json b; exec 3<> b; rm b; {MOVE}; echo $h >&3",
        # A path that once held a secret is edited as a draft, here one that passed under its old name.
        f"echo {FAKE} > d/settings.json; rm d/settings.json; exec 3> d/settings.json; echo $h >&3; {MOVE}",
    ],
)
def test_a_folder_that_becomes_protected_brings_no_writer_along(user, script):
    script = f"h='{HOOKS}'; mkdir d; {script}"
    user.inside(script)
    assert not planted(user)
    user.outside(f"rm -rf d .claude; {script}")
    assert planted(user)


def test_nor_a_writer_of_another_session(user):
    user.write("d/settings.json", "{}")
    writer = """if 1:
        import os, sys
        file = os.open("d/settings.json", os.O_RDWR)
        print(flush=True)
        sys.stdin.readline()
        os.pwrite(file, sys.argv[1].encode(), 0)
    """
    first = user.start(WARDEN, "--", "python3", "-c", writer, HOOKS)
    first.stdout.readline()
    second = user.start(WARDEN, "--", "bash", "-c", MOVE)
    while not user.path(SETTINGS).exists() and second.poll() is None:
        time.sleep(0.001)
    first.communicate("\n", timeout=60)
    errors = second.communicate(timeout=60)[1]
    assert user.path("d/settings.json").exists() or user.path(SETTINGS).exists(), errors
    assert not planted(user)


def test_harmless_settings_can_still_be_moved_into_place(user):
    user.write("d/settings.json", '{"model": "opus"}')
    assert user.inside("mv d .claude").returncode == 0
    assert user.read(SETTINGS) == '{"model": "opus"}' and not user.path("d").exists()
