"""Protected files are saved while something has run out. Every limit is set in a namespace of the test's."""

import contextlib
import json
import os
import random
import shlex

import pytest

from tests.changes.work import SECRET, succeed
from tests.faults import scene
from tests.terminal import until
from tests.user import WARDEN

REFUSALS = (
    "for n in $(seq 30); do ln -s x .git/link; (true > ../refused); done"  # More than a page of the log.
)


def in_namespace(setup, *command):
    return "unshare", "-rm", "sh", "-ec", f'{setup}; exec "$@"', "sh", *command


def ask(process, line):
    """Of the shell inside."""
    process.stdin.write(f"{{ {line}; }} 2>&1 | tr '\\n' ' '; echo\n")
    process.stdin.flush()
    return (process.stdout.readline() or pytest.fail(process.stderr.read())).strip()


@scene.patient
@pytest.mark.parametrize("full", ["project", "state"])
def test_a_full_disk_fails_saves_whole_and_room_mends_it(user, full):
    flags, rng = scene.set_up(user), random.Random(full)
    user.write("big", bytes(1 << 16))
    disk = user.project if full == "project" else user.path("~/.local/state")
    disk.mkdir(parents=True, exist_ok=True)
    setup = f"cp -a {disk} ../was; mount -t tmpfs -o size=2m none {disk}; cp -a ../was/. {disk}; cd $PWD"
    holder = user.start(*in_namespace(setup, "sh", "-c", "echo ready; read -r _"))
    assert holder.stdout.readline() == "ready\n"
    seen = f"/proc/{holder.pid}/root"
    guarded = (
        "nsenter",
        "--user",
        "--mount",
        "--preserve-credentials",
        f"-t{holder.pid}",
        f"--wdns={user.project}",
        WARDEN,
    )
    process = user.start(*guarded, *flags, "--", "sh", prove=False)  # Its log may be on that disk.

    def rounds():
        texts = {name: open(f"{seen}{user.path(name)}").read() for name in scene.FILES}  # noqa: SIM115
        assert not [name for name in os.listdir(f"{seen}{user.project}") if name.startswith(".warden-tmp")]
        return [scene.round_of(*item) for item in texts.items()]

    answers = ask(process, shlex.join(scene.editor(1)))
    for turn in range(40 if scene.SOAK else 3):
        with open(f"{seen}{disk}/filler", "wb", buffering=0) as filler:
            with contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(1 << 16))
            filler.truncate(filler.tell() - 4096 * (turn and rng.randrange(4)))
        answers += ask(process, f"{shlex.join(scene.editor(3))}; cat .env; echo 1 >> big; {REFUSALS}")
        rounds()
        os.unlink(f"{seen}{disk}/filler")
        assert ask(process, shlex.join(scene.editor(2))) == "saved saved"
        until(lambda: rounds() == [2, 2])
    assert "No space left" in answers and SECRET not in answers
    errors = process.communicate(timeout=60)[1]
    assert "bug" not in errors and ("could not save" if full == "project" else "could not be saved") in errors
    for command in (["log", "--verify"], ["undo", "--yes"]):
        result = user.run(*guarded, *command)
        assert result.returncode == 0, result.stderr
    assert rounds() == [0, 0]
    holder.communicate(timeout=60)
    scene.assert_nothing_is_left(user)


@pytest.mark.parametrize("limit", ["max_inotify_watches=3", "max_inotify_instances=0"])
def test_without_inotify_saves_are_whole_and_outside_edits_are_seen_masked(user, limit):
    flags, (name, value) = scene.set_up(user), limit.split("=")
    user.write("deep/notes", "old")
    command = in_namespace(f"echo {value} > /proc/sys/user/{name}", WARDEN, *flags, "--", "sh")
    process = user.start(*command)
    assert ask(process, "cat deep/notes; ls deep/.env").startswith("oldls:")
    watches = sum(path.read_text().count("inotify wd") for path in scene.descriptors(process.pid, "fdinfo"))
    assert watches <= int(value)
    assert ask(process, shlex.join(scene.editor(2))) == "saved saved"
    user.write("deep/notes", f"new {SECRET}")
    user.write("deep/.env", f"OTHER_TOKEN={SECRET}\n")
    shown = until(lambda: (text := ask(process, "cat deep/notes deep/.env")).count("REDACTED") == 2 and text)
    assert shown.startswith("new ") and SECRET not in shown
    assert process.communicate(timeout=60) and process.returncode == 0
    assert scene.assert_whole(user) == [2, 2]
    scene.assert_nothing_is_left(user)


HOARD = """
import json, os, sys, editor
held, failures = [], 0
try:
    while True:
        held.append(os.open("editor.py", os.O_RDONLY))
except OSError:
    pass
for number in range(1, 25):
    try:
        editor.save_all(number)
    except OSError:
        failures += 1
    os.close(held.pop())
print(json.dumps([failures, open(".env").read()]), flush=True)
os.closerange(3, 1000)
sys.stdin.readline()
editor.save_all(99)
"""


def test_when_the_program_takes_all_descriptors_saves_fail_whole_and_then_work(user):
    flags = scene.set_up(user)
    user.write("hoard.py", HOARD)
    limited = ("prlimit", "--nofile=200:200", WARDEN, *flags, "--", "python3", "-SB", "hoard.py", "1")
    process = user.start(*limited, *scene.FILES)
    failures, shown = json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))
    assert failures and "REDACTED" in shown and SECRET not in shown
    scene.assert_whole(user)
    until(lambda: len(scene.descriptors(process.pid)) < 100)
    errors = process.communicate("\n", timeout=60)[1]
    assert process.returncode == 0 and "bug" not in errors, errors
    assert scene.assert_whole(user) == [99, 99]
    scene.assert_nothing_is_left(user)
    succeed(user, "undo", "--yes")
    assert scene.assert_whole(user) == [0, 0]


@scene.patient
def test_a_start_with_too_few_descriptors_runs_guarded_or_not_at_all(user):
    flags, outcomes = scene.set_up(user), set()
    for limit in [*range(6, 60, 1 if scene.SOAK else 7), 100]:
        command = ("prlimit", f"--nofile={limit}:{limit}", WARDEN, *flags, "--", "cat", ".env")
        result = user.run(*command, prove=False)
        assert SECRET not in result.stdout and "bug" not in result.stderr, (limit, result.stderr)
        assert "Traceback" not in result.stderr and (
            result.stderr if result.returncode else "REDACTED" in result.stdout
        )
        outcomes.add(result.returncode == 0)
        scene.assert_nothing_is_left(user)
    assert outcomes == {False, True}
