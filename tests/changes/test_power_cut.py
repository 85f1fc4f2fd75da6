"""What a power cut leaves, made by hand: a log with no end, files with no bytes, and another boot."""

import os
import signal
import sys

from tests.changes.work import SECRET, on_linux, snapshot, state, succeed
from tests.terminal import until
from tests.user import WARDEN

pytestmark = on_linux
DEEP = "/".join(["long" * 40] * 3)

# The log is flushed only for a copy, or by the program's wish. Each flush is noted, to cut the log there.
UNFLUSHED = """import os, warden.changes.recording.write_ahead as ahead; from warden.cli import main
ahead._FLUSH_AFTER, fsync = 600, os.fsync
def noting(descriptor):
    if (path := os.readlink(f"/proc/self/fd/{descriptor}")).endswith("timeline.log"):
        open(path + ".flushed", "w").write(str(os.path.getsize(path)))
    fsync(descriptor)
os.fsync = noting; main()"""

KILLED_AT_RENAME = """import os, sys; from warden.base import files; from warden.cli import main
files.janitors = type("Absent", (list,), {"append": lambda *_: None})()
sys.addaudithook(lambda e, a: e == "os.rename" and a[1] == ".env" and os.kill(os.getpid(), 9)); main()"""


def cut_power(user, process):
    """Gives the session's folder."""
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=60)
    (session,) = state(user).glob("projects/*/sessions/*")
    flushed = session / "timeline.log.flushed"
    os.truncate(session / "timeline.log", int(flushed.read_text()) if flushed.exists() else 0)
    (boot,) = session.glob("markers/boot-*")
    boot.rename(boot.with_name("boot-earlier"))
    return session


def test_what_is_missing_from_the_log_is_undone_and_the_users_edit_stays(user):
    for name in ("edited", "shared", "gone/a", f"{DEEP}/b", "replaced", "old/c", "old/d", "renamed", "twice"):
        user.write(name, f"{name}\n2\n3\n4\n")
    user.path("gone/link").symlink_to("a")
    script = f"""sed -i 1s/.*/agent/ shared; echo once > twice; echo ready; read -r _
    warden hook prompt </dev/null; echo agent > edited; mv renamed name; sed -i s/2/two/ replaced old/c
    rm twice; rm -r gone {DEEP}/b; mv old new; rm new/d
    echo 1 > made; mkdir -p tree/a; echo 1 > tree/a/b; mv tree moved; ln -s x link; echo ready; read -r _"""
    expected = snapshot(user.project) | {"shared": ("file", "0o644", b"shared\n2\n3\nuser\n")}
    process = user.start(sys.executable, "-c", UNFLUSHED, "--", "bash", "-ec", script)
    assert process.stdout.readline() == "ready\n"
    later = user.path("twice").stat().st_ctime + 1.1
    until(lambda: user.write("shared", "agent\n2\n3\nuser\n").stat().st_ctime > later)
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "ready\n"
    session = cut_power(user, process)
    assert b"gone" not in (session / "timeline.log").read_bytes()
    kept = [path for path in session.glob("kept/*") if path.read_bytes() == b"once\n"]
    for path in (user.path("edited"), user.path("replaced"), user.path("made"), *kept):
        os.truncate(path, 0)
    (link,) = [path for path in session.glob("kept/*") if path.read_bytes().startswith(b"old/d")]
    link.rename(user.path("new/d"))  # Its marker reached the disk, and its delete did not.
    left, said = snapshot(user.project), succeed(user, "undo", "--yes").stderr
    assert "was cut short" in said and "left alone" not in said
    assert snapshot(user.project) == expected
    succeed(user, "redo", "--yes")
    assert snapshot(user.project) == left


def test_a_commit_that_is_missing_from_the_log_is_undone(user):
    user.write("a", "1\n")
    user.commit("mine")
    script = "echo 2 > a; git -c core.fsync=none commit -qam agent; echo ready; read -r _"
    process = user.start(sys.executable, "-c", UNFLUSHED, "--", "bash", "-ec", script)
    assert process.stdout.readline() == "ready\n"
    assert b"refs/heads" not in (cut_power(user, process) / "timeline.log").read_bytes()
    assert "took back commit" in succeed(user, "undo", "--yes").stderr
    assert user.outside("git log --format=%s -1; git status --short; cat a").stdout == "mine\n1\n"


def test_the_programs_fsync_flushes_the_log(user):
    user.write("gone", "1\n")
    process = user.start(
        sys.executable, "-c", UNFLUSHED, "--", "sh", "-c", "rm gone; sync .; echo; read -r _"
    )
    assert process.stdout.readline() == "\n"
    assert b"gone" in (cut_power(user, process) / "timeline.log").read_bytes()


def test_the_next_boot_removes_a_temporary_file_with_a_secret(user):
    user.write(".env", f"TOKEN={SECRET}\n")
    only_copy = user.write(".warden-moving-1-0", "work")
    user.run(sys.executable, "-c", KILLED_AT_RENAME, "--", "sh", "-c", "echo PORT=1 >> .env")
    succeed(user, "sessions")  # In this boot, its writer may still be at work.
    (temporary,) = user.project.glob(".warden-tmp-*")
    assert SECRET in temporary.read_text()
    (note,) = state(user).glob("temporary/*")
    note.rename(note.with_name("earlier"))
    user.run(WARDEN, "sessions", cwd=user.home)
    assert not temporary.exists() and only_copy.exists() and not list(state(user).glob("temporary/*"))
