import json
import shutil
import sys
import tempfile

import pytest

from tests.changes.work import SECRET, on_linux, snapshot, stage, state, succeed
from tests.user import CHECKOUT, SOAK, WARDEN

WORK = """echo PORT=1 >> .env; rm -r gone; echo file > gone; rm file; mkdir file; ln -s x file/link
chmod 755 closed; echo new > closed/new; chmod 555 closed; mkdir -p whole/a; echo 1 > whole/a/1"""

CRASH = """import os, sys; from warden.cli import main
sys.addaudithook(lambda e, a: e == 'os.rename' and a[1] == '{}' and os._exit(9)); main()"""


def prepare(user):
    shutil.rmtree(user.path(".git"))
    for name in ("gone/old", "file", "closed/old"):
        user.write(name, name)
    user.write(".env", f"TOKEN={SECRET}\n")
    user.path("closed").chmod(0o555)
    direct = shutil.copytree(user.project, user.root / "direct")
    user.outside(WORK, cwd=direct)
    stage(user, WORK)
    return [repr(sorted(snapshot(folder).items())) for folder in (user.project, direct)]


@pytest.mark.parametrize(
    ("verb", "how", "mounts"), [("apply", "kill", 1), ("apply", "full", 2), ("undo", "kill", 2)]
)
def test_a_stop_at_every_step_leaves_all_or_nothing(user, verb, how, mounts):
    kept = str(state(user))
    if mounts == 2:
        kept = user.env["XDG_STATE_HOME"] = tempfile.mkdtemp()
    nothing, everything = prepare(user)
    if verb == "undo":
        succeed(user, "apply", "--yes")
        nothing, everything = everything, nothing
    stride = 1 if SOAK or how == "kill" else 3
    driver = [sys.executable, "-m", "tests.changes.crashes", verb, how, str(stride), str(user.project), kept]
    result = user.run(*driver, env={"PYTHONPATH": str(CHECKOUT)}, timeout=170)
    assert result.returncode == 0, result.stderr
    runs = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(runs) * stride > 25
    for run in runs:
        assert run["tree"] in (nothing, everything), run["said"]
        assert run["retried"] == everything, run["said"]
        assert "bug" not in run["said"]
        if "rolled back" in run["said"] or "completed" in run["said"]:
            assert run["tree"] == (nothing if "rolled back" in run["said"] else everything)
    assert any("rolled back" in run["said"] for run in runs)
    assert any(f"completed the interrupted {verb}" in run["said"] for run in runs)


@on_linux
def test_a_disk_that_is_really_full(user):
    shutil.rmtree(user.path(".git"))
    script = (
        f"echo one > small; {WARDEN} agent --copy -- sh -c "
        "'echo two > small; head -c 2000000 /dev/zero > big'; "
        f"{WARDEN} apply --yes; echo $?; ls -A; cat small"
    )
    small_disk = ["--dev", "/dev", "--size", "1000000", "--tmpfs", user.project, "--chdir", user.project]
    result = user.run("bwrap", "--bind", "/", "/", *small_disk, "sh", "-c", script)
    assert "rolled back: big: No space left on device" in result.stderr
    assert result.stdout == "1\nsmall\none\n"


def test_a_roll_back_spares_what_the_user_wrote_after_the_crash(user):
    user.write("a", "old a")
    user.write("b", "old b")
    stage(user, "echo new > a; echo new > b")
    assert user.run(sys.executable, "-c", CRASH.format("b"), "apply", "--yes").returncode == 9
    assert (user.read("a"), user.read("b")) == ("new\n", "old b")
    user.write("a", "by hand")
    result = user.inside("cat a b")
    assert result.stdout == "by handold b"
    assert "rolled back the interrupted apply" in result.stderr and "left a alone" in result.stderr
    assert [path.read_text() for path in state(user).glob("projects/*/rescued/*/a")] == ["old a"]


def test_a_roll_back_spares_what_the_user_put_in_a_folder_that_had_moved_whole(user):
    stage(user, "mkdir -p a/b; echo 1 > a/b/1; echo 2 > a/2; echo new > z")
    assert user.run(sys.executable, "-c", CRASH.format("z"), "apply", "--yes").returncode == 9
    user.write("a/mine", "by hand")
    assert "rolled back" in succeed(user, "sessions").stderr
    assert snapshot(user.project).keys() == {"a", "a/mine"}
    succeed(user, "apply", "--yes")
    assert snapshot(user.project).keys() == {"a", "a/mine", "a/b", "a/b/1", "a/2", "z"}
