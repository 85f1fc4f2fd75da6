"""Mapped memory is not shared across the boundary, so a mapped file belongs to one side at a time."""

import mmap
import sqlite3
import subprocess
import sys

import lmdb
import pytest

from tests.terminal import until
from tests.user import WARDEN

# Puts 50 keys, and with a third argument stays until that file appears and puts 50 more.
PUT = """
import lmdb, os, sys, time
store = lmdb.open(sys.argv[1], subdir="." not in sys.argv[1], sync=False)
def put(numbers):
    for number in numbers:
        with store.begin(write=True) as change:
            change.put(f"{sys.argv[2]}{number}".encode(), b"v")
put(range(50))
if sys.argv[3:]:
    open("held", "w").close()
    while not os.path.exists(sys.argv[3]):
        time.sleep(0.02)
    put(range(50, 100))
"""
INSERT = "python3 -c \"import sqlite3; sqlite3.connect('app.db').executescript('insert into t values (2)')\""


def opened(user, store):
    return lmdb.open(str(user.path(store)), subdir="." not in store)


def test_what_is_mapped_outside_is_refused_with_the_reason_and_other_files_are_not(user):
    user.write("put.py", PUT)
    database = sqlite3.connect(user.path("app.db"), isolation_level=None)
    database.executescript("pragma journal_mode=wal; create table t (v); insert into t values (1)")
    session = user.start(WARDEN, "--", "bash", stderr=subprocess.STDOUT)

    def inside(script):
        print(f"{script}; echo @end", file=session.stdin, flush=True)
        return "".join(iter(session.stdout.readline, "@end\n"))

    with opened(user, "store"), opened(user, "one.file"), open(user.path("dev.log"), "w") as log:
        print("served", file=log, flush=True)
        assert inside("cat dev.log dev.log; echo more >> dev.log; cat <>dev.log") == "served\n" * 3 + "more\n"
        said = inside(f"python3 put.py store a; python3 put.py one.file a; {INSERT}; cat one.file-lock")
        for name in ("store/lock.mdb", "one.file-lock", "app.db-shm"):
            assert f"warden: refused to open ~/project/{name}: " in said
        assert "unable to open database file" in said
        assert "cat: one.file-lock: Operation not permitted" in said
    database.close()
    assert inside(f"python3 put.py store a; python3 put.py one.file a; {INSERT}") == ""
    assert "outside this session has it mapped for writing" in session.communicate(timeout=60)[0]
    with opened(user, "store") as store:
        assert store.stat()["entries"] == 50
    assert sqlite3.connect(user.path("app.db")).execute("select count(*) from t").fetchone() == (2,)


@pytest.mark.parametrize("store", ["store", "one.file"])
def test_a_store_that_the_program_opened_first_loses_no_key(user, shell, store):
    user.write("put.py", PUT)
    shell(f"python3 put.py {store} first go & ")
    until(user.path("held").exists)
    assert shell(f"python3 put.py {store} beside") == ""
    other = user.inside(f"python3 put.py {store} other")
    assert "has it mapped for writing" in other.stderr and other.returncode == 1
    mine = user.start(sys.executable, "put.py", store, "mine")
    until(lambda: f"-> POSIX  ADVISORY  READ {mine.pid} " in user.outside("cat /proc/locks").stdout)
    assert shell("touch go; wait") == ""
    assert mine.communicate(timeout=60) == ("", "")
    with opened(user, store) as result:
        assert result.stat()["entries"] == 200


def test_a_write_ahead_log_that_the_program_opened_first_is_locked_to_others(user, shell):
    database = sqlite3.connect(user.path("app.db"))
    database.executescript("pragma journal_mode=wal; create table t (v)")
    database.close()
    keep = "db = sqlite3.connect('app.db'); db.execute('select * from t').fetchall()"
    shell(f"python3 -c \"import sqlite3, time; {keep}; open('held', 'w'); time.sleep(99)\" >/dev/null &")
    until(user.path("held").exists)
    assert shell(INSERT) == ""
    assert "locking protocol" in user.outside(INSERT).stderr
    shell("kill $!; wait")
    assert user.outside(INSERT).stderr == ""
    assert sqlite3.connect(user.path("app.db")).execute("select count(*) from t").fetchone() == (2,)


def test_the_programs_pages_do_not_overwrite_those_of_one_who_maps_the_file_later(user):
    user.write("table", bytes(4096))
    user.write("own", bytes(4096))
    script = (
        "import mmap; files = [open(name, 'r+b') for name in ('own', 'own', 'table')];"
        "own, _, table = [mmap.mmap(file.fileno(), 0) for file in files]; print(flush=True); input();"
        "own[0] = table[0] = 1; own.flush(); table.flush()"
    )
    session = user.start(WARDEN, "--", "python3", "-c", script)
    session.stdout.readline()
    with open(user.path("table"), "r+b") as file, mmap.mmap(file.fileno(), 0) as mine:
        mine[1] = 2
        said = session.communicate("\n", timeout=60)[1]
        assert mine[:2] == b"\0\2"
    assert "refused the program's changes to ~/project/table" in said and session.returncode == 1
    assert user.path("own").read_bytes()[0] == 1
