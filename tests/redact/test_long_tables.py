"""A heading names every row below it, however far, and text that is dense with names still reads."""

import io
import random

import pytest

from tests.redact.samples import at, redactor, token
from warden.redact import utf16
from warden.redact.model import REACH
from warden.secrets import windows

NOTE = "é (a note), ('with', 'brackets'),( " * 30
TABLES = {
    "csv": ("id,password,note\n", '{0},{1},"{2}"\n', '0,,"a cell\n\nof three lines"\n7,MySecret,x\n', ""),
    "later csv": ("Report\n\nid;api_key;note\n", "{0};{1};{2}\r\n", "", "\nid;name;note\n1;{};x\n"),
    "markdown": ("| id | password | note |\n|--|--|--|\n", "| {0} | {1} | {2} |\n", "", "\n| 1 | {} | x |\n"),
    "copy": ("COPY u (id, password, note) FROM stdin;\n", "{0}\t{1}\t{2}\n", "", "\\.\n1\t{}\tx\n"),
    "insert": (
        "INSERT INTO u (id, password, note) VALUES (0,'','')",
        """,({0},'{1}',"{2}")""",
        "",
        ";\nINSERT INTO v (id, name, note) VALUES (0,'',''),(1,'{}','');\n",
    ),
}


def table(kind, count):
    heading, row, odd, after = TABLES[kind]
    values = [f"{token(index, 12)}7q" for index in range(count)]
    rows = "".join(row.format(index, value, NOTE) for index, value in enumerate(values))
    return heading + odd + rows + after.format(token(count, 14)), values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("kind", TABLES)
def test_any_window_hides_what_the_whole_file_does(kind, encoding):
    text, values = table(kind, 400)
    data, using, chance = text.encode(encoding), redactor(), random.Random(1)
    whole = using.scan(data)
    assert [secret.value.decode() for secret in whole if secret.value != b"MySecret"] == values
    above = windows.tables_in(using, at("a"), io.BytesIO(data))
    for _ in range(8):
        start = chance.randrange(len(data) - 2 * REACH) & ~1
        window = utf16.as_window(utf16.mark_of(data), data[start : start + 3 * REACH])
        own = range(start + REACH, start + 2 * REACH)
        found = (secret.start + start for secret in using.scan(window, above=above(start)))
        assert [offset for offset in found if offset in own] == [s.start for s in whole if s.start in own]


@pytest.mark.parametrize("megabytes", [2, 17])
def test_the_last_rows_of_a_large_table_stay_hidden_through_edits(user, megabytes):
    values = [f"{token(index, 12)}7q" for index in range(3)]
    filler = f"0,,{'x' * 1000}\n" * (megabytes * 1050)
    real = "id,password,note\n" + filler + "".join(f"1,{value},old\n" for value in values)
    user.write("users.csv", real)
    script = """
        cat users.csv | tail -n3; tail -n3 users.csv
        printf xxxx | dd of=users.csv bs=1 seek=3 conv=notrunc; tail -n3 users.csv
        sed -i 1s/password/colour/ users.csv; tail -n3 users.csv
        sed -i s/,old$/,new/ users.csv; echo 2,,added >> users.csv; tail -n4 users.csv
    """
    result = user.inside(script, timeout=300)
    assert (result.stdout.count(",old"), result.stdout.count(",new")) == (12, 3), result.stderr
    assert not any(value in result.stdout for value in values)
    assert user.path("users.csv").read_text() == real.replace(",old", ",new") + "2,,added\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_large_file_reads_alike_straight_on_and_backwards(user, encoding):
    """It is searched in blocks, each of which must know whether the table has ended."""
    values = [f"{token(index, 12)}7q" for index in range(900)]
    rows = "".join(f"1\t{value}\t{'x' * 9973}\n" for value in values)
    real = f"COPY u (id, password, note) FROM stdin;\n{rows}\\.\n{rows}"
    user.write("dump.sql", real.encode(encoding))
    user.write("again.sql", real.encode(encoding))
    backwards = """import os, sys
f, step = os.open("again.sql", 0), 3 << 20
parts = [os.pread(f, step, at) for at in reversed(range(0, os.fstat(f).st_size, step))]
sys.stdout.buffer.writelines(reversed(parts))"""
    user.write("backwards.py", backwards)
    seen = user.inside("cat dump.sql; python3 backwards.py", text=False, input=b"").stdout
    for half in (seen[: len(seen) // 2], seen[len(seen) // 2 :]):
        table, rest = half.decode(encoding).split("\\.\n")
        assert rest == rows and table.count("\n") == 901
        assert set(values).isdisjoint(table.split("\t"))


@pytest.mark.parametrize("line", ["{},pass,ok\n", "- key: k{}ab\n", "pw:1"])
def test_text_that_is_dense_with_names_loses_only_its_secret(line):
    text = "".join(line.format(index) for index in range(5000)) + f"\npassword={token(1)}\n"
    assert [secret.value.decode() for secret in redactor().mask(at("a.log"), text.encode()).secrets] == [
        token(1)
    ]
