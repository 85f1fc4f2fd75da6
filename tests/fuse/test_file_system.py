import fcntl
import os
import resource
import signal
import sqlite3
import time
from pathlib import Path

import pytest

from tests.user import WARDEN


def python(code):
    return f"python3 - <<'END'\n{code}\nEND\n"


@pytest.mark.parametrize(
    ("edit", "look", "expected"),
    [
        ("echo two > d/file", "cat d/file", "two"),
        ("echo longer >> d/file", "stat -c %s d/file", "11"),
        ("echo two > d/new; mv d/new d/file", "cat d/file", "two"),
        ("echo made > d/missing", "cat d/missing", "made"),
        ("touch d/other", "ls d", "file\nother"),
        ("rm d/file", "ls d; test -e d/file || echo gone", "gone"),
        ("chmod 700 d/file", "stat -c %a d/file", "700"),
        ("mv d e; mkdir d; echo two > d/file", "cat d/file e/file", "two\none"),
        ("ln d/file ../far; echo two > ../far", "cat d/file", "two"),
    ],
)
def test_an_outside_edit_shows_although_the_old_state_is_cached(user, shell, edit, look, expected):
    user.write("d/file", "one\n")
    assert shell.until("cat d/file", "one") == "one"
    assert shell(look) != expected
    user.outside(edit)
    assert shell.until(look, expected) == expected


@pytest.mark.parametrize("edit", ["echo two > d/file", "echo two > d/new; mv d/new d/file", "rm d/file"])
def test_a_watcher_inside_hears_of_an_outside_edit(user, edit):
    user.write("d/file", "one")
    watch = "fs.readFileSync('d/file'); fs.watch('d', () => process.exit(7)); console.log('watching')"
    process = user.start(WARDEN, "--", "node", "-e", watch)
    assert process.stdout.readline() == "watching\n"
    user.outside(f"{edit}; touch -c -d @1 d/file")
    assert process.wait(60) == 7
    assert all(path.stat().st_mtime == 1 for path in user.path("d").iterdir())


def test_more_outside_changes_than_inotify_can_queue(user, shell):
    user.write("d/file", "one")
    assert shell.until("cat d/file; ls d | wc -l", "one1") == "one1"
    shell.process.send_signal(signal.SIGSTOP)
    for number in range(9000):
        user.write(f"d/{number}", "")
    user.path("d/file").unlink()
    shell.process.send_signal(signal.SIGCONT)
    assert shell.until("test -e d/file; echo $?; ls d | wc -l", "1\n9000") == "1\n9000"


def test_an_open_file_that_is_replaced_keeps_its_bytes(user, shell):
    user.write("file", "a" * 600_000)
    shell.until("exec 7< file && echo open", "open")
    shell("head -c 10 <&7")
    user.write("new", "b" * 600_000).rename(user.path("file"))
    assert shell.until("head -c 1 file", "b") == "b"
    assert shell("tr -d b <&7 | wc -c") == "599990"


def test_deleting_while_listing_skips_nothing(user):
    for number in range(1500):
        user.write(f"many/{number}", "")
    code = "import os\nfor entry in os.scandir('many'): os.unlink(entry.path)\nos.rmdir('many')"
    assert user.inside(python(code)).returncode == 0
    assert not user.path("many").exists()


def test_more_folders_than_descriptors(user):
    for number in range(1500):
        user.write(f"many/{number}/file", "x")

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    assert (
        user.inside("cat many/*/file | wc -c; cat many/*/file | wc -c", preexec_fn=limit).stdout
        == "1500\n" * 2
    )


def test_programs_sockets_and_the_umask(user):
    code = "import socket\ns = socket.socket(socket.AF_UNIX); s.bind('sock'); s.listen()\n"
    code += "socket.socket(socket.AF_UNIX).connect('sock')"
    result = user.inside(
        f"set -e; umask 0; cp /bin/echo e; ./e ran; touch f; mkdir d; chmod 6755 e\n{python(code)}"
    )
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert [user.path(name).stat().st_mode & 0o7777 for name in "fde"] == [0o666, 0o777, 0o755]


def test_nesting_has_a_limit(user):
    result = user.inside(
        "mkdir -p $(printf 'd/%.0s' {1..150}) && echo deep; mkdir -p $(printf 'e/%.0s' {1..300})"
    )
    assert result.stdout == "deep\n"
    assert "File name too long" in result.stderr


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_locks_hold_across_the_boundary(user, shell, lock):
    take = f"fcntl.{lock}(open('file', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    attempt = f'python3 -c "import fcntl; {take}" 2>&-; echo $?'
    with user.write("file", "").open("r+") as file:
        getattr(fcntl, lock)(file, fcntl.LOCK_EX)
        shell.until("ls", "file")
        assert shell(attempt) == "1"
        hold = f"f = open('file', 'r+'); fcntl.{lock}(f, fcntl.LOCK_EX); open('held', 'w'); time.sleep(99)"
        shell(f'python3 -c "import fcntl, time; {hold}" >/dev/null &')
    assert shell.until("ls held", "held") == "held"
    assert user.outside(attempt).stdout == "1\n"
    shell("kill $!; wait")
    assert shell.until(attempt, "0") == "0"


def test_a_wait_for_a_lock_can_be_interrupted(user):
    with user.write("file", "").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert user.inside("flock -w 0.2 file echo got || echo gave up").stdout == "gave up\n"


INSERT = """import sqlite3, sys
db = sqlite3.connect('app.db', timeout=60, isolation_level=None)
db.execute('pragma synchronous=off')
for n in range(150): db.execute('insert into t values (?)', (sys.argv[1] * 200,))
"""


def test_sqlite_shared_by_two_sessions_and_the_outside_loses_no_row(user):
    user.write("insert.py", INSERT)
    database = sqlite3.connect(user.path("app.db"))
    database.execute("create table t (v)")
    commands = [(WARDEN, "--", "python3", "insert.py", "a")] * 2 + [("python3", "insert.py", "b")] * 2
    for process in [user.start(*command) for command in commands]:
        assert process.communicate(timeout=120) == ("", "")
    assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert database.execute("select count(*) from t").fetchone() == (600,)


def leftovers(user):
    """Mounts of this user's sessions, and processes that run in or speak of its scratch folder."""
    found = [line for line in Path("/proc/mounts").read_text().splitlines() if str(user.root) in line]
    for process in filter(str.isdigit, os.listdir("/proc")):
        try:
            if str(user.root) in os.readlink(f"/proc/{process}/cwd"):
                found.append(Path(f"/proc/{process}/cmdline").read_text())
        except OSError:
            continue
    return found + [str(path) for path in user.root.glob("run/*/*")]


def test_nothing_is_left_after_sigkill(user):
    (user.root / "run").mkdir()
    before = sorted(user.project.iterdir())
    process = user.start(
        WARDEN, "--", "sh", "-c", "echo up; sleep 99", env={"XDG_RUNTIME_DIR": f"{user.root}/run"}
    )
    assert process.stdout.readline() == "up\n"
    assert any("fuse.warden" in line for line in leftovers(user))
    process.kill()
    process.communicate(timeout=60)
    deadline = time.monotonic() + 20
    while leftovers(user) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert leftovers(user) == []
    assert sorted(user.project.iterdir()) == before
