"""Undo takes back the program's changes and nobody else's."""

import contextlib
import os
import sqlite3

import pytest

from tests.changes.work import Turns, on_linux, snapshot, stage, succeed, take_turns

pytestmark = on_linux
LINES = "".join(f"{number}\n" for number in range(1, 21))


def undo(user, *arguments):
    return succeed(user, "undo", "--yes", *arguments).stderr


def test_edits_of_the_users_stay_and_only_a_conflict_leaves_a_file(user):
    names = ("between", "after", "same-line", "mode", "restored", "deleted", "crlf", "held")
    for name in names:
        user.write(name, LINES)
    user.path("crlf").write_bytes(LINES.replace("\n", "\r\n").encode())
    user.path("binary").write_bytes(b"\0" + LINES.encode())
    take_turns(
        user,
        f"sed -i 's/^1\\b/agent/' {' '.join(names)}; echo agent >> binary; exec 3>> held; echo agent >&3",
        "echo MINE | tee -a between held binary; sed -i s/agent/MINE/ same-line",
        "sed -i 3d between; echo agent >&3",
    )
    user.outside("sed -i 2s/2/MINE/ after crlf; chmod 600 mode; seq 20 > restored; rm deleted")
    said = undo(user)
    assert user.read("between") == user.read("held") == LINES + "MINE\n"
    assert user.read("after") == LINES.replace("2\n", "MINE\n", 1)
    assert user.path("crlf").read_bytes() == user.read("after").replace("\n", "\r\n").encode()
    assert (user.read("mode"), user.path("mode").stat().st_mode & 0o777) == (LINES, 0o600)
    assert user.read("same-line").startswith("MINE\n") and user.read("binary").endswith("agent\nMINE\n")
    left = said.partition("left alone:")[2]
    assert [line.split(":")[0].strip() for line in left.strip().splitlines()] == [
        "binary",
        "deleted",
        "restored",
        "same-line",
    ]


def test_my_work_comes_back_from_a_folder_that_the_program_made_and_removed(user):
    user.write("file", LINES)
    take_turns(
        user,
        "mkdir out; echo agent > out/a; echo agent | tee new >> file",
        "echo MINE | tee -a out/a out/b file; mv new taken",
        "rm -r out; sed -i 1d file",
    )
    shown = succeed(user, "diff", "--only", "file").stdout
    assert "+agent" in shown and "-1" in shown and "+MINE" not in shown
    said = undo(user)
    assert (user.read("out/a"), user.read("out/b")) == ("agent\nMINE\n", "MINE\n")
    assert "out/a: it went back only as far as" in said and "new: moved or deleted since" in said


def test_an_old_program_does_not_come_back_as_a_new_one(user):
    user.outside("cp /bin/true app; touch -d 2001-01-01 app; echo mine > app.c")
    take_turns(user, "cp /bin/false app")
    undo(user)
    assert user.run("./app").returncode == 0
    assert user.path("app").stat().st_mtime < user.path("app.c").stat().st_mtime


def test_a_folder_that_git_moved_goes_back_in_the_index_too(user):
    user.write("d/a", LINES)
    user.commit()
    take_turns(user, "git mv d e; git commit -qm moved", "git status", "git mv e f")
    undo(user)
    assert user.git("status", "--porcelain") == ""


def test_undo_does_not_carry_a_file_of_the_programs_to_where_it_could_not_write(user):
    user.write(".vscode/notes.txt", "harmless\n")
    with Turns(user) as program:
        program.run("mv .vscode x; exec 3> x/tasks.json; echo planted >&3")
        said = undo(user)
    assert "x: it was moved here from .vscode" in said and not user.path(".vscode/tasks.json").exists()


def test_an_edit_that_was_stashed_is_named_and_undone_once_it_is_back(user):
    user.write("file", LINES)
    user.commit()
    take_turns(user, "echo agent >> file", "git stash")
    assert "file: it lacks that change now" in undo(user)
    user.git("stash", "pop")
    undo(user)
    assert user.read("file") == LINES


def test_a_switch_that_stays_keeps_its_files_and_what_it_discarded_comes_back(user):
    user.outside(
        """echo main | tee edited discarded; git add -A; git commit -m main; git switch -c mine; mkdir new
        seq 20 | tee edited discarded new/file; git add -A; git commit -m mine; git switch -
        echo MINE > discarded"""
    )
    take_turns(user, "git switch -f mine; echo agent >> edited", "git commit --allow-empty -m later")
    undo(user)
    assert (user.read("edited"), user.read("new/file"), user.read("discarded")) == (LINES, LINES, "MINE\n")
    assert user.git("status", "--porcelain", "--branch") == "## mine\n M discarded\n"


def test_my_deletion_after_a_change_that_failed_is_not_the_programs(user):
    user.write("file", LINES)
    user.path("closed").mkdir(0o555)
    take_turns(user, "! mv file closed 2>/dev/null", "rm file", "mkdir file")
    undo(user)
    assert not user.path("file").exists()


def test_an_edit_after_an_apply_stays(user):
    user.write("file", LINES)
    stage(user, "sed -i 1s/1/agent/ file")
    succeed(user, "apply", "--yes")
    user.outside("echo MINE >> file")
    undo(user)
    assert user.read("file") == LINES + "MINE\n"


def test_a_rename_is_undone_whole_or_not_at_all(user):
    for name in ("draft", "edited", "both", "docs/a", "taken/a", "backed-up"):
        user.write(name, LINES)
    take_turns(
        user,
        """mv draft chapter; mv edited moved; mv both there; sed -i 1s/1/agent/ there taken/a
        mkdir site; mv docs site/docs; ln -s site/docs docs; mv taken elsewhere
        mkdir .tmp; echo made > .tmp/made; mv .tmp final; sed -i.bak 1s/1/agent/ backed-up""",
    )
    user.outside(
        "echo MINE | tee -a draft moved there site/docs/a site/docs/b final/b backed-up; mkdir taken"
    )
    said = undo(user)
    files = {path: node[2].decode() for path, node in snapshot(user.project).items() if node[0] == "file"}
    edited = dict.fromkeys(("edited", "both", "docs/a", "backed-up"), LINES + "MINE\n")
    mine = dict.fromkeys(("draft", "docs/b", "final/b"), "MINE\n")
    assert files == edited | mine | {"chapter": LINES, "elsewhere/a": LINES}
    assert "chapter: it was draft" in said and "elsewhere: it was moved here from taken" in said


def test_hard_links_modes_and_attributes_come_back_with_the_present_time(user):
    for name in ("src/a", "pair", "replaced", "folder/file", "old/main.c", "new/main.c"):
        user.write(name, name)
        os.utime(user.path(name), (1000, 1000))
    os.link(user.path("pair"), user.path("twin"))
    for name in ("replaced", "folder", "pair"):
        os.setxattr(user.path(name), "user.note", name.encode())
    before = snapshot(user.project)
    script = """cp -al src scratch; echo garbage > scratch/a; echo more >> twin; chmod 600 pair
        sed -i s/r/R/ replaced; rm -r folder; mv old older; mv new old; touch built"""
    take_turns(user, script)
    built = user.path("built").stat().st_mtime_ns
    undo(user)
    assert snapshot(user.project) == before
    assert user.path("pair").samefile(user.path("twin")) and user.path("src/a").stat().st_nlink == 1
    for name in ("replaced", "folder", "pair"):
        assert os.getxattr(user.path(name), "user.note") == name.encode()
    assert all(user.path(name).stat().st_mtime_ns > built for name in ("src/a", "replaced", "old/main.c"))


def test_an_apply_gives_the_present_time_and_keeps_the_order(user):
    stage(user, "mkdir new; touch -d 2001-01-01 a.o new/a.o; touch -d 2002-01-01 a.c new/a.c")
    user.write("built", "")
    succeed(user, "apply", "--yes")
    for folder in ("", "new/"):
        times = [user.path(name).stat().st_mtime_ns for name in ("built", folder + "a.o", folder + "a.c")]
        assert times[0] < times[1] < times[2]


def rows(path):
    database = sqlite3.connect(path)
    try:
        assert database.execute("pragma integrity_check").fetchone() == ("ok",)
        return [row[0] for row in database.execute("select x from t")]
    finally:
        database.close()


def sql(name, statement):
    code = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
    return f"/usr/bin/python3 -c '{code}' {name} '{statement}'\n"


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_goes_back_whole_and_only_when_it_is_the_programs_alone(user, journal):
    names = ("read.db", "written.db", "shared.db", "in-use.db")
    user.outside("".join(sql(name, f"pragma journal_mode={journal}; create table t(x)") for name in names))
    read = sql("read.db", "select * from t")
    write = "".join(sql(name, "insert into t values (1)") for name in names[1:])
    take_turns(user, read + write, "".join(sql(n, "insert into t values (2)") for n in names[:3:2]), read)
    with contextlib.closing(sqlite3.connect(user.path("in-use.db"))) as held:
        held.execute("select * from t").fetchall()
        said = undo(user)
    assert [rows(user.path(name)) for name in names] == [[2], [], [1, 2], [1]]
    assert "in-use.db: the database is in use" in said and "shared.db: " in said
    assert "read.db" not in said
    undo(user)
    assert rows(user.path("in-use.db")) == []


def test_a_large_file_costs_only_the_blocks_that_were_written(user):
    with open(user.path("disk.img"), "wb") as image:
        image.write(os.urandom(20 << 20))
        image.truncate(1 << 30)
    start = user.path("disk.img").open("rb").read(24 << 20)
    poke = "printf B | dd of=disk.img conv=notrunc status=none bs=1 seek="
    take_turns(user, f"{poke}5; {poke}21000000; warden hook prompt </dev/null; {poke}6; echo end >> disk.img")
    assert int(user.run("du", "-sm", user.home / ".local/state/warden").stdout.split()[0]) < 12
    undo(user)
    status = user.path("disk.img").stat()
    assert (status.st_size, user.path("disk.img").open("rb").read(24 << 20)) == (1 << 30, start)
    assert status.st_blocks * 512 < 30 << 20
