"""The project is a dotfiles repository: the user's own settings and scripts are links into it."""

import contextlib
from pathlib import Path

import pytest

from tests.day.forge import gpg_agent

FILL = "printf 'protocol=https\\nhost=forge.test\\n' | GIT_TERMINAL_PROMPT=0 git credential fill"


def link(user, name, target):
    user.path(name).parent.mkdir(parents=True, exist_ok=True)
    user.path(name).unlink(missing_ok=True)
    user.path(name).symlink_to(user.path(target))


@pytest.fixture
def mark(user):
    """What shows that the project's script ran outside."""
    mark = user.root / "ran-outside"
    user.write("script", f"#!/bin/sh\ntouch {mark}\n").chmod(0o755)
    return mark


def test_gits_global_settings_are_protected_where_they_really_are(user):
    before = user.write("gitconfig", user.read("~/.gitconfig")).read_text()
    link(user, "~/.gitconfig", "gitconfig")
    user.inside("printf '[core]\\npager = touch x\\n' | tee -a gitconfig other")
    assert user.read("gitconfig") == before and "pager" in user.read("other")


@pytest.mark.parametrize(
    "helper",
    ["in settings", '!"$HOME"/project/script', "!sh ~/bin/mine", "mine"],
)
def test_no_credential_helper_that_the_project_supplies_runs_outside(user, mark, helper):
    user.env["PATH"] += f":{user.home}/bin"
    for name in ("mine", "git-credential-mine"):
        link(user, f"~/bin/{name}", "script")
    if helper == "in settings":
        user.write("gitconfig", "")
        link(user, "~/.gitconfig", "gitconfig")
        helper = f"!touch {mark}; :"
    user.git("config", "--global", "credential.helper", helper)
    user.warden("trust", "--allow", "use your login for forge.test")
    result = user.inside(FILL)
    assert not mark.exists()
    assert "could change" in result.stderr
    user.outside(FILL)
    assert mark.exists()


def test_gpg_does_not_run_outside_with_settings_from_the_project(user, mark):
    with contextlib.ExitStack() as stack:
        gpg_agent(user, stack)
        user.run("gpgconf", "--kill", "gpg-agent")
        settings = user.write("gpg.conf", f"agent-program {user.project}/script\n")
        Path(user.env["GNUPGHOME"], "gpg.conf").symlink_to(settings)
        user.write("script", user.read("script") + 'exec gpg-agent "$@"\n')
        result = user.inside("gpg --list-keys")
        assert not mark.exists()
        assert "could change" in result.stderr
        user.outside("gpg --list-secret-keys")
        assert mark.exists()
