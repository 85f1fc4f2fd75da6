"""Random file operations give the same tree whether run directly, staged and applied, or live."""

import random
import shutil

import pytest

from tests.changes.work import on_linux, snapshot, stage, succeed
from tests.user import SOAK

pytestmark = on_linux  # The operations use GNU options.

NAMES = ["a", "b", "c", "d d", "é"]
OPERATIONS = [
    *["echo {n} > {p}", "echo {n} >> {p}", "mkdir -p {p}", "mkdir -p {p} && echo {n} > {p}/a"] * 2,
    *["rm -f {p}", "rm -rf {p}", "rm -rf {p} && mkdir {p}", "rm -rf {p} && echo {n} > {p}", "rmdir {p}"],
    *["mv -T {p} {q}", "mv -T {p} {q}", "cp -RPT {p} {q}", "ln -sT missing{n} {p}", ": >> {p}"],
    *["chmod {mode} {p}", "test -f {p} && truncate -s 1 {p}", "test -f {p} && sed -i s/1/x/ {p}"],
    "head -c {n} /dev/zero > {p}",
]


def script(rng, length):
    def path():
        return "'" + "/".join(rng.choices(NAMES, k=rng.choice([1, 2, 2, 3]))) + "'"

    lines = [
        rng.choice(OPERATIONS).format(
            p=path(), q=path(), n=rng.randrange(1000), mode=rng.choice(["700", "755", "750"])
        )
        for _ in range(length)
    ]
    # One that fails may get half-way, and by another route on an overlay, so a folder never goes into itself.
    return "set +e\n" + "\n".join(line for line in lines if not nested(line)) + "\ntrue"


def nested(line):
    paths = line.split("'")[1::2]
    return line.startswith(("mv", "cp")) and (paths[1] + "/").startswith(paths[0] + "/")


def in_areas(rng, length):
    """Many independent trees in one session, since a session costs more than an operation."""
    return "\n".join(f"(mkdir -p area{n}; cd area{n}\n{script(rng, length)}\n) 2>/dev/null" for n in range(6))


@pytest.mark.parametrize("mode", ["overlay", "copy", "live"])
@pytest.mark.parametrize("seed", [1, 2, 3] if SOAK else [1])
def test_staged_work_equals_direct_work_and_undo_gives_back_the_start(user, mode, seed):
    rng = random.Random(f"{mode}{seed}")
    user.outside(in_areas(rng, 40))
    first = snapshot(user.project)
    work = in_areas(rng, 30)
    direct = shutil.copytree(user.project, user.root / "direct", symlinks=True)
    user.outside(work, cwd=direct)
    assert snapshot(direct) != first

    if mode == "live":
        assert user.inside(work).returncode == 0
    else:
        stage(user, work, *(["--copy"] if mode == "copy" else []))
        assert snapshot(user.project) == first
        succeed(user, "apply", "--yes")
    assert snapshot(user.project) == snapshot(direct)
    assert "left alone" not in succeed(user, "undo", "--yes").stderr
    assert snapshot(user.project) == first
