"""`warden` inside Warden."""

import pytest

from tests.proxy.servers import SECRET, Server
from tests.terminal import Terminal
from tests.user import WARDEN

CONTRACT = """
name: ready
checks:
  - {name: ready, type: command, run: test -e ready && grep -q REDACTED .env}
"""


def test_an_alias_runs_the_program_in_the_same_session(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    user.write("package.json", '{"scripts": {"where": "readlink /proc/self/ns/mnt; cat .env -; exit 7"}}')
    script = """shopt -s expand_aliases; alias npm='warden npm'
        readlink /proc/self/ns/mnt; echo piped | npm run -s where"""
    result = user.inside(script)
    outer, inner, line, piped = result.stdout.split()
    assert (result.returncode, inner, piped) == (7, outer, "piped") and line.startswith(
        "API_KEY=whsec_REDACTED"
    )
    assert user.warden("log", "--json").stdout.count('"start"') == 1


def test_a_git_hook_that_calls_warden_runs(user):
    user.write(".git/hooks/pre-commit", f"#!/bin/sh\n{WARDEN} -- touch checked\n").chmod(0o755)
    assert user.inside("git commit -q --allow-empty -m x").returncode == 0
    assert user.path("checked").exists()


def test_a_wrapper_named_like_the_program_does_not_call_itself(user):
    user.write("~/bin/npm", '#!/bin/sh\nexec warden npm "$@"\n').chmod(0o755)
    result = user.outside("npm --version", env={"PATH": f"{user.home}/bin:{user.env['PATH']}"}, timeout=60)
    assert result.stdout == user.outside("npm --version").stdout != ""


def test_its_options_widen_nothing(user):
    user.write("~/.private/note", "private\n")
    with Server() as server:
        flags = f"--read ~/.private --write ~/.private --allow-host localhost:{server.port}"
        tries = f"cat ~/.private/note; touch ~/.private/x; curl -s {server.url}"
        script = f"warden {flags} -- sh -c '{tries}; echo ran'"
        result = user.inside(script)
        assert result.stdout == "ran\n" and not server.seen and not user.path("~/.private/x").exists()
        assert "--read, --write, --allow-host changes nothing here" in result.stderr
        assert user.outside(script).stdout == "private\nokran\n"


def test_what_would_narrow_runs_only_if_the_session_has_it_already(user):
    policy = str(user.write("~/policy.yaml", "filesystem: {deny: [plans]}"))
    script = f"warden --policy {policy} -- echo policy; echo $?; warden agent -- echo staged; echo $?"
    assert user.inside(script).stdout.split() == ["125", "125"]
    both = user.warden("agent", "--policy", policy, "--", "bash", "-c", script)
    assert both.stdout.split() == ["policy", "0", "staged", "0"], both.stderr


def test_commands_that_decide_or_need_wardens_state_say_where_to_run(user):
    refused = ["trust --yes", "undo", "apply", "log", "secrets", "setup", "policy show", "acp -- claude"]
    usable = ["--version", "--help", "trust --help", "policy schema"]
    result = user.inside("\n".join(f"warden {each} >/dev/null; echo $?" for each in (*refused, *usable)))
    assert result.stdout.split() == ["125"] * len(refused) + ["0"] * len(usable)
    assert result.stderr.count("in a terminal outside Warden") == len(refused)
    assert "No folder is trusted" in user.warden("trust", "--list").stdout


@pytest.mark.parametrize(("program", "code"), [("absent", 127), ("./plain", 126)])
def test_a_program_that_cannot_run_is_named(user, program, code):
    user.write("plain", "")
    result = user.inside(f"warden -- {program}")
    assert result.returncode == code and program in result.stderr


def test_signals_and_the_terminal_reach_the_program(user):
    with Terminal(user) as terminal:
        terminal.run("warden -- warden -- sh -c 'yes | head -1; test -t 0 && echo ready; sleep 100'")
        assert terminal.wait_for("ready") == "y\nready"
        terminal.press("C-c")
        assert terminal.exit_code() == 130


def test_a_sessions_variables_do_not_switch_the_guard_off_outside(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    variables = dict(each.split("=", 1) for each in user.inside("env -0").stdout.split("\0")[:-1])
    assert "WARDEN_PROXY" in variables
    copied = {name: value for name, value in variables.items() if "WARDEN" in name or name == "PATH"}
    assert user.inside("cat .env", env=copied).stdout.startswith("API_KEY=whsec_REDACTED")


def test_a_hook_can_verify_a_contract(user):
    user.write(".env", f"API_KEY={SECRET}\n")
    user.write(".gitignore", ".env\n")
    user.write("contract.yaml", CONTRACT)
    user.write(".git/hooks/pre-commit", "#!/bin/sh\nexec warden verify\n").chmod(0o755)
    commit = "git commit -q --allow-empty -m x"
    assert user.inside(commit).returncode == 1
    result = user.inside(f"touch ready; {commit}")
    assert result.returncode == 0, result.stderr
