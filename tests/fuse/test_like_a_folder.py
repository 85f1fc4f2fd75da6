"""Random operations through the view give what they give in a plain folder, errors included."""

import ast
import os
import random
import time
from pathlib import Path

import pytest

from tests.fuse import operations
from tests.user import WARDEN

NAMES = ["a", "b", "c", "naïve ☃", os.fsdecode(b"\xff\n")]
FLAGS = [os.O_RDONLY, os.O_RDWR, os.O_RDWR | os.O_CREAT, os.O_WRONLY | os.O_CREAT | os.O_APPEND]
FLAGS += [os.O_RDWR | os.O_CREAT | os.O_TRUNC, os.O_WRONLY | os.O_CREAT | os.O_EXCL]
STEPS = int(os.environ.get("WARDEN_SOAK", 1)) * 1500


def operation(rng, links):
    def path():
        return "/".join(rng.choices(NAMES, k=rng.choice([1, 1, 1, 2, 2, 3])))

    slot, data = rng.randrange(3), rng.randbytes(rng.randrange(1, 30))
    return rng.choice(
        [
            *[("open", slot, path(), rng.choice(FLAGS))] * 3,
            *[("save", path(), data), ("rename", path(), path()), ("mkdir", path()), ("unlink", path())] * 2,
            ("close", slot),
            ("write", slot, data, rng.choice([1, 1, 9000])),
            ("pwrite", slot, data, rng.randrange(9000)),
            ("pread", slot, rng.randrange(100)),
            ("ftruncate", slot, rng.randrange(5000)),
            ("fsync", slot),
            ("fsize", slot),
            ("map", slot, data),
            ("load", path()),
            ("rmdir", path()),
            ("link", path(), path()) if links else ("mkfifo", path()),
            ("symlink", rng.choice(NAMES), path()),
            ("chmod", path(), rng.choice([0o700, 0o755, 0o750])),
            ("touch", path(), rng.randrange(10**18)),
            ("describe", path()),
        ]
    )


def flat(entry, path="."):
    if not (isinstance(entry, tuple) and isinstance(entry[1], dict)):
        return {path: entry}
    children = (flat(child, f"{path}/{name}") for name, child in entry[1].items())
    return {path: entry[0], **{name: value for child in children for name, value in child.items()}}


@pytest.mark.parametrize(("seed", "links"), [(1, False), (2, False), (3, True)])
def test_random_operations_with_edits_from_outside(user, tmp_path, seed, links):
    user.write("operations.py", Path(operations.__file__).read_text())
    for folder in (user.path("tree"), tmp_path / "plain"):
        folder.mkdir()
    plain, outside = operations.Operator(tmp_path / "plain"), operations.Operator(user.path("tree"))
    process = user.start(WARDEN, "--", "python3", "operations.py", "tree")

    def inside(*step):
        process.stdin.write(ascii(step) + "\n")
        process.stdin.flush()
        return ast.literal_eval(process.stdout.readline())

    def converge():
        expected, deadline = plain.describe("."), time.monotonic() + 20
        while inside("describe", ".") != expected and time.monotonic() < deadline:
            time.sleep(0.01)
        assert flat(inside("describe", ".")) == flat(expected) == flat(outside.describe("."))

    rng = random.Random(seed)
    for number in range(STEPS):
        step = operation(rng, links)
        assert inside(*step) == plain.perform(*step), (number, step)
        if number % 100 == 99:
            inside("close_all"), plain.close_all()
            for step in (operation(rng, links) for _ in range(25)):
                assert outside.perform(*step) == plain.perform(*step)
            outside.close_all(), plain.close_all()
            converge()
            # A lock waits for the events that are still on their way.
            assert inside("lock") is None
    converge()
    _, errors = process.communicate(timeout=60)
    assert errors == ""
