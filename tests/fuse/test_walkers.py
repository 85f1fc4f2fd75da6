"""A program outside that walks the temporary folder, as `find` or a cleaner does, stops at the view."""

import pytest

MOUNTS = "cut -d' ' -f5 /proc/self/mountinfo | sort | cksum"


@pytest.mark.parametrize("launch", [["--"], ["agent", "--"]], ids=["live", "staged"])
def test_a_walk_outside_is_not_taken_for_the_programs(user, launch):
    user.write("notes.txt", "mine\n")
    runtime = user.root / "run"
    runtime.mkdir()
    script = f"{MOUNTS}; read; {MOUNTS}; echo cached > ~/.cache/file; cat ~/.cache/file"
    env = {"XDG_RUNTIME_DIR": str(runtime)}
    with user.start("warden", *launch, "bash", "-c", script, env=env) as session:
        mounts = session.stdout.readline()
        walked = user.outside(f"timeout -s KILL 20 find {runtime}").stdout
        user.outside(f"timeout -s KILL 20 find {runtime} -path '*{user.project}/notes.txt' -delete")
        output, summary = session.communicate("\n", timeout=60)
    assert output == f"{mounts}cached\n"
    assert "blocked" not in summary
    assert "/view\n" in walked and "/view/" not in walked
    assert user.read("notes.txt") == "mine\n"
