"""Git commits and discards an edit to a masked file as it does outside."""

import pytest

from tests.history.shop import EVERY_OBJECT, NEW, OLD, SHAPE, WEAK, Shop, leaked
from tests.history.test_work import CLOCK

LITERAL = "Tulip-harbor-77"
SOURCE = f"key = '{NEW}'\ntoken = '{SHAPE}'\ndb_password = '{LITERAL}'\n"
SOURCE += "".join(f"line{n} = 0\n" for n in range(1, 12))
STATE = """git log --branches --tags --format='%H %s %D'; git status -s; git ls-files -sv
git stash list --format=%T; cat .env src/*.py *.env"""
EDIT = 'edit() { sed -i "s/^line$1 = .*/line$1 = $2/" src/auth.py; }; set -e\n'
COMMITS = """git status -s; edit 1 1; git status -s; git diff --stat; git add src; git status -s
git commit -qm add; edit 2 2; echo A=1 >>db.env; git commit -qam all
edit 3 3; echo B=1 >>.env; git commit -qm -a src/auth.py; git status -s
git commit -qi --amend --no-edit .env; edit 7 7; git commit -qa --amend --no-edit
 git commit -qm nothing . || echo nothing
chmod +x src/auth.py; git commit -qam mode; git tag -am release v1; git show --stat --format=%s HEAD~
edit 4 4; git add -A; edit 5 5; git status -s"""
DISCARDS = """echo A=1 >>.env; git restore .env; git status -s
edit 1 1; git checkout -q -- src; git status -s
edit 2 2; rm db.env; git status -s; git reset -q --hard; git status -s; git restore db.env
edit 3 3; git stash -q; git status -s; git stash pop -q; git status -s; git stash -q"""
BRANCHES = """git switch -qc topic; edit 1 1; git commit -qam one; edit 2 2; git commit -qam two
git switch -q main; echo x >x; git add x; git commit -qm x; git rebase -q main topic
git switch -q main; git cherry-pick topic~ >/dev/null
git switch -qc other; edit 9 9; git commit -qam nine
git switch -q main; echo y >y; git add y; git commit -qm y; git merge -q --no-edit other; git status -s"""
MERGES = """git switch -qc topic; edit 1 1; git commit -qam one; edit 3 3; git commit -qam three
git switch -qc other main; edit 6 6; git commit -qam six; git switch -qc third main; edit 6 7
git commit -qam seven; git switch -q main; edit 9 9; git commit -qam nine
git rebase -q main topic || git rebase --continue >/dev/null
git switch -q main; git merge -q --no-edit other; git cherry-pick topic~ >/dev/null
git merge -q third || git status -s; sed -i '/^[<=>]/d' src/auth.py; git commit -qam both; git status -s
git switch -qc picks other; git cherry-pick topic~ topic >/dev/null || {
git commit -qC CHERRY_PICK_HEAD; git cherry-pick --continue || git commit -qC CHERRY_PICK_HEAD; } >/dev/null
echo '# wip' >>src/auth.py; git stash -q; git switch -q topic; git stash pop -q; git status -s"""
MOVES = """git mv src/auth.py src/b.py; git commit -qm mv; echo x >>src/b.py; git restore src; git status -s
echo x >>src/b.py; git commit -qam x; git mv src/b.py src/auth.py; git rm -q db.env; git commit -qm rm
git revert --no-edit HEAD >/dev/null; git checkout -q main~5 -- .env; git commit -qm old
git worktree add -q side; cd side; echo A=1 >>.env; git commit -qam side; echo B=1 >>.env; git restore .
git status -s; cd ..; git merge -q side; git mv src/b.py src/auth.py"""

RENAMES = """edit 1 1; git commit -qam edit; git mv src/auth.py src/b.py; git commit -qm mv
echo x >>src/b.py; git commit -qam x; git mv src/b.py src/c.py; echo y >>src/c.py; git commit -qam both
mv src/c.py src/d.py; mv db.env prod.env; echo A=1 >>prod.env; git add -A; git commit -qm two
mv src/d.py src/e.py; git add -A; git status -s"""


def furnished(folder):
    shop = Shop(folder)
    shop.env |= CLOCK
    shop.write("src/auth.py", SOURCE)
    shop.write("db.env", f"DB_PASSWORD={WEAK}\n")
    return shop.with_history()


def run(shop, how, script):
    """What the script prints. Its work has landed afterwards."""
    if how == "outside":
        result = shop.outside(EDIT + script)
    elif how == "live":
        result = shop.inside(EDIT + script)
    else:
        flags = ["--copy"] if how == "copy" else []
        result = shop.warden("agent", *flags, "--", "bash", "-c", EDIT + script)
    assert result.returncode == 0, result.stdout + result.stderr
    if how in ("overlay", "copy"):
        applied = shop.warden("apply", "--yes")
        assert applied.returncode == 0, applied.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("how", "script"),
    [
        pytest.param("live", COMMITS, id="live commits"),
        pytest.param("live", DISCARDS, id="live discards"),
        pytest.param("live", BRANCHES, id="live branches"),
        pytest.param("live", MERGES, id="live merges"),
        pytest.param("live", MOVES, id="live moves"),
        pytest.param("live", RENAMES, id="live renames"),
        pytest.param("overlay", RENAMES, id="overlay renames"),
        pytest.param("overlay", COMMITS, id="overlay commits"),
        pytest.param("copy", DISCARDS + "\n" + BRANCHES, id="copy discards and branches"),
    ],
)
def test_it_ends_the_same_as_outside(tmp_path, how, script):
    control, shop = furnished(tmp_path / "outside"), furnished(tmp_path / "inside")
    assert run(shop, how, script) == run(control, "outside", script)
    assert shop.outside(STATE).stdout == control.outside(STATE).stdout
    shop.assert_sound()
    shown = shop.guarded(f"git log -p --all; git diff; {EVERY_OBJECT}")
    assert leaked(shown) == []
    assert SHAPE not in shown
    assert LITERAL not in shown
    assert leaked(control.outside(EVERY_OBJECT).stdout)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("mkdir tests; mv src/auth.py tests; echo x >>tests/auth.py", "tests/auth.py: under that name"),
        ("mv db.env prod.env", "prod.env: it has a"),
    ],
)
def test_a_rename_that_cannot_be_committed_fails_and_names_the_file(tmp_path, script, message):
    shop, mine = furnished(tmp_path), "Vb6Nq1Zs8Kd3Xw5Tj7Lm2Hc9"
    if "db.env" in script:
        shop.write("db.env", f"DB_PASSWORD={mine}\nMY_TOKEN={mine[::-1]}\n")
    script += "; git add -A && git commit -qm mv"
    shop.warden("agent", "--", "bash", "-c", script)
    for result in (shop.warden("apply", "--yes"), shop.inside(script)):
        assert result.returncode != 0
        assert f"git may not store {message}" in result.stderr
    assert shop.git("log", "-1", "--format=%s") == "second\n"
    assert mine not in shop.outside(EVERY_OBJECT).stdout
    assert LITERAL not in shop.guarded(f"grep -r . *; {EVERY_OBJECT}")


def test_a_staged_rename_on_another_branch_keeps_the_values_of_that_branch(tmp_path):
    shop = furnished(tmp_path)
    shop.outside("git switch -qc new; sed -i s/-42/-43/ db.env; git commit -qam new; git switch -q main")
    run(shop, "overlay", "git switch -q new; git mv db.env b.env; echo A=1 >>b.env; git commit -qam mv")
    assert shop.read("b.env") == shop.git("show", "HEAD:b.env") == "DB_PASSWORD=t1ger-43\nA=1\n"


def test_a_moved_fixture_is_committed_as_a_rename_after_many_files_were_read(tmp_path):
    shop = furnished(tmp_path)
    for name in ("docs/a.py", "tests/b.py"):
        shop.write(name, f"db_password = 'Maple-{name[0]}-garden-31'\n")
    shop.write("docs/long.txt", "word\n" * 200_000)
    shop.commit()
    shop.write("docs/mine.py", "smtp_password = 'Cedar-meadow-58'\n")
    moves = "mv docs guide; mv tests/b.py b.py; mv src lib"
    shown = shop.guarded(
        f"git status -s; cat docs/* >/dev/null; {moves}; git add -A; git commit -qm mv; cat guide/*.py"
    )
    assert "Maple-d-garden-31" in shown
    assert "Cedar-meadow-58" not in shown + shop.outside(EVERY_OBJECT).stdout
    assert shop.git("show", "--name-status", "--format=").split()[::3] == ["R100"] * 4
    assert shop.git("status", "-s") == "?? guide/mine.py\n"
    shop.assert_sound()


def test_git_says_once_that_it_leaves_a_file_out(tmp_path):
    shop = furnished(tmp_path)
    shop.write("local.env", f"DB_PASSWORD={WEAK}\n")
    said = shop.guarded("exec 2>&1; for n in 1 2; do echo $n >$n; git add -A; git commit -qm $n; done")
    assert said.count("git leaves out local.env") == 1
    assert "local.env" not in shop.git("ls-files")


def test_a_blob_that_was_only_staged_stays_hidden_when_the_cache_is_gone(tmp_path):
    shop = furnished(tmp_path)
    shop.write(".pgpass", "db:5432:shop:app:Qm7vX2pLr9\n")
    shop.commit()
    shop.guarded("echo '# note' >>.pgpass; git add .pgpass; git reset -q --hard")
    shop.outside("rm -r ~/.local/state/warden/git")
    shown = shop.guarded(EVERY_OBJECT)
    assert "# note" in shown
    assert "Qm7vX2pLr9" not in shown


def test_a_value_that_is_not_committed_fails_the_commit_and_is_saved_when_discarded(tmp_path):
    shop = furnished(tmp_path)
    head, mine = shop.git("rev-parse", "HEAD"), "Vb6Nq1Zs8Kd3Xw5Tj7Lm2Hc9"
    shop.write(".env", f"PORT=3000\nAPI_KEY={mine}\n")
    for_each = (
        "for how in 'add .env' 'commit -am x' 'commit -m x .env' stash; do git $how && echo passed; done"
    )
    restore = "echo x >>src/auth.py; git restore .; git status -s"
    result = shop.inside(f"echo A=1 >>.env; {for_each}; git status -s; {restore}")
    assert "a secret in .env was dropped" in result.stderr
    assert "a secret in src/auth.py" not in result.stderr
    assert result.stdout == " M .env\n"
    assert result.stderr.count("git cannot take .env") >= 4
    assert shop.git("rev-parse", "HEAD") == head
    assert mine not in shop.outside(EVERY_OBJECT).stdout
    assert shop.read(".env") == f"PORT=3000\nAPI_KEY={NEW}\n"
    assert mine in shop.outside("cat ~/.local/state/warden/projects/*/saved/*").stdout
    shop.assert_sound()


def test_a_value_that_the_user_only_staged_does_not_become_a_fixture_by_an_edit(shop):
    shop.with_history().write("tests/keys.py", f"token = '{SHAPE}'\n")
    shop.git("add", "tests")
    result = shop.inside("git commit -qm theirs; echo x=1 >>tests/keys.py; git commit -qam edit")
    assert "git cannot take tests/keys.py" in result.stderr
    assert SHAPE not in shop.guarded(f"cat tests/keys.py; {EVERY_OBJECT}")


def test_a_staged_commit_with_a_value_that_is_not_committed_is_not_applied(tmp_path):
    shop = furnished(tmp_path)
    shop.write("db.env", f"DB_PASSWORD={WEAK}\nMY_TOKEN=Vb6Nq1Zs8Kd3Xw5Tj7Lm2Hc9\n")
    shop.warden("agent", "--", "git", "commit", "-qam", "all")
    result = shop.warden("apply", "--yes")
    assert result.returncode != 0
    assert "git may not store db.env" in result.stderr
    assert shop.git("log", "-1", "--format=%s") == "second\n"
    shop.assert_sound()


@pytest.mark.parametrize("how", ["live", "overlay"])
def test_undo_takes_the_commit_back(tmp_path, how):
    shop = furnished(tmp_path)
    before = shop.outside(STATE).stdout
    run(shop, how, "edit 1 1; git commit -qam edit")
    assert shop.git("show", "HEAD:src/auth.py") == SOURCE.replace("line1 = 0", "line1 = 1")
    assert shop.warden("undo", "--yes").returncode == 0
    assert shop.outside(STATE).stdout == before


def test_a_merge_does_not_lose_a_value_that_the_other_side_changed(tmp_path):
    shop = furnished(tmp_path)
    shop.write("db.env", f"TOKEN={OLD}\n" + "".join(f"N{n}=0\n" for n in range(9)))
    shop.commit()
    shop.outside(f"git switch -qc new; sed -i s/{OLD}/{NEW}/ db.env; git commit -qam new; git switch -q main")
    result = shop.inside("echo A=1 >>db.env; git commit -qam edit; git merge --no-edit new")
    assert result.returncode != 0
    assert "db.env: its versions differ in a hidden value" in result.stderr
    assert shop.git("log", "-1", "--format=%s") == "edit\n"
    assert shop.git("status", "-s") == ""
    shop.assert_sound()


def test_a_pack_with_a_placeholder_is_refused_where_history_has_no_secret(shop):
    shop.write("app.py", "one\n")
    shop.commit()
    shop.write(".env", f"API_KEY={NEW}\n")
    script = "git -c core.bigFileThreshold=1 add -f .env || echo refused; git gc -q && echo packed"
    assert shop.inside(script).stdout == "refused\npacked\n"
    shop.assert_sound()
