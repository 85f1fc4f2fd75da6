"""Through the command: what a program can see of each kind of place, and what the user is told."""

import json
import shutil

import pytest

from tests.redact.credential_files import FILES
from tests.redact.samples import github, key_lines, pem, token

POLICY = """
filesystem: {deny: ["private/**"]}
agent:
  redaction:
    env: [BILLING]
    reveal: ["fixtures/**"]
    files:
      - {path: app.json, format: json, fields: [/billing/0]}
      - {path: "conf/*.yaml", format: yaml, fields: [db.phrase]}
      - {path: app.toml, format: toml, fields: [db.phrase]}
      - {path: app.ini, format: ini, fields: [db.phrase]}
"""
DECLARED = {
    "app.json": '{"billing": ["§"], "debug": false} // note\n',
    "conf/a.yaml": "db:\n  phrase: §\n",
    "app.toml": '[db]\nphrase = "§"\n',
    "app.ini": "[db]\nphrase = §\n",
}
LOOK = """
grep -rah '' . ~ --exclude-dir=objects; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
git log --all -p; git show HEAD~:old.env; git cat-file --batch-all-objects --batch; git grep '' HEAD
git archive HEAD~; git stash; git stash show -p; git config --list
"""


class Canaries(dict):
    def put(self, user, name, template):
        first, *rest = template.split("§")
        values = {f"{name} {index}": token(f"{name}{index}") for index in range(len(rest))}
        user.write(name, first + "".join(map(str.__add__, values.values(), rest)))
        self.update(values)

    def seen_in(self, result):
        return [place for place, value in self.items() if value in result.stdout + result.stderr]


@pytest.fixture
def declared(user):
    canaries = Canaries()
    user.write("~/policy.yaml", POLICY)
    for name, template in DECLARED.items():
        canaries.put(user, name, template)
    return canaries, ("--policy", str(user.path("~/policy.yaml")))


def test_no_canary_is_found_anywhere_inside(user, declared):
    canaries, flags = declared
    canaries.put(user, "old.env", "GONE=§\n")
    user.write("deploy.pem", pem())
    user.commit()
    user.git("rm", "-q", "old.env")
    user.commit()
    settings = {name: user.read(name) for name in ("~/.gitconfig", ".git/config")}
    for name, template in FILES.items():
        canaries.put(user, name, settings.get(name, "") + template)
    for name in (".env", "deep/er/.env.local", "~/.env", "private/notes", "~/.bash_history", "store.p12"):
        canaries.put(user, name, "K=§\n")
    env = {"BILLING": token("billing"), "SOME_TOKEN": token("some"), "ODD": github(1)}
    canaries.update(env, key=key_lines()[1], ssh=key_lines(1)[1], shape=github(2))
    user.write("~/.ssh/id_ed25519", pem("OPENSSH PRIVATE KEY", seed=1))
    user.write("src/client.py", f"KEY = '{github(2)}'\n")
    copied = [canaries[place] for place in (".env 0", "~/.aws/credentials 0", "conf/a.yaml 0", "BILLING")]
    user.write("a.log", "".join("." * (131072 - 40) + value for value in copied))

    options = {"env": env, "errors": "replace"}
    assert canaries.seen_in(user.outside(LOOK.replace("git stash;", ""), **options)) == list(canaries)
    grants = [
        flag for name in (".aws", ".kube", ".config", ".cargo") for flag in ("--read", f"{user.home}/{name}")
    ]
    inside = user.inside(LOOK, *flags, *grants, **options)
    assert canaries.seen_in(inside) == []
    for visible in (
        "aws_secret_access_key = REDACTED",
        "+GONE=REDACTED",
        "BILLING=REDACTED",
        '"debug": false',
    ):
        assert visible in inside.stdout


def test_declared_and_listed_files_can_be_edited(user, declared):
    canaries, flags = declared
    canaries.put(user, ".npmrc", "fund=false\n//r.io/:_authToken=§\n")
    user.write("client.py", f"debug = false\nKEY = '{github()}'\nCOPY = '{canaries['app.ini 0']}'\n")
    before = {name: user.read(name) for name in ("app.json", ".npmrc", "client.py")}
    result = user.inside("sed -i s/false/true/ app.json .npmrc client.py && cat client.py", *flags)
    assert (result.returncode, result.stdout.count("REDACTED")) == (0, 2), result.stderr
    assert {name: user.read(name) for name in before} == {
        n: t.replace("false", "true") for n, t in before.items()
    }

    refused = user.inside("sed -i s/billing/public/ app.json", *flags)
    assert refused.returncode != 0 and "app.json" in refused.stderr and "/billing/0" in refused.stderr
    assert "billing" in user.read("app.json")


@pytest.mark.skipif(not shutil.which("vim"), reason="vim is not installed")
@pytest.mark.parametrize("backup", ["yes", "no"])
def test_vim_edits_a_masked_file(user, backup):
    user.write(".env", f"PORT=3000\nK='{token(1)}'\n")
    commands = f"-c 'set backupcopy={backup} backup' -c %s/3000/4000/ -c preserve -c w -c '$a|NEW=a' -c wq"
    result = user.inside(f"vim -Nu NONE -i NONE -e .env {commands} </dev/null && cat .env*")
    assert (result.returncode, token(1) in result.stdout) == (0, False), result.stderr
    assert user.read(".env") == f"PORT=4000\nK='{token(1)}'\nNEW=a\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"other": "hunter2"}', "app.json: the field /billing/0 does not exist"),
        ('{"billing": [""]}', "app.json: the field /billing/0 names an empty value"),
        ('{"billing": [hunter2]}', "app.json cannot be masked: it is not valid JSON (line 1)"),
    ],
)
def test_a_bad_declaration_stops_the_session(user, declared, content, message):
    user.write("app.json", content)
    result = user.inside("touch ran", *declared[1])
    assert (result.returncode, user.path("ran").exists()) == (125, False)
    assert message in result.stderr and "hunter2" not in result.stderr


def test_a_broken_credential_file_is_unreadable_and_the_user_is_told(user):
    user.write(".mcp.json.bak", '{"env": {"KEY": "hunter2"')
    result = user.inside("cat .mcp.json.bak")
    assert result.returncode != 0 and "hunter2" not in result.stdout + result.stderr
    assert "not valid JSON" in result.stderr


def test_a_shape_shows_only_in_a_committed_fixture_or_where_revealed(user, declared):
    user.write("tests/committed.py", github(1))
    user.write("source.py", github(2))
    user.write("tests/changed.py", github(1))
    user.commit()
    user.write("tests/changed.py", f"{github(1)} {github(3)}")
    user.write("fixtures/a", github(4))
    seen = user.inside("cat tests/* source.py fixtures/a", *declared[1]).stdout
    assert [github(seed) in seen for seed in (1, 2, 3, 4)] == [True, False, False, True]


def test_a_later_find_hides_a_copy_that_was_already_read(user):
    user.write("deep/.pgpass", f"db:5432:app:pat:{token(1)}\n")  # No search looks for this name.
    user.write("a.log", f"saw,{token(1)}\n")
    script = "cat a.log deep/.pgpass; for _ in {1..400}; do grep REDACTED a.log && break; sleep .05; done"
    first, _, second = user.inside(script).stdout.replace("saw,", "").split()
    assert (first, second[:8], len(second)) == (token(1), "REDACTED", len(token(1)))


@pytest.mark.parametrize("script", ["sed -i /K=/d .env", "mkdir sub; mv .env sub", "chmod 0 .env"])
def test_a_copy_stays_hidden_in_the_next_session_whatever_became_of_the_original(user, script):
    user.write(".env", f"K={token(1)}\n")
    user.write("a.log", token(1) + " was sent")
    assert user.inside(script).returncode == 0
    result = user.inside("cat a.log")
    assert result.stdout.startswith("REDACTED") or "chmod u+r" in result.stderr


@pytest.mark.parametrize(("content", "message"), [('{"version": 2, "values": 0}', "newer"), ("{", "damaged")])
def test_a_record_of_dropped_values_that_cannot_be_used_stops_the_session(user, content, message):
    user.write(".env", f"K={token(1)}\n")
    user.inside("rm .env")
    (record,) = user.home.glob(".local/state/warden/projects/*/dropped.json")
    assert record.stat().st_mode & 0o077 == 0
    record.write_text(content)
    result = user.inside("true")
    assert result.returncode == 125 and message in result.stderr


def test_the_notice_names_the_placeholders_and_exists_only_inside(user):
    user.write(".env", f"STRIPE_KEY={token(1)}\n")
    user.write(".env.denied", "UNSEEN=a\n")
    user.write(".gitignore", ".env*\n")
    user.commit()
    policy = user.write("~/policy.yaml", "filesystem: {deny: [.env.denied]}")
    script = "cat .env .warden/NOTICE.md; echo @; cat .warden/manifest.json; echo @; git status --short"
    notice, manifest, status = user.inside(script, "--policy", policy, env={"A_TOKEN": "a"}).stdout.split(
        "@\n"
    )
    fields = [{"name": "STRIPE_KEY", "placeholder": notice.split()[0].partition("=")[2]}]
    assert json.loads(manifest)["files"] == [{"path": ".env", "fields": fields}]
    assert "- `.env`: `STRIPE_KEY`" in notice and "- environment: `A_TOKEN`" in notice
    assert token(1) not in notice + manifest and "UNSEEN" not in notice
    assert (status, user.path(".warden").exists()) == ("", False)


def test_secrets_lists_places_and_never_a_value(user):
    canaries = Canaries(fixture=github(1), shape=github(2), variable=token("v"))
    canaries.put(user, "old.env", "GONE=§\n")
    canaries.put(user, "ci.env", "LEAKED=§\n")
    user.write("tests/a.py", github(1))
    user.commit()
    user.git("rm", "-q", "old.env")
    user.commit()
    for name in ("z/.env", "~/.bash_history", "a.p12"):
        canaries.put(user, name, "PORT=1\nK=§\n")
    canaries.put(user, "~/.aws/credentials", "[a]\naws_secret_access_key=§")
    user.write("a\x1b[2J.log", f"{canaries['z/.env 0']} {github(2)}")
    env = {"A_TOKEN": token("v")}

    listing = user.warden("secrets", "--json", env=env)
    items = json.loads(listing.stdout)["secrets"]
    assert {(item["file"], item["field"], item["shown"], item["in_history"]) for item in items} == {
        ("(environment)", "A_TOKEN", "masked", False),
        ("a\x1b[2J.log", "z/.env#K", "masked", False),
        ("a\x1b[2J.log", "GitHub token", "masked", False),
        ("a.p12", "(whole file)", "absent", False),
        ("ci.env", "LEAKED", "masked", True),
        ("tests/a.py", "GitHub token", "visible", True),
        ("old.env", "GONE", "masked", True),
        ("z/.env", "K", "masked", False),
        ("~/.aws/credentials", "/a/aws_secret_access_key", "absent", False),
    }
    text = user.warden("secrets", env=env)
    assert text.stdout.count("rotate it") == 3 and "\x1b" not in text.stdout
    assert canaries.seen_in(listing) == canaries.seen_in(text) == []


def test_secrets_says_so_when_there_is_none(user):
    result = user.warden("secrets")
    assert (result.returncode, result.stdout) == (0, "") and "no secret was found" in result.stderr
