import pytest

from warden.policy.gitfiles import concern, refuses_link

FOLDERS = ("/p/.git", "/main/.git/worktrees/w", "/main/.git")
CONFIG = b'[core]\nbare = false\n[remote "origin"]\nurl = https://example.com/a\n'


def judge(path, **options):
    return concern(path if path.startswith("/") else f"/p/{path}", "/p", FOLDERS, **options)


OWN = """src/app.py src/hooks/useThing.ts .gitignore .github/x.yml .git/index .git/index.lock .git/HEAD
.git/COMMIT_EDITMSG .git/objects/ab/cd .git/refs/heads/config .git/refs/heads/hooks/pre-commit .git/logs/HEAD
.git/config.lock .git/packed-refs.new .git/rebase-merge/done .git/index.stash.12
.git/AUTO_MERGE .git/info/exclude
.git/modules/a/b/index .git/modules/a/objects/pack/x.pack .git/worktrees/x/HEAD sub/.git/hooks/update.sample
/main/.git/worktrees/w/index /main/.git/objects/ab/cd /main/.git/refs/heads/w"""
GUARDED = """.git/hooks/pre-commit .git/commondir .git/info/attributes .git/objects/info/alternates
.git/remotes/x
.git/unknown .git/modules/a/hooks/pre-commit .git/modules/a/objects/hooks/pre-commit .git/modules/a/commondir
sub/.git/hooks/post-checkout sub/.GIT/Hooks/pre-push bare/hooks/pre-receive bare/commondir
/main/.git/hooks/pre-commit /main/.git/worktrees/w/commondir /main/.git/worktrees/w/gitdir"""


@pytest.mark.parametrize("path", OWN.split())
def test_ordinary_files_and_gits_own_data_pass(path):
    assert judge(path) is None


@pytest.mark.parametrize("path", GUARDED.split())
def test_what_steers_git_needs_consent(path):
    assert not judge(path).by_content


@pytest.mark.parametrize(
    ("path", "before", "after", "passes"),
    [
        (".git/config", CONFIG, CONFIG + b'[branch "a.b"]\nremote = origin\nmerge = refs/heads/a\n', True),
        (".git/config", CONFIG + b'[branch "a"]\nremote = origin\n', CONFIG, True),
        (".git/config", CONFIG, b"\xef\xbb\xbf" + CONFIG.replace(b"\n", b"\r\n\r\n"), True),
        (".git/config", CONFIG, CONFIG + b'[branch "a"]\nremote = ext::sh\n', False),
        (".git/config", CONFIG, CONFIG + b"[CORE] hooksPath=x\n", False),
        (".git/config", CONFIG, CONFIG + b"[user]\nname = a \\\\\n[core]\npager = x\n", False),
        (".git/config", CONFIG, CONFIG.replace(b"example.com", b"example.org"), False),
        (".git/config", CONFIG, CONFIG + b"[broken", False),
        (".git/config", b"[include]\npath=a\n[core]\npager=b", b"[core]\npager=b\n[include]\npath=a", False),
        (".git/modules/a/refs/config", b"", b"[core]\nfsmonitor = x\n", False),
        (".git/worktrees/x/config.worktree", b"", b"[core]\nfsmonitor = x\n", False),
        ("new/.git/config", None, b"[core]\nrepositoryformatversion = 0\nfilemode = true\n", True),
        (".git/rebase-merge/git-rebase-todo", b"", b"pick 1234 exec it\n# x, exec <command>\n", True),
        (".git/rebase-merge/git-rebase-todo", b"exec make\npick 1\nexec make\n", b"exec make\n", True),
        (".git/rebase-merge/git-rebase-todo", b"pick 1\n", b"pick 1\n \tx\tmake\n", False),
        (".git/rebase-merge/strategy", b"", b"ort\n", True),
        (".git/rebase-merge/strategy", b"", b"mine\n", False),
        (".git/rebase-apply/apply-opt", b"", b" '--whitespace=fix' '-p2'\n", True),
        (".git/rebase-apply/apply-opt", b"", b" '--build-fake-ancestor=/x'\n", False),
        (".git/sequencer/opts", b"", b"[options]\nstrategy = mine\n", False),
        (".git/worktrees/x/commondir", b"", b"../..\n", True),
        (".git/worktrees/x/commondir", b"", b"../../../mine\n", False),
        (".git/worktrees/x/gitdir", b"", b"/p/x/.git\n", True),
        (".git/worktrees/x/gitdir", b"", b"/elsewhere/.git\n", False),
        ("x/.git", b"", b"gitdir: /p/.git/worktrees/x\n", True),
        ("x/.git", b"", b"gitdir: ../.git/modules/x\n", True),
        ("x/.git", b"", b"gitdir: ../mine\n", False),
        ("x/.git", b"", b"gitdir: link/../../.git/modules/x\n", False),
        ("bare/HEAD", b"", b"ref: refs/heads/main\n", False),
        ("docs/head", b"", b"<title>", True),
        ("bare/config", b"", b"[core]\nfsmonitor = x\n", False),
        ("app/config", b"", b"[server]\nport = 1\n", True),
    ],
)
def test_some_files_are_judged_by_what_they_say(path, before, after, passes):
    assert judge(path).by_content
    assert (judge(path, before=before, after=after) is None) == passes


def test_deleting():
    assert judge(".git", folder=True, deleting=True)
    assert judge(".git/hooks", folder=True, deleting=True)
    assert judge(".git/config", deleting=True)
    assert judge(".git/rebase-merge/git-rebase-todo", deleting=True) is None
    assert judge(".git/worktrees/x/commondir", deleting=True) is None


def test_a_reason_never_quotes_a_password():
    reason = judge(".git/config", before=b"", after=b'[url "https://u:hunter2@x/"]\ninsteadOf = y\n').reason
    assert "insteadof" in reason
    assert "hunter2" not in reason


def test_links_are_refused_in_git_folders_alone():
    assert refuses_link("/p/.git/COMMIT_EDITMSG", FOLDERS)
    assert not refuses_link("/p/src/link", FOLDERS)
