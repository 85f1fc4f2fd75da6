import json
import signal

from tests.changes.work import SECRET, on_linux, sessions, snapshot, state, succeed
from tests.user import WARDEN

pytestmark = on_linux


def live(user, script):
    result = user.inside("set -e; " + script)
    assert result.returncode == 0, result.stderr
    return result


def paused(user, script):
    process = user.start(WARDEN, "--", "bash", "-ec", f"{script}; echo ready; read -r _ || true")
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def test_a_live_session_is_shown_logged_and_undone(user):
    user.write("src/tracked.py", "code\n")
    user.commit()
    user.write("src/untracked/notes.txt", "only copy\n")
    user.write(".env", f"TOKEN={SECRET}\n")
    before = snapshot(user.project)
    live(user, "rm -rf src; echo PORT=1 >> .env; echo made > made")
    assert snapshot(user.project).keys() == {".env", "made"}
    shown = succeed(user, "diff").stdout
    assert "-only copy" in shown and "+PORT=1" in shown and SECRET not in shown
    events = map(json.loads, succeed(user, "log", "--json").stdout.splitlines())
    assert (str(user.path("made")), "create") in [(e.get("path"), e.get("change")) for e in events]
    assert "add --yes" in user.warden("undo").stderr
    succeed(user, "undo", "--yes")
    assert snapshot(user.project) == before
    assert "nothing to undo" in user.warden("undo", "--yes").stderr


def test_an_edit_after_a_rename_does_not_reach_the_original(user):
    user.write("folder/file", "first\n")
    before = snapshot(user.project)
    live(user, "mv folder other; echo second >> other/file; chmod 600 other/file")
    succeed(user, "undo", "--yes")
    assert snapshot(user.project) == before


def test_sessions_are_undone_in_turn_even_after_a_kill(user):
    user.write("file", "0\n")
    live(user, "echo 1 >> file")
    process = paused(user, "echo 2 >> file")
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=60)
    assert "was cut short" in user.inside("true").stderr
    killed = sessions(user)[1]
    events = map(json.loads, succeed(user, "log", "--json", "--session", killed["id"]).stdout.splitlines())
    assert [event["path"] for event in events if event["event"] == "change"] == [str(user.path("file"))]
    succeed(user, "undo", "--yes")
    assert user.read("file") == "0\n1\n"
    succeed(user, "undo", "--yes", sessions(user)[0]["id"])
    assert user.read("file") == "0\n"


def test_a_change_whose_original_cannot_be_saved_fails(user):
    user.write("file", "precious")
    live(user, "touch other")
    (folder,) = state(user).glob("projects/*/sessions")
    folder.chmod(0o500)
    result = user.inside("echo x > file || echo refused; rm file || echo refused")
    assert result.stdout == "refused\nrefused\n" and "could not be saved" in result.stderr
    assert user.read("file") == "precious"
