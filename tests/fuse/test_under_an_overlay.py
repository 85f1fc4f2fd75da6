"""In a staged session the user goes on working, and the program sees it."""

import os
import shutil

import pytest

from tests.fuse.conftest import Shell
from tests.proxy.servers import SECRET

TREE = "find [a-z]* -printf '%p %y %m %l\\n' | sort; grep -rs . [a-z]* | sort"


@pytest.fixture
def staged(user):
    shell = Shell(user, "agent")
    yield shell
    shell.process.communicate(timeout=60)


def save(user, name, text):
    os.replace(user.write("saving", text), user.path(name))


def test_saves_deletions_and_new_files_are_seen(user, staged):
    for name in ("a", "edited", "folder/b", "open"):
        user.write(name, "old\n")
    user.write(".env", "PORT=1\n")
    assert staged("cat a folder/b .env new; echo mine > edited; exec 3<open 4<edited").count("old") == 2
    for number in range(1, 20):
        save(user, "a", "saved" * number)
        assert staged("cat a") == "saved" * number
    save(user, ".env", f"PORT=2\nAPI_KEY={SECRET}\n")
    shown = staged("cat .env")
    assert shown.startswith("PORT=2\nAPI_KEY=") and "REDACTED" in shown and SECRET not in shown

    user.path("a").unlink()
    user.path("edited").unlink()
    assert (
        staged("cat a edited; read -u 4 line; echo $line") == "cat: a: No such file or directory\nmine\nmine"
    )
    assert staged.until("test -e a || echo gone", "gone") == "gone"
    user.write("a", "again")
    user.write("new", "new")
    assert staged.until("cat a new", "againnew") == "againnew"

    save(user, "open", "saved")
    assert staged("cat open; read -u 3 line; echo $line; exec 3<&-") == "old\nold"
    assert staged.until("cat open", "saved") == "saved"

    staged("cd folder")
    shutil.rmtree(user.path("folder"))
    missing = "ls: cannot access '../folder/b': No such file or directory\n.:"
    assert staged.until("ls . ../folder/b", missing) == missing
    user.write("folder/c", "made anew")
    assert staged.until("ls; cat c ../folder/c", "c\nmade anewmade anew") == "c\nmade anewmade anew"


def test_an_edit_of_a_file_that_was_saved_since_it_was_read_is_not_applied_over_the_save(user):
    user.write("a", "old\n")
    staged = Shell(user, "agent")
    assert staged("cat a") == "old"
    save(user, "a", "saved\n")
    assert staged("cat a; echo old and more > a") == "saved"
    staged.process.communicate(timeout=60)
    result = user.warden("apply", "--yes")
    assert "changed" in result.stdout + result.stderr and user.read("a") == "saved\n"


def test_a_switch_of_branch_is_followed_and_no_name_is_ever_stale(user, staged):
    user.outside("mkdir -p d/e only; echo 1 | tee a d/e/f kind only/x run; ln -s a link")
    user.commit()
    user.git("switch", "-c", "two")
    user.outside("rm -r kind only; mkdir kind; echo 22 | tee a d/e/f kind/k b; chmod +x run; ln -sf b link")
    user.commit()
    staged("while :; do cat a b d/e/f kind kind/k only/x link; ls -lR; done 2>/tmp/errors >/dev/null &")
    for branch in ("main", "two") * 3:
        user.git("switch", "-q", branch)
        expected = user.outside(TREE).stdout.strip()
        assert staged.until(TREE, expected) == expected
    assert staged("kill $!; grep -c 'No such' /tmp/errors") != "0"
    assert staged("grep Stale /tmp/errors") == ""
    assert staged.until("mkdir only && echo mine > only/x; cat only/x", "mine") == "mine"
