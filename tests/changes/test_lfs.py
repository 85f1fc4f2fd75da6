"""A staged commit brings its Git LFS objects."""

import hashlib
import shutil

import pytest

from tests.changes.work import SECRET, both, stage, succeed

pytestmark = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")


def start(user):
    user.git("lfs", "install")
    user.git("lfs", "track", "*.bin", "*.env")
    user.write("old.bin", "old\n")
    user.commit("first")


def place(text):
    oid = hashlib.sha256(text.encode()).hexdigest()
    return f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"


def stored(user):
    return {path.read_text() for path in user.path(".git/lfs/objects").rglob("*") if path.is_file()}


@both
def test_objects_arrive_with_the_commits_and_the_index(user, backend):
    start(user)
    commits = "for n in 1 2; do echo $n > new.bin; git add new.bin; git commit -qm $n; done"
    staged = "echo dropped > x.bin; git add x.bin; echo staged > x.bin; git add x.bin"
    stage(user, f"{commits}; {staged}", *backend)
    shown = succeed(user, "diff").stdout
    assert "new LFS objects: 3" in shown and "not shown here" not in shown
    assert stored(user) == {"old\n"}
    succeed(user, "apply", "--yes")
    assert stored(user) == {"old\n", "1\n", "2\n", "staged\n"}
    user.git("lfs", "fsck")
    user.git("checkout", "HEAD~", "--", "new.bin")
    assert user.read("new.bin") == "1\n"


def test_no_object_lands_damaged_with_a_placeholder_or_through_a_link(user):
    start(user)
    user.write(".git/info/exclude", ".env\n")
    user.write(".env", f"TOKEN={SECRET}\n")
    outside = user.write("~/outside/file", "new\n")
    commit, path = "git add new.bin; git commit -qm new", place("new\n")
    new = f"echo new > new.bin; {commit}"

    def refusal(script):
        stage(user, script)
        result = user.warden("apply", "--yes")
        assert result.returncode == 1 and user.git("log", "--format=%s") == "first\n"
        return result.stderr

    for script, cause in [
        (f"{new}; echo bad > {path}", "has another hash"),
        (f"{new}; ln -sf {outside} {path}", "behind a link"),
        (f"{new}; mv .git/lfs .git/other; ln -s other .git/lfs", "behind a link"),
        (f"cp .env new.bin; {commit}; rm new.bin", "an LFS file with the placeholder"),
    ]:
        assert cause in refusal(script) and stored(user) == {"old\n"}
    shutil.rmtree(user.path(path).parent.parent)
    user.path(path).parent.parent.symlink_to(outside.parent)
    assert "a link or a file is in the way" in refusal(new)
    assert list(outside.parent.iterdir()) == [outside]
