"""Python trusts its cache by the source's time and size, which are the same inside and outside."""

import sys

import pytest

from warden.redact.sieve import WORTH_COMPILING

PASSWORD = "Tulip-harbor-77"
PYTHON = sys.executable
SHOW = f"""{PYTHON} -c 'import settings, frozen; print(settings.DB_PASSWORD, frozen.DB_PASSWORD)'
{PYTHON} -m pytest -qs -p no:cacheprovider check.py | grep ^is"""
UNCHECKED = f"{PYTHON} -m compileall -q --invalidation-mode unchecked-hash frozen.py"
REAL = f"{PASSWORD} {PASSWORD}\nis {PASSWORD}\n"


@pytest.mark.parametrize("how", ["live", "overlay", "copy"])
def test_bytecode_never_crosses_with_a_value_or_its_stand_in(user, how):
    def inside(script):
        if how == "live":
            return user.inside(script).stdout
        flags = ["--copy"] if how == "copy" else []
        shown = user.warden("agent", *flags, "--", "bash", "-c", f"{script}; date +%N >done").stdout
        assert user.warden("apply", "--yes").returncode == 0
        return shown

    user.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    line = f"DB_PASSWORD = '{PASSWORD}'\n"
    user.write("settings.py", line)
    user.write("frozen.py", line)
    user.write("plain.py", "x = 1\n")
    user.write("check.py", f"{line}def test():\n    print('is', DB_PASSWORD)\n")
    shown = inside(f"{UNCHECKED}; {SHOW}; {PYTHON} -c 'import settings, plain'")
    assert shown.count("REDACTED") == 3
    (plain,) = user.project.glob("__pycache__/plain.*")
    assert any(plain.read_bytes()[8:16])
    assert user.outside(SHOW).stdout == REAL
    user.write("long.txt", "word\n" * WORTH_COMPILING)  # After it, a file with no hint is passed over.
    search = f"cat long.txt __pycache__/* | grep -ac {PASSWORD[:5]}"
    assert inside(f"{search}; {SHOW}") == "0\n" + shown
    assert user.outside(SHOW).stdout == REAL
