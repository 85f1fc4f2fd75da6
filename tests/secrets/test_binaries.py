"""Databases, archives and pipes in a session: shown whole or not at all, and never damaged."""

import contextlib
import json
import os
import sqlite3
import sys

import pytest

from tests.day.postgres import PROGRAMS, Postgres
from tests.fuse.conftest import Shell
from tests.redact.samples import github, token
from tests.terminal import Terminal

TOKEN, OTHER, KEY = github(1), github(2), token(3)
MODES = ("wal", "delete", "persist")


def query(user, name, script):
    with contextlib.closing(sqlite3.connect(user.path(name), isolation_level=None)) as database:
        return [row for statement in script.split(";") for row in database.execute(statement)]


def database(user, name, mode="wal", value=TOKEN):
    query(
        user, name, f"pragma journal_mode={mode}; create table t(k, v); insert into t values('a', '{value}')"
    )


def allow(user, name):
    assert user.warden("trust", "--allow", f"open {name} unmasked").returncode == 0


def work(name, mode, value="plain"):
    statements = f"insert into t values('b', '{value}'); create index i on t(v); vacuum"
    change = f'sqlite3 {name} "pragma journal_mode={mode}; {statements}";'
    return change + f'sqlite3 {name} "select v from t not indexed";'


def test_a_large_sqlite_database_is_searched_as_it_is_read(user):
    rows = "select 'plain' || i, printf('%.1000c', 'x') from n"
    numbers = "with recursive n(i) as (values(1) union all select i + 1 from n where i < 36000)"
    query(user, "big.db", f"create table t(k, v); {numbers} insert into t {rows}")
    query(user, "big.db", f"update t set v = '{TOKEN}' where rowid = 30000")
    script = """sqlite3 big.db "update t set k = 'new' where rowid = 1; select k from t where rowid = 1"
        sqlite3 big.db "pragma cache_size = 5; update t set k = v where rowid > 29800" || echo failed
        sqlite3 big.db "select k from t where rowid = 1" || echo refused"""
    result = user.inside(script)
    assert result.stdout == "new\nfailed\nrefused\n", result.stderr
    assert "warden trust --allow 'open big.db unmasked'" in result.stderr
    checks = "pragma integrity_check; select k from t where rowid < 3"
    assert query(user, "big.db", checks) == [("ok",), ("new",), ("plain2",)]


def test_sqlite_with_a_secret_is_unreadable_until_it_is_allowed(user):
    for mode in MODES:
        database(user, f"{mode}.db", mode)
    script = "".join(work(f"{mode}.db", mode) for mode in MODES)
    before = [user.path(f"{mode}.db").read_bytes() for mode in MODES]
    refused = user.inside(script + "cat *.db")
    assert refused.stdout == ""
    assert "wal.db is unreadable, since only text can be masked: it holds a secret" in refused.stderr
    assert "warden trust --allow 'open wal.db unmasked'" in refused.stderr
    assert [user.path(f"{mode}.db").read_bytes() for mode in MODES] == before
    database(user, "prod.db", value=OTHER)
    user.write("notes.txt", f"{OTHER}\n")
    for mode in (*MODES, "new"):
        allow(user, f"{mode}.db")
    allowed = user.inside(
        script
        + "mv prod.db wal.db; mkdir node_modules; mv prod.db node_modules; strings prod.db node_modules/*;"
        r"mv notes.txt new.db; printf '\1\0' >>new.db; cat new.db"
    )
    assert allowed.stdout.count(f"{TOKEN}\nplain\n") == len(MODES)
    assert OTHER not in allowed.stdout
    assert "it would no longer be the text in which GitHub token is hidden" in allowed.stderr
    assert user.path("prod.db").exists()
    for mode in MODES:
        rows = query(user, f"{mode}.db", "pragma integrity_check; select v from t not indexed")
        assert rows == [("ok",), (TOKEN,), ("plain",)]
    listed = {
        item["file"]: item["shown"] for item in json.loads(user.warden("secrets", "--json").stdout)["secrets"]
    }
    assert (listed["wal.db"], listed["prod.db"]) == ("visible", "unreadable")


def test_one_question_covers_a_database_and_its_journals(user):
    database(user, "dev.db")
    user.write("work.sh", work("dev.db", "wal"))
    with Terminal(user) as terminal:
        terminal.run("warden -- bash work.sh")
        terminal.wait_for("bash wants to open dev.db, which cannot be masked")
        terminal.answer("y")
        assert terminal.exit_code() == 0
        assert f"{TOKEN}\nplain" in terminal.screen()


def test_the_program_keeps_what_it_wrote_and_is_not_shown_what_the_user_writes(user):
    for mode in MODES:
        database(user, f"{mode}.db", mode, "nothing")
    shell = Shell(user)
    for mode in MODES:
        shell(f"sqlite3 new-{mode}.db 'create table t(k, v)'")
        for name in (f"{mode}.db", f"new-{mode}.db"):
            assert shell(work(name, mode, TOKEN)).endswith(TOKEN)
            assert query(user, name, "pragma integrity_check; select v from t where k='b'") == [
                ("ok",),
                (TOKEN,),
            ]
    shell("exec 7<>delete.db")
    query(user, "delete.db", f"insert into t values('user', '{OTHER}')")
    seen = shell("sqlite3 delete.db 'select v from t'; strings <&7")
    assert OTHER not in seen
    assert "REDACTED" not in seen
    start = user.path("delete.db").read_bytes().index(OTHER.encode())
    assert "not permitted" in shell(f"printf x | dd of=delete.db bs=1 seek={start} conv=notrunc")
    shell.process.communicate(timeout=60)
    assert query(user, "delete.db", "pragma integrity_check; select v from t where k='user'") == [
        ("ok",),
        (OTHER,),
    ]


@pytest.mark.parametrize("flags", [(), ("--copy",)], ids=["overlay", "copy"])
def test_staged_work_follows_the_same_rule(user, flags):
    database(user, "dev.db")
    database(user, "prod.db", value=OTHER)
    user.write("wide.txt", f"old {github(4)}\r\n".encode("utf-16"))
    os.mkfifo(user.path(".env"))
    allow(user, "dev.db")
    script = work("dev.db", "wal") + "strings prod.db; timeout 20 cat .env; iconv -f utf-16 wide.txt;"
    result = user.warden(
        "agent", *flags, "--", "bash", "-c", script + r"sed -i 's/o\x00l\x00d/n\x00e\x00w/' wide.txt"
    )
    assert f"{TOKEN}\nplain\nold ghp_REDACTED" in result.stdout
    assert OTHER not in result.stdout
    assert "open prod.db unmasked" in result.stderr
    assert "it is a named pipe" in result.stderr
    applied = user.warden("apply", "--yes")
    assert applied.returncode == 0, applied.stderr
    rows = query(user, "dev.db", "pragma integrity_check; select v from t not indexed")
    assert rows == [("ok",), (TOKEN,), ("plain",)]
    assert user.path("wide.txt").read_bytes().decode("utf-16") == f"new {github(4)}\r\n"


def test_archives_keys_and_caches(user):
    user.write("tests/key.txt", TOKEN)
    user.outside("tar czf tests/sample.tgz -C tests key.txt")
    user.commit()
    user.write(".env", f"API_KEY={KEY}\n")
    user.write("settings_local.py", f"TOKEN = '{OTHER}'\n")
    user.write("crash.log", f"boot\n\0\0\0\0using {KEY}\n")
    user.write(".git/git-crypt/keys/default", b"\0GITCRYPTKEY\0\0\0\2first")
    user.write("exported", b"\0GITCRYPTKEY\0\0\0\2second")
    user.outside(
        f"tar czf backup.tgz .env; cp backup.tgz old.tgz; {sys.executable} -c 'import settings_local'"
    )
    result = user.inside(
        "tar xzOf backup.tgz; cat exported .git/git-crypt/keys/default crash.log; strings __pycache__/*;"
        "mkfifo .env.local; mv backup.tgz tests/; git add -f tests; git commit -qm moved;"
        "tar xzOf tests/backup.tgz;"
        "python3 -Bc 'import settings_local as s; print(s.TOKEN)';"
        "tar czf old.tgz tests/key.txt && tar tzf old.tgz; tar xzOf tests/sample.tgz"
    )
    assert result.stdout.startswith("boot\n\0\0\0\0using REDACTED")
    assert "\nghp_REDACTED" in result.stdout
    assert result.stdout.endswith(f"tests/key.txt\n{TOKEN}")
    assert not any(value in result.stdout for value in (KEY, OTHER, "first", "second"))
    assert (
        "backup.tgz is unreadable, since only text can be masked: it holds a secret in .env" in result.stderr
    )
    assert ".env.local is a protected name, so it cannot be a named pipe" in result.stderr
    assert "exported is unreadable, since only text can be masked: it is git-crypt's key" in result.stderr
    assert "unmasked" not in "".join(line for line in result.stderr.splitlines() if "pycache" in line)


def test_a_local_archive_that_the_program_commits_is_no_fixture(user):
    user.write("README", "")
    user.commit()
    user.write("tests/.env", "PASSWORD=Vt7mK2xQ9\n")
    user.outside("tar czf backup.tgz -C tests .env; rm tests/.env")
    blob = user.git("hash-object", "-w", "backup.tgz").strip()
    script = f"git update-index --add --cacheinfo 100644,{blob},tests/backup.tgz; git commit -qm moved"
    user.inside(f"mv backup.tgz tests/; {script}")
    assert "tests/backup.tgz" in user.git("ls-tree", "-r", "HEAD")
    assert "Vt7mK2xQ9" in user.outside("tar xzOf tests/backup.tgz").stdout
    assert user.inside("tar xzOf tests/backup.tgz; echo ran").stdout == "ran\n"


def test_utf16_is_masked_at_any_size_and_keeps_its_mark(user):
    text = "row\r\n" * 2_000_000 + f"key {TOKEN}\r\n"
    user.write("large.log", text.encode("utf-16"))
    user.write("small.log", (small := text[-200_000:]).encode("utf-16"))
    script = (
        "for f in *.log; do printf ab | dd of=$f conv=notrunc; tail -c 300 $f | tr -d '\\0' | tail -1; done"
    )
    result = user.inside(script + r"; printf 'x\0' >>small.log; sed -i '1s/r/b/' large.log")
    assert result.stdout.count("key ghp_REDACTED") == 2
    assert user.path("large.log").read_bytes() == ("b" + text[1:]).encode("utf-16")
    assert user.path("small.log").read_bytes() == (small + "x").encode("utf-16")


def test_a_postgres_folder_is_one_database(user):
    with contextlib.ExitStack() as stack:
        folder = Postgres(user, stack, start=False).folder.rename(user.path("pgdata"))

    def single(*statements):
        lines = "\n".join(statements)
        return f"{PROGRAMS}/postgres --single -F -D pgdata postgres <<'END'\n{lines}\nEND\n"

    own = single("create table t(k text, v text)", f"insert into t values('a', '{OTHER}')")
    assert OTHER in user.inside(own + single("create index on t(v)", "select v from t")).stdout
    user.outside(single(f"insert into t values('b', '{TOKEN}')"))
    control = (folder / "global/pg_control").read_bytes()
    script = single("update t set k = 'c'", "vacuum full t", "select v from t")
    refused = user.inside(script + "grep -rah ghp_ pgdata")
    assert "ghp_" not in refused.stdout
    assert refused.stderr.count("warden trust --allow") == 1
    assert (folder / "global/pg_control").read_bytes() == control
    allow(user, "pgdata")
    assert TOKEN in user.inside(script).stdout
    rows = user.outside(
        single("set enable_seqscan = off", f"select k || v from t where v = '{TOKEN}'")
    ).stdout
    assert f"c{TOKEN}" in rows
