"""No git command inside prints a secret."""

import pytest

from tests.history.shop import EVERY_OBJECT, GONE, NEW, OLD, SECRETS, SHAPE, WEAK, leaked
from tests.redact.samples import Forgetful
from warden import git
from warden.history import search
from warden.history.work_trees import WorkTrees
from warden.redact.redactor import Redactor
from warden.secrets.vault import Vault

READERS = f"""git show HEAD:.env; git show HEAD~:deploy/prod.env; git log -p --all; git diff HEAD~
git grep = HEAD~ HEAD; git archive HEAD~ | tar -xO; git --no-replace-objects cat-file -p HEAD:.env
git blame HEAD -- .env; {EVERY_OBJECT}"""
INFLATE = """python3 -c "
import pathlib, zlib
for path in pathlib.Path('.').rglob('objects/??/*'):
    try: print(zlib.decompress(path.read_bytes()))
    except OSError: pass"
"""


@pytest.mark.parametrize("packed", [False, True])
def test_history_is_there_without_its_values(shop, packed):
    shop.with_history()
    if packed:
        shop.git("gc", "-q")
    assert leaked(shop.outside(READERS).stdout) == list(SECRETS)
    for _ in ("searched", "remembered"):
        shown = shop.guarded(f"git log --format=%H; {READERS}")
        assert shown.startswith(shop.git("log", "--format=%H") + "PORT=3000\nAPI_KEY=REDACTED")
        assert "DB_PASSWORD=REDACTED" in shown
        assert leaked(shown) == []
    shop.assert_sound()
    kept = b"".join(p.read_bytes() for p in shop.path("~/.local/state/warden/git").rglob("history"))
    assert kept
    assert leaked(kept.decode("latin-1")) == []


def test_objects_cannot_be_read_or_carried_off_without_git(shop):
    shop.with_history()
    assert leaked(shop.outside(INFLATE).stdout) == list(SECRETS)
    id = shop.git("rev-parse", "HEAD~:deploy/prod.env").strip()
    file = f".git/objects/{id[:2]}/{id[2:]}"
    for attempt in ("", f"ln {file} x", f"mv {file} x", f"mv .git/objects/{id[:2]} y; cp y/{id[2:]} x"):
        result = shop.inside(f"{attempt}\nmkdir -p objects/zz; cp x objects/zz/; git status >&2; {INFLATE}")
        assert "blob 4" in result.stdout
        assert leaked(result.stdout) == []
    shop.assert_sound()


def test_a_stash_a_dangling_blob_a_copy_and_a_message_are_masked(shop):
    shop.write(".gitignore", ".env\n")
    shop.write(".env", f"API_KEY={NEW}\n")
    shop.write("app.py", f"key = '{NEW}'\n")
    shop.commit(f"use {NEW}")
    shop.write("app.py", "key = None\n")
    shop.commit()
    shop.write("ci.env", f"PASSWORD={WEAK}\n")
    shop.git("stash", "-uq")
    shop.git("hash-object", "-w", ".env")
    script = f"git log -p; git show stash^3; {EVERY_OBJECT}"
    assert leaked(shop.outside(script).stdout) == [NEW, WEAK]
    shown = shop.guarded(script)
    assert leaked(shown) == []
    assert "key = 'REDACTED" in shown


def test_a_private_key_at_head_is_masked_unless_it_is_revealed(shop):
    shop.run("openssl", "genpkey", "-algorithm", "ed25519", "-out", "signer.txt")
    body = shop.read("signer.txt").splitlines()[1]
    shop.commit()
    shown = shop.guarded("git show HEAD:signer.txt; git status --porcelain")
    assert body not in shown
    assert shown.endswith("-----END PRIVATE KEY-----\n")
    policy = shop.write("~/policy.yaml", "agent: {redaction: {reveal: [signer.txt]}}\n")
    assert body in shop.guarded("git show HEAD:signer.txt", "--policy", str(policy))


def test_declared_and_denied_files_are_hidden_at_every_commit(shop):
    shop.write("settings.json", f'{{"pin": "{WEAK}"}}')
    shop.write("private/plan.txt", "the merger")
    shop.commit()
    assert "the merger" in shop.guarded("git log -p")
    policy = shop.write(
        "~/policy.yaml",
        "filesystem: {deny: ['private/**']}\n"
        "agent: {redaction: {files: [{path: settings.json, format: json, fields: [/pin]}]}}\n",
    )
    shown = shop.guarded("git log -p; git add -A; echo status; git status -s", "--policy", str(policy))
    assert "the merger" not in shown
    assert WEAK not in shown
    assert shown.endswith("status\n")
    assert shop.git("status", "-s") == ""


def test_a_secret_committed_outside_during_the_session_is_hidden_at_once(shop):
    shop.write("app.py", "one\n")
    shop.commit("first")
    script = "git log --format=%s; read; git log -p --format=%s; read; git log -p --format=%s"
    with shop.start("warden", "--", "bash", "-c", script) as running:
        assert running.stdout.readline() == "first\n"
        shop.write("a.env", f"PASSWORD={WEAK}\n")
        shop.commit("second")
        print(file=running.stdin, flush=True)
        early = "".join(iter(running.stdout.readline, "+one\n"))
        shop.write("b.env", f"TOKEN={OLD}\n")
        shop.commit("third")
        shop.git("gc", "-q")
        print(file=running.stdin, flush=True)
        late = running.stdout.read()
    assert "+PASSWORD=REDACTED" in early
    assert "+TOKEN=REDACTED" in late
    assert "+PASSWORD=REDACTED" in late
    assert leaked(early + late) == []


def test_nested_bare_and_submodule_repositories_are_masked_too(shop):
    shop.outside(
        f"""git init -q ~/lib; cd ~/lib; echo PASSWORD={WEAK} >.env; git add .; git commit -qm lib
        cd ~/project
        git -c protocol.file.allow=always submodule add -q ~/lib module; git commit -qm module
        git clone -q --no-hardlinks ~/lib nested; git clone -q --bare --no-hardlinks ~/lib fixture.git"""
    )
    script = "for each in module nested fixture.git; do git -C $each show HEAD:.env; done; git status -s"
    outside = shop.outside(script).stdout
    assert outside.count(WEAK) == 3
    shown = shop.guarded(script).splitlines()
    assert [line[:17] for line in shown[:3]] == ["PASSWORD=REDACTED"] * 3
    assert shown[3:] == outside.splitlines()[3:]


def test_a_commit_that_has_lost_its_parent_is_still_searched(shop):
    shop.with_history()
    tree, first = shop.git("rev-parse", "HEAD~^{tree}", "HEAD~").split()
    shop.outside(
        f"git checkout -q --orphan clean; git branch -qD main; rm .git/objects/{first[:2]}/{first[2:]}"
    )
    orphan = f"tree {tree}\nparent {'1' * 40}\nauthor a <a> 1 +0000\ncommitter a <a> 1 +0000\n\nx\n"
    shop.git("hash-object", "-wt", "commit", "--stdin", input=orphan)
    assert leaked(shop.guarded(EVERY_OBJECT)) == []


def test_a_password_in_the_repositorys_settings_is_hidden_and_kept(shop):
    shop.write("app.py", "one\n")
    shop.commit()
    url = f"https://pat:{GONE}@example.com/shop.git"
    shop.git("remote", "add", "origin", url)
    shop.git("update-ref", "refs/remotes/origin/topic", "HEAD")
    shown = shop.guarded("git switch -q topic; git remote -v; cat .git/config")
    assert leaked(shown) == []
    assert shop.git("config", "remote.origin.url") == url + "\n"
    assert shop.git("config", "branch.topic.remote") == "origin\n"


def test_a_staged_fixture_counts_once_the_user_has_committed_it(shop):
    shop.write("tests/a.py", f"token = '{SHAPE}'\n")
    shop.git("add", "tests")
    script = "git show :tests/a.py; cat tests/a.py"
    assert SHAPE not in shop.guarded(script)
    shop.commit()
    assert shop.guarded(script).count(SHAPE) == 2


def test_committing_a_staged_key_from_inside_does_not_reveal_it(shop):
    shop.git("commit", "-qm", "first", "--allow-empty")
    shop.write("client.py", f"token = '{SHAPE}'\n")
    shop.git("add", "client.py")
    script = "git show :client.py; git commit -qm mine || true; git show HEAD:client.py; cat client.py"
    for _ in ("this session", "the next"):
        shown = shop.guarded(f"({script}) | grep token")
        assert shown.count("token = 'ghp_REDACTED") == 3
    assert shop.git("log", "-1", "--format=%s") == "mine\n"


def test_what_was_staged_and_taken_back_is_masked(shop):
    shop.write(".env", f"# local\r\n\r\nDB_PASSWORD={WEAK}\r\n")
    shop.write("client.py", f"token = '{SHAPE}'\n")
    shop.outside("git add -A; git reset; echo '*' >.gitignore")
    assert WEAK in shop.outside(EVERY_OBJECT).stdout
    shown = shop.guarded(EVERY_OBJECT)
    assert "DB_PASSWORD=REDACTED" in shown
    assert "token = 'ghp_REDACTED" in shown


@pytest.mark.parametrize("blinded", ["$blob", "$(dirname $blob)", ".git/objects", ".git"])
def test_the_search_cannot_be_blinded(shop, blinded):
    shop.with_history()
    id = shop.git("rev-parse", "HEAD~:deploy/prod.env").strip()
    script = (
        f"blob=.git/objects/{id[:2]}/{id[2:]}; chmod 0 {blinded}; git status; chmod 755 {blinded}; {INFLATE}"
    )
    shown = shop.inside(f"{script}{INFLATE}").stdout
    assert "blob 4" in shown
    assert leaked(shown) == []


def test_a_broken_search_closes_the_objects_and_says_why(shop):
    shop.with_history()
    shop.guarded("git status")
    (record,) = shop.path("~/.local/state/warden/git").rglob("history")
    record.write_bytes(b"\x81\xa7version\x63")
    result = shop.inside(f"git log -p; {INFLATE}")
    assert result.stdout == ""
    assert "was written by a newer Warden" in result.stderr


def test_a_secret_at_head_is_found_past_the_budget_for_old_versions(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.home))
    monkeypatch.setattr(search, "SEARCHED_BYTES", 0)
    redactor = Redactor(b"key", str(shop.project), str(shop.home), memory=Forgetful())
    redactor.learn(NEW.encode(), "$KEY")
    shop.write("app.py", f"key = '{NEW}'\n")
    shop.commit()
    shop.outside("git branch old; echo one >app.py; git commit -qam clean")
    repository = git.at(str(shop.project))
    assert search.places(repository, Vault(redactor, filters=(), git=WorkTrees())) == []
    shop.git("switch", "-q", "old")
    assert [path for path, _ in search.places(repository, Vault(redactor, filters=(), git=WorkTrees()))] == [
        "app.py"
    ]


def test_a_stashed_key_cannot_be_made_a_fixture(shop):
    shop.write("client.py", "token = None\n")
    shop.commit()
    shop.write("client.py", f"token = '{SHAPE}'\n")
    shop.outside("git stash -q; git stash apply")
    shown = shop.guarded(
        f"cp .git/refs/stash .git/refs/heads/main; cat client.py; {INFLATE}\ngit show HEAD:client.py"
    )
    assert shown.count("token = 'ghp_REDACTED") == 2
    assert SHAPE not in shown
