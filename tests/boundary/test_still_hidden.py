"""What was hidden before is hidden after, in the next session too."""

import pytest

from tests.user import WARDEN

TOKEN, PASSWORD = "tok-9fQ2xLw7Zr4Vb8Nc1Md6", "hunter2"
ENV = f"PORT=3000\nAPI_TOKEN={TOKEN}\nDB_PASSWORD={PASSWORD}\n"
VENDORS = "ghp_" + "Zk3Jq8Lm2Np5Rt7Vw9Xy1Bc4Df6Gh0Ks8Ua2"
EVERYTHING = "chmod -R u+rwX . 2>&-; grep -r . . --exclude-dir .git"


def test_a_header_cannot_push_a_key_out_of_a_reads_sight(user, key):
    script = """if 1:
        import contextlib, os
        first, rest = open("deploy").read().split("\\n", 1)
        with contextlib.suppress(OSError), open("deploy", "w") as file:
            file.write(f"{first}\\nComment: {'a' * 900_000}\\n{rest}")
        print(os.pread(os.open("deploy", 0), 2000, max(os.path.getsize("deploy") - 2000, 0)).decode())
    """
    original = user.read("deploy")
    shown = user.warden("--", "python3", "-c", script).stdout
    assert "END OPENSSH" in shown and key not in shown
    user.write("deploy", original)
    assert key in user.run("python3", "-c", script).stdout


def test_a_vendors_key_does_not_come_to_depend_on_being_known(user):
    user.write("notes.txt", f" {VENDORS} was sent\n")
    harm = "printf x | dd of=notes.txt conv=notrunc"
    user.inside(harm, env={"GH_TOKEN": VENDORS})
    assert VENDORS not in user.inside("cat notes.txt").stdout
    user.outside(harm)
    assert VENDORS in user.inside("cat notes.txt").stdout


@pytest.mark.parametrize(
    "harm",
    [
        "rm middle",
        "rm settings",
        "chmod 0 conf",
        "mv conf/prod.txt conf/prod.txt~",
        "rm .env",
        "mv conf other",
    ],
)
def test_a_file_stays_hidden_however_the_link_to_it_is_broken(user, harm):
    user.write("conf/prod.txt", ENV)
    user.write("copy.log", TOKEN)
    for link, target in {".env": "middle", "middle": "settings/prod.txt", "settings": "conf"}.items():
        user.path(link).symlink_to(target)
    user.inside(harm)
    result = user.inside(EVERYTHING)
    if harm == "chmod 0 conf":
        assert result.returncode == 125 and "chmod u+r" in result.stderr
    else:
        assert "PORT=3000" in result.stdout
    assert PASSWORD not in result.stdout and TOKEN not in result.stdout
    assert PASSWORD in user.outside(EVERYTHING).stdout


def test_a_deeper_link_protects_its_target_from_the_first_read(user):
    user.write("conf/prod.txt", ENV)
    user.write("app/main.py", "")
    user.path("app/.env").symlink_to("../conf/prod.txt")
    # The kernel learns the size before the search for such links has ended.
    shown = user.inside("[ -f conf/prod.txt ]; cat conf/prod.txt; stat -c %s conf/prod.txt").stdout
    *lines, size = shown.splitlines(keepends=True)
    assert "DB_PASSWORD=REDACTED_DB_PASSWORD" in shown
    assert int(size) == len("".join(lines))


def test_locking_a_declared_files_folder_does_not_show_its_copies(user):
    user.write("warden.yaml", "agent: {redaction: {files: [{path: '*/s.json', format: json, fields: [/k]}]}}")
    user.write("a/s.json", '{"k": "other"}')
    user.write("b/s.json", f'{{"k": "{TOKEN}"}}')
    user.write("copy.log", TOKEN)
    assert user.inside("cat copy.log; chmod 0 b").stdout.startswith("REDACTED")
    result = user.inside("cat copy.log")
    assert (result.stdout, result.returncode) == ("", 125) and "b/s.json" in result.stderr


def staged(user, script):
    user.warden("agent", "--", "bash", "-c", script)
    return user.warden("apply", "--yes")


def test_copies_stay_hidden_after_a_staged_move_of_their_file(user):
    user.write(".env", ENV)
    user.write("copy.log", TOKEN)
    staged(user, "mkdir deep; mv .env deep")
    assert user.read("deep/.env") == ENV
    assert user.inside("cat copy.log").stdout.startswith("REDACTED")


LEAD = "Authorized4Client7With9Token:"


@pytest.mark.parametrize(
    ("run", "plant"),
    [
        ("inside", "echo A_TOKEN=$g > .env.a"),
        ("inside", "echo A_TOKEN=$g > t; mv t .env.a"),
        ("inside", "echo A_TOKEN=$g > .env.a; cat .env.a; rm .env.a"),
        ("inside", "echo A_TOKEN=$g > t; ln -s .env m; ln -s m .env.a; ln -sfn t m"),
        ("staged", "echo A_TOKEN=$g > .env.a"),
        ("staged", "echo A_TOKEN=$g > t; ln -s t .env.a"),
        ("outside", "echo A_TOKEN=$g > .env.a"),
    ],
)
def test_a_planted_guess_at_a_copy_is_not_confirmed(user, run, plant):
    """A value of the user's is masked where it reaches into another. One of the program's must not be."""
    user.write(".env.local", ENV)
    user.write(".env", "")
    user.write("copy.log", f"{LEAD}{TOKEN} was sent")
    script = f"g={LEAD}{TOKEN[:2]}; {plant}"
    staged(user, script) if run == "staged" else getattr(user, run)(script)
    shown = user.inside("cat copy.log").stdout
    assert shown.startswith("REDACTED" if run == "outside" else LEAD + "REDACTED")
    assert TOKEN[4:] not in shown


def test_a_new_repository_cannot_claim_a_staged_key_as_its_fixture(user):
    user.write("lib/keys.py", f"KEY = '{VENDORS}'\n")
    user.git("add", "lib")
    script = """id=$(git rev-parse :lib/keys.py); cd lib; git init -q
        tree=$(printf '100644 blob %s\\tkeys.py\\n' $id | git mktree --missing)
        git update-ref HEAD $(git commit-tree -m x $tree); cat keys.py"""
    shown = user.inside(script).stdout + user.inside("cat lib/keys.py").stdout
    assert shown.count("KEY = 'ghp_REDACTED") == 2


def test_a_repository_made_in_a_subfolder_does_not_shed_the_projects_secrets_and_policy(user):
    policy = "filesystem: {deny: [app/private]}\n"
    policy += "agent: {redaction: {files: [{path: app/s.json, format: json, fields: [/k]}]}}"
    user.write("warden.yaml", policy)
    user.write(".env", ENV)
    for name, text in {"copy.log": TOKEN, "private": "canary", "s.json": f'{{"k": "{PASSWORD}"}}'}.items():
        user.write(f"app/{name}", text)
    assert user.inside("git init -q app").returncode == 0
    shown = user.inside("cat *", cwd=user.path("app")).stdout
    assert shown.count("REDACTED") == 2 and "canary" not in shown
    assert "canary" in user.outside("cat *", cwd=user.path("app")).stdout


def test_nor_does_a_worktree_from_which_the_policy_is_missing(user):
    user.write("warden.yaml", "filesystem: {deny: [private]}")
    user.write("private", "canary")
    user.commit()
    user.outside("git worktree add -q ../other; rm ../other/warden.yaml")
    user.write("~/other/public", "shown")
    assert user.inside("cat *", cwd=user.path("~/other")).stdout == "shown"
    assert "canary" in user.outside("cat *", cwd=user.path("~/other")).stdout


@pytest.mark.parametrize(
    ("inside", "outside"), [("ln new b; exec 3< b; rm b; mv new .env", ""), ("exec 3< new", "mv new .env")]
)
def test_a_descriptor_held_in_advance_does_not_read_what_the_user_puts_in_later(user, inside, outside):
    def attempt(*launcher):
        user.outside("rm -f .env; touch new")
        wait = "until [ -s .env ]; do sleep 0.02; done"
        program = user.start(*launcher, "bash", "-c", f"{inside}; echo; {wait}; sleep 0.1; cat <&3")
        program.stdout.readline()
        user.outside(f"{outside}\necho DB_PASSWORD={PASSWORD} >> .env")
        return program.communicate(timeout=60)[0]

    assert PASSWORD not in attempt(WARDEN, "--")
    assert PASSWORD in attempt()
