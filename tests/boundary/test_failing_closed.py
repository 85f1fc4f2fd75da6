"""Where a guard cannot do its job, Warden stops and says why."""

import os

import pytest

from tests.changes.work import sessions, stage, state
from tests.terminal import Terminal


def assert_refused(result, words):
    assert (result.returncode, result.stdout) == (125, "") and words in result.stderr, result.stderr


@pytest.mark.parametrize("kind", ["open to others", "symlink"])
def test_a_runtime_folder_that_is_not_private_is_not_used(user, kind):
    env = {"XDG_RUNTIME_DIR": str(user.root)}
    folder, elsewhere = user.root / f"warden-{os.getuid()}", user.root / "elsewhere"
    assert user.inside("echo ran", env=env).stdout == "ran\n"
    if kind == "symlink":
        folder.rename(elsewhere)
        folder.symlink_to(elsewhere)
    else:
        folder.chmod(0o755)
    assert_refused(user.inside("echo ran", env=env), "not a private folder")


def test_a_damaged_key_makes_no_guessable_placeholders(user):
    user.write(".env", "DB_PASSWORD=hunter2\n")
    assert "REDACTED" in user.inside("cat .env").stdout
    (key,) = (path for path in state(user).glob("*key*") if path.is_file())
    key.write_bytes(b"")
    assert_refused(user.inside("cat .env"), "is damaged")


def test_the_home_folder_cannot_be_trusted(user):
    assert_refused(user.warden("trust", "--yes", cwd=user.home), "cannot be trusted")
    assert "No folder is trusted" in user.warden("trust", "--list").stdout


def test_a_no_to_the_question_trusts_nothing(user):
    user.write(".mcp.json", '{"mcpServers": {"notes": {"command": "notes-server"}}}')
    with Terminal(user) as terminal:
        terminal.run("warden trust")
        terminal.wait_for("Trust it?")
        terminal.press("Enter")
        assert terminal.exit_code() == 1
    assert "No folder is trusted" in user.warden("trust", "--list").stdout


@pytest.mark.parametrize("url", ["http://api.test/me", "https://pat:word@api.test/me"])
def test_a_fixed_request_goes_only_to_a_plain_https_url(user, url):
    profiles = f"{{me: {{url: '{url}', env: BILLING}}}}"
    text = f"network: {{allow: [api.test]}}\nagent: {{secret_exec: {{profiles: {profiles}}}}}"
    policy = user.write("~/policy.yaml", text)
    assert_refused(user.inside("echo ran", "--policy", policy, env={"BILLING": "hunter2"}), "https")


def test_a_policy_that_is_a_pipe_is_refused_and_not_waited_for(user):
    os.mkfifo(user.path("~/policy.yaml"))
    assert_refused(user.inside("echo ran", "--policy", user.path("~/policy.yaml")), "not a file")


def test_a_log_that_lost_its_head_and_its_end_is_not_intact(user):
    user.inside("true")
    log = state(user) / "audit/audit.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    log.with_name("head").unlink()
    result = user.warden("log", "--verify")
    assert result.returncode == 1 and "missing or damaged" in result.stderr


def test_work_that_was_partly_applied_during_a_review_is_shown_again(user):
    stage(user, "touch one two")
    with Terminal(user, {"PAGER": "cat"}) as terminal:
        terminal.run("warden apply")
        terminal.wait_for("pick")
        assert user.warden("apply", "--yes", "--only", "one").returncode == 0
        terminal.answer("apply")
        assert terminal.exit_code() == 1 and "has changed since it was shown" in terminal.screen()
    assert user.path("one").exists() and not user.path("two").exists()
    assert len(sessions(user)) == 1


@pytest.mark.parametrize("name", ["objects", "objects/pack", "objects/pack/pack-1.pack"])
def test_a_symlink_among_gits_objects_shows_no_other_repository(user, name):
    other = user.path("~/.other")
    user.git("init", "-q", "--bare", other)
    blob = user.git("-C", other, "hash-object", "-w", "--stdin", input="canary\n").strip()
    pack = user.git("-C", other, "pack-objects", "objects/pack/pack", input=blob).strip()
    user.write(".env", "DB_PASSWORD=hunter2\n")
    user.commit()
    user.outside(f"mv {other}/objects/pack/pack-{pack}.pack {other}/objects/pack/pack-1.pack")
    user.outside(f"mv {other}/objects/pack/pack-{pack}.idx {other}/objects/pack/pack-1.idx")
    user.outside(f"cp {other}/objects/pack/pack-1.idx .git/objects/pack; cp -rn .git/objects {other}")
    user.outside(f"rm -rf .git/{name}; ln -s {other}/{name} .git/{name}")
    script = f"git cat-file -p {blob}"
    assert user.outside(script).stdout == "canary\n"
    result = user.inside(script)
    assert result.stdout == "" and "link" in result.stderr, result.stderr


def test_objects_borrowed_from_a_hidden_repository_are_not_shown(user):
    other = user.path("~/.other")
    user.git("init", "-q", "--bare", other)
    blob = user.git("-C", other, "hash-object", "-w", "--stdin", input="canary\n").strip()
    user.write(".env", "DB_PASSWORD=hunter2\n")
    user.commit()
    user.write(".git/objects/info/alternates", f"{other}/objects\n")
    script = f"git cat-file -p {blob}"
    assert user.outside(script).stdout == "canary\n"
    result = user.inside(script)
    assert result.stdout == "" and "borrows objects" in result.stderr, result.stderr
