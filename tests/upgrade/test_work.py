"""Staged work, undo data, trust and the log that an earlier version left."""

import json

import pytest

from tests.changes.work import SECRET, SETTINGS, both, sessions, snapshot, state, succeed, with_settings
from tests.redact.samples import github

ENV = f"PORT=3000\nAPI_TOKEN={SECRET[::-1]}\n"
WORK = """set -e
    echo two >> app.py; git commit -qm second app.py
    sed -i s/3000/4000/ .env; sed -i 's/"eu"/"us"/' settings.json
    rm gone; mv docs manual; chmod +x run; ln -s app.py link; echo new > $'caf\\xe9'"""


def make_project(user):
    """Returns the flags that hide a field of its settings."""
    for name in ("app.py", "gone", "docs/index.md", "run"):
        user.write(name, "one\n")
    user.commit("first")
    user.write(".env", ENV)
    return with_settings(user)


def condition(user):
    return snapshot(user.project), user.git("log", "--format=%s"), user.git("status", "--porcelain")


def assert_work_has_landed(user):
    assert user.read(".env") == ENV.replace("3000", "4000")
    assert user.read("settings.json") == SETTINGS.replace('"eu"', '"us"')
    assert user.read("link") == user.git("show", "HEAD:app.py") == "one\ntwo\n"
    assert user.git("log", "--format=%s") == "second\nfirst\n"
    assert (user.read("manual/index.md"), user.read("caf\udce9")) == ("one\n", "new\n")
    assert not user.path("gone").exists() and not user.path("docs").exists()
    assert user.path("run").stat().st_mode & 0o100
    assert user.run("git", "fsck", "--full").returncode == 0


@both
def test_staged_work_is_listed_shown_applied_and_undone(user, old, backend):
    flags = make_project(user)
    before = condition(user)
    old.inside(WORK, "agent", *backend, *flags)
    assert condition(user) == before

    (listed,) = json.loads(old.warden("sessions", "--json").stdout)
    assert [(each["id"], each["state"]) for each in sessions(user)] == [(listed["id"], "staged")]
    shown = succeed(user, "diff").stdout
    assert "+PORT=4000" in shown and '"us"' in shown and "second" in shown
    assert SECRET not in shown and SECRET[::-1] not in shown
    succeed(user, "apply", "--yes")
    assert_work_has_landed(user)
    succeed(user, "undo", "--yes")
    assert condition(user) == before


def stage_values_of_every_shape(user, old, script):
    """Returns the real files, whose values today's rules show otherwise or not at all."""
    key = user.run("openssl", "genpkey", "-algorithm", "ed25519").stdout
    real = {
        ".env": f"PORT=3000\nSEAL_KEY={'9f3c07ab' * 8}\nDATABASE_URL=postgres://app:Jq4Xn8Wd@db.corp.test/app\n"
        f'MAIL_FROM=ann@corp.test\nSIGNING_KEY="{key}"\nDB_PASSWORD="a\\"b"\n',
        "pay.py": f"port = 3000\npassword = 'Vt7mK2xQ9pLw'\nkey = '''{key}'''\ntoken = '{github()}'\n",
    }
    for name, text in real.items():
        user.write(name, text)
    old.inside(script, "agent")
    return real


def test_staged_edits_apply_though_their_files_are_masked_otherwise_now(user, old):
    real = stage_values_of_every_shape(user, old, "sed -i s/3000/4000/ .env pay.py; mv pay.py shop.py")
    succeed(user, "apply", "--yes")
    assert user.read(".env") == real[".env"].replace("3000\n", "4000\n", 1)
    assert user.read("shop.py") == real["pay.py"].replace("3000\n", "4000\n", 1)


@pytest.mark.parametrize("edit", ["s/^SEAL_KEY/PORT2/", "s/^MAIL_FROM/HOST/", "/^SEAL_KEY/s/.$//"])
def test_an_old_placeholder_that_was_moved_or_altered_is_refused(user, old, edit):
    real = stage_values_of_every_shape(user, old, f"sed -i '{edit}' .env")
    result = user.warden("apply", "--yes")
    assert result.returncode and "placeholder" in result.stderr + result.stdout
    assert user.read(".env") == real[".env"]


@both
def test_an_apply_is_undone(user, old, backend):
    flags = make_project(user)
    before = condition(user)
    old.inside(WORK, "agent", *backend, *flags)
    old.warden("apply", "--yes")
    assert_work_has_landed(user)
    assert [each["state"] for each in sessions(user)] == ["applied"]
    succeed(user, "undo", "--yes")
    assert condition(user) == before


def test_a_live_session_is_shown_and_undone(user, old):
    flags = make_project(user)
    before = condition(user)
    old.inside(WORK, *flags)
    assert_work_has_landed(user)
    shown = succeed(user, "diff", sessions(user)[0]["id"]).stdout
    assert "+PORT=4000" in shown and SECRET not in shown and SECRET[::-1] not in shown
    succeed(user, "undo", "--yes")
    assert condition(user) == before


def test_a_placeholder_is_the_same_and_a_file_that_a_link_once_named_stays_hidden(user, old):
    user.write("conf/prod.txt", "DB_PASSWORD=hunter2\n")
    user.path(".env").symlink_to("conf/prod.txt")
    shown = old.inside("cat conf/prod.txt").stdout
    user.path(".env").unlink()
    assert "DB_PASSWORD=REDACTED" in shown
    assert user.inside("cat conf/prod.txt").stdout == shown


def test_trust_holds_for_what_was_trusted_and_nothing_else(user, old):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh stop.sh"}]}]}}
    user.write(".claude/settings.json", json.dumps(hooks))
    user.write(".mcp.json", json.dumps({"mcpServers": {"notes": {"command": "notes-server"}}}))
    user.write("stop.sh", "true\n")
    user.write("warden.yaml", "agent: {redaction: {reveal: [.env]}}\n")
    user.write(".env", "DB_PASSWORD=policy-counts\n")

    def turned_on():
        shown = user.inside("cat .claude/settings.json .mcp.json .env", "--profile", "claude").stdout
        return [word for word in ("stop.sh", "notes", "policy-counts") if word in shown]

    assert turned_on() == []
    old.warden("trust", "--yes")
    assert "~/project" in succeed(user, "trust", "--list").stdout
    assert turned_on() == ["stop.sh", "notes", "policy-counts"]
    user.write("stop.sh", "changed\n")
    assert turned_on() == ["notes", "policy-counts"]
    succeed(user, "trust", "--revoke")
    assert turned_on() == []


def test_the_log_is_read_continued_and_verified(user, old):
    old.inside("echo x > made; echo x > .git/hooks/pre-commit; true")
    written = old.warden("log", "--json", "--all").stdout.splitlines()
    assert {json.loads(line)["event"] for line in written} >= {"session", "change", "decision"}
    user.inside("true")
    read = succeed(user, "log", "--json", "--all").stdout.splitlines()
    assert read[: len(written)] == written and len(read) > len(written)
    assert "pre-commit" in succeed(user, "log", "--verdict", "deny").stdout
    succeed(user, "log", "--verify")

    log = state(user) / "audit/audit.jsonl"
    log.write_text(log.read_text().replace("/made", "/mode"))
    assert user.warden("log", "--verify").returncode == 1
