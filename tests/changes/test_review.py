import random
import shutil

from tests.agents import Model
from tests.changes.work import SECRET, SETTINGS, both, snapshot, stage, succeed, with_settings
from tests.terminal import Terminal
from warden.changes.hunks import hunks, split

QUESTION = "Type `apply`"


@both
def test_a_real_agents_edit_is_reviewed_and_applied(user, backend):
    flags = with_settings(user)
    user.write("README", "")
    user.git("add", "README")
    user.git("commit", "-qm", "first")
    with Model(user, "cat settings.json && sed -i 's/: 1,/: 5,/' settings.json") as model:
        command, env = model.turn("claude", "go")
        with Terminal(user, env) as terminal:
            terminal.run(" ".join(["warden agent", *flags, *backend, "--", *command]))
            screen = terminal.wait_for(QUESTION, timeout=120)
            assert '-  "retries": 1,\n+  "retries": 5,' in screen
            assert "REDACTED" in screen and SECRET not in screen
            assert "\x1b[32m+" in terminal.tmux("capture-pane", "-p", "-e")
            assert user.read("settings.json") == SETTINGS
            terminal.answer("apply")
            assert terminal.exit_code() == 0
        assert "REDACTED" in model.tool_output() and SECRET not in model.tool_output()
    assert user.read("settings.json") == SETTINGS.replace(": 1,", ": 5,")


def test_declining_paging_picking_and_undoing_at_a_terminal(user):
    with Terminal(user, {"PAGER": "sed s/^/paged:/"}) as terminal:
        terminal.run("warden agent -- sh -c 'seq 100 > long; touch skipped; echo true > .envrc'")
        assert "paged:" in terminal.wait_for(QUESTION)
        assert "protected: .envrc" in terminal.screen()
        terminal.answer("yes")
        assert terminal.exit_code() == 0 and snapshot(user.project) == {}

        terminal.run("warden apply")
        for shown, question, answer in [
            ("", QUESTION, "pick"),
            ("+true\n  protected: .envrc", ".envrc  [y/N]", "y"),
            ("paged:+100", "long  [y/N]", "y"),
            ("", "skipped  [y/N]", ""),
            ("", "apply these", "apply"),
        ]:
            assert shown in terminal.wait_for(question).rpartition("keep it: pick")[2]
            terminal.answer(answer)
        assert terminal.exit_code() == 0 and snapshot(user.project).keys() == {".envrc", "long"}

        terminal.run("warden undo")
        assert "remove   long" in terminal.wait_for("Type `undo`")
        terminal.answer("undo")
        assert terminal.exit_code() == 0 and snapshot(user.project) == {}


def test_keys_typed_ahead_and_a_failing_exit_apply_nothing(user):
    with Terminal(user, {"PAGER": "cat; echo reading; until [ -e ~/read ]; do sleep 0.1; done"}) as terminal:
        terminal.run("warden agent -- sh -c 'seq 100 > file; exit 2'")
        assert terminal.exit_code() == 2 and QUESTION not in terminal.screen()
        terminal.run("warden apply")
        terminal.wait_for("reading")
        terminal.answer("apply")
        terminal.wait_for("reading\napply")
        user.write("~/read", "")
        terminal.wait_for(QUESTION)
        terminal.press("C-c")
        assert terminal.exit_code() == 1 and snapshot(user.project) == {}


def test_the_review_shows_every_kind_of_change(user):
    files = {"old": "moved\n", "gone": "bye\n", "run": "", "build/tracked.js": "", "build/lib.js": "a\n"}
    for name, text in (files | {".gitignore": "build/\n"}).items():
        user.write(name, text)
    user.git("add", "-f", "build/tracked.js")
    stage(
        user,
        r"""mv old new; rm gone; chmod +x run; printf '\0\1\2' > image; mkdir empty
        ln -s new inner; ln -s . here; ln -s here/.. outer
        echo evil >> build/lib.js; echo seen >> build/tracked.js; touch build/{1,2,3}.txt
        echo sneaky/ >> .gitignore; mkdir sneaky; printf 'true\n#\0\nhidden by a NUL\n' > sneaky/x
        printf '\033[2Jclear \342\200\256reversed\rover\n' > $'name\033[8m'""",
    )
    shown = succeed(user, "diff").stdout
    for expected in [
        "renamed  old -> new",
        "deleted  gone",
        "changed  run  (mode 644 -> 755)",
        "new      empty/",
        "binary: 0 -> 3 bytes",
        "new      inner  (link to new)",
        "link leaves the project: outer -> here/..",
        "folded   build/  (ignored output: 3 new, 1 changed)",
        "code edited in ignored output: build/lib.js",
        "+seen",
        "+hidden by a NUL",
        r"name\x1b[8m",
        r"+\x1b[2Jclear \u202ereversed\rover",
    ]:
        assert expected in shown
    assert shown.count("leaves the project") == 1 and "+evil" not in shown
    assert shown.replace("\n", "").isprintable()
    assert "+evil" in succeed(user, "diff", "--all").stdout


def test_git_apply_accepts_the_patch(user):
    flags = with_settings(user)
    files = {"old": "moved\n", "gone": "bye", "crlf": "a\r\nb\r\n", "bin": "\0a", "kind": "x\n", "d/f": "f\n"}
    for name, text in files.items():
        user.write(name, text)
    patched = shutil.copytree(user.project, user.root / "patched")
    script = r"""mv old 'new é"'; rm gone; printf 'c' >> crlf; chmod +x crlf; seq 999 >> bin; touch 'an empty'
        rm kind; ln -s crlf kind; rm -r d; echo d > d; sed -i 's/: 1,/: 5,/' settings.json"""
    stage(user, script, *flags)
    patch = succeed(user, "diff", "--patch", text=False, input=b"").stdout
    assert SECRET.encode() not in patch
    user.git("apply", cwd=patched, input=patch, text=False)
    succeed(user, "apply", "--yes")
    assert snapshot(patched) == snapshot(user.project)

    stage(user, 'sed -i \'s/billing": {/&"on": 1, /\' settings.json', *flags)
    result = user.warden("diff", "--patch")
    assert (result.returncode, result.stdout) == (1, "") and "settings.json" in result.stderr


def test_hunks_turn_the_old_text_into_the_new():
    rng = random.Random(5)
    for _ in range(1500):
        pieces = [b"%d\n" % n for n in range(rng.choice([2, 30]))] + [b"\r", b"x"]
        old, new = (b"".join(rng.choices(pieces, k=rng.randrange(25))) for _ in range(2))
        lines = split(old)
        for hunk in reversed(hunks(old, new)):
            removed = [line for sign, line in hunk.lines if sign != b"+"]
            place = slice(hunk.old_start, hunk.old_start + len(removed))
            assert lines[place] == removed
            lines[place] = [line for sign, line in hunk.lines if sign != b"-"]
        assert b"".join(lines) == new


def test_one_changed_line_in_a_long_repetitive_file_is_one_hunk():
    old = b"}\n" * 50_000
    (hunk,) = hunks(old + b"a\n" + old, old + b"b\n" + old)
    assert hunk.header == b"@@ -49998,7 +49998,7 @@"
