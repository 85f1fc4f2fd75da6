"""Commits made in a staged session wait for apply, and arrive as commits."""

import pytest

from tests.history.shop import EVERY_OBJECT, leaked
from tests.redact.samples import Forgetful
from warden import git
from warden.history import landing, staging
from warden.history.visibility import Sight
from warden.history.work_trees import WorkTrees
from warden.redact.redactor import Redactor
from warden.secrets.vault import Vault

COMMIT = "echo two >app.py; git commit -qam staged"


def stage(shop, script):
    result = shop.warden("agent", "--", "bash", "-c", f"set -e; {script}")
    assert "is kept" in result.stderr or "warden apply" in result.stderr, result.stderr
    assert result.returncode == 0, result.stderr
    return result


def apply(shop):
    result = shop.warden("apply", "--yes")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("layout", ["plain", "packed", "linked worktree"])
def test_commits_wait_then_arrive_and_can_be_undone(shop, layout):
    shop.with_history()
    if layout == "packed":
        shop.git("gc", "-q")
    if layout == "linked worktree":
        shop.outside("git switch -q --detach; git worktree add -q ~/linked main")
        shop.project = shop.path("~/linked")
    before = shop.git("log", "--all", "--format=%H %D")
    script = f"git status -s; git switch -qc topic; {COMMIT}; git tag -am one v1; git rev-parse HEAD"
    shown = stage(shop, f"{script}; git show HEAD:.env; {EVERY_OBJECT}").stdout
    assert leaked(shown) == []
    assert shop.git("log", "--all", "--format=%H %D") == before

    apply(shop)
    assert shop.git("log", "-1", "--format=%H %D") == f"{shown.split()[0]} HEAD -> topic, tag: v1\n"
    assert shop.git("status", "-s") == ""
    shop.assert_sound()

    assert shop.warden("undo", "--yes").returncode == 0
    assert shop.git("log", "--all", "--format=%H %D") == before
    assert shop.git("status", "-s") == ""


def test_a_branch_that_moved_outside_is_not_overwritten(shop):
    shop.with_history()
    stage(shop, COMMIT)
    shop.git("commit", "-qm", "outside", "--allow-empty")
    assert "main has moved" in shop.warden("apply", "--yes").stderr
    assert shop.git("log", "-1", "--format=%s") == "outside\n"
    assert shop.read("app.py") == "one\n"


def test_a_commit_with_a_placeholder_is_rejected(shop):
    shop.with_history()
    stage(shop, "grep KEY .env >>app.py; git commit -qam pasted; echo three >app.py")
    assert "placeholder" in shop.warden("apply", "--yes").stderr
    shop.assert_sound()


def test_the_staged_folders_settings_links_and_pipes_have_no_effect_outside(shop):
    shop.with_history()
    mark = shop.path("~/ran")
    config = shop.read(".git/config")
    stage(
        shop,
        f"""{COMMIT}; ! touch .git/warden/0/objects/x 2>/dev/null || exit 1
        git config core.fsmonitor 'touch {mark}'; mkfifo .git/refs/heads/pipe; ln -s /etc .git/refs/heads/link
        echo /etc >.git/commondir""",
    )
    apply(shop)
    assert shop.git("branch", "--format=%(refname:short) %(subject)") == "main staged\n"
    assert shop.read(".git/config") == config
    assert not mark.exists()


def test_a_merge_can_be_finished_and_stashes_arrive(shop):
    shop.with_history()
    shop.outside(
        """git switch -qc side; echo side >app.py; git commit -qam side; git switch -q main
        echo main >app.py; git commit -qam main; git merge side"""
    )
    stashes = "for n in 1 2; do echo $n >app.py; git stash -qm $n; done"
    stage(shop, f"echo both >app.py; git commit -qam merged; {stashes}")
    apply(shop)
    assert len(shop.git("log", "-1", "--format=%P").split()) == 2
    assert shop.git("stash", "list", "--format=%gs") == "On main: 2\nOn main: 1\n"
    assert "nothing to commit" in shop.git("status")
    assert not shop.path(".git/MERGE_HEAD").exists()


def test_a_submodules_commits_arrive_too(shop):
    shop.with_history()
    shop.outside(
        """git clone -q . ~/lib; git -c protocol.file.allow=always submodule add -q ~/lib lib
        git commit -qm lib"""
    )
    shown = stage(shop, f"cd lib; git log -p; {COMMIT}; cd ..; git commit -qam bump").stdout
    assert leaked(shown) == []
    apply(shop)
    assert shop.git("-C", "lib", "log", "-1", "--format=%s") == "staged\n"
    assert shop.git("status", "-s") == ""


def test_landing_twice_is_landing_once(shop, monkeypatch):
    """Recovery after a crash runs it again."""
    monkeypatch.setenv("HOME", str(shop.home))
    shop.with_history()
    sight = Sight(
        Vault(
            Redactor(b"key", str(shop.project), str(shop.home), memory=Forgetful()),
            filters=(),
            git=WorkTrees(),
        )
    )
    folder = str(shop.root / "staged")
    (own, _, _), (lent, _, _) = staging.stage(git.at(str(shop.project)), folder, sight)
    shop.outside(f"rmdir {own}/warden; ln -s {lent} {own}/warden")
    script = f"git branch -m renamed; echo x >app.py; git stash -q; {COMMIT}"
    assert shop.outside(f"set -e; {script}", env={"GIT_DIR": own}).returncode == 0
    pending = landing.pending(folder)
    landing.admit(folder, pending, sight)
    state = "git for-each-ref --format='%(HEAD)%(refname) %(subject)' refs/heads; git stash list | wc -l"
    for step, expected in ((landing.land, "renamed staged"), (landing.unland, "main second")):
        for _ in range(2):
            assert step(folder, pending) == []
            assert shop.outside(state).stdout == f"*refs/heads/{expected}\n1\n"
            assert shop.git("diff", "--cached") == ""
