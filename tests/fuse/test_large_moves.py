"""What takes long is done off the serving thread, and nothing slips in meanwhile."""

import contextlib
import fcntl
import os
import select
import time
from pathlib import Path

from tests.launches import WARDEN
from tests.terminal import Terminal

TOKEN = "ghp_" + "4fQ9zLw27XbTn6VhJ8cRk3MdYp5GsE1uA0oi"
POLICY = """
rules: [{name: no scripts, decision: deny, paths: ['*/moved/*/run.sh']}]
agent: {redaction: {reveal: ['*/moved/**/notes.txt']}}
"""
RACERS = """
import errno, os, sys, threading
at = [os.open(f"top/big/{number}", os.O_RDONLY) for number in range(4)]
log = os.open("top/big/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
with open("top/big/2/notes.txt", "w") as copy:  # It would get the token once its original is deleted.
    copy.write(open("original/notes.txt").read())
outcomes = {}
def start(name, job):
    def run():
        try:
            job()
            outcomes[name] = "done"
        except OSError as error:
            outcomes[name] = errno.errorcode[error.errno]
    thread = threading.Thread(target=run)
    thread.start()
    thread.join(0.2)
    return thread
def keep_busy():
    while "move" not in outcomes:
        os.write(log, b".")
        os.close(os.open("busy", os.O_CREAT | os.O_WRONLY, dir_fd=at[3]))
        os.unlink("busy", dir_fd=at[3])
threads = [start("busy", keep_busy), start("move", lambda: os.rename("top/big", "top/moved"))]
input()
threads += [
    start("create", lambda: os.open("run.sh", os.O_CREAT | os.O_WRONLY, dir_fd=at[0])),
    start("bring in", lambda: os.rename("other/notes.txt", "notes.txt", dst_dir_fd=at[1])),
    start("delete original", lambda: os.unlink("original/notes.txt")),
    start("rename above", lambda: (os.rename("top", "away"), os.rename("away", "top"))),
]
start("write elsewhere", lambda: open("elsewhere/new", "w").write("x")).join()
start("read", lambda: os.read(os.open("0.txt", os.O_RDONLY, dir_fd=at[2]), 9)).join()
print(sorted(outcomes), flush=True)
[thread.join() for thread in threads]
print(*(f"{name}: {outcomes[name]}" for name in ("move", "busy", "create", "bring in")), sep=", ")
"""


def wait_until_wanted(lock):
    deadline, inode = time.monotonic() + 30, f":{os.fstat(lock).st_ino} "
    while not any("->" in line and inode in line for line in Path("/proc/locks").read_text().splitlines()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def stuck_in_a_move(user, script):
    """The script's process, while its move of `top/big` is being judged. The judgement ends afterwards."""
    for number in range(400):
        user.write(f"top/big/{number % 4}/{number // 4}.txt", "plain\n")
    # The origin of this file is stored last of all, so the lock on that store stops the move at its end.
    user.write("top/big/too-large.txt", "plain\n" * 3_000_000)
    assert user.inside("true").returncode == 0
    origins = user.path("~/.local/state/warden/origins")
    origins.mkdir(0o700, exist_ok=True)
    lock = os.open(origins, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        process = user.start(WARDEN, "--", "timeout", "60", *script)
        wait_until_wanted(lock)
        print(file=process.stdin, flush=True)
        assert select.select([process.stdout], [], [], 20)[0], "other requests were held up"
        yield process
    finally:
        os.close(lock)


def test_nothing_enters_a_large_folder_between_its_judgement_and_its_move(user):
    user.write("~/.config/warden/warden.yaml", POLICY)
    user.write("other/notes.txt", f"{TOKEN}\n")
    user.write("original/notes.txt", f"{TOKEN}\n")
    user.write("elsewhere/old", "")
    with stuck_in_a_move(user, ("python3", "-c", RACERS)) as process:
        assert process.stdout.readline() == "['read', 'write elsewhere']\n"
    output, errors = process.communicate(timeout=60)
    assert output == "move: done, busy: done, create: EACCES, bring in: EPERM\n", errors
    assert not user.path("top/moved/0/run.sh").exists()
    assert TOKEN not in user.read("top/moved/2/notes.txt")
    assert TOKEN in user.read("other/notes.txt")


def test_both_parents_stay_in_use_while_a_move_is_judged(user):
    user.write("to/old", "")
    script = """mv top/big to/moved & read
        touch top/new to/new; mv to/old top/old; echo top/* to/*; wait $!; echo $? top/* to/*"""
    with stuck_in_a_move(user, ("bash", "-c", script)) as process:
        assert process.stdout.readline() == "top/big top/new top/old to/new\n"
    output, errors = process.communicate(timeout=60)
    assert output == "0 top/new top/old to/moved to/new\n", errors


def test_a_hold_ends_with_a_mover_that_is_killed(user):
    script = "mv top/big top/moved & read; kill -9 $!; wait $!; echo $?; touch top/big/new; echo top/*/new"
    with stuck_in_a_move(user, ("bash", "-c", script)) as process:
        assert process.stdout.readline() == "137\n"
    output, errors = process.communicate(timeout=60)
    assert output == "top/big/new\n", errors


def test_a_move_ends_though_a_held_request_has_a_lock_that_it_needs(user):
    script = """mv top/big top/moved & mover=$!; read
        rmdir top/big & until [[ $(cut -d' ' -f2,3 /proc/$!/stat) = '(rmdir) '[SD] ]]; do sleep 0.05; done
        sleep 0.2; echo held; wait $mover; echo $? top/*"""
    with stuck_in_a_move(user, ("bash", "-c", script)) as process:
        assert process.stdout.readline() == "held\n"
    output, errors = process.communicate(timeout=60)
    assert output == "0 top/moved\n", errors
    assert "Directory not empty" in errors


def test_a_large_folder_is_judged_like_a_small_one(user):
    user.write("~/.config/warden/warden.yaml", POLICY)
    for folder in ("secret", "protected", "plain"):
        for number in range(250):
            user.write(f"top/{folder}/{number}.txt", "plain\n")
    user.write("top/secret/notes.txt", f"{TOKEN}\n")
    user.write("top/secret/.env", "API_TOKEN=tok-9fQ2xLw7Zr4Vb8Nc1Md6\n")
    user.write("top/protected/.envrc", "echo hello\n")
    script = """cd top; find . -size +1G
        move() { python3 -c 'import os, sys; os.rename(*sys.argv[1:])' "$@" 2>&1 | grep -o 'Errno [0-9]*'; }
        move secret moved; move protected renamed; move plain secret
        move ../top/secret moved; move ../top/protected renamed; move secret kept; cat kept/.env"""
    result = user.inside(script)
    assert result.stdout.startswith("Errno 1\nErrno 13\nErrno 39\nErrno 1\nErrno 13\nAPI_TOKEN="), (
        result.stderr
    )
    assert "9fQ2xLw7Zr4Vb8Nc1Md6" not in result.stdout
    assert sorted(os.listdir(user.path("top"))) == ["kept", "plain", "protected"]


def test_a_large_folder_moves_after_a_yes(user):
    user.write("~/.config/warden/warden.yaml", "rules: [{name: look, decision: ask, paths: ['moved/7.txt']}]")
    for number in range(250):
        user.write(f"big/{number}.txt", "plain\n")
    with Terminal(user) as terminal:
        terminal.run("warden -- mv big moved")
        assert "moved/7.txt" in terminal.wait_for("means no")
        terminal.answer("y")
        assert terminal.exit_code() == 0
    assert len(os.listdir(user.path("moved"))) == 250


def test_a_large_file_with_a_name_outside_gets_a_whole_copy_of_its_own(user):
    content = "line\n" * 1_000_000
    os.link(user.write("~/outside.txt", content), user.path("linked.txt"))
    assert user.inside("echo one >> linked.txt & echo one >> linked.txt; wait").returncode == 0
    assert user.read("~/outside.txt") == content
    assert user.read("linked.txt") == content + "one\none\n"
    assert sorted(os.listdir(user.project)) == [".git", "linked.txt"]
