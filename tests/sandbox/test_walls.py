"""What passes into the sandbox and what does not, through `warden -- COMMAND`."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.terminal import until
from tests.user import WARDEN


def test_arguments_folder_streams_and_exit_code_pass_through(user):
    user.write("sub/file", "")
    script = 'printf "[%s]" "$@"; pwd; cat; echo complaint >&2; exit 42'
    words = ["", "two words", "--debug", "é\udcff", "x" * 100_000]
    result = user.warden(
        "--", "sh", "-c", script, "sh", *words, input="typed", cwd=user.path("sub"), errors="surrogateescape"
    )
    assert result.stdout == "".join(f"[{word}]" for word in words) + f"{user.path('sub')}\ntyped"
    assert (result.stderr, result.returncode) == ("complaint\n", 42)


def test_a_closed_pipe_and_a_fatal_signal_end_programs_as_usual(user):
    result = user.inside("yes | head -1; echo ${PIPESTATUS[0]}; kill -KILL $$")
    assert (result.stdout, result.stderr, result.returncode) == ("y\n141\n", "", 137)


def test_signals_reach_the_program(user):
    names = ["INT", "HUP", "QUIT", "USR1", "USR2"]
    traps = "".join(f"trap 'echo {name}' {name}; " for name in names)
    script = f"{traps} trap 'exit 7' TERM; echo ready; while :; do read -t 0.05; done"
    with user.start(WARDEN, "--", "bash", "-c", script, preexec_fn=_default_signals) as process:
        assert process.stdout.readline() == "ready\n"
        for name in names:
            process.send_signal(getattr(signal, f"SIG{name}"))
            assert process.stdout.readline() == f"{name}\n"
        process.terminate()
        assert process.wait(60) == 7


def _default_signals():
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize(("ending", "marker"), [("exit", "70001"), ("kill", "70002")])
def test_nothing_outlives_warden(user, ending, marker):
    def alive():
        return user.run("pgrep", "-fx", f"sleep {marker}").returncode == 0

    with user.start(WARDEN, "--", "bash", "-c", f"setsid sleep {marker} & read") as process:
        until(alive)
        process.kill() if ending == "kill" else process.stdin.close()
        process.wait(60)
        until(lambda: not alive())


@pytest.mark.parametrize(
    ("program", "code", "message"),
    [("no-such-program", 127, "command not found"), ("./data", 126, "Permission denied")],
)
def test_a_program_that_cannot_run_is_named(user, program, code, message):
    user.write("data", "")
    result = user.warden("--", program)
    assert result.returncode == code
    assert program in result.stderr and message in result.stderr


def test_a_script_with_no_first_line_runs_in_sh(user):
    user.write("script", "echo $1\n").chmod(0o755)
    assert user.warden("--", "./script", "ran").stdout == "ran\n"


def test_the_root_is_an_allow_list_with_a_private_tmp(user, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    script = f"ls -d {other} /etc/shadow /var/lib /sys 2>/dev/null; whoami; getent hosts localhost"
    assert str(other) in user.outside(script).stdout
    assert user.inside(script).stdout.split() == ["tester", "::1", "localhost"]
    result = user.inside("mktemp; touch /usr/x /etc/x /x /run/warden/bin/x", env={"TMPDIR": str(other)})
    assert result.stdout.startswith("/tmp/") and not os.path.exists(result.stdout.strip())
    assert result.stderr.count("Read-only file system") == 4


def test_inherited_descriptors_and_variables_stay_outside(user):
    with user.write("~/private", "canary-in-file").open() as file:
        script = f"cat /proc/[0-9]*/fd/{file.fileno()} /proc/[0-9]*/environ 2>/dev/null | tr '\\0' ' '"
        options = {"pass_fds": [file.fileno()], "env": {"DEPLOY_TOKEN": "canary-in-variable"}}
        control = user.outside(f"cat /proc/$$/fd/{file.fileno()} /proc/$$/environ", **options).stdout
        assert "canary-in-file" in control and "canary-in-variable" in control
        seen = user.inside(script, **options).stdout
    assert "DEPLOY_TOKEN=" in seen and "canary" not in seen


def test_a_file_on_standard_input_cannot_be_written_and_keeps_its_offset(user):
    notes = user.write("~/notes", "one\ntwo\n")
    script = "read line; echo $line; echo spoiled > /proc/self/fd/0"
    assert user.outside(f"{{ warden -- bash -c '{script}'; }} < {notes}").stdout == "one\n"
    assert user.read("~/notes") == "one\ntwo\n"
    assert user.outside(f"{{ warden -- bash -c 'read line'; cat; }} < {notes}").stdout == "two\n"
    user.outside(f"bash -c '{script}' < {notes}")
    assert user.read("~/notes") == "spoiled\n"


def test_the_hosts_sockets_are_out_of_reach_and_the_programs_own_work(user):
    script = """
import socket, sys
own = socket.socket(socket.AF_UNIX); own.bind("own.sock"); own.listen()
for address in ("own.sock", "\\0warden-test", "host.sock"):
    print(socket.socket(socket.AF_UNIX).connect_ex(address) == 0)
import os; os.unlink("own.sock")
"""
    with socket.socket(socket.AF_UNIX) as abstract, socket.socket(socket.AF_UNIX) as named:
        abstract.bind(f"\0warden-test{os.getpid()}")
        named.bind(str(user.path("host.sock")))
        abstract.listen(), named.listen()
        command = ["python3", "-c", script.replace("warden-test", f"warden-test{os.getpid()}")]
        assert user.run(*command).stdout.split() == ["True", "True", "True"]
        assert user.warden("--", *command).stdout.split() == ["True", "False", "False"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the call numbers are x86-64's")
def test_the_kernels_keyring_is_out_of_reach(user):
    prelude = "import ctypes, subprocess, sys; call = ctypes.CDLL(None).syscall; long = ctypes.c_long\n"
    reader = prelude + "print(call(250, 10, long(-3), b'user', b'canary', 0) > 0)"  # KEYCTL_SEARCH
    holder = prelude + "call(250, 1, 0); call(248, b'user', b'canary', b'x', 1, long(-3))\n"  # A new ring.
    holder += "subprocess.run(sys.argv[1:])"
    if user.run("python3", "-c", holder, "python3", "-c", reader).stdout != "True\n":
        pytest.skip("this kernel has no keyring")
    assert user.run("python3", "-c", holder, WARDEN, "--", "python3", "-c", reader).stdout == "False\n"


def test_a_nested_sandbox_works(user):
    nested = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev echo nested"
    assert user.inside(nested).stdout == "nested\n"


def test_programs_planted_on_path_do_not_run_outside(user):
    for name in ("bwrap", "fusermount3"):
        user.write(f"bin/{name}", f"#!/bin/sh\ntouch {user.root}/planted\n").chmod(0o755)
    env = {"PATH": f"{user.path('bin')}:{user.env['PATH']}"}
    assert user.inside("echo guarded", env=env).stdout == "guarded\n"
    assert not (user.root / "planted").exists()
    user.outside("bwrap", env=env)
    assert (user.root / "planted").exists()


def test_warden_is_on_path_inside_and_ignores_planted_modules(user):
    user.write("msgspec.py", "raise SystemExit('planted')")
    result = user.inside("PYTHONPATH=. warden approve --list", env={"PATH": "/usr/bin:/bin"})
    assert "does not work inside a session" in result.stderr
    control = subprocess.run([sys.executable, "-c", "import msgspec"], cwd=user.project, capture_output=True)
    assert b"planted" in control.stderr


def test_env_allow_narrows_the_variables(user):
    env = {"KEPT_ONE": "1", "OTHER": "2", "SSH_AUTH_SOCK": "/run/agent"}
    script = "echo $KEPT_ONE,$OTHER,$SSH_AUTH_SOCK,$HOME,${HTTPS_PROXY:+proxy}"
    assert user.inside(script, env=env).stdout == f"1,2,/run/warden/sockets/ssh,{user.home},proxy\n"
    policy = user.write("~/policy.yaml", "env: {allow: [KEPT_*]}")
    assert user.inside(script, "--policy", str(policy), env=env).stdout == f"1,,,{user.home},proxy\n"


def test_root_gets_the_kernels_settings_read_only(user):
    script = "test -w /proc/sys/user/max_user_namespaces; echo $?; grep -c ' /proc/sys proc ro' /proc/mounts"
    assert user.run("unshare", "-Urm", "sh", "-c", script).stdout == "0\n0\n"
    assert user.run("unshare", "-Urm", WARDEN, "--", "sh", "-c", script).stdout == "1\n1\n"
