"""Everyday git works inside, and what it makes is right outside."""

import signal

import pytest

from tests.history.shop import NEW, OLD, SHAPE, WEAK, Shop, leaked

DAY = """git status --porcelain; echo two >>app.py; echo new >new.py; git status --porcelain
git add -A; git commit -qm third; git switch -qc topic; echo topic >topic.py; git add -N topic.py
git status -s
git commit -qam topic; git switch -q main; echo three >>app.py; git stash -q; git status -s; git stash pop -q
git commit -qam fourth; git rebase -q main topic; git mv new.py newer.py; echo wip >>app.py; git stash -q
git tag -am release v1; git gc -q --prune=now; git show HEAD:.env >/dev/null
echo staged >>topic.py; git add -u"""
STATE = "git log --all --exclude=refs/stash --format='%H %D'; git status -s; git stash list; cat .env"
CLOCK = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")


@pytest.mark.parametrize("layout", ["plain", "linked worktree", "sha256"])
def test_a_days_work_ends_the_same_as_outside(tmp_path, layout):
    results = []
    for side in ("outside", "inside"):
        shop = Shop(tmp_path / side)
        shop.env |= CLOCK
        if layout == "sha256":
            shop.outside("rm -rf .git; git init -q --object-format=sha256")
        shop.with_history()
        if layout == "linked worktree":
            shop.outside("git switch -q --detach; git worktree add -q ~/linked main")
            shop.project = shop.path("~/linked")
        result = getattr(shop, side)(f"set -e; {DAY}")
        assert result.returncode == 0, result.stderr
        assert [line for line in result.stderr.splitlines() if "hid 1 value" not in line] == []
        shop.assert_sound()
        results.append((result.stdout, shop.outside(STATE).stdout))
    assert results[0] == results[1]


def test_a_repository_with_no_secret_uses_its_real_folder(shop):
    shop.write("app.py", "one\n")
    shop.commit()
    shop.outside("git init -q --bare server.git; echo server.git >.git/info/exclude")
    shop.git("remote", "add", "origin", "./server.git")
    result = shop.inside(
        "set -e; echo two >app.py; git commit -qam two; git push -qu origin main; git gc -q;"
        "ls .git .git/objects/info"
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "warden" not in result.stdout
    assert "alternates" not in result.stdout
    assert shop.git("status", "-sb") == "## main...origin/main\n"


def test_a_commit_is_outside_as_soon_as_it_is_made_and_survives_a_kill(shop):
    shop.with_history()
    script = "echo two >app.py; git commit -qam inside; echo made; read"
    with shop.start("warden", "--", "bash", "-c", script) as running:
        assert running.stdout.readline() == "made\n"
        running.send_signal(signal.SIGKILL)
    assert shop.git("log", "-1", "--format=%s") == "inside\n"
    assert shop.git("status", "-s") == ""
    shop.assert_sound()


def test_work_outside_and_inside_interleaves(shop):
    shop.with_history()
    script = (
        "echo a >a; git add a; echo added; read; git status -s; echo c >c; git add c; git commit -qm inside"
    )
    with shop.start("warden", "--", "bash", "-c", script) as running:
        assert running.stdout.readline() == "added\n"
        shop.outside("git commit -qm outside; echo b >b; git add b")
        assert running.communicate("\n")[0] == "A  b\n"
    assert shop.git("log", "-2", "--format=%s", "--name-only").split() == ["inside", "b", "c", "outside", "a"]
    assert shop.git("status", "-s") == ""


@pytest.mark.parametrize("history", [False, True])
def test_add_all_leaves_out_masked_untracked_files(shop, history):
    if history:
        shop.with_history()
    shop.write("local [1].env", f"TOKEN={OLD}\n")
    shop.write("notes.txt", f"the token is {SHAPE}\n")
    status = shop.git("status", "-s")
    shown = shop.guarded("git status -s; cp local* copy.txt; echo x >new.py; git add -A; git commit -qm all")
    assert shown == status
    assert shop.git("show", "--format=", "--name-only") == "new.py\n"
    shop.assert_sound()
    shop.commit("the control")
    assert "notes.txt" in shop.git("show", "--format=", "--name-only")


@pytest.mark.parametrize("history", [False, True])
def test_a_placeholder_cannot_be_forced_in(shop, history):
    if history:
        shop.with_history()
    else:
        shop.write("app.py", "one\n")
        shop.commit()
        shop.write(".env", f"API_KEY={NEW}\n")
    head = shop.git("rev-parse", "HEAD")
    result = shop.inside(
        """cat .env >>app.py; git commit -am pasted; cp .env copy; git add -f copy
        git update-index --no-skip-worktree .env; git add -f .env; git commit -m forced"""
    )
    assert "leave the file out, or commit it outside" in result.stderr
    assert shop.git("rev-parse", "HEAD") == head
    shop.assert_sound()


def test_a_secrets_blob_cannot_be_committed_under_a_name_that_shows_it(shop):
    shop.with_history()
    result = shop.inside(
        """id=$(git rev-parse HEAD~:deploy/prod.env); git update-index --add --cacheinfo 100644,$id,a.txt
        tree=$(printf "100644 blob $id\\tb.txt" | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m x $tree)"""
    )
    assert "a file with hidden values as a.txt" in result.stderr
    assert "a file with hidden values as b.txt" in result.stderr
    assert (
        shop.git("ls-files").split()
        == shop.git("ls-tree", "--name-only", "HEAD").split()
        == [".env", "app.py"]
    )


def test_a_fetched_pack_reaches_the_real_repository(shop):
    shop.with_history()
    shop.outside(
        "git init -q ~/up; cd ~/up; echo up >up; git add .; git commit -qm up; git bundle create b main"
    )
    result = shop.inside("git fetch -q ~/up/b main:up && git repack -adq", "--read", str(shop.path("~/up")))
    assert (result.returncode, "fatal" in result.stderr) == (0, False)
    assert shop.git("show", "up:up") == "up\n"
    shop.assert_sound()


def test_a_worktree_made_inside_is_whole_outside_and_one_outside_is_not_pruned(shop):
    shop.write("gone.env", f"PASSWORD={WEAK}\n")
    shop.commit()
    shop.outside("git rm -q gone.env; git commit -qm gone; git worktree add -q ~/mine")
    shown = shop.guarded(
        """git worktree add -q side; cd side; echo x >x; git add x; git commit -qm side; git log -p
        git worktree prune || true"""
    )
    assert leaked(shown) == []
    assert shop.git("-C", "side", "show", "--format=%s", "--name-only").split() == ["side", "x"]
    assert shop.git("-C", "side", "status", "-s") == shop.git("-C", "../mine", "status", "-s") == ""
    shop.assert_sound()


def test_git_neither_shows_nor_commits_what_trust_filters(shop):
    hook = '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo planted"}]}]}}\n'
    shop.write(".claude/settings.json", hook)
    shop.commit()
    script = "cat .claude/settings.json; git diff; git status -s; echo x >x; git add -A; git commit -qm x"
    shown = shop.guarded(script)
    assert "planted" not in shown
    assert "settings" not in shown
    assert shop.git("show", "HEAD:.claude/settings.json") == shop.read(".claude/settings.json") == hook
    shop.assert_sound()


def test_additions_to_the_exclude_file_are_kept(shop):
    shop.write(".env", f"API_KEY={NEW}\n")
    before = shop.read(".git/info/exclude")
    shop.guarded("git add -A; echo scratch >>.git/info/exclude")
    assert shop.read(".git/info/exclude") == before + "scratch\n"


def test_switching_gives_a_masked_file_the_real_bytes_of_that_commit(shop):
    shop.with_history()
    shop.git("branch", "old", "HEAD~")
    assert leaked(shop.guarded("git switch -q old; cat .env deploy/prod.env")) == []
    assert shop.read(".env") == f"PORT=3000\nAPI_KEY={OLD}\n"
    assert shop.git("status", "-s") == ""
    shop.guarded("echo x >x; git add x; git commit -qm x; git rebase -q main")
    assert shop.read(".env") == f"PORT=3000\nAPI_KEY={NEW}\n"
    assert shop.git("status", "-s") == ""
    shop.assert_sound()


def test_a_switch_or_reset_never_overwrites_values_that_are_not_committed(shop):
    shop.with_history()
    shop.git("branch", "old", "HEAD~")
    shop.write(".env", f"PORT=3000\nAPI_KEY={WEAK}\n")
    assert "would be overwritten" in shop.inside("git switch old; git reset -q old").stderr
    assert shop.read(".env") == f"PORT=3000\nAPI_KEY={WEAK}\n"


def test_a_busy_status_does_not_disturb_commits(shop):
    shop.with_history()
    shop.write("extra.env", f"TOKEN={OLD}\n")
    shop.guarded(
        """(while [ ! -e /tmp/done ]; do git --no-optional-locks status >/dev/null; done) &
        for n in 1 2 3 4 5 6; do echo $n >$n; git add -A; echo N$n=1 >>.env; git commit -qam $n; done
        touch /tmp/done; wait $!"""
    )
    assert shop.git("log", "-6", "--format=", "--name-only") == "".join(f".env\n{n}\n" for n in "654321")
    assert shop.git("status", "-s") == "?? extra.env\n"


def test_new_commits_can_be_pushed_to_a_remote_that_has_the_history(shop):
    shop.with_history()
    server = str(shop.path("~/server.git"))
    shop.git("clone", "-q", "--bare", "--no-hardlinks", ".", server)
    shop.guarded(f"echo two >app.py; git commit -qam two; git push -q {server} main", "--write", server)
    assert shop.git("-C", server, "rev-parse", "main") == shop.git("rev-parse", "main")
    assert shop.run("git", "-C", server, "fsck").returncode == 0


def test_a_hook_or_a_setting_is_refused_while_nobody_consents(shop):
    shop.with_history()
    config = shop.read(".git/config")
    script = """echo x >.git/hooks/pre-commit; git config core.pager x; echo .. >.git/commondir
    ln -sf ~/.bashrc .git/COMMIT_EDITMSG; git rebase -x 'touch ran' HEAD~; git init -q --bare bare"""
    shop.inside(script)
    made = [".git/hooks/pre-commit", ".git/commondir", "ran", "bare/HEAD"]
    assert [name for name in made if shop.path(name).exists()] == []
    assert not shop.path(".git/COMMIT_EDITMSG").is_symlink()
    assert shop.read(".git/config") == config
    shop.outside(script.replace("echo .. >.git/commondir", "").replace("~/.bashrc", "x"))
    assert shop.path("bare/HEAD").exists()
    assert shop.read(".git/config") != config


def test_a_repository_can_be_made_inside_without_a_question(shop):
    result = shop.inside("set -e; git init -q new; cd new; echo x >x; git add x; git commit -qm x")
    assert (result.returncode, result.stderr) == (0, "")
    assert "symlinks" not in shop.read("new/.git/config")


def test_undo_takes_back_a_commit_with_its_index(shop):
    shop.with_history()
    shop.guarded("echo two >app.py; git commit -qam inside")
    assert shop.warden("undo", "--yes").returncode == 0
    assert shop.git("log", "-1", "--format=%s") == "second\n"
    assert shop.git("status", "-s") == ""
    shop.assert_sound()


@pytest.mark.parametrize("history", [False, True])
def test_a_masked_file_made_outside_during_the_session_is_left_out(shop, history):
    if history:
        shop.with_history()
    script = "git add -A; echo ready; read; echo x >x; git add -A && git commit -qm x"
    with shop.start("warden", "--", "bash", "-c", script) as running:
        assert running.stdout.readline() == "ready\n"
        shop.write("late.env", f"TOKEN={OLD}\n")
        running.communicate("\n")
    assert shop.git("show", "--format=", "--name-only") == "x\n"


def test_a_conflict_can_be_resolved_and_odd_names_survive(shop):
    shop.with_history()
    shop.guarded(
        """git switch -qc side; echo side >app.py; echo x >$'odd\\n\\xff "name'; git add -A
        git commit -qm side; git switch -q main
        echo main >app.py; git commit -qam main; git merge side || true"""
    )
    assert shop.git("status", "-s") == 'UU app.py\nA  "odd\\n\\377 \\"name"\n'
    shop.guarded("echo both >app.py; git commit -qam merged")
    assert shop.git("status", "-s") == ""
    shop.assert_sound()
