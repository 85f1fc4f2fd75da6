import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warden import git
from warden.git import config, ignores, objects, paths, trees


@pytest.fixture
def repository(user, monkeypatch):
    monkeypatch.setenv("HOME", str(user.home))
    user.write("a.txt", "one\n")
    user.commit("first")
    return git.at(str(user.project))


def test_the_top_level_is_found_from_below(user, repository):
    below = user.write("src/deep/x", "").parent
    assert git.find(str(below)) == repository
    assert repository.folders == (str(user.path(".git")),)
    assert git.find(str(user.home)) is None


def test_a_linked_worktree_counts_only_if_the_link_holds_both_ways(user, repository):
    linked = user.path("~/linked")
    user.git("worktree", "add", "-q", str(linked))
    found = git.at(str(linked))
    assert (found.main, found.common) == (repository.top, repository.common)
    assert git.run(found, "symbolic-ref", "HEAD") == b"refs/heads/linked\n"

    for target in (found.folder, found.common):
        forged = user.write("~/clone/.git", f"gitdir: {target}\n").parent
        assert git.top_level(str(forged)) == str(forged)
        assert git.at(str(forged)) is None


def test_a_submodule_is_a_repository_of_its_own(user, repository):
    user.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(user.project), "lib")
    found = git.at(str(user.path("lib")))
    assert (found.folder, found.main) == (str(user.path(".git/modules/lib")), str(user.path("lib")))


TRAPS = {
    "fsmonitor": ("git config core.fsmonitor $TRAP", ["status"]),
    "filter": ("git config filter.x.clean $TRAP; echo '* filter=x' >.gitattributes", ["diff"]),
    "textconv": ("git config diff.x.textconv $TRAP; echo '* diff=x' >.git/info/attributes", ["diff"]),
    "external diff": ("git config diff.external $TRAP", ["diff"]),
    "hook": ("cp $TRAP .git/hooks/reference-transaction", ["update-ref", "refs/heads/b", "HEAD"]),
    "include": ("git config -f more core.fsmonitor $TRAP; git config include.path ../more", ["status"]),
    "worktree config": (
        "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $TRAP",
        ["status"],
    ),
    "promisor": (
        "git config remote.o.url ssh://x/y; git config remote.o.promisor true;"
        "git config core.sshCommand $TRAP",
        ["cat-file", "-p", "1" * 40],
    ),
    "submodule": (
        "git init -q sub; git -C sub commit -qm x --allow-empty; git add sub;"
        "git -C sub config core.fsmonitor $TRAP",
        ["status"],
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_git_runs_nothing_that_the_repository_configures(user, repository, name):
    setup, arguments = TRAPS[name]
    sprung = user.path("~/sprung")
    trap = user.write("~/trap", f"#!/bin/sh\n: >{sprung}\n")
    trap.chmod(0o755)
    assert user.outside(setup, env={"TRAP": str(trap)}).returncode == 0
    user.write("a.txt", "two\n")

    git.run(repository, *arguments, ok=(0, 128) if name == "promisor" else (0,))
    assert not sprung.exists()
    user.run("git", *arguments)
    assert sprung.exists()


def test_replace_refs_and_the_path_are_ignored_but_ignore_rules_count(user, repository, monkeypatch):
    user.outside(
        "git replace HEAD:a.txt $(echo forged | git hash-object -w --stdin); echo b >.git/info/exclude"
    )
    user.write("bin/git", "#!/bin/sh\necho forged").chmod(0o755)
    monkeypatch.setenv("PATH", str(user.path("bin")))
    assert user.git("show", "HEAD:a.txt") == "forged\n"
    assert git.run(repository, "show", "HEAD:a.txt") == b"one\n"
    assert git.run(repository, "check-ignore", "b", "c") == b"b\n"


def test_a_failure_names_its_cause(repository):
    with pytest.raises(git.GitError, match="Not a valid object name"):
        git.run(repository, "cat-file", "-p", "nothing")


def test_steering_paths_follow_includes_and_linked_hooks(user, repository):
    user.write("shared.ini", "[core]\nhooksPath = .husky/_\n")
    user.git("config", "include.path", "../shared.ini")
    user.path(".git/hooks/pre-push").symlink_to("../../scripts/check")
    expected = (".husky/_", "scripts/check", "shared.ini")
    own = ("~/.config/git/config", "~/.gitconfig")
    assert git.steering_paths(repository) == tuple(str(user.path(name)) for name in (*own, *expected))


PIECES = '[a]|[B "c\\"D"]|[x.Y]|key|K-2|=| = |v|"|\\|\\n|#|;| |\n|\r\n|é'.split("|")  # noqa: SIM905


@pytest.mark.in_process
def test_settings_are_read_as_git_reads_them(user):
    @settings(max_examples=200)
    @given(
        st.sampled_from(["", "\ufeff"]), st.lists(st.lists(st.sampled_from(PIECES), max_size=6), max_size=3)
    )
    def check(mark, lines):
        text = mark + "[s]\n" + "\n".join("k=" * (len(line) % 3 > 0) + "".join(line) for line in lines)
        theirs = user.run("git", "config", "-z", "--list", "-f", user.write("settings", text))
        try:
            ours = config.parse(text.encode())
        except ValueError:
            assert theirs.returncode != 0
        else:
            entries = [entry.partition("\n") for entry in theirs.stdout.split("\0")[:-1]]
            assert ours == [(key, value if has_value else "true") for key, has_value, value in entries]

    check()


@pytest.mark.parametrize(
    ("path", "folder", "name"),
    [
        (".git", ".git", ""),
        ("/p/.git/HEAD", "/p/.git", "head"),
        ("sub/.GIT/hooks/.git/x", "sub/.GIT", "hooks/.git/x"),
        ("İİ/.Git/Config", "İİ/.Git", "config"),
        ("x/.g\u0131t/y", "x/.g\u0131t", "y"),  # A dotless i becomes I in upper case.
        *((path, None, None) for path in ("", ".github/x", "a.git/x", ".gitignore")),
    ],
)
def test_a_git_folder_is_known_in_any_letter_case(path, folder, name):
    assert (paths.git_folder_of(path), paths.name_in_git_folder(path)) == (folder, name)
    assert paths.is_below_git_folder(path) == bool(name)


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
def test_entries_and_ids_agree_with_git(user, monkeypatch, hash):
    monkeypatch.setenv("HOME", str(user.home))
    top = user.path("inner")
    names = ["a b", "sub/100644 blob 00\tx\ny", "sub/\udcff"]
    for number, name in enumerate(names):
        user.write(f"inner/{name}", str(number))
    for command in (f"init --object-format={hash}", "add -A", "commit -qm first"):
        user.git(*command.split(), cwd=top)
    repository = git.at(str(top))
    entries = trees.entries(repository, "HEAD")
    assert [entry.path for entry in entries] == list(map(os.fsencode, names))
    for header, data in objects.contents(repository, (entry.id for entry in entries)):
        assert objects.id_of("blob", data, header.id) == entries[int(data)].id
    assert [entry.is_regular for entry in trees.entries(repository, "HEAD", folders=True)].count(False) == 1
    assert trees.entries(repository, "no-such-branch") == []


def test_ignored_paths_come_with_the_file_that_says_so(user, repository):
    user.write(".gitignore", "*.log\n!kept.log\nbuild/\n")
    user.write("sub/.gitignore", "*\n")
    asked = [":(glob)x.log", "kept.log", "build/", "a.txt", "sub/x"]
    expected = {":(glob)x.log": ".gitignore", "build/": ".gitignore", "sub/x": "sub/.gitignore"}
    assert ignores.ignored(repository, asked) == expected
