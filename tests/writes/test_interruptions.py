"""What a kill, or another session that has stopped, does to a write in the view."""

import fcntl
import os
import time

from tests.changes.work import on_linux, state
from tests.terminal import until
from tests.user import WARDEN

pytestmark = on_linux


def test_a_kill_leaves_no_copy_of_a_hard_linked_file(user):
    with open(user.write("~/store/large", ""), "wb") as file:
        file.truncate(1 << 29)
    os.link(user.path("~/store/large"), user.path("large"))

    def copies():
        return list(user.project.glob(".warden-tmp-*"))

    # A write to a file with a name outside the project goes to a copy.
    warden = user.start(WARDEN, "--", "sh", "-c", "echo more >> large")
    while not copies():
        assert warden.poll() is None, warden.stderr.read()
        time.sleep(0.002)
    warden.kill()
    warden.communicate(timeout=60)
    until(lambda: not copies())
    assert user.path("large").stat().st_size == 1 << 29


def test_the_view_serves_others_while_a_rename_and_a_save_wait_for_another_session(user):
    user.write("a/old", "")
    user.write("b/.env", "TOKEN=hunter2\n")
    user.write("c/other", "served\n")
    script = """
        mv a/old a/first; echo ready; read -r _
        mv a/first a/new & echo PORT=1 >> b/.env
        sleep 0.3
        cat c/other; wait
    """
    warden = user.start(WARDEN, "--", "bash", "-c", script)
    assert warden.stdout.readline() == "ready\n"
    (lock,) = state(user).glob("projects/*/renames.lock")
    with open(lock) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        print(file=warden.stdin, flush=True)
        assert warden.stdout.readline() == "served\n"
        assert user.path("a/first").exists() and user.read("b/.env") == "TOKEN=hunter2\n"
    said = warden.communicate(timeout=60)[1]
    assert user.path("a/new").exists() and user.read("b/.env") == "TOKEN=hunter2\nPORT=1\n", said
