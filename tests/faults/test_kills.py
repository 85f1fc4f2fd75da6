"""Warden, its own processes or the program die at a random moment while protected files are being saved."""

import contextlib
import os
import random
import signal
import sys
import time

import pytest

from tests.changes.work import SECRET, succeed
from tests.faults import scene
from tests.terminal import until
from tests.user import WARDEN

# Each gives the processes to kill, by a part of their commands.
VICTIMS = {
    "warden": [f"{WARDEN}\0"],
    "program": ["^python3\0-IS\0editor.py"],
    "bubblewrap": ["^/usr/bin/bwrap", "^bwrap"],
    "janitor": ["warden-janitor"],
    "messengers": ["warden.fuse.invalidator", "warden.fuse.inotify_helper"],
    "all": [""],
}
KILLS = {"warden": 80, "program": 50, "bubblewrap": 10, "janitor": 10, "messengers": 10, "all": 20}


def kill(started, victim, number):
    chosen = [pid for pid, command in started.items() if any(s in f"^{command}" for s in VICTIMS[victim])]
    assert chosen, started
    for pid in chosen:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def see_an_outside_edit(user, process):
    """Which takes the courier and the bell."""

    def rung():
        user.write("editor.py", user.read("editor.py"))
        return any("warden.fuse.inotify_helper" in command for command in scene.family(process.pid).values())

    until(rung)


@scene.patient
@pytest.mark.parametrize("victim", VICTIMS)
def test_a_kill_tears_no_file_and_leaves_nothing_behind(user, victim):
    flags, rng = scene.set_up(user), random.Random(victim)
    count = KILLS[victim] if scene.SOAK else 1 + KILLS[victim] // 25
    for turn in range(count):
        process = user.start(WARDEN, *flags, "--", *scene.editor(10**6))
        assert process.stdout.readline() == "saved\n"
        assert min(scene.assert_whole(user)) > 0
        if victim == "messengers" or turn % 4 == 3:
            see_an_outside_edit(user, process)
        started = scene.family(process.pid)
        time.sleep(rng.uniform(0, 0.05))
        gentle = victim in ("warden", "program") and turn % 4 == 1
        kill(started, victim, rng.choice([signal.SIGTERM, signal.SIGHUP]) if gentle else signal.SIGKILL)
        if victim in ("janitor", "messengers"):  # The session goes on.
            see_an_outside_edit(user, process)
            reached = max(scene.assert_whole(user))
            while min(scene.assert_whole(user)) < reached + 3:
                assert process.stdout.readline() == "saved\n"
            process.terminate()
        output, errors = process.communicate(timeout=60)
        assert process.returncode and SECRET not in output + errors and "bug" not in errors
        scene.assert_whole(user)
        if victim == "all":  # Nobody is left to clear up, so the next session does.
            succeed(user, "--", "true")
        scene.assert_nothing_is_left(user, started)
    succeed(user, "undo", "--yes")
    assert scene.assert_whole(user)
    succeed(user, "log", "--verify")


@scene.patient
def test_a_kill_at_any_moment_of_a_start_or_an_exit_leaves_nothing_behind(user):
    flags, rng = scene.set_up(user), random.Random(1)
    began = time.monotonic()
    succeed(user, *flags, "--", *scene.editor(1))
    length = time.monotonic() - began
    for _ in range(20 if scene.SOAK else 4):
        process = user.start(WARDEN, *flags, "--", *scene.editor(1))
        time.sleep(rng.uniform(0, length))
        started = scene.family(process.pid)
        process.kill()
        process.communicate(timeout=60)
        scene.assert_whole(user)
        scene.assert_nothing_is_left(user, started)


def test_the_janitor_removes_a_new_version_that_had_no_name_yet(user):
    scene.set_up(user)
    crash = "import os, sys, warden.cli\n"
    crash += "sys.addaudithook(lambda e, a: e == 'os.rename' and a[1] == '.env' and os._exit(9))\n"
    result = user.run(sys.executable, "-c", crash + "warden.cli.main()", "--", "sh", "-c", "echo A=1 >> .env")
    assert result.returncode == 9
    scene.assert_nothing_is_left(user)
    assert scene.assert_whole(user) == [0, 0]


def test_half_a_save_by_a_killed_writer_is_dropped_but_its_appends_stay(user):
    scene.set_up(user)
    rewrite = "sh -c 'exec 3> .env; echo FIRST=half >&3; kill -9 $$'"
    said = user.inside(f"{rewrite}; sh -c 'exec 3>> .env; echo PORT=1 >&3; kill -9 $$'").stderr
    assert ".env is as it was" in said and user.read(".env") == scene.FILES[".env"] + "PORT=1\n"
    user.outside(rewrite)
    assert user.read(".env") == "FIRST=half\n"


KILL_OPENERS = """
import os, random, signal, time
random.seed(1)
for _ in range(400):
    if not (child := os.fork()):
        os.open(".env", os.O_WRONLY | os.O_TRUNC)
        signal.pause()
    time.sleep(random.uniform(0, 0.002))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
"""


def test_a_writer_that_is_killed_as_it_opens_a_file_does_not_empty_it(user):
    scene.set_up(user)
    succeed(user, "--", "python3", "-ISc", KILL_OPENERS)
    assert scene.assert_whole(user) == [0, 0]
