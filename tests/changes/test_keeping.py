"""What goes by itself, and what `warden clean` and `warden discard` destroy."""

import json
import os
import time

from tests.changes.work import SECRET, on_linux, sessions, snapshot, stage, state, succeed
from tests.terminal import Terminal
from tests.user import WARDEN
from warden.changes import disk_use
from warden.changes.retention import DAY

pytestmark = on_linux
GIB = 1 << 30


def live(user, script, *flags, **options):
    result = user.inside("set -e; " + script, *flags, **options)
    assert result.returncode == 0, result.stderr
    return result


def paused(user, script, *command):
    process = user.start(WARDEN, *command, "--", "bash", "-ec", f"{script}; echo ready; read -r _ || true")
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def latest(user):
    return max(state(user).glob("projects/*/sessions/*"), key=lambda path: path.stat().st_mtime_ns)


def ids(user):
    return {session["id"] for session in sessions(user)}


def age(session, *, began, ended):
    """Put its start and its end that many days back."""
    path = session / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"started": time.time() - began * DAY}))
    os.utime(path, (time.time() - ended * DAY,) * 2)


def reserve(path, size):
    """A file that takes real blocks, with no time spent on writing them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)


def test_holes_take_no_room_and_hard_links_count_once(tmp_path):
    empty = disk_use.of_tree(str(tmp_path))
    (tmp_path / "real").write_bytes(b"x" * (1 << 20))
    os.link(tmp_path / "real", tmp_path / "twin")
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(GIB)
    assert 1 << 20 <= disk_use.of_tree(str(tmp_path)) - empty < 1.1 * (1 << 20)


def test_age_drops_only_undo_data_and_counts_from_the_end(user):
    stage(user, "echo work > waiting")
    waiting = latest(user)
    killed = paused(user, "echo work > interrupted", "agent")
    killed.kill()
    killed.communicate()
    interrupted = latest(user)
    live(user, "touch old")
    old = latest(user)
    live(user, "touch long")
    long = latest(user)
    process = paused(user, "touch running")
    running = latest(user)
    for session in (waiting, interrupted, old, running):
        age(session, began=90, ended=90)
    age(long, began=90, ended=6)
    said = live(user, "touch latest").stderr
    assert "dropped the undo data of 1 session in ~/project: more than 30 days old" in said
    assert old.name in said and old.name not in ids(user) and user.path("old").exists()
    assert ids(user) > {waiting.name, interrupted.name, long.name, running.name}
    process.communicate(timeout=60)
    assert not list(state(user).glob("projects/*/trash/*"))


def test_over_the_limit_only_what_can_be_rebuilt_goes_within_a_week(user):
    user.write("Cargo.toml", "")
    user.write(".gitignore", "data\ntarget\n")
    user.write("data/labels.csv", "only copy")
    reserve(user.path("target/big.rlib"), 2 << 20)
    reserve(user.path("data/big.bin"), 2 * GIB)
    live(user, "rm -r target data")
    first = latest(user)
    said = live(user, "touch a").stderr
    small = latest(user)
    assert f"dropped the originals of target from session {first.name}" in said and "freed 2.0 MiB" in said
    age(first, began=20, ended=6.9)
    assert "dropped" not in live(user, "touch b").stderr
    succeed(user, "undo", first.name, "--yes")
    assert user.read("data/labels.csv") == "only copy" and not user.path("target/big.rlib").exists()

    live(user, "rm -r data")
    second = latest(user)
    for session in (small, second):
        age(session, began=8, ended=7.1)
    said = live(user, "touch c").stderr
    assert "more than 7 days old, and the project's undo data is over 2.0 GiB" in said
    assert second.name not in ids(user) and small.name in ids(user)


def test_clean_frees_each_kind_only_when_told_to(user):
    user.write(".env", f"TOKEN={SECRET}\n")
    user.write("notes", "mine")
    other = user.write("~/other/file", "x").parent
    live(user, "rm file", cwd=other)
    other.rmdir()
    live(user, "mkdir -p ~/.cache/tool; echo 1 > ~/.cache/tool/blob; chmod 500 ~/.cache/tool; rm notes .env")
    undoable = latest(user)
    stage(user, "echo 1 > one; echo 2 > two")
    succeed(user, "apply", "--yes", "--only", "one")
    part = latest(user)
    succeed(user, "trust", "--allow", "open dev.db unmasked")
    (home,) = state(user).glob("projects/project-*")
    talk = user.write(f"{home}/caches/~%2F.local%2Fshare%2Fgoose/sessions.db", "a conversation")
    rescued = user.write(f"{home}/rescued/undo-1/src/app.py", "an original")
    (blob,), (saved,) = home.glob("caches/*/tool/blob"), home.glob("saved/*")
    lasting = [state(user) / "placeholder-key.v1", *(home / f"{n}.json" for n in ("answers", "traces"))]

    before = snapshot(state(user))
    shown = succeed(user, "clean")
    for text in ("~/other (no longer exists)", "undo data (2 sessions)", "saved secrets (1 file)", "stays"):
        assert text in shown.stdout
    assert "add --yes" in shown.stderr and SECRET not in shown.stdout
    refused = user.warden("clean", "--unapplied", "--saved")
    assert refused.returncode == 1 and part.name in refused.stdout and saved.name in refused.stdout
    assert snapshot(state(user)) == before

    process = paused(user, "true")  # It has no record yet.
    assert "a session is running" in succeed(user, "clean", "--saved", "--yes").stdout
    assert blob.exists() and saved.exists()
    process.communicate(timeout=60)
    succeed(user, "clean", "--yes")
    assert not blob.exists() and all(path.exists() for path in (talk, rescued, saved, undoable, part))

    succeed(user, "clean", "--gone", "--undo", "--yes")
    assert not list(state(user).glob("projects/other-*/sessions/*")) and undoable.exists()
    succeed(user, "clean", "--undo", "--project", ".", "--yes")
    assert ids(user) == {part.name}
    succeed(user, "clean", "--unapplied", "--yes")
    assert [session["state"] for session in sessions(user)] == ["applied"]
    assert all(path.exists() for path in (talk, rescued, saved, *lasting))
    succeed(user, "clean", "--undo", "--saved", "--agent-state", "--yes")
    assert not any(path.exists() for path in (talk, rescued, saved, part))
    assert all(path.exists() for path in lasting)


def test_a_terminal_is_asked_and_a_script_is_told(user):
    user.write("notes", "mine")
    live(user, "rm notes")
    stage(user, "echo 1 > first.py")
    stage(user, "echo 2 > second.py; git add second.py; git commit -qm 'Add the second'")
    with Terminal(user) as terminal:
        for command, shown, answer, code, left in (
            ("discard", "Add the second", "", 1, 3),
            ("discard", "new second.py", "y", 0, 2),
            ("clean --undo", "undo data of session", "y", 1, 2),
            ("clean --undo", "Type `destroy`", "destroy", 0, 1),
        ):
            terminal.run(f"warden {command}")
            assert shown in terminal.wait_for("o on")
            terminal.answer(answer)
            assert (terminal.exit_code(), len(ids(user))) == (code, left)
    assert "new first.py" in succeed(user, "discard").stderr and not ids(user)


def test_clean_and_discard_work_on_a_full_disk(user):
    disk = user.path("~/.local/state")
    disk.mkdir(parents=True)
    user.write("big", bytes(1 << 16))
    script = f"""
        fill() {{ cat /dev/zero > {disk}/$1 || while touch {disk}/$1$((n += 1)); do :; done; }} 2>/dev/null
        warden -- rm big; warden agent --copy -- touch waiting
        fill a; warden discard; fill b; warden clean --undo --yes
        find {disk} -path '*/sessions/*' | wc -l"""
    mounted = f'mount -t tmpfs -o size=2m,nr_inodes=300 none {disk}; exec "$@"'
    result = user.run("unshare", "-rm", "sh", "-ec", mounted, "sh", "bash", "-ec", script, prove=False)
    assert result.returncode == 0, result.stderr
    assert "new waiting" in result.stderr and "undo data of session" in result.stdout
    assert result.stdout.endswith("\n0\n")
