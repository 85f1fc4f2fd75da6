"""What the tests of staging share."""

import json
import os
import stat
import sys

import pytest

from tests.user import WARDEN

SECRET = "hunter2-" + "Zq8Lw3Xv7Tn1Kb5Rd9Fh"
SETTINGS = f'{{\n  "retries": 1,\n  "region": "eu",\n  "billing": {{"key": "{SECRET}"}}\n}}\n'
POLICY = (
    "agent:\n  redaction:\n    files:\n      - {path: settings.json, format: json, fields: [/billing/key]}\n"
)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, for FUSE or bubblewrap")
both = pytest.mark.parametrize(
    "backend", [pytest.param((), id="overlay", marks=on_linux), pytest.param(("--copy",), id="copy")]
)

# A container: all is as outside, but there is no /dev/fuse.
WITHOUT_FUSE = ("bwrap", "--bind", "/", "/", "--dev", "/dev", "--unshare-user", "--", WARDEN)


def stage(user, script, *flags, code=0, **options):
    result = user.warden("agent", *flags, "--", "bash", "-ec", script, **options)
    assert result.returncode == code, result.stderr
    return result


def succeed(user, *arguments, **options):
    result = user.warden(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def with_settings(user):
    """A JSON file with a hidden field. Returns the flags that hide it."""
    user.write("settings.json", SETTINGS)
    return "--policy", str(user.write("~/policy.yaml", POLICY))


def sessions(user):
    return json.loads(succeed(user, "sessions", "--json").stdout)


def state(user):
    return user.home / ".local/state/warden"


def snapshot(root, skip=(".git",)):
    """Every name below `root`, with its kind, mode and content."""
    found = {}
    for entry in os.scandir(root):
        mode = entry.stat(follow_symlinks=False).st_mode
        if entry.name in skip:
            continue
        if entry.is_symlink():
            found[entry.name] = ("link", os.readlink(entry))
        elif entry.is_dir():
            found[entry.name] = ("folder", oct(stat.S_IMODE(mode)))
            found |= {f"{entry.name}/{name}": node for name, node in snapshot(entry, ()).items()}
        else:
            with open(entry, "rb") as file:
                found[entry.name] = ("file", oct(stat.S_IMODE(mode)), file.read())
    return found


class Turns:
    """A live session that runs one script after another in the same shell."""

    def __init__(self, user):
        shell = 'while IFS= read -rd "" script; do eval "$script"; echo "<ran>"; done'
        self._process = user.start(WARDEN, "--", "bash", "-ec", shell)

    def run(self, script):
        self._process.stdin.write(script + "\0")
        self._process.stdin.flush()
        printed = ""
        while (line := self._process.stdout.readline()) != "<ran>\n":
            assert line, self._process.stderr.read()
            printed += line
        return printed

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=60)


def take_turns(user, *scripts):
    """One live session. The first script is the program's, the second the user's, and so on."""
    with Turns(user) as program:
        for turn, script in enumerate(scripts):
            (user.outside if turn % 2 else program.run)(script)
