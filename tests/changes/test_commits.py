import shutil

from tests.changes.work import SECRET, WITHOUT_FUSE, both, on_linux, stage, succeed

COMMIT = "echo two >> file; git commit -qam 'by the agent'; echo three >> file"


def history(user, **options):
    return user.git("log", "--format=%s", **options).splitlines()


def start(user):
    user.write("file", "one\n")
    user.write(".env", f"TOKEN={SECRET}\n")
    user.commit("first")


@both
def test_commits_arrive_as_commits_and_undo_takes_them_back(user, backend):
    start(user)
    inside = stage(user, f"git show HEAD:.env; {COMMIT}; git config core.pager evil", *backend)
    assert "REDACTED" in inside.stdout and "not applied: .git/config" in inside.stderr
    assert history(user) == ["first"]
    assert "by the agent" in succeed(user, "diff").stdout
    succeed(user, "apply", "--yes")
    assert history(user) == ["by the agent", "first"]
    assert user.git("status", "--short") == " M file\n"
    assert SECRET in user.git("show", "HEAD:.env") and "evil" not in user.read(".git/config")
    user.git("fsck", "--strict")
    succeed(user, "undo", "--yes")
    assert (history(user), user.git("status", "--short")) == (["first"], "")


def test_undo_keeps_commits_that_are_still_staged(user):
    start(user)
    user.write(".git/hooks/post-merge", f"#!/bin/sh\necho {SECRET}\n")
    assert "not applied" not in stage(user, f"{COMMIT}; touch other").stderr
    succeed(user, "apply", "--yes", "--only", "other")
    succeed(user, "undo", "--yes")
    succeed(user, "apply", "--yes")
    assert history(user) == ["by the agent", "first"]


def test_a_commit_cannot_slip_content_past_the_review(user):
    start(user)
    stage(user, "echo evil | tee .envrc shown; git add -A; git commit -qm harmless; rm .envrc")
    shown = succeed(user, "diff").stdout
    assert shown.count("committed with") == 1 and "not shown here: .envrc" in shown
    assert user.warden("apply", "--yes").returncode == 1 and history(user) == ["first"]


def test_commits_held_up_by_a_lock_land_with_the_next_command(user):
    start(user)
    stage(user, COMMIT)
    lock = user.write(".git/refs/heads/main.lock", "")
    assert "cannot finish the apply" in user.warden("apply", "--yes").stderr
    lock.unlink()
    assert "completed the interrupted apply" in succeed(user, "sessions").stderr
    assert (history(user), user.git("status", "--short")) == (["by the agent", "first"], " M file\n")


def test_files_do_not_land_without_the_stash_that_has_my_work(user):
    start(user)
    user.write("file", "mine\n")
    stage(user, "git stash -q")
    result = user.warden("apply", "--yes", "--no-commits")
    assert result.returncode == 1 and "stash" in result.stderr and user.read("file") == "mine\n"


def test_a_branch_that_moved_outside_rejects_the_commits(user):
    start(user)
    stage(user, COMMIT)
    user.write("mine", "")
    user.commit("by the user")
    result = user.warden("apply", "--yes")
    assert result.returncode == 1 and "main has moved" in result.stderr and user.read("file") == "one\n"
    succeed(user, "apply", "--yes", "--no-commits")
    assert user.read("file") == "one\ntwo\nthree\n" and history(user) == ["by the user", "first"]


@on_linux
def test_a_linked_worktree_without_fuse(user):
    start(user)
    tree = user.home / "linked"
    user.git("worktree", "add", "-q", str(tree))
    result = user.run(*WITHOUT_FUSE, "agent", "--", "bash", "-ec", COMMIT, cwd=tree)
    assert result.returncode == 0, result.stderr
    assert history(user, cwd=tree) == ["first"]
    succeed(user, "apply", "--yes", cwd=tree)
    assert history(user, cwd=tree) == ["by the agent", "first"]


def test_a_copy_leaves_out_a_nested_history_with_a_secret(user):
    user.write("inner/.env", f"TOKEN={SECRET}\n")
    user.outside("cd inner; git init -q; git add -A; git commit -qm first")
    script = "git -C inner show HEAD:.env || true"
    assert SECRET in user.outside(script).stdout
    assert SECRET not in stage(user, script, "--copy").stdout


def test_a_new_repository_cannot_commit_a_placeholder(user):
    shutil.rmtree(user.path(".git"))
    user.write(".env", f"TOKEN={SECRET}\n")
    stage(user, "git init -q; git add -A; git commit -qm first")
    result = user.warden("apply", "--yes")
    assert "a placeholder was committed" in result.stderr and not user.path(".git").exists()
