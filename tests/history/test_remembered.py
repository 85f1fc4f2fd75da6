"""What is remembered between sessions saves work, and hides no less."""

import os
import shutil
import sys
from pathlib import Path

import warden
from tests.history.shop import EVERY_OBJECT, GONE, NEW, OLD, WEAK, leaked

# Warden, telling of each git that it runs itself.
TELLING = """import os
import shutil
import sys
from pathlib import Path
sys.addaudithook(lambda event, facts: event == "subprocess.Popen" and print("ran", facts[1], file=sys.stderr))
from warden.cli import main; main()"""


def runs_of_git(shop, script="git status"):
    result = shop.run(sys.executable, "-c", TELLING, "--", "bash", "-c", script)
    assert result.returncode == 0, result.stderr
    return [line for line in result.stderr.splitlines() if line.startswith("ran ")]


def test_a_second_session_runs_no_git_of_its_own(shop):
    shop.write(".gitignore", "/.env\n")
    shop.write(".env", f"API_KEY={NEW}\n")
    shop.write("web/.env", "PORT=3000\n")
    shop.commit()
    script = "cat .env; git --no-optional-locks status"
    assert runs_of_git(shop, script)
    assert runs_of_git(shop, script) == []


def test_a_release_with_other_rules_searches_history_again(shop):
    """The two releases differ in one byte, and their files have the same sizes and times."""
    shop.write("ci.env", f"PHRASE={WEAK}\n")
    shop.commit()
    shop.git("rm", "-q", "ci.env")
    shop.commit()
    package = shutil.copytree(Path(warden.__file__).parent, shop.root / "release/warden")
    module = package / "redact/redactor.py"
    code = module.read_text()
    launcher = f"import sys; sys.path.insert(0, {str(package.parent)!r}); from warden.cli import main; main()"
    for knows_no_names, leaks in ((1, [WEAK]), (0, [])):
        module.write_text(f"{code}\nif {knows_no_names}: Redactor.rule = lambda self, path: None\n")
        os.utime(module, (1, 1))
        for compiled in package.glob("redact/__pycache__/redactor.*"):
            compiled.unlink()
        result = shop.run(sys.executable, "-c", launcher, "--", "git", "log", "-p")
        assert "+PHRASE=" in result.stdout, result.stderr
        assert leaked(result.stdout) == leaks


def test_a_file_that_gets_a_protected_name_between_sessions_is_noticed(shop):
    shop.write("notes", f"PHRASE={WEAK}\n")
    shop.commit()
    assert WEAK in shop.guarded("git show HEAD:notes")
    shop.git("mv", "notes", "ci.env")
    shop.commit()
    assert leaked(shop.guarded(f"git log -p; {EVERY_OBJECT}")) == []
    assert shop.guarded("git status -s") == ""


def test_a_remembered_plain_name_is_judged_again_when_a_link_protects_it(shop):
    shop.write("values", f"PASSWORD={WEAK}\n")
    shop.commit()
    assert shop.guarded("git ls-files -t") == "H values\n"
    shop.path(".env").symlink_to("values")
    assert shop.guarded("git ls-files -v") == "h values\n"


def test_a_cleared_blob_is_masked_once_its_value_is_known(shop):
    shop.write(".npmrc", f"; see {OLD}\n")
    shop.commit()
    assert leaked(shop.guarded(EVERY_OBJECT)) == [OLD]
    assert leaked(shop.guarded(EVERY_OBJECT, env={"API_TOKEN": OLD})) == []


def test_commits_made_while_a_value_was_unknown_are_searched_for_it(shop):
    shop.write("one.py", "one\n")
    shop.commit()
    shop.guarded("git log", env={"API_TOKEN": GONE})
    shop.write("two.py", f"print({GONE})\n")
    shop.commit()
    assert GONE in shop.guarded("git log -p", env={"API_TOKEN": OLD})
    assert GONE not in shop.guarded("git log -p", env={"API_TOKEN": GONE})


def test_sessions_with_different_values_do_not_undo_each_others_search(shop):
    shop.write("one.py", "one\n")
    shop.commit()
    for value in (OLD, NEW):
        shop.env["API_TOKEN"] = value
        assert runs_of_git(shop, "git log")
    shop.env["API_TOKEN"] = OLD
    assert runs_of_git(shop, "git log") == []


def test_a_pack_is_lent_by_a_link_that_goes_with_the_session(shop):
    shop.with_history().git("gc", "-q")
    state = shop.path("~/.local/state/warden/git")
    for ending in ("kill", "terminate"):
        with shop.start("warden", "--", "bash", "-c", "git log -1 --format=%s; read") as running:
            assert running.stdout.readline() == "second\n"
            (lent,) = state.glob("*/held/*/pack/*.pack")
            assert lent.stat().st_nlink == 2
            getattr(running, ending)()
            running.wait(60)
    assert not list(state.glob("*/held/*"))


def test_another_program_costs_a_survey_only_once_it_reads_the_index(shop):
    shop.write("app.py", "one\n")
    shop.commit()
    shop.write("web/.env", f"API_KEY={NEW}\n")
    runs_of_git(shop, "git log")
    assert runs_of_git(shop, "cat .git/HEAD") == []
    assert "/web/" in shop.guarded("cat .git/HEAD .git/index >/dev/null; cat .git/info/exclude")
