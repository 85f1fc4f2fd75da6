"""Checkpoints, `--to`, `--only` and redo."""

import json

from tests.changes.work import Turns, on_linux, sessions, snapshot, succeed, take_turns

pytestmark = on_linux
PROMPT = "warden hook prompt </dev/null\n"


def checkpoints(user):
    return json.loads(succeed(user, "sessions", sessions(user)[-1]["id"], "--json").stdout)["checkpoints"]


def test_undo_goes_back_to_any_checkpoint_and_redo_forward_again(user):
    user.write("a", "0\n")
    user.write("docs/b", "0\n")
    trees = [snapshot(user.project)]
    with Turns(user) as program:
        for script in ("echo 1 >> a", "mv docs site; echo 2 >> site/b", "git status", "rm a; echo 3 > c"):
            program.run(PROMPT + script)
            trees += [snapshot(user.project)] if script != "git status" else []
    listed = checkpoints(user)
    assert [each["files"] for each in listed] == [[], ["a"], ["site/", "site/b"], ["a", "c"]]
    assert [each["cause"] for each in listed] == ["start", "prompt", "prompt", "end"]
    shown = succeed(user, "diff", "--to", "1", "--only", "site").stdout
    assert "docs -> site" in shown and "\n+2" in shown and "\n+1" not in shown and "\n+3" not in shown
    assert "no checkpoint 9" in user.warden("undo", "--yes", "--to", "9").stderr
    walk = ["undo --to 2", "undo --to 1", "redo", "redo", "undo --to 1", "undo", "redo"]
    for command, expected in zip(walk, [2, 1, 2, 3, 1, 0, 1], strict=True):
        succeed(user, *command.split(), "--yes")
        assert snapshot(user.project) == trees[expected], command
    assert "(undone) a, c" in succeed(user, "sessions", sessions(user)[0]["id"]).stdout


def test_a_pause_ends_a_checkpoint_where_no_prompt_is_known(user):
    take_turns(user, "echo 1 > a; echo 1 > b; sleep 2.2; echo 2 > a")
    assert [(each["cause"], each["files"]) for each in checkpoints(user)[1:]] == [
        ("pause", ["a", "b"]),
        ("end", ["a"]),
    ]


def test_only_some_paths_go_back_and_a_redo_keeps_later_edits(user):
    for name in ("src/a", "src/b", "gone/c", "d", "old/e"):
        user.write(name, "1\n2\n3\n")
    take_turns(user, "sed -i 1s/1/agent/ src/? old/e; rm -r gone; mv d moved; mv old new")
    assert "nothing to undo in none" in user.warden("undo", "--yes", "--only", "none").stderr
    only = [word for path in ("a", "../gone/c", "../moved", "../new/e") for word in ("--only", path)]
    succeed(user, "undo", "--yes", *only, cwd=user.path("src"))
    assert {user.read(name) for name in ("src/a", "gone/c", "d", "new/e")} == {"1\n2\n3\n"}
    assert user.read("src/b").startswith("agent") and not user.path("moved").exists()
    user.outside("echo MINE >> src/a")
    succeed(user, "redo", "--yes")
    assert user.read("src/a") == "agent\n2\n3\nMINE\n" and not user.path("gone").exists()
    assert "no undo to take back" in user.warden("redo", "--yes").stderr
    succeed(user, "undo", "--yes")
    assert (user.read("src/a"), user.read("old/e")) == ("1\n2\n3\nMINE\n", "1\n2\n3\n")


def test_what_a_redo_leaves_alone_stays_undone(user):
    user.write("notes", "1\n2\n3\n")
    user.commit("first")
    commit = "git commit -q --allow-empty -m"
    with Turns(user) as program:
        program.run(f"sed -i 1d notes; {commit} one; {PROMPT} echo agent >> notes; {commit} two")
        succeed(user, "undo", "--yes", "--to", "1")
        program.run(f"{commit} three")
    user.outside("echo MINE >> notes")
    assert "notes: changed since" in succeed(user, "redo", "--yes").stderr
    succeed(user, "undo", "--yes")
    assert (user.read("notes"), user.git("log", "--format=%s")) == ("1\n2\n3\nMINE\n", "first\n")


def test_a_running_session_is_paused_undone_and_goes_on(user):
    user.write("a", "0\n")
    with Turns(user) as program:
        program.run(f"echo 1 >> a; {PROMPT} echo 2 >> a; echo made > b; exec 3> log; echo 1 >&3")
        assert "+2" in succeed(user, "diff", "--to", "1").stdout
        said = succeed(user, "undo", "--yes", "--to", "1").stderr
        assert (user.read("a"), user.path("b").exists()) == ("0\n1\n", False)
        assert "log: it is open for writing" in said
        assert program.run("cat a; echo 3 >> a; echo 2 >&3") == "0\n1\n"
    assert (user.read("a"), user.read("log")) == ("0\n1\n3\n", "1\n2\n")
    succeed(user, "undo", "--yes")
    assert snapshot(user.project) == {"a": ("file", "0o644", b"0\n")}
