"""What masking adds to a cold read of a whole tree, beside the same view with masking taken out."""

import os
import statistics
import sys

from bench import measure, trees
from tests.user import User

# The clock is read inside, so that start-up is left out. Warden's notice spells out the word that is sought.
READ = "s=$EPOCHREALTIME; rg -uuu -c --no-messages -g '!.warden' 7edac7ed . | wc -l; echo $s $EPOCHREALTIME"
MAIN = "from warden.cli import main; main()"
# No name protects a file, no folder is searched for one, no file is told from text, and no byte is searched.
BLIND = """import os
from unittest.mock import patch
for target, result in {
    "warden.redact.redactor.Redactor.rule": None,
    "warden.redact.redactor.Redactor.prepare": None,
    "warden.redact.redactor.Redactor.is_plain": True,
    "warden.redact.finder.Finder.find": [],
    "warden.secrets.preload._learn_deeper": None,
    "warden.fuse.binaries.OpenBinaries.classify": None,
}.items():
    patch(target, lambda *arguments, result=result, **options: result).start()
patch(
    "warden.fuse.reading.Reading._read_large",
    lambda self, handle, status, offset, size: os.pread(handle.descriptor, size, offset),
).start()
"""
KNOWN_VALUES = 40


def cold_read(user: User, masking: bool) -> float:
    program = MAIN if masking else BLIND + MAIN
    # With one state for both, each run would know other values than the last, and search git's history anew.
    env = {} if masking else {"XDG_STATE_HOME": str(user.path("~/.local/blind"))}
    done = user.run(trees.PYTHON, "-c", program, "--", "bash", "-c", READ, env=env, timeout=900)
    assert done.returncode == 0, done.stderr
    masked, start, end = done.stdout.split()
    assert (masked != "0") == masking, done.stdout
    return (float(end) - float(start)) * 1000


def main() -> None:
    for tree in sys.argv[1:] or ["django", "rxjs"]:
        user = trees.user_with(tree)
        user.write(".env", "".join(f"API_TOKEN_{n}={os.urandom(16).hex()}\n" for n in range(KNOWN_VALUES)))
        jobs = {"warden": lambda u=user: cold_read(u, True), "no masking": lambda u=user: cold_read(u, False)}
        samples = measure.interleave(jobs, rounds=7 if tree == "django" else 3)
        measure.report(f"{tree}: cold read, with {KNOWN_VALUES} known values", samples)
        ratio = statistics.median(samples["warden"]) / statistics.median(samples["no masking"])
        print(f"  masking adds {ratio - 1:.0%} (target: under 40%)")


if __name__ == "__main__":
    main()
