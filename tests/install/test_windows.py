"""Windows, as far as Linux can show it: its name, and none of the modules that it lacks."""

import sys

import pytest

from warden.cli import PORTABLE, command_names

WITHOUT_POSIX = """import sys, os, click, pathlib, shutil, subprocess, tempfile
sys.modules.update(dict.fromkeys(['fcntl', 'termios', 'tty', 'pty', 'pwd', 'grp', 'resource']))
import warden, warden.cli
"""
AS_WINDOWS = f"{WITHOUT_POSIX}os.name = 'nt'; warden.cli.main()"


def test_the_library_and_the_help_load(user):
    code = f"{WITHOUT_POSIX}from warden import checks, evaluate, load_contract; warden.cli.main()"
    result = user.run(sys.executable, "-c", code, "--help")
    assert result.returncode == 0 and "\n  approve " in result.stdout, result.stderr


@pytest.mark.parametrize("name", [name for name in command_names() if name not in PORTABLE])
def test_a_command_that_needs_the_sandbox_points_to_wsl2(user, name):
    result = user.run(sys.executable, "-c", AS_WINDOWS, name)
    assert result.returncode == 125 and "WSL2" in result.stderr


def test_a_contract_is_checked_without_the_sandbox(user):
    user.write("contract.yaml", "name: shop\nchecks: [{type: file_exists, path: contract.yaml}]\n")
    result = user.run(sys.executable, "-c", f"{WITHOUT_POSIX}warden.cli.main()", "verify")
    assert result.returncode == 0, result.stderr
