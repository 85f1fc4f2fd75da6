"""Jobs on large things, and how long they hold up the requests of another process in the same session.

The other process looks up names that it has never used, and writes a small file, in a folder of its own.
The kernel may keep a rename's parents locked for as long as it takes, so a look-up there is timed apart.
"""

import sqlite3
import sys
from collections import defaultdict

from bench import measure, trees
from tests.user import User

FILES, IN_A_FOLDER = 100_000, 100
ROWS, ROW_BYTES = 2_000_000, 1000
# The clock is read inside, so that start-up is left out.
TIMER = """
import os, subprocess, sys, threading, time
prepare, job = sys.argv[1:]
subprocess.run(prepare, shell=True, check=True)
def elsewhere(number):
    os.path.exists(f"other/absent-{number}")
    with open("other/note", "w") as note:
        note.write(str(number))
def beside(number):
    os.path.exists(f"absent-{number}")
def watch(requests):
    requests(-1)
    ready.wait()
    for number in range(10**9):
        start = time.perf_counter()
        requests(number)
        longest[requests] = max(longest[requests], time.perf_counter() - start)
        if ended.wait(0.005):
            break
longest, ready, ended = {elsewhere: 0, beside: 0}, threading.Barrier(3), threading.Event()
watchers = [threading.Thread(target=watch, args=(requests,)) for requests in longest]
[watcher.start() for watcher in watchers]
ready.wait()
start = time.perf_counter()
done = subprocess.run(job, shell=True, stdout=subprocess.PIPE, text=True)
elapsed = time.perf_counter() - start
time.sleep(1)  # What follows the answer counts too.
ended.set()
[watcher.join() for watcher in watchers]
print(elapsed, *longest.values(), done.stdout.strip())
sys.exit(done.returncode)
"""
FIGURES = ("its own time", "the longest wait in another folder", "the longest wait in the same folder")


def compare(user: User, title: str, job: str, expect: str, prepare: str = "", restore: str = "") -> None:
    samples: dict[str, dict[str, list[float]]] = {figure: defaultdict(list) for figure in FIGURES}
    for _ in range(3):
        for contender, guard in (("warden", [trees.WARDEN, "--"]), ("native", [])):
            done = user.run(*guard, "python3", "-c", TIMER, prepare, job, timeout=900)
            assert done.returncode == 0, done.stderr
            *seconds, result = done.stdout.split()
            assert result == expect, f"{title} gave {result}"
            for figure, value in zip(FIGURES, seconds, strict=True):
                samples[figure][contender].append(float(value) * 1000)
            assert user.outside(restore).returncode == 0
    for figure in FIGURES:
        measure.report(f"{title}: {figure}", samples[figure])


def project() -> User:
    user = trees.user_with(None)
    user.write("other/note", "")
    return user


def move() -> None:
    user = project()
    for number in range(FILES):
        user.write(f"big/{number // IN_A_FOLDER}/{number}.txt", f"line {number}\n")
    user.outside("sync -f .")
    job, back = "mv big moved && cat moved/0/7.txt | wc -w", "mv moved big"
    compare(user, f"moving {FILES:,} files", job, "2", restore=back)
    by_path = job.replace("big moved", '"$PWD/big" "$PWD/moved"')
    compare(user, "the same by absolute paths", by_path, "2", restore=back)
    compare(user, "by names after `find`", job, "2", prepare="find big -size +1G", restore=back)


def database() -> None:
    user = project()
    with sqlite3.connect(user.path("dev.db")) as connection:
        connection.execute("create table t(id integer primary key, visits, note)")
        rows = ((number, f"note {number} ".ljust(ROW_BYTES, "x")) for number in range(ROWS))
        connection.executemany("insert into t values (?, 0, ?)", rows)
    connection.close()
    select = f"select length(note) from t where id = {ROWS // 2}"
    compare(user, "one SELECT on 2 GB", f"sqlite3 dev.db '{select}'", str(ROW_BYTES))
    update = f"update t set visits = visits + 1 where id = {ROWS // 2}; select changes()"
    compare(user, "one UPDATE on 2 GB", f"sqlite3 dev.db '{update}'", "1")


if __name__ == "__main__":
    for part in (move, database):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
