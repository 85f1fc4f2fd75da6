"""Files that are masked only for their content behave like any others, whatever their size."""

import filecmp
import re

import pytest

from tests.changes.work import on_linux, snapshot, succeed
from tests.user import User
from tests.writes import ways

pytestmark = on_linux

TOKEN = "ghp_" + "k3Jd8sLq0ZxV7bNm2WcT5yHa9RfU4eGp6iOo"
ENV = r"printf 'API_TOKEN=hunter2\nPORT=1\n' > .env"
LOG = f"printf 'using {TOKEN}\\nOLD RUN\\n' > test.log"
SOURCE = r"""printf 'port = 1\npassword = "Xk29fLq0zPw"\n' > db.py"""
API = f"mkdir api && (cd api && {ENV} && {LOG} && {SOURCE})"
# Two passwords of one name and length, in different windows.
DUMP = (
    f"""{{ echo 'use old; -- {TOKEN}'; echo 'password = "Xk29fLq0zPw"'; """
    """yes 'insert into t values (1);' | head -c 17000000; echo 'password = "Qm71vBn4tRe"'; } > dump.sql"""
)


def python(code):
    return f'python3 -c "{code}"'


def rewrite(name, mode):
    """Reads the file, and writes it back with a line before it."""
    return python(
        f"d = open('{name}', 'rb').read(); f = open('{name}', '{mode}'); "
        "f.write(b'# new\\n' + d); f.truncate(); f.close()"
    )


# By name: what the user has, and what the program does.
SMALL = {
    "log_overwritten": (f"{LOG} && {ENV}", "for i in 1 2 3; do echo NEW RUN $i > test.log; done"),
    "formatted": (SOURCE, f"{rewrite('db.py', 'wb')} && {rewrite('db.py', 'wb')}"),
    "folder_copied": (API, "mkdir apps && cp -r api apps/api && rm -rf api"),
    "file_copied": (ENV, "mkdir x && cp .env x/.env && rm .env"),
    "tar_pipe": (API, "mkdir web && tar -C api -c . | tar -C web -x && rm -r api"),
    "deleted_first": (API, "tar -cf /tmp/a.tar api && rm -r api && mkdir web && tar -C web -xf /tmp/a.tar"),
    "copy_edited": (
        API,
        "cp -a api web && sed -i s/T=1/T=2/ web/.env && echo '# x' >> web/db.py && rm -r api",
    ),
    "log_rotated": (LOG, "mv test.log test.log.1 && echo NEW RUN > test.log"),
    "copy_renamed": (API, "cp -r api tmp && mv tmp web && rm -r api"),
}
# Staged, the original ends as it began, so the backup is a mere copy.
LIVE = {**SMALL, "backed_up": (SOURCE, "cp db.py db.bak && rm db.py && cp db.bak db.py")}
LARGE = {
    "sed": (DUMP, "sed -i '1s/old/newer/' dump.sql && echo end >> dump.sql && mv dump.sql new.sql"),
    "saved": (DUMP, rewrite("dump.sql", "wb")),
    "in_place": (DUMP, rewrite("dump.sql", "r+b")),
    "copied": (DUMP, "mkdir x && cp dump.sql x && rm dump.sql"),
    "cut": (DUMP, "truncate -s 1000 dump.sql"),
    "deleted": (DUMP, "rm dump.sql"),
}
LOSING = {"log_overwritten/test.log", "cut/dump.sql", "deleted/dump.sql"}


def saved_in(said):
    return dict(
        re.findall(r"a secret in (\S+) was dropped or replaced\s+the old file is saved as (\S+)", said)
    )


def run(user, way, scripts):
    succeeded, said = ways.run(user, way, scripts)
    assert succeeded == set(scripts), said
    return succeed(user, "apply", "--yes").stderr if ways.is_reviewed(way) else said


@pytest.mark.parametrize(
    ("way", "rows"),
    [
        pytest.param("live", LIVE, id="small-live"),
        *(pytest.param(way, SMALL, id=f"small-{way}") for way in ("overlay", "copy")),
        pytest.param("live", LARGE, id="large-live"),
        pytest.param("overlay", {name: LARGE[name] for name in ("sed", "deleted")}, id="large-overlay"),
        pytest.param("copy", {"in_place": LARGE["in_place"]}, id="large-copy"),
    ],
)
def test_it_ends_as_without_warden_and_undo_takes_it_back(user, way, rows):
    given, scripts = ({name: row[column] for name, row in rows.items()} for column in (0, 1))
    control = User(user.root / "control")
    for each in (user, control):
        ways.set_up(each, given)
    before = snapshot(user.project)
    private = {name: text.replace("/tmp/", f"{control.root}/") for name, text in scripts.items()}
    assert ways.outside(control, private) == set(rows)
    said = run(user, way, scripts)
    ours, theirs = snapshot(user.project), snapshot(control.project)
    assert [name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)] == [], said
    assert "left with placeholders" not in said
    assert saved_in(said).keys() == {name for name in LOSING if name.partition("/")[0] in rows}, said
    for name, copy in saved_in(said).items():
        assert user.path(copy).read_bytes() == before[name][2]
    succeed(user, "undo", "--yes")
    ours = snapshot(user.project)
    assert [name for name in {*ours, *before} if ours.get(name) != before.get(name)] == []


@pytest.mark.parametrize("way", ["live", "overlay", "copy"])
def test_an_overwritten_log_may_hold_the_stand_ins_of_other_places(user, way):
    ways.set_up(user, {"app": f"{LOG} && {ENV}"})
    said = run(user, way, {"app": "{ grep TOKEN .env; echo NEW RUN; } > test.log"})
    assert re.fullmatch(r"API_TOKEN=REDACTED\w+\nNEW RUN\n", user.read("app/test.log"))
    assert TOKEN in user.path(saved_in(said)["app/test.log"]).read_text()


def test_a_log_grows_while_it_is_held_open_and_a_killed_writer_loses_nothing(user):
    user.outside(f"{LOG} && {SOURCE} && cp db.py ../db.py")
    script = "exec 3> test.log; echo one >&3; cat test.log; read; "
    script += "bash -c 'text=$(head -1 db.py); exec > db.py; echo $text; kill -9 $$'"
    process = user.start(ways.WARDEN, "--", "bash", "-c", script)
    assert process.stdout.readline() == "one\n" == user.read("test.log")
    said = process.communicate("\n", timeout=60)[1]
    assert filecmp.cmp(user.path(saved_in(said)["db.py"]), user.path("../db.py"), shallow=False)


def test_saved_copies_of_a_log_do_not_pile_up(user):
    script = "while read line; do echo $line > test.log; echo done; done"
    process = user.start(ways.WARDEN, "--", "bash", "-c", script)
    for number in range(30):
        user.write("test.log", f"run {number} using {TOKEN[:-2]}{number:02}\n")
        process.stdin.write("new\n")
        process.stdin.flush()
        assert process.stdout.readline() == "done\n"
    copy = user.path(saved_in(process.communicate(timeout=60)[1])["test.log"])
    kept = [each.read_text().split()[1] for each in copy.parent.iterdir()]
    assert len(kept) == 9 and {"0", "29"} <= set(kept)


def test_a_copy_gets_no_value_while_its_original_exists_or_where_it_would_show(user):
    given = {"kept": ENV, "shown": ENV, "pasted": LOG}
    ways.set_up(user, given)
    scripts = {
        "kept": "mkdir x && cp .env x",
        "shown": "mkdir fixtures && cp .env fixtures/env && rm .env",
        "pasted": "echo token is $(head -1 test.log | cut -c7-) > notes && rm test.log",
    }
    said = run(user, "live", scripts)
    assert saved_in(said).keys() == {"shown/.env", "pasted/test.log"}
    for name in ("kept/x/.env", "shown/fixtures/env", "pasted/notes"):
        assert "REDACTED" in user.read(name)


def test_no_edit_of_a_large_file_shows_a_value(user):
    ways.set_up(user, {"sed": DUMP, "saved": DUMP, "in_place": DUMP})
    scripts = {
        "sed": "sed -i '2s/password/greeting/' dump.sql",
        "saved": "sed '2s/password/greeting/' dump.sql > /tmp/d && cat /tmp/d > dump.sql",
        "in_place": "printf greeting | dd of=dump.sql bs=1 seek=53 conv=notrunc",
    }
    said = ways.run(user, "live", {name: f"{text}; head -2 dump.sql" for name, text in scripts.items()})[1]
    later = user.inside("head -2 */dump.sql").stdout
    assert later.count("use old") == 3 and "Xk29" not in said + later
    for name in scripts:
        assert (
            "Xk29fLq0zPw" in user.path(saved_in(said).get(f"{name}/dump.sql", f"{name}/dump.sql")).read_text()
        )
