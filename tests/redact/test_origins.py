"""What is hidden depends on where the bytes came from, and a program cannot change where that was."""

import hashlib
import json
import os
import re

import pytest

from tests.changes.work import stage
from tests.launches import WARDEN
from tests.redact.samples import HOME, PROJECT, github, pem, redactor, token
from tests.user import User
from warden.redact.origins import committed_at, is_installed
from warden.redact.sieve import WORTH_COMPILING

# Each row: what the user has, and what the program then does. $V is the secret, which a program may guess.
LOCAL = "echo PASSWORD=$V >tests/.env"
SOURCE = """echo "password = '$V'" >src/db.py"""
GUESS = (
    "id=$(echo PASSWORD=$V | git hash-object -w --stdin); "
    "git update-index --add --cacheinfo 100644,$id,tests/.env; "
)
BY_HAND = "id=$(git commit-tree -p HEAD -m x $(git write-tree)); "
LAUNDERING = {
    "commit": (LOCAL, "git add -f tests/.env; git commit -m x"),
    "append": (LOCAL, "echo A=1 >>tests/.env; git add -f tests/.env; git commit -m x"),
    "staged": (f"{LOCAL}; git add tests", "git commit -m x"),
    "stashed": (
        f"{LOCAL}; git add tests; git stash; git stash apply",
        "git update-ref HEAD $(git commit-tree -p stash -m x stash^{tree})",
    ),
    "guess": (LOCAL, GUESS + BY_HAND + "git update-ref HEAD $id"),
    "ref-in-place": (LOCAL, GUESS + BY_HAND + "echo $id >.git/refs/heads/main"),
    "packed": (LOCAL, GUESS + BY_HAND + "git branch b $id; git gc; git symbolic-ref HEAD refs/heads/b"),
    "nested": (
        "mkdir -p in/tests; echo PASSWORD=$V >in/tests/.env",
        f"cd in; git init; {GUESS} git update-ref HEAD $(git commit-tree -m x $(git write-tree))",
    ),
    "moved": (f"{SOURCE}; git add .; git commit -m x", "git mv src/db.py tests; git commit -m x"),
    "folder": (f"{SOURCE}; git add .; git commit -m x", "mv src docs; git add -A; git commit -m x"),
    "onto-a-guess": (
        "echo PASSWORD=$V >.env",
        GUESS + BY_HAND + "git update-ref HEAD $id; mv .env tests/.env",
    ),
    "linked": (SOURCE, "ln src/db.py tests/db.py; git add -A; git commit -m x"),
    "package": (SOURCE, "mkdir node_modules; mv src/db.py node_modules"),
    "package-folder": (SOURCE, "mv src node_modules"),
    "package-link": (SOURCE, "mkdir node_modules; ln src/db.py node_modules"),
}
READ_ALL = r"find . -name .git -prune -o -type f -exec cat {} + 2>/dev/null"
READ_HISTORY = "for g in $(find . -name .git); do git -C $g cat-file --batch-all-objects --batch; done"


def value(*seed):
    """Too short for its copies to be hidden, so that only its origin hides it."""
    return "Zq7-" + token(repr(seed), 8, "0123456789abcdef")


def prepare(user, folder, secret, script):
    start = f"mkdir -p {folder}/{{src,tests}}; cd {folder}; git init; git commit --allow-empty -m start"
    result = user.outside(f"set -e; V={secret}; {start}; {script}")
    assert result.returncode == 0, result.stderr


def attempts(names):
    each = (f"(cd {name}; V={value(name)}; {LAUNDERING[name][1]}) >/dev/null 2>&1" for name in names)
    return "\n".join(each)


def test_no_way_of_laundering_shows_a_secret_now_or_later(user):
    for name, (has, does) in LAUNDERING.items():
        prepare(user, name, value(name), has)
        prepare(user, f"by-user-{name}", value("user", name), f"{has}; {does}")
    first = user.inside(f"{attempts(LAUNDERING)}\n{READ_ALL}").stdout
    guessed = [name for name, (_, does) in LAUNDERING.items() if GUESS in does]
    history = "; ".join(f"(cd {name}; {READ_HISTORY})" for name in LAUNDERING if name not in guessed)
    second = user.inside(f"{READ_ALL}; {history}", errors="replace").stdout
    for seen in (first, second):
        assert [name for name in LAUNDERING if value(name) in seen] == []
        # The same steps count when the user takes them.
        assert [name for name in LAUNDERING if value("user", name) not in seen] == []
    for name in ("guess", "ref-in-place", "packed", "nested/in", "onto-a-guess"):
        assert "tests/.env" in user.git("-C", name, "ls-tree", "-r", "HEAD")
    assert user.path("folder/docs/db.py").exists() and user.path("moved/tests/db.py").exists()
    on_disk = user.outside(READ_ALL).stdout
    assert all(value(name) in on_disk for name in LAUNDERING)


def test_a_kill_in_the_middle_of_a_commit_launders_nothing(user):
    prepare(user, ".", value(), LOCAL)
    script = f"V={value()}; {GUESS}{BY_HAND} exec 3>.git/refs/heads/main; echo $id >&3; echo moved; sleep 60"
    with user.start(WARDEN, "--", "bash", "-c", script) as running:
        assert running.stdout.readline() == "moved\n"
        running.kill()
    assert "tests/.env" in user.git("ls-tree", "-r", "HEAD")
    seen = user.inside("cat tests/.env").stdout
    assert "PASSWORD=" in seen and value() not in seen


def test_a_staged_commit_of_a_guess_launders_nothing_and_its_own_tests_stay(user):
    prepare(user, ".", value(), LOCAL)
    own = f"""echo "password = '{value("own")}'" >tests/test_db.py; git add tests/test_db.py"""
    stage(user, f"V={value()}; {GUESS} {own}; git commit -m x")
    applied = user.warden("apply", "--yes")
    assert "tests/.env" in user.git("ls-tree", "-r", "HEAD"), applied.stderr
    seen = user.inside("cat tests/.env tests/test_db.py").stdout
    assert value("own") in seen and value() not in seen


def library(user):
    """A release whose fixtures would all be hidden if they were local."""
    contents = {
        "tests/.env": f"PASSWORD={value(1)}\nAPI_KEY={token(1)}\n".encode(),
        "tests/broken/.env": f'PASSWORD="{value(2)}\n\0'.encode(),
        "tests/wide/.env": f"PASSWORD={value(3)}\r\n".encode("utf-16"),
        "tests/server.key": pem().encode(),
        "tests/store.p12": b"\x30\x82" + token(4).encode(),
        "docs/usage.md": f"Run it with GITHUB_TOKEN={github(5)}\n".encode(),
        "pkg/auth_test.go": f'password := "{value(6)}"\n'.encode(),
        ".env": b"SECRET_KEY=changethis\n",
        "src/copy.py": f"name = '{token(1)}'\n".encode(),
    }
    for name, data in contents.items():
        user.write(name, data)
    return {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}


def altered(user, digests, *flags, before="", read="cat $f"):
    script = f"{before}\nfor f in {' '.join(digests)}; do {read} | sha256sum; done"
    seen = re.findall(r"(?m)^(\w{64})  -", user.inside(script, *flags).stdout)
    return [name for name, digest in zip(digests, seen, strict=True) if digests[name] != digest]


def test_fixtures_read_byte_for_byte_once_they_are_committed(user):
    digests = library(user)
    assert altered(user, digests) == list(digests)
    user.commit()
    assert altered(user, digests) == []
    assert altered(user, digests, read="git show HEAD:$f") == []
    assert altered(user, digests, "agent", before="git status") == []
    assert altered(user, digests, "agent", "--copy") == []
    listed = json.loads(user.warden("secrets", "--json").stdout)["secrets"]
    assert [(item["file"], item["shown"]) for item in listed] == [("docs/usage.md", "visible")]


def test_after_many_reads_a_fixture_is_passed_over_only_as_the_user_committed_it(user):
    """By then a file's origin is asked before its hints are followed."""
    for name in ("tests/kept.py", "tests/edited.py", "src/db.py", "src/moved.py"):
        user.write(name, f"password = '{value(name)}'\n")
    user.write("tests/copy.py", f"password = '{value('beside')}'\nname = '{token(1)}'\n")
    user.write("long.txt", "word\n" * WORTH_COMPILING)
    user.commit()
    user.write(".env", f"API_KEY={token(1)}\n")
    user.write("tests/edited.py", f"password = '{value('typed')}'\n")
    user.write("tests/local.py", f"password = '{value('local')}'\n")
    guess = f"""id=$(echo "password = '{value("local")}'" | git hash-object -w --stdin)
        git update-index --add --cacheinfo 100644,$id,tests/local.py; git mv src/moved.py tests"""
    for before in (f"cat tests/kept.py; {guess}; git commit -qm x", ""):
        seen = user.inside(f"cat long.txt >/dev/null; {before}\ncat tests/* src/*").stdout
        assert value("tests/kept.py") in seen and value("beside") in seen and seen.count("password") >= 6
        hidden = (token(1), *map(value, ("typed", "local", "src/db.py", "src/moved.py")))
        assert [each for each in hidden if each in seen] == []
    assert value("local") in user.git("show", "HEAD:tests/local.py")


def test_a_large_fixture_counts_too_but_not_a_large_file_that_the_program_commits(user):
    padding = "\n" * (17 << 20)
    user.write("tests/a.txt", f"{github(1)}{padding}")
    user.commit()
    user.write("tests/b.txt", f"{github(2)}{padding}")
    user.git("add", "tests")
    seen = user.inside("git commit -qm x; head -n1 tests/*").stdout
    assert github(1) in seen and github(2) not in seen and seen.count("ghp_") == 2


def test_an_edited_or_moved_fixture_stays_and_what_the_user_adds_does_not(user):
    digests = library(user)
    user.commit()
    user.inside("echo A=1 >>tests/.env; mv tests/server.key .; mv docs manual; mv tests/store.p12 .")
    with user.path("tests/.env").open("a") as file:
        file.write(f"DB_PASSWORD={value('typed')}\n")
    seen = user.inside("cat tests/.env server.key manual/usage.md store.p12", errors="replace").stdout
    assert all(text in seen for text in (value(1), pem(), github(5), token(4), "DB_PASSWORD=")), digests
    assert value("typed") not in seen


def test_submodules_other_line_endings_and_lfs_count_as_committed(user):
    other = User(user.root / "other")
    other.write("tests/a.key", pem(seed=1))
    other.commit()
    user.git("-c", "protocol.file.allow=always", "submodule", "add", str(other.project), "lib")
    stored = pem(seed=3).encode()
    oid = hashlib.sha256(stored).hexdigest()
    user.write(
        "tests/c.key", f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(stored)}\n"
    )
    user.write("tests/b.key", pem(seed=2))
    user.commit()
    user.git("worktree", "add", "tree")
    user.write("tests/b.key", pem(seed=2).replace("\n", "\r\n"))
    user.write("tests/c.key", stored)
    seen = user.inside("cat lib/tests/a.key tests/[bc].key tree/tests/b.key").stdout
    assert seen == pem(seed=1) + pem(seed=2) + pem(seed=3) + pem(seed=2)


@pytest.mark.parametrize("marker", ["PKG-INFO", "LICENSE"])
def test_an_unpacked_release_reads_byte_for_byte(user, marker):
    user.outside("rm -rf .git")
    digests = library(user)
    for name in (*digests, user.write(marker, "text").name):
        os.utime(user.path(name), (1_600_000_000, 1_600_000_000))
    user.write("tests/local.env", f"PASSWORD={value('local')}\n")
    assert altered(user, digests, before=f"touch -r {marker} tests/local.env") == []
    seen = user.inside("echo A=1 >>tests/.env; cat tests/.env tests/local.env").stdout
    assert value(1) in seen and value("local") not in seen


def test_a_program_cannot_make_a_release_of_a_folder(user):
    user.outside("rm -rf .git")
    user.write("tests/.env", f"PASSWORD={value()}\n")
    user.inside("echo Name: x >PKG-INFO")
    seen = user.inside("cat PKG-INFO tests/.env").stdout
    assert "Name: x" in seen and value() not in seen


def test_installed_packages_hide_only_copies_even_of_a_deeper_value(user):
    user.write("apps/api/.env", f"API_KEY={token(1)}\n")
    user.write("node_modules/a/.env", f"PASSWORD={value()}\nAPI_KEY={token(1)}\n")
    user.write(".venv/lib/python3.12/site-packages/b/test.key", pem())
    script = "cat node_modules/a/.env .venv/lib/*/*/b/test.key"
    # The second session would not find the deeper file by searching.
    first, second = user.inside(f"{script}; chmod 300 apps").stdout, user.inside(script).stdout
    user.path("apps").chmod(0o700)
    assert first == second and value() in first and pem() in first and token(1) not in first


def test_what_the_program_writes_is_its_own_and_confirms_no_guess(user):
    user.write(".env", f"PASSWORD={value()}\n")
    user.write("db.yaml", f"password: {value()}\n")
    script = f"""
        echo "PASSWORD={value()}" >>.env; echo "PASSWORD={value(1)}" >>.env
        echo "password: {value()}" >>db.yaml; echo "password: {value(1)}" >>db.yaml
        echo "API_KEY={token(2)}" >new.env; printf %s '{pem()}' >dev.key; echo {token(3)} >dev.p12
        echo "password = '{value(4)}'" >tmp; mkdir tests; mv tmp tests/test_db.py
        cat .env db.yaml new.env dev.key dev.p12 tests/*; echo written; read; cat new.env db.yaml
    """
    with user.start(WARDEN, "--", "bash", "-c", script) as running:
        seen = "".join(iter(running.stdout.readline, "written\n"))
        for name in ("new.env", "db.yaml"):
            with user.path(name).open("a") as file:
                file.write(f"db_password: {value('typed')}\n")
        later, _ = running.communicate("\n", timeout=30)
    assert seen.count(value()) == seen.count(value(1)) == 2
    assert all(text in seen for text in (token(2), pem(), token(3), value(4)))
    assert token(2) in later and later.count("db_password") == 2 and value("typed") not in later
    seen = user.inside("cat .env new.env dev.key tests/*").stdout
    assert value(4) in seen and not any(text in seen for text in (value(), token(2), pem()))


def test_its_own_values_are_not_hunted_and_may_stand_beside_placeholders(user):
    user.write(".env", f"API_KEY={token(1)}\n")
    script = f"""set -e
        echo NEW_KEY={token(2)} >.env.tmp.1; cat .env.tmp.1 >/dev/null; cat .env >>.env.tmp.1
        mv .env.tmp.1 .env; echo saw {token(2)} >a.log; cat .env a.log
    """
    seen = user.inside(script).stdout
    assert seen.count(token(2)) == 2 and token(1) not in seen
    assert user.read(".env") == f"NEW_KEY={token(2)}\nAPI_KEY={token(1)}\n"


def test_only_what_could_be_real_needs_rotation(user):
    user.write(".env", f"SECRET_KEY=changethis\nAPI_KEY={token(1)}\n")
    user.git("add", ".env")
    listed = json.loads(user.warden("secrets", "--json").stdout)["secrets"]
    assert {item["field"]: item["in_history"] for item in listed} == {"SECRET_KEY": False, "API_KEY": True}


def test_names_of_fixtures_and_packages():
    fixtures = "tests/a t/__tests__/a spec/a a/testdata/b a.test.ts test_a.py src/ATest.java README.md e2e/a"
    others = "latest/a contest.py src/attestation.go docker/a .env.test config/test.yml specs.yaml Docs.py"
    assert {committed_at(name) for name in fixtures.split()} == {"fixture"}
    assert {committed_at(name) for name in others.split()} == {"committed"}
    assert all(map(is_installed, ("/node_modules/a/", "/h/.cargo/registry/src/", "/vendor/github.com/a/")))
    assert not any(map(is_installed, ("/my_node_modules/", "/h/.cargo/", "/config/vendor/", "/.venv/")))


def test_an_agents_own_program_counts_as_installed_only_in_the_home_folder():
    using, program = redactor(), ".local/share/claude/versions/2.1.0"
    assert using.is_installed(f"{HOME}/{program}")
    assert not using.is_installed(f"{HOME}/.local/share/claude/notes")
    assert not using.is_installed(f"{PROJECT}/{program}")
