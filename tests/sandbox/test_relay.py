"""The terminal, as a person at a shell meets it."""

import re

import pytest

from tests.terminal import Terminal, until
from tests.user import CHECKOUT

KEYS = """
import os, signal, sys, tty
signal.signal(signal.SIGWINCH, lambda *_: os.write(2, b"size %d %d\\r\\n" % tuple(os.get_terminal_size(2))))
terminal = os.open("/dev/tty", os.O_RDWR)
tty.setraw(terminal)
os.write(2, b"ready %d %d\\r\\n" % tuple(os.get_terminal_size(2)))
while (key := os.read(terminal, 1)) != b"q":
    os.write(2, b"key %r\\r\\n" % key)
"""


@pytest.fixture
def terminal(user):
    user.write("keys.py", KEYS)
    with Terminal(user, columns=120, rows=40) as terminal:
        yield terminal


@pytest.mark.parametrize("pipeline", ["{}", "{} | cat", "echo piped | {}"])
def test_a_raw_program_gets_keys_and_resizes_and_the_mode_is_restored(terminal, user, pipeline):
    terminal.run(f"stty -g > ~/before; {pipeline.format('warden -- python3 keys.py')}; stty -g > ~/after")
    terminal.wait_for("ready 120 40")
    terminal.press("x", "C-c")
    terminal.wait_for("key b'x'\nkey b'\\x03'")
    terminal.resize(100, 30)
    terminal.wait_for("size 100 30")
    terminal.press("q")
    assert terminal.exit_code() == 0
    assert user.read("~/before") == user.read("~/after")


@pytest.mark.parametrize("tail", ["", "> ~/out"])
def test_ctrl_c_interrupts_the_whole_job(terminal, tail):
    terminal.run(f"warden -- sh -c 'echo ready >&2; sleep 600; echo survived >&2' {tail}")
    terminal.wait_for("ready")
    terminal.press("C-c")
    assert terminal.exit_code() == 130


@pytest.mark.parametrize("tail", ["", "| cat"])
def test_ctrl_z_stops_the_program_and_fg_resumes_it(terminal, user, tail):
    user.write("ask.sh", "echo ready; read line; echo got $line")
    terminal.run(f"warden -- sh {user.path('ask.sh')} {tail}")
    terminal.wait_for("ready")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert terminal.exit_code() == 148
    state = user.outside(f"ps -o state= -p $(pgrep -fx 'sh {user.path('ask.sh')}')").stdout
    assert state == "T\n"
    terminal.run("fg")
    terminal.wait_for("ask.sh")
    terminal.answer("more")
    terminal.wait_for("got more")
    assert terminal.exit_code() == 0


def test_lines_are_echoed_once_and_end_of_file_passes(terminal, user):
    terminal.run("warden -- sh -c 'echo ready >&2; cat; test -t 1 || echo plain' > ~/out")
    terminal.wait_for("ready")
    terminal.answer("a line")
    terminal.press("C-d")
    assert terminal.exit_code() == 0
    assert terminal.screen().count("a line") == 1
    assert user.read("~/out") == "a line\nplain\n"


def test_dev_tty_works_with_every_stream_redirected(terminal, user):
    terminal.run("warden -- sh -c 'echo ready > /dev/tty; head -1 /dev/tty' < /dev/null > ~/out 2>&1")
    terminal.wait_for("ready")
    terminal.answer("by hand")
    assert terminal.exit_code() == 0
    assert user.read("~/out") == "by hand\n"


def test_a_pager_keeps_its_keys(terminal):
    terminal.run("warden -- sh -c 'echo started >&2; while echo; do sleep 0.1; done' | python3 keys.py")
    terminal.wait_for("started"), terminal.wait_for("ready")
    for key in "abcdef":
        terminal.press(key)
        terminal.wait_for(f"key b'{key}'")


def test_a_background_job_leaves_the_terminal_to_the_shell(terminal):
    terminal.run("warden -- sh -c 'echo ready; read line; echo got $line' &")
    terminal.wait_for("ready")
    terminal.run("jobs; fg")
    terminal.wait_for(re.compile("Running.*\nwarden"))
    terminal.answer("more")
    terminal.wait_for("got more")


def test_all_output_arrives_and_the_terminal_has_a_name(terminal):
    terminal.run("warden -- sh -c 'seq 50000; tty'")
    assert terminal.exit_code() == 0
    assert "49999\n50000\n/dev/pts/0" in terminal.screen()


def test_the_program_cannot_type_at_the_shell(terminal, user):
    script = """
import fcntl, termios
for key in b"touch ~/typed\\n":
    fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))
"""
    user.write("type.py", script)
    terminal.run("warden -- python3 type.py")
    assert terminal.exit_code() == 1
    assert "PermissionError" in terminal.screen() and not user.path("~/typed").exists()
    terminal.run("python3 type.py")
    if terminal.exit_code():
        pytest.skip("this kernel has TIOCSTI turned off")
    until(user.path("~/typed").exists)


def test_no_process_inside_keeps_the_users_terminal_when_it_is_not_relayed(terminal, user):
    script = """
import os
from tests.sandbox.test_running import sandbox, start
output, written = os.pipe()
script = "echo $(cut -d' ' -f7 /proc/[12]/stat)"
with start(sandbox(script), os.open(os.devnull, os.O_RDONLY), written, written):
    print("terminals:", os.read(output, 99).decode())
"""
    terminal.run(f"PYTHONPATH={CHECKOUT} python {user.write('start.py', script)}")
    terminal.wait_for(re.compile(r"^terminals: 0 0$", re.MULTILINE))


def test_the_terminals_replies_do_not_reach_the_shell(terminal):
    ask = "printf '\\033[6n\\033[c' && echo asked; read -r line; echo \"${#line} typed\""
    terminal.run(f"warden -- {ask}")
    terminal.wait_for("asked")
    terminal.press("Enter")
    terminal.wait_for("\n0 typed")
    terminal.run(ask)
    terminal.wait_for("1;1R")


def test_closing_the_terminal_ends_the_program(user):
    def alive():
        return user.run("pgrep", "-fx", "sleep 70003").returncode == 0

    with Terminal(user) as terminal:
        terminal.run("warden -- sleep 70003")
        until(alive)
    until(lambda: not alive())
