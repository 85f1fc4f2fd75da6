"""File work through the view, beside bindfs and a plain folder.

Each round is a fresh mount. The first run of a job in it is cold, and the third is warm.
"""

import re
import sys
import time
from collections import defaultdict

from bench import measure, trees
from tests.user import User

STATUS = "git status --short | wc -l"
SEARCH = "rg -c --no-messages 'return self' . | wc -l"
IMPORT = f"{sys.executable} -c 'import django.contrib.admin, django.test, django.db.migrations; print(1)'"
UNPACK = "mkdir x && tar -C x -xf .git/tree.tar && ls x/* | wc -l && rm -rf x"
TESTS = f"PYTHONPATH=. {sys.executable} tests/runtests.py --parallel 1 basic queries 2>&1 | grep -c ^OK"
ALL = ("warden", "bindfs", "native")
# The clock is read inside, so that start-up is left out.
TIMER = """for _ in {runs}; do
  start=$EPOCHREALTIME; result=$(set -o pipefail; {job}) || exit; echo "$start $EPOCHREALTIME $result"
done"""


def figures(user: User, job: str, contender: str, runs: int) -> tuple[list[float], str]:
    script = ["bash", "-c", TIMER.format(job=job, runs="x " * runs)]
    if contender == "bindfs":
        with trees.bindfs(user) as mountpoint:
            done = user.run(*script, cwd=mountpoint, timeout=900)
    else:
        done = user.run(*[trees.WARDEN, "--"] * (contender == "warden"), *script, timeout=900)
    assert done.returncode == 0, done.stderr
    lines = [line.split(" ", 2) for line in done.stdout.splitlines()]
    (result,) = {result for _, _, result in lines}
    return [(float(end) - float(start)) * 1000 for start, end, _ in lines], result


def compare(
    user: User, title: str, job: str, rounds: int, runs: int = 3, between: tuple[str, ...] = ALL
) -> None:
    colds, warms, results = defaultdict(list), defaultdict(list), set()
    for _ in range(rounds):
        for contender in between:
            times, result = figures(user, job, contender, runs)
            colds[contender].append(times[0])
            warms[contender].append(times[-1])
            results.add(result)
    assert len(results) == 1, f"{title}: the results differ: {results}"
    measure.report(f"{title}, cold", colds)
    if runs > 1:
        measure.report(f"{title}, warm", warms)


def memory(user: User, job: str) -> int:
    """Warden's peak resident size in KiB, once the job has run."""
    process = user.start(trees.WARDEN, "--", "bash", "-c", f"{{ {job}; }} >/dev/null; echo done; read")
    assert process.stdout.readline() == "done\n"
    with open(f"/proc/{process.pid}/status") as status:
        peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
    process.communicate("\n", timeout=60)
    return peak


def outside_edit(user: User) -> list[float]:
    """Milliseconds until a program that polls a cached file's size sees an edit made outside."""
    watch = """import os, time
for size in range(1, 21):
    os.stat("edited"); print(flush=True)
    while os.stat("edited").st_size != size: time.sleep(0.001)
    print(time.time(), flush=True)"""
    user.write("edited", "")
    process = user.start(trees.WARDEN, "--", "python3", "-c", watch)
    delays = []
    for size in range(1, 21):
        process.stdout.readline()
        start = time.time()
        user.write("edited", "x" * size)
        delays.append((float(process.stdout.readline()) - start) * 1000)
    process.communicate(timeout=60)
    user.path("edited").unlink()
    return delays


def searched(tree: str) -> User:
    """A tree whose history Warden has searched, as it does once for each repository."""
    user = trees.user_with(tree)
    first = measure.timed([trees.WARDEN, "--", "git", "log", "-1"], cwd=user.project, env=user.env)
    print(f"\n{tree}: the first git command ever, with the search of its history: {first:,.0f} ms")
    return user


def django() -> None:
    user = searched("django")
    measure.report("An edit made outside, until it shows inside", {"warden": outside_edit(user)})
    compare(user, "django: git status", STATUS, 7)
    compare(user, "django: rg", SEARCH, 7)
    print(f"\ndjango: Warden's memory after both: {memory(user, f'{STATUS}; {SEARCH}') / 1024:.0f} MiB")
    user.outside(f"tar -cf .git/tree.tar django; {IMPORT}; {TESTS}")
    compare(user, "django: import", IMPORT, 5)
    compare(user, "django: unpack and delete 3,660 files", UNPACK, 3, runs=1)
    compare(user, "django: its own tests", TESTS, 3, runs=1, between=("warden", "native"))


def rxjs() -> None:
    user = searched("rxjs")
    compare(user, "rxjs: rg in node_modules", SEARCH.replace("rg", "rg --no-ignore"), 3)
    compare(user, "rxjs: tsc", "node_modules/.bin/tsc && ls dist | wc -l", 3, 1, ("warden", "native"))


def gcc() -> None:
    user = searched("gcc")
    compare(user, "gcc: git status", STATUS, 3)
    entries = int(user.outside("find . | wc -l").stdout)
    grown = memory(user, "find . -size +1G") - memory(user, "true")
    print(
        f"\ngcc: Warden's memory for each of {entries:,} entries touched: {grown * 1024 / entries:.0f} bytes"
    )


if __name__ == "__main__":
    for tree in (django, rxjs, gcc):
        if tree.__name__ in sys.argv[1:] or not sys.argv[1:]:
            tree()
