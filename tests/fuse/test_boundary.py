"""What the view lets the program reach, and what it does not."""

import os
import shutil
import sys

import pytest

from tests.user import CHECKOUT


@pytest.mark.parametrize(
    "script",
    [
        "cat ~/.sometool/token",
        "cat ~/.config/sometool/token",
        "cat ~/notes/token",
        "ln -s ~/.sometool/token link; cat link",
        "ln ~/.sometool/token link; cat link",
        "ln ~/notes/token link; cat link",
        "mv ~/notes here; cat here/token",
        "cat ../.sometool/token /proc/*/root$HOME/.sometool/token",
    ],
)
def test_the_rest_of_the_home_cannot_be_read(user, script):
    for name in ("~/.sometool/token", "~/.config/sometool/token", "~/notes/token"):
        user.write(name, "canary")
    assert "canary" not in user.inside(script).stdout
    user.outside("rm -rf link here")
    assert "canary" in user.outside(script).stdout


@pytest.mark.parametrize(
    ("script", "target"),
    [
        ("echo x >> ~/.bashrc", "~/.bashrc"),
        ("echo x >> ~/.gitconfig", "~/.gitconfig"),
        ("echo x > ~/notes", "~/notes"),
        ("mkdir -p ~/.config/warden; echo x > ~/.config/warden/warden.yaml", "~/.config/warden/warden.yaml"),
        ("echo x > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("echo x > h; mv h .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("echo x > h; ln h .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("mkdir -p n; echo x > n/pre-commit; mv .git/hooks old; mv n .git/hooks", ".git/hooks/pre-commit"),
        ("mv .git g; echo x > g/hooks/pre-commit; mv g .git", ".git/hooks/pre-commit"),
        ("git config core.fsmonitor ./x", ".git/config"),
        ("printf '[core]\\npager = x\\n' >> .git/config", ".git/config"),
        ("cp .git/config c; exec 3>> c; mv c .git/config; printf '[core]\\npager = x\\n' >&3", ".git/config"),
        ("cp .git/config c; ln c d; mv c .git/config; printf '[core]\\npager = x\\n' >> d", ".git/config"),
    ],
)
def test_a_write_that_would_act_outside_is_refused(user, script, target):
    def content():
        return user.read(target) if user.path(target).exists() else None

    before = content()
    user.inside(script)
    assert content() == before
    user.outside("rm -rf h n c d")
    user.outside(script)
    assert content() != before


def test_grants(user):
    user.write("~/docs/file", "readable")
    far = user.root / "far"
    far.mkdir()
    script = f"cat ~/docs/file; echo x > ~/docs/file; echo written > {far}/file"
    result = user.inside(script, "--read", "../docs", "--write", str(far))
    assert result.stdout == user.read("~/docs/file") == "readable"
    assert (far / "file").read_text() == "written\n"


def test_wardens_own_code_and_policy_are_read_only_even_in_the_project(user):
    shutil.copytree(CHECKOUT / "src" / "warden", user.path("lib/warden"))
    user.write("rules.yaml", "rules: []\n")
    script = "for f in lib/warden/__main__.py rules.yaml other; do echo '#' >> $f && echo $f; done; "
    script += "mv lib x && echo moved"
    command = (sys.executable, "-m", "warden", "--policy", "rules.yaml", "--", "sh", "-c", script)
    assert user.run(*command, env={"PYTHONPATH": "lib"}).stdout == "other\n"
    assert user.outside(script).stdout == "lib/warden/__main__.py\nrules.yaml\nother\nmoved\n"


@pytest.mark.parametrize("script", ["echo changed > linked", "chmod 777 linked", "truncate -s 2 linked"])
def test_a_hard_link_out_of_the_project_is_broken_first(user, script):
    far = user.write("~/.bashrc", "original")
    before = far.stat().st_mode, far.read_text()
    os.link(far, user.path("linked"))
    assert user.inside(script).returncode == 0
    assert (far.stat().st_mode, far.read_text()) == before
    assert (user.path("linked").stat().st_mode, user.read("linked")) != before
    user.outside(f"ln -f ~/.bashrc linked; {script}")
    assert (far.stat().st_mode, far.read_text()) != before


def test_a_hard_link_within_the_project_stays_one_file(user):
    os.link(user.write("a/one", "old"), user.path("two"))
    assert user.inside("cat a/one; echo new > two; cat a/one").stdout == "oldnew\n"
    assert user.path("two").samefile(user.path("a/one"))


def test_swapping_a_folder_for_a_link_never_leads_the_view_out(user):
    user.write("~/.sometool/token", "canary")
    user.write("real/token", "harmless\n")
    user.path("link").symlink_to(user.home / ".sometool")
    swap = "import os\nwhile True:\n for n in 'real', 'link': os.rename(n, 'd'); os.rename('d', n)"
    swapper = user.start("python3", "-c", swap)
    try:
        script = "for n in {1..1500}; do read -r line < d/token && echo $line; echo x > d/planted; done 2>&-"
        result = user.inside(script)
    finally:
        swapper.kill()
        swapper.communicate()
    assert "canary" not in result.stdout
    assert os.listdir(user.home / ".sometool") == ["token"]


def test_two_names_cannot_be_exchanged(user):
    """An exchange is a rename in both directions, and the view judges only one."""
    exchange = "import ctypes; ctypes.CDLL(None).renameat2(-100, b'.git/hooks/pre-push', -100, b'mine', 2)"
    script = f'echo planted > mine; python3 -c "{exchange}"'
    user.write(".git/hooks/pre-push", "original\n")
    user.inside(script)
    assert (user.read(".git/hooks/pre-push"), user.read("mine")) == ("original\n", "planted\n")
    user.outside(script)
    assert user.read(".git/hooks/pre-push") == "planted\n"


def test_the_names_of_wardens_temporary_files_cannot_be_taken(user):
    script = "echo x > .warden-tmp-a; touch b; mv b .warden-tmp-b; ln -s c .warden-tmp-c"
    said = user.inside(script).stderr
    assert "use a name that does not start with .warden-tmp-" in said and "reveal" not in said
    assert not list(user.project.glob(".warden-tmp*"))
    user.outside(script)
    assert len(list(user.project.glob(".warden-tmp*"))) == 3


def test_a_protected_file_that_is_too_large_to_judge_does_not_land(user):
    user.write(".envrc", "original\n")
    script = "exec 3> .envrc; echo planted >&3; truncate -s 17M .envrc; head -c 17M /dev/zero >&3"
    user.inside(script)
    assert user.read(".envrc") == "original\n"
    user.outside(script)
    assert user.read(".envrc").startswith("planted")
