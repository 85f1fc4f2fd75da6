"""Warden runs outside, so it must load and start nothing that the program could have written."""

import sys

import pytest

from tests.user import WARDEN


def payload(user):
    return f"open({str(user.root / 'escaped')!r}, 'w'); raise ImportError"


def escaped(user):
    return (user.root / "escaped").exists()


def plant(user, *names):
    return "; ".join(f'mkdir -p $(dirname {name}); echo "{payload(user)}" > {name}' for name in names)


@pytest.mark.parametrize(
    ("launcher", "env"), [((WARDEN,), {"PYTHONPATH": "."}), ((sys.executable, "-m", "warden"), {})]
)
def test_a_module_in_the_project_is_imported_neither_now_nor_at_the_next_start(user, launcher, env):
    late = ("subprocess.py", "msvcrt.py", "re2.py", "yaml/__init__.py", "click.py")
    early = ("sitecustomize.py", "re.py", "enum/__init__.py", "warden/__init__.py", "msgspec/__init__.py")
    script = f"{plant(user, *late, *early)}; git status; seq 99999 > n; cat n"
    user.run(*launcher, "--", "bash", "-c", script, env=env)
    assert all(user.path(name).exists() for name in late)
    assert user.run(*launcher, "--", "true", env=env).returncode == 0
    assert user.run(*launcher, "sessions", env=env).returncode == 0
    assert not escaped(user)
    user.run(sys.executable, "-c", "import subprocess", env=env)
    assert escaped(user)


def test_a_library_on_the_loaders_path_cannot_be_planted(user):
    env = {"LD_LIBRARY_PATH": "/usr/local/cuda/lib64:"}  # The empty entry is the current folder.
    script = "for name in libm.so.6 libssl.so.3 libmine.so; do echo planted > $name; done"
    user.inside(script, env=env)
    assert [path.name for path in user.project.glob("lib*")] == ["libmine.so"]
    user.outside(script)
    assert "libm.so.6" in user.run(sys.executable, "-c", "import math", env=env).stderr


@pytest.mark.parametrize("folder", ["{project}/node_modules/.bin", "node_modules/.bin"])
def test_a_planted_pager_does_not_run(user, folder):
    env = {"PATH": f"{folder.format(project=user.project)}:{user.env['PATH']}", "PAGER": "cat"}
    program = user.write("node_modules/.bin/cat", f"#!/bin/sh\n: > {user.root}/escaped\n")
    program.chmod(0o755)
    user.inside("seq 200 > long")
    on_a_terminal = ("script", "-qec", f"{WARDEN} diff", "/dev/null")
    assert "+200" in user.run(*on_a_terminal, env=env).stdout
    assert not escaped(user)
    user.outside("cat", env=env)
    assert escaped(user)


def test_setup_does_not_run_a_planted_node_or_npm(user):
    for name in ("node", "npm"):
        user.write(f"node_modules/.bin/{name}", f"#!/bin/sh\n: > {user.root}/escaped\n").chmod(0o755)
    user.inside("true")
    env = {"PATH": f"{user.project}/node_modules/.bin:{user.root}/nothing"}
    assert "needs Node.js" in user.warden("setup", "codex", env=env).stderr
    assert not escaped(user)
    user.run("node", env=env)
    assert escaped(user)
