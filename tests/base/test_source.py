"""The digest that keys caches on Warden's own code."""

import shutil
import sys
import time
from pathlib import Path

import pytest

import warden

ASK = "from warden.base import source; {}; print(source.fingerprint(*{!r}).hex())"


@pytest.fixture
def fingerprint(user):
    shutil.copytree(Path(warden.__file__).parent / "base", user.path("warden/base"))
    user.write("warden/__init__.py", "")

    def ask(*parts, first="pass"):
        time.sleep(0.03)  # The kernel gives a process's start in hundredths of a second.
        result = user.run(sys.executable, "-Sc", ASK.format(first, parts))
        assert result.returncode == 0, result.stderr
        return result.stdout

    return ask


def test_it_follows_the_content_of_the_parts_that_are_asked_for(user, fingerprint):
    rules = user.write("warden/rules/data.json", "one")
    whole, base = fingerprint(), fingerprint("base")
    rules.write_text("one")
    assert fingerprint() == whole
    rules.write_text("two")
    assert fingerprint() != whole
    assert fingerprint("base") == base


def test_code_that_is_upgraded_while_it_runs_does_not_pass_for_the_new_release(fingerprint):
    upgrade = "import time; time.sleep(0.03); open('warden/rules.py', 'w').write('new')"
    assert fingerprint(first=upgrade) != fingerprint() == fingerprint()
