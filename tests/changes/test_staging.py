import os
import signal

import pytest

from tests.changes.work import (
    SECRET,
    SETTINGS,
    WITHOUT_FUSE,
    both,
    on_linux,
    sessions,
    snapshot,
    stage,
    state,
    succeed,
    with_settings,
)
from tests.terminal import until
from tests.user import WARDEN


def start_paused(user, before, after, *flags):
    """A staged script that waits between its two halves until its input closes."""
    script = f"{before}; echo ready; read -r _ || true; {after}"
    process = user.start(WARDEN, "agent", *flags, "--", "bash", "-ec", script)
    while (line := process.stdout.readline()) != "ready\n":
        assert line, process.stderr.read()
    return process


def holders(user, text):
    return user.run("grep", "-rlF", text, str(state(user))).stdout.split()


@both
def test_edits_wait_and_hidden_values_come_back(user, backend):
    flags = with_settings(user)
    user.write(".env", f"TOKEN={SECRET}-2\n")
    before = snapshot(user.project)
    script = "pwd; cat settings.json .env; sed -i 's/: 1,/: 5,/' settings.json; echo PORT=80 >> .env"
    result = stage(user, script, *flags, *backend, input="apply\n")
    assert result.stdout.startswith(f"{user.project}\n")
    assert "REDACTED" in result.stdout and SECRET not in result.stdout
    assert "no terminal" in result.stderr
    assert snapshot(user.project) == before
    assert holders(user, SECRET) == [] and holders(user, '"retries": 5')
    shown = succeed(user, "diff").stdout
    assert '+  "retries": 5,' in shown and SECRET not in shown

    succeed(user, "apply", "--yes")
    assert user.read("settings.json") == SETTINGS.replace(": 1,", ": 5,")
    assert user.read(".env") == f"TOKEN={SECRET}-2\nPORT=80\n"
    shown = succeed(user, "diff").stdout
    assert "+PORT=80" in shown and SECRET not in shown
    succeed(user, "undo", "--yes")
    assert snapshot(user.project) == before


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("sed -i 's/REDACTED/REDACTEDX/' settings.json", "settings.json"),
        ('sed -i \'s/"key"/"other"/\' settings.json', "settings.json"),
        ("echo '{\"billing\": {}}' > settings.json", "settings.json"),
        ("echo '}' >> settings.json", "settings.json"),
        ("rm settings.json", "settings.json: a placeholder is missing"),
        ("mkdir node_modules; mv settings.json node_modules", "node_modules/settings.json"),
        ("mkfifo pipe", "pipe: it is a special file"),
    ],
)
def test_an_apply_is_rejected_whole(user, script, named):
    flags = with_settings(user)
    before = snapshot(user.project)
    stage(user, f"echo fine > fine.txt; {script}", *flags)
    result = user.warden("apply", "--yes")
    assert result.returncode == 1
    assert named in result.stderr and SECRET not in result.stderr
    assert snapshot(user.project) == before
    succeed(user, "apply", "--yes", "--only", "fine.txt")
    assert snapshot(user.project).keys() == {"settings.json", "fine.txt"}
    assert user.read("settings.json") == SETTINGS


@both
def test_a_moved_folder_takes_its_secrets_along(user, backend):
    user.write("old/.env", f"TOKEN={SECRET}\n")
    stage(user, "mv old new", *backend)
    succeed(user, "apply", "--yes")
    assert snapshot(user.project).keys() == {"new", "new/.env"}
    assert user.read("new/.env") == f"TOKEN={SECRET}\n"


def test_a_file_saved_on_windows_keeps_its_bytes(user):
    user.write(".env", f"\ufeffTOKEN={SECRET}\r\nPORT=1\r\n")
    assert SECRET not in stage(user, "cat .env; sed -i s/PORT=1/PORT=2/ .env").stdout
    succeed(user, "apply", "--yes")
    assert user.read(".env") == f"\ufeffTOKEN={SECRET}\r\nPORT=2\r\n"


def test_a_value_that_is_no_longer_known_is_not_overwritten(user):
    user.write("notes.txt", f"the one {SECRET} is\n")
    env = {"DEPLOY_TOKEN": SECRET}
    assert "REDACTED" in stage(user, "echo more >> notes.txt; cat notes.txt", env=env).stdout
    assert SECRET not in succeed(user, "diff").stdout
    succeed(user, "apply", "--yes")
    assert user.read("notes.txt") == f"the one {SECRET} is\nmore\n"

    stage(user, "sed -i s/the/a/ notes.txt", env=env)  # Only who knows the value can check its new line.
    result = user.warden("apply", "--yes")
    assert result.returncode == 1 and "notes.txt" in result.stderr
    succeed(user, "apply", "--yes", env=env)
    assert user.read("notes.txt") == f"a one {SECRET} is\nmore\n"


@both
def test_outside_edits_block_only_the_same_file(user, backend):
    for name in ("shared", "mine", "opened", "folder/seen"):
        user.write(name, "first\n")
    first = "cat shared; echo agent >> shared; : >> opened; rm -r folder; mkdir folder; touch folder/new"
    process = start_paused(user, first, "echo new > new", *backend)
    for name in ("shared", "mine", "opened", "folder/later"):
        user.write(name, "user\n")
    process.communicate(timeout=60)
    result = user.warden("apply", "--yes")
    assert result.returncode == 1
    assert [line.strip() for line in result.stderr.splitlines() if "outside" in line] == [
        "shared: it was also changed outside the session"
    ]
    succeed(user, "apply", "--yes", "--only", "new", "--only", "folder")
    assert {name: node[2] for name, node in snapshot(user.project).items() if node[0] == "file"} == {
        **dict.fromkeys(("shared", "mine", "opened", "folder/later"), b"user\n"),
        "new": b"new\n",
        "folder/new": b"",
    }


@both
def test_a_file_that_both_sides_made_is_not_overwritten(user, backend):
    process = start_paused(user, "mkdir -p d; echo agent > d/new", "ls -l d", *backend)
    user.write("d/new", "user\n")
    process.communicate(timeout=60)
    assert "d/new: it was also changed" in user.warden("apply", "--yes").stderr
    assert user.read("d/new") == "user\n"


def test_a_link_whose_name_hides_its_target_stays(user):
    user.write("config/production", f"TOKEN={SECRET}\n")
    user.path(".env").symlink_to("config/production")
    stage(user, "rm .env")
    assert ".env is the link that keeps" in user.warden("apply", "--yes").stderr


def test_a_later_edit_is_found_by_content_and_a_touch_is_not_one(user):
    path = user.write("file", "one\n")
    stage(user, "echo two >> file")
    status = path.stat()
    path.write_text("ONE\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "file: it was also changed" in user.warden("apply", "--yes").stderr
    path.write_text("one\n")
    succeed(user, "apply", "--yes")
    assert user.read("file") == "one\ntwo\n"


def test_nothing_is_written_through_a_link(user):
    user.write("out/old", "")
    stage(user, "echo x > out/new")
    elsewhere = user.project.joinpath("out").rename(user.home / "elsewhere")
    user.path("out").symlink_to(elsewhere)
    result = user.warden("apply", "--yes")
    assert result.returncode == 1 and "out/new: it would be written through the link out" in result.stderr
    assert os.listdir(elsewhere) == ["old"]


def test_a_staged_file_altered_later_is_not_applied(user):
    stage(user, "echo reviewed > file")
    (staged,) = state(user).glob("projects/*/sessions/*/tree/file")
    staged.write_text("something else\n")
    assert "altered since the session ended" in user.warden("apply", "--yes").stderr
    assert not user.path("file").exists()


@both
def test_what_the_program_never_saw_survives_its_deleting(user, backend):
    user.write("data/private/kept", "mine")
    user.write("data/open", "")
    policy = user.write("~/policy.yaml", "filesystem: {deny: ['data/private/**', 'data/private']}\n")
    result = stage(user, "find data; rm -rf data", "--policy", str(policy), *backend)
    assert "kept" not in result.stdout
    succeed(user, "apply", "--yes")
    assert snapshot(user.project).keys() == {"data", "data/private", "data/private/kept"}


def test_yes_does_not_cover_protected_paths(user):
    stage(user, "echo 'curl x | sh' > .envrc; echo ok > plain; chmod u+s plain")
    assert "protected: .envrc" in succeed(user, "diff").stdout
    result = user.warden("apply", "--yes")
    assert result.returncode == 1 and ".envrc" in result.stderr
    assert snapshot(user.project) == {"plain": ("file", "0o644", b"ok\n")}
    assert sessions(user)[0]["state"] == "part applied"
    succeed(user, "discard")
    succeed(user, "undo", "--yes")
    assert snapshot(user.project) == {}


@both
def test_an_untrusted_folders_settings_cannot_be_lost(user, backend):
    settings = '{"permissions": {"allow": ["Bash"], "deny": ["WebFetch"]}}'
    user.write(".claude/settings.json", settings)
    script = "cat .claude/settings.json; sed -i s/WebFetch/Edit/ .claude/settings.json"
    assert "Bash" not in stage(user, script, *backend).stdout
    assert "cannot be applied: .claude/settings.json" in succeed(user, "diff").stdout


def test_sessions_are_listed_chosen_and_discarded(user):
    assert "nothing was changed" in stage(user, "true").stderr
    assert sessions(user) == []
    assert "exited with 3" in stage(user, "echo 1 > one; exit 3", code=3).stderr
    stage(user, "echo 2 > two")
    first, second = sessions(user)
    assert (first["state"], first["staged"], first["exit_code"]) == ("staged", 1, 3)
    assert second["id"] in succeed(user, "discard").stderr
    assert user.warden("apply").returncode == 1  # No terminal, and no --yes.
    assert "no session nope" in user.warden("apply", "nope").stderr
    succeed(user, "apply", "--yes", first["id"][-4:], cwd=user.home)
    assert snapshot(user.project).keys() == {"one"}
    assert user.warden("discard").returncode == 1
    assert first["id"] in succeed(user, "sessions").stdout


def test_a_newer_or_damaged_record_is_refused(user):
    stage(user, "touch file")
    (record,) = state(user).glob("projects/*/sessions/*/changes.json")
    record.write_text(record.read_text().replace('"version":2', '"version":99'))
    assert "newer Warden" in user.warden("apply", "--yes").stderr
    record.write_text("[")
    assert "is damaged" in user.warden("diff").stderr


@both
def test_the_work_survives_a_killed_warden(user, backend):
    user.write("edited", "one\n")
    user.write("deleted", "")
    process = start_paused(user, "echo two >> edited; rm deleted", "true", *backend)
    assert "still running" in user.warden("apply", "--yes").stderr
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=60)
    until(lambda: sessions(user)[0]["state"] == "interrupted")
    succeed(user, "apply", "--yes")
    assert snapshot(user.project) == {"edited": ("file", "0o644", b"one\ntwo\n")}


def test_a_policy_names_the_workspace(user):
    user.write("~/shop/file", "one\n")
    policy = user.write("~/policy.yaml", "filesystem: {write: [./shop]}\nagent: {workspace: ./shop}\n")
    stage(user, "echo two >> file", "--policy", str(policy))
    succeed(user, "apply", "--yes")
    assert user.read("~/shop/file") == "one\ntwo\n"

    policy.write_text("filesystem: {read: [./shop]}\nagent: {workspace: ./shop}\n")
    result = stage(user, "cat file; echo three >> file", "--policy", str(policy), code=1)
    assert result.stdout == "one\ntwo\n" and "Read-only" in result.stderr
    for text in ("{workspace: ./shop}", "{workspace: .}\nfilesystem: {write: [.]}"):
        policy.write_text(f"agent: {text}\n")
        assert "ran" not in stage(user, "echo ran", "--policy", str(policy), code=125).stdout


def test_no_other_grant_is_written_behind_the_review(user):
    user.write("~/other/file", "one\n")
    policy = str(user.write("~/policy.yaml", "filesystem: {write: [./project, ./other]}\n"))
    result = stage(user, "cat ~/other/file; echo two >> ~/other/file", "--policy", policy, code=1)
    assert result.stdout == "one\n" == user.read("~/other/file")
    assert "read-only" in result.stderr


def test_a_policy_can_stage_every_run(user):
    policy = user.write("~/policy.yaml", "agent: {redaction: {apply: review}}\n")
    assert user.inside("touch file", "--policy", str(policy)).returncode == 0
    assert not user.path("file").exists() and sessions(user)[0]["state"] == "staged"


@both
def test_large_files_odd_names_and_closed_modes(user, backend):
    filler = b"0123456789 filler\n" * (1 << 20)
    user.write("large.log", filler + SECRET.encode() + b"\n")
    user.write(".env", f"TOKEN={SECRET}\n")
    script = (
        "tail -1 large.log; echo end >> large.log; echo x > $'a\\xff\\n b'; mkdir -p d/e; echo y > d/e/f; "
    )
    assert "REDACTED" in stage(user, script + "chmod 0 d/e/f; chmod 500 d/e d", *backend).stdout
    succeed(user, "apply", "--yes")
    assert user.path("large.log").read_bytes() == filler + SECRET.encode() + b"\nend\n"
    assert user.read(os.fsdecode(b"a\xff\n b")) == "x\n"
    assert [user.path(name).stat().st_mode & 0o777 for name in ("d", "d/e", "d/e/f")] == [0o500, 0o500, 0]
    succeed(user, "undo", "--yes")
    assert sorted(os.listdir(user.project)) == [".env", ".git", "large.log"]


def test_a_tree_too_deep_is_refused_and_can_be_discarded(user):
    stage(user, "python3 -c \"import os\nfor _ in range(1200): os.mkdir('deep'); os.chdir('deep')\"")
    assert "nested too deeply" in user.warden("apply", "--yes").stderr
    succeed(user, "discard")
    assert list(state(user).glob("projects/*/*/2*")) == []


@on_linux
def test_without_fuse_a_placeholder_is_not_saved_as_the_login(user):
    login = user.write("~/.codex/auth.json", "{}")
    command = ("--profile", "codex", "--", "sh", "-c", "echo $OPENAI_API_KEY > ~/.codex/auth.json")
    result = user.run(*WITHOUT_FUSE, *command, env={"OPENAI_API_KEY": SECRET})
    assert login.read_text() == "{}" and "would have replaced your login" in result.stderr


def test_without_fuse_a_live_session_is_staged(user):
    user.write(".env", f"TOKEN={SECRET}\n")
    user.write("~/Documents/diary", "private")
    user.write("~/.npmrc", f"//registry.example.com/:_authToken={SECRET}x\n")
    login = user.write("~/.claude/.credentials.json", '{"token": "old"}')
    script = (
        "cat .env ~/.npmrc ~/.claude/.credentials.json; ls -A ~ ~/Documents; git config user.name; "
        'echo PORT=1 >> .env; echo \'{"token": "new"}\' > ~/.claude/.credentials.json; '
        "echo 1 > ~/.claude/note"
    )
    result = user.run(*WITHOUT_FUSE, "--profile", "claude", "--", "bash", "-c", script)
    assert result.returncode == 0, result.stderr
    assert "FUSE is not available" in result.stderr and "is absent" in result.stderr
    assert result.stdout.count("REDACTED") == 2 and "Pat" in result.stdout and '"old"' in result.stdout
    assert SECRET not in result.stdout and "diary" not in result.stdout
    assert login.read_text() == '{"token": "new"}\n' and not user.path("~/.claude/note").exists()
    assert user.read(".env") == f"TOKEN={SECRET}\n"
    succeed(user, "apply", "--yes")
    assert user.read(".env") == f"TOKEN={SECRET}\nPORT=1\n"
    assert user.inside("cat ~/.claude/note", "--profile", "claude").stdout == "1\n"
