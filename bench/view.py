"""File work through the view, beside bindfs and a plain folder.

Each round is a fresh mount. The first run of a job in it is cold, and the third is warm.
"""

import re
import sys
from collections import defaultdict

from bench import measure, trees
from tests.user import User

JOBS = {
    "git status": "git status --short | wc -l",
    "rg": "rg -c --no-messages 'return self' . | wc -l",
}
# The clock is read inside, so that start-up is left out.
TIMER = """for _ in 1 2 3; do
  start=$EPOCHREALTIME; result=$(set -o pipefail; {job}) || exit; echo "$start $EPOCHREALTIME $result"
done"""


def figures(user: User, job: str, contender: str) -> tuple[float, float, str]:
    script = ["bash", "-c", TIMER.format(job=job)]
    if contender == "bindfs":
        with trees.bindfs(user) as mountpoint:
            done = user.run(*script, cwd=mountpoint, timeout=900)
    else:
        done = user.run(*[trees.WARDEN, "--"] * (contender == "warden"), *script, timeout=900)
    assert done.returncode == 0, done.stderr
    runs = [line.split(" ", 2) for line in done.stdout.splitlines()]
    times = [(float(end) - float(start)) * 1000 for start, end, _ in runs]
    (result,) = {result for _, _, result in runs}
    return times[0], times[-1], result


def compare(user: User, title: str, job: str, rounds: int = 5, warm: bool = True) -> None:
    colds, warms, results = defaultdict(list), defaultdict(list), set()
    for _ in range(rounds):
        for contender in ("warden", "bindfs", "native"):
            first, last, result = figures(user, job, contender)
            colds[contender].append(first)
            warms[contender].append(last)
            results.add(result)
    assert len(results) == 1, f"{title}: the results differ: {results}"
    measure.report(f"{title}, cold", colds)
    if warm:
        measure.report(f"{title}, warm", warms)


def memory(user: User, job: str) -> int:
    """Warden's peak resident size in KiB, once the job has run."""
    process = user.start(trees.WARDEN, "--", "bash", "-c", f"{{ {job}; }} >/dev/null; echo done; read")
    assert process.stdout.readline() == "done\n"
    with open(f"/proc/{process.pid}/status") as status:
        peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
    process.communicate("\n", timeout=60)
    return peak


def main() -> None:
    for tree in sys.argv[1:] or ["django"]:
        user = trees.user_with(tree)
        for title, job in JOBS.items():
            compare(user, f"{tree}: {title}", job)
        print(
            f"\n{tree}: Warden's memory after both: {memory(user, '; '.join(JOBS.values())) / 1024:.0f} MiB"
        )


if __name__ == "__main__":
    main()
