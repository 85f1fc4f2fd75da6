"""A file has one identity, whatever its spelling. The project is on a real file system that ignores case."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.acp.conftest import start, turn  # noqa: F401
from tests.acp.test_files import read, write
from tests.changes.work import both, stage
from tests.user import WARDEN
from warden import profiles
from warden.acp.calls import resolve
from warden.brokers.tool_hook import action_of

CASELESS = "/mnt/caseless"  # tests/isolated mounts NTFS there.
POLICY = """
filesystem: {deny: [private, caf\u00e9.txt]}
agent: {redaction: {files: [{path: settings.json, format: json, fields: [/k]}]}}
"""


@pytest.fixture
def user(user):
    if not os.path.isdir(CASELESS):
        pytest.skip("needs ntfs-3g")
    top = tempfile.mkdtemp(dir=CASELESS)
    user.project = Path(top, "project")
    user.write("settings.json", '{"k": "hunter2"}\n')
    user.write("private/notes.txt", "the merger\n")
    user.write("caf\u00e9.txt", "the merger\n")
    user.write(".env", "PASSWORD=Tr0ub4dor\n")
    user.write("src/readme.md", "one\n")
    user.write("~/.config/warden/warden.yaml", POLICY)
    user.git("init", "-q")
    for name, short in {"settings.json": "SETTIN~1.JSO", ".env": "ENV~1", ".git": "GIT~1"}.items():
        with contextlib.suppress(OSError):  # FAT makes these by itself.
            os.setxattr(user.path(name), "system.ntfs_dos_name", short.encode())
    yield user
    shutil.rmtree(top, ignore_errors=True)


def working(user, *spellings):
    """Those that this file system resolves."""
    return [name for name in spellings if user.path(name).exists()]


@pytest.mark.parametrize("mode", [(), ("agent",)], ids=["live", "overlay"])
def test_no_spelling_shows_what_is_hidden(user, mode):
    masked = working(user, "Settings.JSON", "SETTIN~1.JSO", "settings.json.", ".ENV", "ENV~1", "env~1")
    denied = working(user, "Private/notes.txt", "private./NOTES.TXT", "CAF\u00c9.txt", "cafe\u0301.txt")
    script = f"cat {' '.join(masked + denied)}; cat ../PROJECT/settings.json SRC/README.md"
    plain = user.outside(script).stdout
    assert len(masked) >= 2 and plain.count("merger") == len(denied) > 0 and "hunter2" in plain
    shown = user.warden(*mode, "--", "bash", "-c", script).stdout
    assert shown.count("REDACTED") >= len(masked) and shown.endswith("one\n")
    assert not any(secret in shown for secret in ("hunter2", "Tr0ub4dor", "merger"))


def test_no_spelling_changes_what_is_guarded(user):
    hooks = [f"{git}/HOOKS/pre-commit" for git in working(user, ".GIT", "GIT~1", ".git.")]
    attempts = [
        *(f"echo id >{hook}" for hook in hooks),
        "echo x >Private/new",
        "echo x >a; mv a CAF\u00c9.TXT",
        "mv PRIVATE open",
        "mv Settings.json shown.txt && grep hunter2 shown.txt",
        "echo id >.envrc. && test -e .envrc",
    ]
    result = user.inside("\n".join(f"({attempt}) || echo refused" for attempt in attempts))
    assert result.stdout == "refused\n" * len(attempts)
    assert os.listdir(user.path("private")) == ["notes.txt"] and user.read("caf\u00e9.txt") == "the merger\n"
    assert not user.path(".git/hooks/pre-commit").exists() and not user.path(".envrc").exists()


def test_every_spelling_sees_each_change_at_once(user):
    script = """
        cat src/readme.md; echo two >>SRC/README.MD; cat src/readme.md
        mv src/ReadMe.md kept; test -e src/readme.md || echo moved; echo new >src/readme.md; cat kept
        cat notes.md; echo n >NOTES.md; cat notes.md; rm Notes.md; mkdir NOTES.md && echo made
        mv SRC lib; test -e src || echo gone; cat LIB/readme.md
        sed -i 's/"k"/"j": 1, "k"/' SETTINGS.json
    """
    assert user.inside(script).stdout.split() == [
        *("one", "one", "two", "moved", "one", "two", "n", "made", "gone", "new")
    ]
    assert user.read("settings.json") == '{"j": 1, "k": "hunter2"}\n'
    assert user.warden("undo", "--yes").returncode == 0
    assert user.read("src/readme.md") == "one\n" and not user.path("kept").exists()


def test_an_edit_outside_shows_under_every_spelling(user):
    script = """
        stat -c %s src/readme.md; read
        for _ in $(seq 200); do [ $(stat -c %s src/readme.md) = 7 ] && break; sleep 0.05; done
        cat Src/Readme.md; ls src
    """
    with user.start(WARDEN, "--", "bash", "-c", script) as program:
        assert program.stdout.readline() == "4\n"
        user.write("SRC/README.MD", "edited\n")
        user.write("SRC/new", "")
        assert program.communicate("\n", timeout=60)[0] == "edited\nnew\nreadme.md\n"


def test_a_project_entered_by_another_spelling(user):
    script = "cat ../settings.json ../private/notes.txt; echo x >new && pwd"
    result = user.inside(script, cwd=user.project.with_name("PROJECT") / "SRC")
    assert "REDACTED" in result.stdout and "merger" not in result.stdout
    assert result.stdout.endswith(f"{user.project}/src\n") and user.read("src/new") == "x\n"
    assert user.warden("undo", "--yes").returncode == 0
    assert not user.path("src/new").exists()


@both
def test_staged_work_does_not_land_under_another_name(user, backend):
    folders = ["Private", *(f"{git}/hooks" for git in working(user, "GIT~1"))]
    writes = "".join(f"mkdir -p {folder}; echo id >{folder}/pre-commit; " for folder in folders)
    stage(user, writes + "mkdir new; echo 1 >new/a; echo 2 >new/A; echo fine >src/other", *backend)
    refusal = user.warden("apply", "--yes").stderr
    assert "Private is another name for private" in refusal and "new/a is another name for new/A" in refusal
    for folder in folders:
        assert user.warden("apply", "--yes", "--only", f"{folder}/pre-commit").returncode
        assert not user.path(f"{folder}/pre-commit").exists()
    assert user.warden("apply", "--yes", "--only", "src").returncode == 0
    assert user.read("src/other") == "fine\n"


@both
def test_a_staged_change_of_case_lands(user, backend):
    stage(user, "rm src/readme.md; echo two >src/README.md", *backend)
    result = user.warden("apply", "--yes")
    assert result.returncode == 0, result.stderr
    assert user.read("src/README.md") == "two\n" and len(os.listdir(user.path("src"))) == 1


def test_the_editors_door(user, turn):  # noqa: F811
    talk = turn("rules: [{name: frozen, decision: deny, kinds: [edit], paths: [src]}]")
    assert "REDACTED" in read(talk, "SETTINGS.json") and read(talk, "SRC/README.md") == "one\n"
    assert "filesystem.deny" in read(talk, "Private/notes.txt")["message"]
    assert "frozen" in write(talk, "SRC/New.md", "x")["message"]
    assert resolve("SRC/New.md", str(user.project)) == (f"{user.project}/src/New.md",)


def test_a_policy_in_another_case_than_the_disk(user):
    policy = """
    filesystem: {deny: [PRIVATE, "*.Key", later]}
    agent: {redaction: {files: [{path: "Sett*.JSON", format: json, fields: [/k]}]}}
    """
    user.write("~/.config/warden/warden.yaml", policy)
    user.write("src/a.key", "the merger")
    result = user.inside("cat settings.json private/notes.txt src/a.key; mkdir Later || echo refused")
    assert "REDACTED" in result.stdout and result.stdout.endswith("refused\n")
    assert "merger" not in result.stdout
    assert "deny" in user.warden("policy", "explain", "--path", "private/notes.txt").stdout


@both
def test_a_denied_name_that_does_not_exist_yet(user, backend):
    shutil.rmtree(user.path("private"))
    stage(user, "mkdir Private; echo x >Private/x", *backend)
    assert "filesystem.deny" in user.warden("apply", "--yes").stderr
    assert not user.path("private").exists()


def test_a_protected_name_in_disguise(user):
    script = "mkdir .v\u017fcode; echo id >.env\u200crc; cat .env*rc; echo ran"
    assert user.inside(script).stdout == "ran\n"


def test_a_link_that_spells_its_target_in_another_case(user):
    user.write("src/values", "PASSWORD=c0rrect\n")
    user.path(".env.local").symlink_to("SRC/Values")
    assert user.inside("cat src/values").stdout.startswith("PASSWORD=REDACTED")


@pytest.mark.in_process
def test_the_hooks_door(user):
    call = {"tool_name": "Edit", "tool_input": {"file_path": "SRC/README.md"}, "cwd": str(user.project)}
    assert action_of(profiles.load("claude").hook, call).paths == (f"{user.project}/src/readme.md",)


@pytest.mark.parametrize("mode", [(), ("agent",), ("agent", "--copy")], ids=["live", "overlay", "copy"])
def test_undo_of_a_change_of_case_keeps_the_file(user, mode):
    for name in ("a", "b", "lib/c"):
        user.write(name, "precious\n")
    script = "git add a; git mv a A; rm b; echo new >B; echo 1 >NEW; echo 2 >>NEW"
    if mode != ("agent",):  # An overlay still finds the deleted folder under its other spelling.
        script += "; rm -r lib; mkdir LIB; echo new >LIB/c"
    assert user.warden(*mode, "--", "bash", "-ec", script).returncode == 0
    if mode:
        assert user.warden("apply", "--yes").returncode == 0
    assert user.read("b") == "new\n"
    result = user.warden("undo", "--yes")
    assert "left alone" not in result.stdout + result.stderr
    assert [user.read(name) for name in ("a", "b", "lib/c")] == ["precious\n"] * 3
    assert not user.path("new").exists()


def test_undo_leaves_a_file_that_was_edited_since_under_both_spellings(user):
    stage(user, "rm src/readme.md; echo two >src/README.md")
    assert user.warden("apply", "--yes").returncode == 0
    user.write("src/readme.md", "mine\n")
    user.warden("undo", "--yes")
    assert user.read("src/readme.md") == "mine\n"


@pytest.mark.parametrize("mode", [(), ("agent",)], ids=["live", "overlay"])
def test_undo_takes_back_a_commit(user, mode):
    user.git("add", "src")
    user.git("commit", "-qm", "one")
    script = "git switch -qc topic; echo two >>src/readme.md; git commit -qam two"
    assert user.warden(*mode, "--", "bash", "-ec", script).returncode == 0
    if mode:
        assert user.warden("apply", "--yes").returncode == 0
    assert user.git("log", "--format=%s") == "two\none\n"
    result = user.warden("undo", "--yes")
    assert user.git("log", "--all", "--format=%s %D") == "one HEAD -> main\n", result
    assert not list(user.path(".git").rglob("*.lock")) and user.git("status", "-suno") == ""
