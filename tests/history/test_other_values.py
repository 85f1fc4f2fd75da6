"""Two versions of a file that differ only in a hidden value look alike to git."""

import pytest

from tests.history.shop import NEW, OLD, SHAPE
from tests.history.test_masked_edits import LITERAL, SOURCE, STATE, furnished, run

OTHER = "Maple-garden-31"
RESTORES = """git restore --source=rotated src; git status -s; git commit -qam one
git restore -s main~2 .env; git status -s"""
PICKS = "edit 9 9; git commit -qam nine; git cherry-pick rotated >/dev/null"


def with_rotated_branch(folder):
    shop = furnished(folder)
    shop.git("switch", "-qc", "rotated")
    shop.write("src/auth.py", SOURCE.replace(LITERAL, OTHER).replace("line1 = 0", "line1 = 1"))
    shop.commit("rotate")
    shop.git("switch", "-q", "main")
    return shop


@pytest.mark.parametrize(
    ("how", "script"),
    [
        pytest.param("live", RESTORES, id="live restore"),
        pytest.param(
            "overlay", "git checkout -q main~ -- .env; git checkout -q rotated -- src", id="checkout"
        ),
        pytest.param("copy", "git switch -qc old main~", id="switch"),
        pytest.param("overlay", PICKS, id="cherry-pick"),
    ],
)
def test_the_file_gets_the_values_of_the_version_that_was_asked_for(tmp_path, how, script):
    control, shop = with_rotated_branch(tmp_path / "outside"), with_rotated_branch(tmp_path / "inside")
    assert run(shop, how, script) == run(control, "outside", script)
    state = f"{STATE} deploy/*"
    assert shop.outside(state).stdout == control.outside(state).stdout
    assert OLD in shop.read(".env") or OTHER in shop.read("src/auth.py")
    shown = shop.guarded("cat .env src/auth.py")
    assert not any(value in shown for value in (OLD, NEW, OTHER, LITERAL))
    if how != "live":
        assert shop.warden("undo", "--yes").returncode == 0
        assert (shop.git("status", "-s"), shop.read("src/auth.py")) == ("", SOURCE)


def test_a_staged_pick_of_a_value_that_both_sides_changed_is_not_applied(tmp_path):
    shop = with_rotated_branch(tmp_path)
    shop.write("src/auth.py", SOURCE.replace(LITERAL, "Birch-window-58").replace("line9 = 0", "line9 = 9"))
    shop.commit("also")
    shop.warden("agent", "--", "git", "cherry-pick", "rotated")
    assert "src/auth.py: its versions differ in a hidden value" in shop.warden("apply", "--yes").stderr
    assert shop.git("log", "-1", "--format=%s") == "also\n"


def test_a_staged_restore_from_a_commit_fails_and_names_the_file(shop):
    script = "git restore -s main~ .env || echo failed; echo A=1 >>.env; git restore .env && echo plain"
    result = shop.with_history().warden("agent", "--", "bash", "-c", script)
    assert result.stdout == "failed\nplain\n"
    assert "the hidden values were not restored in ./.env" in result.stderr


def test_a_switch_between_committed_values_loses_none(shop):
    shop.write(".envrc", f"export GITHUB_TOKEN={SHAPE}\n")
    shop.with_history().git("switch", "-qc", "topic")
    shop.write(".envrc", f"export GITHUB_TOKEN={SHAPE[:-2]}zz\nexport A=1\n")
    shop.commit()
    result = shop.inside("git switch -qc old main~ && git status -s")
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert "dropped" not in result.stderr
    assert (shop.git("status", "-s"), shop.read(".envrc")) == ("", f"export GITHUB_TOKEN={SHAPE}\n")


def test_a_guess_that_undo_replaces_is_not_confirmed(shop):
    line = f"db_password = '{LITERAL}'\n"
    shop.write("tests/db.py", line)
    shop.guarded(f'echo "{line.strip()}" >guess; mv guess tests/db.py; echo x=1 >>tests/db.py')
    assert shop.warden("undo", "--yes").returncode == 0
    assert shop.read("tests/db.py") == line
    assert LITERAL not in shop.guarded("cat tests/db.py")
