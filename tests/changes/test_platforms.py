"""macOS and Windows, as far as Linux can show them. On a Mac, staging is tested under the real Seatbelt."""

import re
import sys

import pytest

from tests.changes.work import SECRET, WITHOUT_FUSE, on_linux, succeed
from warden.base.errors import WardenError
from warden.sandbox.description import Mount
from warden.sandbox.seatbelt import PROOF
from warden.sandbox.seatbelt_rules import Places, profile

HOME = "/Users/pat"
COPY = f"{HOME}/.local/state/warden/s/copy"
RULES = profile([f"{HOME}/.nvm/versions", f"{COPY}/lent"], [COPY], [HOME, f"{HOME}/shop"], [50123], [])

AS_ON_A_MAC = """
import sys, warden.cli, warden.workspace.staged, warden.changes.tree, warden.sandbox.seatbelt
warden.sandbox.seatbelt.SANDBOX_EXEC = sys.argv.pop(1)
warden.changes.tree._libc_call = lambda *_: False
sys.platform = "darwin"
warden.cli.main()
"""


def allows(rules, operation, path):
    """By the last rule that matches, as Seatbelt decides."""
    verdict = False
    for word, operations, kind, name in re.findall(
        r'(?m)^\((allow|deny) ([^(]+) \((\w+) "([^"]+)"\)\)$', rules
    ):
        named = any(operation.startswith(each.rstrip("*")) for each in operations.split())
        if named and (path == name or (kind == "subpath" and path.startswith(name + "/"))):
            verdict = word == "allow"
    return verdict


@pytest.mark.parametrize(
    ("path", "read", "write"),
    [
        (f"{HOME}/shop/.env", False, False),
        (f"{HOME}/.ssh/id_rsa", False, False),
        (f"{HOME}/Library/Keychains/login.keychain-db", False, False),
        (f"/System/Volumes/Data{HOME}/.ssh/id_rsa", False, False),
        (f"{HOME}/.local/state/warden/key", False, False),
        ("/opt/homebrew/var/postgres/pg_hba.conf", False, False),
        ("/private/tmp/other", False, False),
        ("/usr/bin/git", True, False),
        (f"{HOME}/.nvm/versions/node", True, False),
        (f"{COPY}/lent/objects", True, False),
        (f"{COPY}/.env", True, True),
    ],
)
def test_the_profile_allows_the_copy_and_denies_the_rest(path, read, write):
    assert (allows(RULES, "file-read-data", path), allows(RULES, "file-write-data", path)) == (read, write)


def test_the_profile_reaches_only_the_proxy():
    assert RULES.startswith("(version 1)\n(deny default)\n") and RULES.count("(") == RULES.count(")")
    assert [line for line in RULES.splitlines() if "network" in line] == [
        f'(allow network-bind network-inbound network-outbound (subpath "{COPY}"))',
        '(allow network-outbound (remote ip "localhost:50123"))',
    ]
    assert not allows(RULES, "file-write-unlink", COPY)


def test_a_path_cannot_add_a_rule():
    assert r'(subpath "/a\")) (allow default) ;\\")' in profile(['/a")) (allow default) ;\\'], [], [], [], [])
    with pytest.raises(WardenError):
        profile(["/a\n(allow default)"], [], [], [], [])


def test_paths_are_sent_to_where_the_files_are():
    tools = f"{HOME}/.nvm"
    places = Places(
        [Mount("write", "/m", HOME), Mount("write", "/c", f"{HOME}/shop"), Mount("read", tools, tools)]
    )
    text = f"{HOME}/shop/src:{HOME}/shop2:{tools}/bin:/x{HOME}"
    assert places.in_text(text) == f"/c/src:/m/shop2:{tools}/bin:/x{HOME}"
    assert places.links() == [("/m/shop", "/c"), ("/m/.nvm", tools)]


def as_on_a_mac(user, sandbox_exec, script):
    program = user.write("~/sandbox-exec", f"#!/bin/sh\n{sandbox_exec}\n")
    program.chmod(0o755)
    return user.run(
        *WITHOUT_FUSE[:-1], sys.executable, "-c", AS_ON_A_MAC, program, "--", "bash", "-ec", script
    )


@on_linux
@pytest.mark.parametrize(
    ("sandbox_exec", "seen"),
    [
        ('shift 2; exec "$@"', "read:yes write:yes connect:yes"),
        ("echo no nesting >&2; exit 71", "no nesting"),
    ],
)
def test_nothing_runs_unless_the_boundary_is_proved(user, sandbox_exec, seen):
    result = as_on_a_mac(user, sandbox_exec, "echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "did not prove its boundary" in result.stderr and seen in result.stderr


@on_linux
def test_the_program_is_sent_to_the_copy_and_the_proxy(user):
    """The stand-in for sandbox-exec confines nothing: this tests all that is around it."""
    user.write(".env", f"TOKEN={SECRET}\n")
    stand_in = f'[ "$3" = -- ] || {{ echo {PROOF}; exit; }}; shift 3; exec "$@"'
    script = "pwd; cat .env; echo 1 > file; git add file; git commit -qm one; curl -s http://blocked.invalid/"
    result = as_on_a_mac(user, stand_in, script)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[0].endswith("/copy")
    assert "REDACTED" in result.stdout and SECRET not in result.stdout
    assert "blocked.invalid" in result.stderr and not user.path("file").exists()
    succeed(user, "apply", "--yes")
    assert user.git("show", "HEAD:file") == "1\n"


@pytest.mark.parametrize("arguments", [["claude"], ["agent", "--", "claude"], ["undo"]])
def test_windows_is_pointed_to_wsl2(user, arguments):
    as_on_windows = (
        "import os, sys, click; sys.modules.update(dict.fromkeys(['fcntl', 'termios', 'pwd', 'resource']));"
        "import warden, warden.cli; os.name = 'nt'; warden.cli.main()"
    )
    result = user.run(sys.executable, "-c", as_on_windows, *arguments)
    assert result.returncode == 125 and "WSL2" in result.stderr
