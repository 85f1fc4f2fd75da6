"""Staging: the start in a large project beside a small one, and writing new files beside native."""

import os
import subprocess
import tempfile

from bench.measure import compare, interleave, report, timed

DJANGO = os.path.abspath(".tools/django")
GIT = ("git", "-c", "user.name=Pat", "-c", "user.email=pat@example.com", "-c", "gc.auto=0")


def project(name: str, files: int) -> str:
    top = tempfile.mkdtemp(prefix=name, dir=os.path.expanduser("~"))
    for number in range(files):
        folder = f"{top}/part{number // 10_000}/module{number // 100}"
        os.makedirs(folder, exist_ok=True)
        with open(f"{folder}/file{number}.py", "w") as file:
            file.write(f"value = {number % 100}\n")
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "first"]):
        subprocess.run([*GIT, *arguments], cwd=top, check=True)
    return top


def start(small: str) -> None:
    large = project("large", 100_000)
    os.sync()
    command = ["warden", "agent", "--", "cat", "part0/module0/file7.py"]
    jobs = {
        "warden": lambda: timed(command, "value = 7", cwd=small),
        "on 100,000 files": lambda: timed(command, "value = 7", cwd=large),
    }
    compare("A staged run of `cat`, on 100 files and on 100,000 (target: within 1.2 times)", jobs, rounds=15)


def put_away(top: str) -> None:
    """Moved, not removed: ext4 is slow to give out inodes that were freed a moment ago."""
    os.rename(f"{top}/django", f"{tempfile.mkdtemp(dir=os.path.dirname(top))}/django")


def new_files(top: str, kind: str) -> None:
    """The job first puts the archive in its own temporary folder, so that only its writes are timed."""
    archive = f"{tempfile.mkdtemp()}/django.{kind}"
    subprocess.run(["tar", "-caf", archive, "-C", DJANGO, "django"], check=True)
    job = "cat > $TMPDIR/in.tar; a=$(date +%s%N); tar -xf $TMPDIR/in.tar && echo $(($(date +%s%N) - a))"

    def untar(*prefix: str) -> float:
        os.sync()
        with open(archive, "rb") as data, tempfile.TemporaryDirectory() as temporary:
            options = {"stdin": data, "cwd": top, "env": {**os.environ, "TMPDIR": temporary}}
            result = subprocess.run([*prefix, "bash", "-c", job], capture_output=True, check=True, **options)
        if "warden" in prefix:
            timed(["warden", "apply", "--yes"], cwd=top)
        if "bwrap" not in prefix:
            put_away(top)
        return int(result.stdout) / 1e6

    def bare_overlay() -> float:
        layers = [tempfile.mkdtemp(dir=os.path.dirname(top)) for _ in ("upper", "work")]
        return untar(
            "bwrap", "--dev-bind", "/", "/", "--overlay-src", top, "--overlay", *layers, top, "--chdir", top
        )

    jobs = {"native": untar, "warden": lambda: untar("warden", "agent", "--"), "a bare overlay": bare_overlay}
    samples = interleave(jobs, rounds=9)
    report(
        f"Unpacking Django's package from a .{kind}: the job's own time (target: within 1.3 times native)",
        samples,
        ours="native",
    )

    def whole(*commands: list[str]) -> float:
        os.sync()
        elapsed = sum(timed(command, cwd=top) for command in commands)
        put_away(top)
        return elapsed

    tar = ["tar", "-xf", archive]
    staged = ["warden", "agent", "--read", os.path.dirname(archive), "--", *tar]
    jobs = {
        "warden": lambda: whole(staged, ["warden", "apply", "--yes"]),
        "native, then sync": lambda: whole(tar, ["sync", "-f", "."]),
    }
    compare("The same from start to applied and durable", jobs, rounds=3)


if __name__ == "__main__":
    small = project("small", 100)
    new_files(small, "tar")
    new_files(small, "tar.gz")
    start(small)
