import hashlib
import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.user import WARDEN
from warden.audit import chain, reading
from warden.audit.fields import loggable
from warden.audit.log import AuditLog
from warden.audit.verify import Broken, verify
from warden.base.errors import WardenError


def logged(user, *flags):
    result = user.warden("log", "--json", *flags)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def verified(folder):
    with reading.snapshot(str(folder)) as log:
        return verify(log)[0]


def test_the_log_is_private_versioned_and_checkable_with_sha256_alone(folder, session):
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    previous = "0" * 64
    for line in (folder / "audit.jsonl").read_bytes().splitlines():
        entry = json.loads(line)
        assert (entry["v"], entry["prev"]) == (1, previous)
        previous = hashlib.sha256(line[: line.rindex(b',"hash":')]).hexdigest()
        assert entry["hash"] == previous


@pytest.mark.parametrize(
    ("flags", "numbers"),
    [
        ("", range(1, 10)),
        ("-n 2", [8, 9]),
        ("--session older", [1]),
        ("--session last --event change", [7, 8]),
        ("--event session --event decision", [2, 5, 6, 9]),
        ("--verdict deny", [5]),
        ("--verdict ask", [6]),
        ("--door proxy -n 2", [4, 5]),
        ("--host *.Anthropic.com", [3, 4]),
        ("--path src/caf[eé].*", [7]),
        ("--since 1h --path .envrc", [6]),
        ("--since 2999-01-01", []),
    ],
)
def test_filters(user, session, flags, numbers):
    assert [entry["seq"] for entry in logged(user, *flags.split())] == list(numbers)


def test_what_a_program_named_stays_text(user, session):
    text = user.warden("log").stdout
    assert "deny   connect cdn.test:443  (not in network.allow)" in text and "answered: once" in text
    for output in (text, user.warden("log", "--json").stdout):
        assert output.count("\n") == 9 and output.replace("\n", "").isprintable()


def test_an_empty_log_and_bad_arguments_are_explained(user):
    assert "empty" in user.warden("log").stderr
    assert "intact: 0 entries" in user.warden("log", "--verify").stdout
    for arguments, words in (
        ("log --since soon", "not a time"),
        ("log --session x", "no session x"),
        ("report", "no session yet"),
    ):
        result = user.warden(*arguments.split())
        assert result.returncode == 125 and words in result.stderr


def resealed(line):
    entry = json.loads(line)
    del entry["hash"]
    return chain.seal({**entry, "event": "other"})[0]


TAMPERING = {
    "line 5 was changed": lambda lines: [line.replace(b"deny", b"allow") for line in lines],
    "line 4 is entry 5, where 4 should be": lambda lines: lines[:3] + lines[4:],
    "line 2 is entry 3": lambda lines: [lines[0], lines[2], lines[1], *lines[3:]],
    "line 1 is entry 2": lambda lines: lines[1:],
    "line 3 is not an entry": lambda lines: [*lines[:2], b"[" * 100_000 + b"\n", *lines[2:]],
    "line 3 does not follow": lambda lines: [lines[0], resealed(lines[1]), *lines[2:]],
    "line 9 was replaced": lambda lines: [*lines[:-1], resealed(lines[-1])],
    "it ends at entry 8, but 9 were written": lambda lines: lines[:-1],
    "it ends at entry 0": lambda lines: [],
}


@pytest.mark.parametrize("problem", TAMPERING)
def test_tampering_is_found_and_later_entries_do_not_hide_it(user, folder, session, problem):
    file = folder / "audit.jsonl"
    assert verified(folder) == 9
    file.write_bytes(b"".join(TAMPERING[problem](file.read_bytes().splitlines(keepends=True))))
    result = user.warden("log", "--verify")
    assert result.returncode == 1 and problem in result.stderr
    session.record("later")
    with pytest.raises(Broken):
        verified(folder)


@pytest.mark.parametrize("written", [1, 60, -1, None])
def test_a_writer_that_died_at_any_point_leaves_a_sound_log(folder, session, written):
    file, head = folder / "audit.jsonl", folder / "head"
    before = file.read_bytes(), head.read_bytes()
    session.record("interrupted")
    file.write_bytes(before[0] + file.read_bytes()[len(before[0]) :][:written])
    head.write_bytes(before[1])
    count = verified(folder)
    session.record("later")
    assert verified(folder) == count + 1 == (10 if written in (1, 60) else 11)


def test_a_damaged_line_is_not_passed_over_in_silence(user, folder, session):
    file = folder / "audit.jsonl"
    assert user.warden("log").stderr == ""
    file.write_bytes(file.read_bytes().replace(b'"seq":4', b'"seq":'))
    result = user.warden("log")
    assert result.stdout.count("\n") == 8 and "damaged" in result.stderr


def test_a_newer_format_is_refused(user, folder, session):
    with (folder / "audit.jsonl").open("a") as file:
        file.write('{"v":2}\n')
    assert "from a newer Warden" in user.warden("log").stderr
    with pytest.raises(WardenError, match="newer"):
        session.record("later")


def test_a_log_that_cannot_be_written_stops_the_session(user):
    user.write("~/.local/state/warden/audit", "a file")
    result = user.inside("echo ran")
    assert (result.returncode, result.stdout) == (125, "") and "cannot write the audit log" in result.stderr


def test_twenty_sessions_at_once_keep_one_chain_across_rotations(user, folder):
    code = """if True:
        import sys, threading
        from warden.audit.log import AuditLog
        log = AuditLog(sys.argv[1], file_size=50_000)
        print(flush=True), input()
        for _ in range(2):
            threading.Thread(target=lambda: [log.record("tick", n=n) for n in range(25)]).start()"""
    writers = [user.start(sys.executable, "-c", code, f"s{n}") for n in range(20)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert {writer.communicate(timeout=90)[1] for writer in writers} == {""}
    assert "intact: 1000 entries" in user.warden("log", "--verify").stdout
    assert len(chain.rotated(folder)) > 2
    assert [entry["seq"] for entry in logged(user, "-n", "900")] == list(range(101, 1001))


def test_old_files_are_dropped_but_a_missing_one_is_noticed(folder):
    log = AuditLog(folder=str(folder), file_size=1)
    for _ in range(40):
        log.record("tick")
    assert verified(folder) == 17
    (folder / chain.rotated(folder)[0]).unlink()
    with pytest.raises(Broken):
        verified(folder)


def test_follow_misses_nothing_across_rotations(user, folder, session):
    session.file_size = 500
    with user.start(WARDEN, "log", "--follow", "--json", "-n", "1") as follower:
        try:
            assert json.loads(follower.stdout.readline())["seq"] == 9
            for _ in range(12):
                session.record("tick")
            assert [json.loads(follower.stdout.readline())["seq"] for _ in range(12)] == list(range(10, 22))
        finally:
            follower.terminate()


def test_the_last_page_is_read_without_the_rest(user, folder, session):
    for _ in range(60):
        session.record("tick")
    file = folder / "audit.jsonl"
    lines = file.read_bytes()
    with file.open("wb") as huge:
        huge.seek(1 << 40)  # A hole that would take hours to read.
        huge.write(lines)
    result = user.warden("log")
    file.unlink()
    assert result.stdout.count("tick") == 50 and "--all" in result.stderr


@given(st.lists(st.sampled_from([b"", b"a", b"b" * 4095, b"c" * 30_000]), min_size=1))
def test_lines_read_backward_are_the_lines(lines):
    with open(os.memfd_create("log"), "wb", buffering=0) as file:
        size = file.write(b"\n".join(lines))
        assert list(chain.lines_backward(file.fileno(), size)) == lines[::-1]


@pytest.mark.parametrize(
    "text",
    [
        "psql postgres://pat:hunter2@db/app",
        "psql postgres://pat:a@hunter2@db/app",
        "git clone https://hunter2hunter2hunter2x@host/x",
        "mysql --password hunter2",
        "mysql --password='a hunter2'",
        "mysql -u root -phunter2 app",
        "sshpass -p hunter2 ssh host",
        "STRIPE_KEY=hunter2 make",
        "curl -H 'Authorization: Bearer hunter2' x",
        "curl -u pat:hunter2 x",
        "curl 'https://h/?a=1&access_token=hunter2'",
        """curl -d '{"client_secret": "hunter2"}'""",
        "gh auth login gh" + "p_hunter2Zx9Qw3Er5Ty7Ui1Op4As6Df8Gh0Jk",
        "x" * 3990 + " token=hunter2" + "y" * 9000,
        ["deploy", "--api-key", "hunter2"],
        ["curl", "-u", "pat:hunter2"],
        "-----BEGIN "
        + "PRIVATE KEY-----\n"
        + "MIIhunter2Zx9Qw3Er5Ty7Ui1Op4As6Df8Gh0Jk2LmNb3Vc5Xz7Aq9Sw1De3Fr5G\n" * 3,
        {"env": {"DB_PASSWORD": "hunter2"}},
        b"a file that says hunter2",
    ],
    ids=lambda value: str(value)[:30],
)
def test_no_credential_or_content_is_logged(text):
    assert "hun" not in str(loggable(text, None))


@pytest.mark.parametrize(
    "text",
    [
        "run --max_tokens=4096",
        "cat docs/password.md",
        "ssh-add --key-file x",
        "https://h:8080/a@b",
        "mkdir -p a",
        ["bash", "-c", "ls"],
    ],
)
def test_harmless_text_is_logged_as_it_is(text):
    assert loggable(text, None) == text


@given(
    st.recursive(
        st.text() | st.binary() | st.floats() | st.none(),
        lambda x: st.lists(x) | st.dictionaries(st.text(), x),
        max_leaves=6,
    )
)
def test_any_value_makes_one_line(value):
    line, _ = chain.seal({"field": loggable(value, None)})
    assert line.count(b"\n") == 1 and "field" in json.loads(line)
