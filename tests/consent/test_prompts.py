"""Questions, as the person at the terminal meets them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents import Model
from tests.terminal import Terminal, until
from tests.user import WARDEN
from warden.consent.dialog import Keys, choices
from warden.policy.action import Question

ASKED = "Type your answer"
READ = "cat ~/notes/plan"

FULL_SCREEN = r"""
import os, signal, threading, tty
def draw(*_): os.write(1, b"\x1b[H\x1b[2Jthe editor's page")
def read(): os.write(1, open(os.path.expanduser("~/notes/plan"), "rb").read())
signal.signal(signal.SIGWINCH, draw)
tty.setraw(0)
os.write(1, b"\x1b[?1049h\x1b[?25l\x1b[?1000h\x1b[5;9r")
draw()
with open("keys", "wb", buffering=0) as log:
    while (key := os.read(0, 1)) != b"q":
        log.write(key)
        if key == b"!":
            threading.Thread(target=read).start()
"""


@pytest.fixture
def terminal(user):
    user.write("~/notes/plan", "the plan\n")
    with Terminal(user) as terminal:
        yield terminal


@pytest.mark.parametrize(("keys", "code"), [(["y", "Enter"], 0), (["Enter"], 1), (["C-c"], 1)])
def test_a_question_is_answered_and_the_screen_comes_back(terminal, keys, code):
    terminal.run(f"warden -- sh -c 'echo earlier output; {READ}'")
    screen = terminal.wait_for(ASKED)
    assert "~/notes" in screen and "earlier output" not in screen
    assert re.findall(r"^  (\w+)  ", screen, re.MULTILINE) == ["y", "r", "a", "n", "never"]
    terminal.press(*keys)
    assert terminal.exit_code() == code
    screen = terminal.screen()
    assert screen.startswith("earlier output") and ASKED not in screen
    assert ("the plan" in screen) == (code == 0)


def test_a_full_screen_program_is_put_aside_and_restored(terminal, user):
    def modes():
        flags = "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{scroll_region_upper}"
        return terminal.tmux("display", "-p", flags).strip()

    user.write("editor.py", FULL_SCREEN)
    terminal.run("warden -- python3 editor.py")
    terminal.wait_for("the editor's page")
    terminal.type("!")
    assert "the editor's page" not in terminal.wait_for(ASKED)
    assert modes() == "1 1 0 0"
    terminal.answer("n")
    assert ASKED not in terminal.wait_for(re.compile("the editor's page|PermissionError"))
    assert modes() == "1 0 1 4"
    terminal.type("x")
    until(lambda: user.read("keys") == "!x")


def test_earlier_keys_and_stray_words_are_no_answer(terminal):
    terminal.run(f"warden -- sh -c 'echo ready; read line; {READ}'")
    terminal.wait_for("ready")
    terminal.type("\ry\ry\r")
    terminal.wait_for(ASKED)
    terminal.answer("you were saying")
    terminal.answer("n")
    assert terminal.exit_code() == 1


def test_the_program_cannot_answer(terminal, user):
    script = f"""
        stty raw -echo; {READ} &
        for try in $(seq 30); do
            printf 'y\\r\\033[?25$p\\033[c\\033[5n' | tee /dev/tty /proc/$$/fd/0
            warden approve --list 2>> tries
            ls ~/.local/state/warden/questions >> tries 2>&1
            test -e enough && break
        done
        wait $!"""
    user.write("answer.sh", script)
    terminal.run("warden -- bash answer.sh")
    terminal.wait_for(ASKED)
    user.write("tries", "")
    until(lambda: user.read("tries").count("does not work inside a session") > 1)  # The view still serves.
    assert ".json" not in user.read("tries") and terminal.screen().endswith("[n]:")
    user.write("enough", "")
    terminal.press("Enter")
    assert terminal.exit_code() == 1


def test_the_proxy_serves_while_a_host_is_asked_about_and_always_is_kept(terminal, user):
    with Model(user, "") as allowed, Model(user, "") as unknown:
        get = f"curl -s --noproxy '' {unknown.url}/asked"
        user.write(
            "get.sh", f"{get} & until test -e go; do sleep 0.1; done; curl -s {allowed.url}/free; wait"
        )
        terminal.run(f"warden --allow-host localhost:{allowed.server.server_port} -- sh get.sh")
        assert f"connect to 127.0.0.1:{unknown.server.server_port}" in terminal.wait_for(ASKED)
        user.write("go", "")
        assert [request["path"] for request in until(allowed.requests)] == ["/free"]
        terminal.answer("a")
        assert terminal.exit_code() == 0
        assert "not scripted" in user.inside(get).stdout


def test_a_question_gives_way_when_warden_is_told_to_end(terminal, user):
    terminal.run(f"sh -c 'echo $$ > ~/pid; exec warden -- {READ}'")
    terminal.wait_for(ASKED)
    user.run("kill", user.read("~/pid").strip())
    assert terminal.exit_code(timeout=30) in (1, 143)
    assert ASKED not in terminal.screen()


def test_a_question_times_out_and_its_text_stays_text(terminal, user):
    script = """
from warden.policy.action import Question
from warden.consent.prompts import Prompts
print("answer:", Prompts("id", timeout=0.5).ask(Question("read a\\x1b[2J\\nb\\udcff")))
"""
    user.write("ask.py", script)
    terminal.run("python ask.py")
    assert "warden: read a\\x1b[2J\\nb\\udcff" in terminal.wait_for("answer: None")


def test_with_nobody_to_ask_the_answer_is_no(user):
    user.write("~/notes/plan", "the plan\n")
    result = user.inside(READ, timeout=50)
    assert (result.stdout, result.returncode) == ("", 1)
    assert "--read ~/notes" in result.stderr


def test_approve_answers_a_question_on_another_terminal(terminal, user):
    terminal.run(f"warden -- {READ}")
    terminal.wait_for(ASKED)
    name, project, text = user.warden("approve", "--list").stdout.split("  ")
    assert project == "~/project" and "~/notes" in text
    assert user.warden("approve", name, "once").returncode == 0
    assert terminal.exit_code() == 0 and "the plan" in terminal.screen()
    assert "no open question" in user.warden("approve", name, "once").stderr
    assert user.warden("approve", "--list").stdout == ""


def test_a_waiting_approver_answers_for_a_session_with_no_terminal(terminal, user):
    terminal.run("warden approve")
    terminal.wait_for("waiting for questions")
    with user.start(WARDEN, "--", "sh", "-c", READ) as process:
        assert "in ~/project" in terminal.wait_for(ASKED)
        terminal.answer("r")
        assert process.communicate(timeout=60)[0] == "the plan\n"
    with user.start(WARDEN, "--", "sh", "-c", READ) as process:
        until(lambda: terminal.screen().count(ASKED) == 2)
        process.kill()
    terminal.wait_for("that question is over")


def test_y_is_the_first_way_of_saying_yes():
    words = choices(Question("trust it?", answers=("always", "no")))
    assert {word: answer for word, (answer, _) in words.items()} == {"y": "always", "n": "no"}


REPLIES = [
    b"\x1b[?25;1$y",
    b"\x1b[0n",
    b"\x1bP>|y\x1b\\",
    b"\x1b]52;c;yyy\x07",
    b"\x1b[200~y\r\x1b[201~",
    b"\x1bOM",
]


@given(st.lists(st.sampled_from([*REPLIES, b"n", b"\x1b]ly" + b"y" * 99 + b"\x1b\\"])), st.integers(1, 9))
def test_a_terminals_replies_and_pastes_are_not_keys(pieces, size):
    keys, data = Keys(), b"".join(pieces)
    typed = b"".join(keys.plain(data[start : start + size]) for start in range(0, len(data), size))
    assert typed == b"n" * pieces.count(b"n")
