"""A project that is renamed keeps its sessions and what hides its secrets. A copy gets none of it."""

import shutil
import sys

from tests.changes.test_journal import CRASH
from tests.changes.test_keeping import ids, live, paused
from tests.changes.work import SECRET, on_linux, sessions, snapshot, stage, state, succeed
from tests.redact.test_origins import BY_HAND, GUESS, LOCAL, attempts, prepare, value

pytestmark = on_linux

KILLED_AT = """import os, sys; from warden.cli import main
left = [int(sys.argv.pop(1))]
def hook(event, _):
    left[0] -= event == 'os.rename'
    left[0] or os._exit(9)
sys.addaudithook(hook); main()"""


def move(user, name):
    target = user.home / name
    aside = user.project.rename(user.root / "aside")
    target.parent.mkdir(parents=True, exist_ok=True)
    user.project = aside.rename(target)


def test_sessions_follow_a_rename_and_not_a_copy(user):
    user.write("app.py", "one\n")
    user.write(".claude/settings.json", '{"permissions": {"allow": ["Bash"]}}')
    user.commit("first")
    user.write(".env", f"PORT=3000\nTOKEN={SECRET}\n")
    user.write("notes", "only copy")
    succeed(user, "trust", "--yes")
    before = snapshot(user.project)
    live(user, "rm notes")
    stage(user, "sed -i s/3000/4000/ .env; echo two >> app.py; git commit -qm second app.py")
    deleting, staged = (session["id"] for session in sessions(user))
    assert "~/project" in succeed(user, "trust", "--list").stdout

    copy = shutil.copytree(user.project, user.home / "copy")
    move(user, "project/project")  # Below its old path, where a path that is rewritten twice would show.
    assert "no sessions" in succeed(user, "sessions", cwd=copy).stderr
    for step in range(1, 100):
        if user.run(sys.executable, "-c", KILLED_AT, str(step // 2 + 1), "sessions").returncode == 0:
            break
    assert step > 5
    assert [(each["id"], each["project"]) for each in sessions(user)] == [
        (id, str(user.project)) for id in (deleting, staged)
    ]
    assert "~/project" not in succeed(user, "trust", "--list").stdout

    assert "+PORT=4000" in succeed(user, "diff").stdout
    crash = CRASH.format(next(state(user).glob(f"projects/*/sessions/{staged}/record.json")))
    assert user.run(sys.executable, "-c", crash, "apply", "--yes").returncode == 9
    move(user, "elsewhere/shop")
    assert "completed the interrupted apply" in succeed(user, "sessions").stderr
    assert user.read(".env") == f"PORT=4000\nTOKEN={SECRET}\n"
    assert user.git("log", "--format=%s") == "second\nfirst\n"
    for id in (staged, deleting):
        succeed(user, "undo", id, "--yes")
    assert snapshot(user.project) == before and user.git("log", "--format=%s") == "first\n"


def test_a_new_folder_at_the_old_path_keeps_only_its_own(user):
    live(user, "touch first")
    own, path = ids(user), user.project
    move(user, "far/away")
    path.mkdir()
    live(user, "touch second", cwd=path)
    process = paused(user, "rm first")
    assert ids(user) > own
    move(user, "far/further")
    assert "still running" in succeed(user, "sessions").stderr
    process.communicate(timeout=60)
    assert len(ids(user)) == 2
    user.project = path
    (second,) = ids(user)

    path.rename(user.home / "project.old")
    path.mkdir()
    assert ids(user) == set()
    succeed(user, "undo", second, "--yes")
    assert snapshot(user.home / "project.old") == {}


def test_a_reused_inode_is_another_folder_and_a_move_by_copying_can_be_adopted(user):
    user.write("notes", "only copy")
    live(user, "rm notes")
    old = user.project
    moved = shutil.copytree(old, user.home / "moved")
    assert "is still there" in user.warden("adopt", str(old), cwd=moved).stderr
    shutil.rmtree(old)
    user.project = user.home / "new"
    user.project.mkdir()  # On ext4 it gets the inode that was just freed.
    assert ids(user) == set()
    user.project = moved
    assert ids(user) == set() and "nothing to adopt" in user.warden("adopt", "../none").stderr
    assert "with its 1 session" in succeed(user, "adopt", str(old)).stderr
    succeed(user, "undo", "--yes")
    assert user.read("notes") == "only copy" and not list(state(user).glob("projects/project-*"))


def test_what_was_hidden_stays_hidden(user):
    prepare(user, ".", value(), LOCAL)
    prepare(user, "killed", value("killed"), LOCAL)
    user.write(".env", f"TOKEN={SECRET}\n")
    user.write("copy.txt", f"it is {SECRET}\n")
    user.git("add", "tests/.env")
    prepare(user, "guess", value("guess"), LOCAL)
    live(user, f"git commit -qm x; rm .env; {attempts(['guess'])}")
    guess = f"cd killed; V={value('killed')}; {GUESS}{BY_HAND} exec 3>.git/refs/heads/main; echo $id >&3"
    process = paused(user, guess)
    process.kill()
    process.communicate()
    move(user, "renamed")
    prepare(user, "../other", value("other"), f"{LOCAL}; git add .; git commit -m x")
    assert value("other") in live(user, "cat tests/.env", cwd=user.home / "other").stdout

    control = shutil.copytree(user.project, user.home / "control")
    script = "cat {.,killed,guess}/tests/.env copy.txt; git cat-file --batch-all-objects --batch"
    hidden = (value(), value("killed"), value("guess"), SECRET)
    shown = live(user, script, cwd=control, errors="replace").stdout
    assert all(each in shown for each in hidden)
    seen = live(user, script, errors="replace").stdout
    assert "PASSWORD=" in seen and [each for each in hidden if each in seen] == []
    (saved,) = state(user).glob("projects/renamed-*/saved/*")
    assert SECRET in saved.read_text()
