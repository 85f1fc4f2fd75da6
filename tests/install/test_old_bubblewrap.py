"""Most distributions ship a bubblewrap without overlays. Each mode must work on it.

tests/soak/install runs these on a real one. Elsewhere a wrapper hides the overlay options.
"""

import json
import shutil

import pytest

from warden.sandbox.bubblewrap import supports_overlay

SECRET = "c4nary-2Hn8sQv5TyB1xJr7"
EDIT = "cat .env; sed -i s/3000/8080/ .env; echo new > made"


@pytest.fixture
def shell(user):
    user.write(".env", f"TOKEN={SECRET}\nPORT=3000\n")
    user.write(".gitignore", ".env\nnode_modules\n")
    user.commit()
    if not supports_overlay():
        return user.outside
    real = shutil.copy("/usr/bin/bwrap", user.root / "bwrap")
    old = user.write("~/old", f'#!/bin/sh\nexec {real} "$@"\n')
    old.chmod(0o755)
    swap = f"mount --bind {old} /usr/bin/bwrap"
    return lambda script: user.run("unshare", "-Urm", "bash", "-c", f"{swap} && {script}")


def assert_masked(result):
    assert "TOKEN=REDACTED" in result.stdout and SECRET not in result.stdout, result.stderr


def test_the_doctor_passes_it_with_a_note(shell):
    result = shell("warden doctor")
    assert result.returncode == 0 and "note  overlays: they need bubblewrap 0.11" in result.stdout


def test_a_live_session(user, shell):
    assert_masked(shell(f"warden -- sh -c '{EDIT}'"))
    assert user.read(".env") == f"TOKEN={SECRET}\nPORT=8080\n"


def test_a_staged_session_works_on_a_copy(user, shell):
    assert_masked(shell(f"warden agent -- sh -c '{EDIT}; git add made; git commit -qm staged'"))
    assert "3000" in user.read(".env") and not user.path("made").exists()
    assert shell("warden apply --yes").returncode == 0
    assert user.read(".env") == f"TOKEN={SECRET}\nPORT=8080\n"
    assert user.git("log", "-1", "--format=%s") == "staged\n" and user.git("status", "--short") == ""


def test_an_install_runs_live_and_can_be_undone(user, shell):
    user.write("part/package.json", '{"name": "part", "version": "1.0.0"}')
    manifest = {"dependencies": {"part": "file:part"}, "scripts": {"postinstall": "touch node_modules/built"}}
    user.write("package.json", json.dumps(manifest))
    result = shell("warden npm install --offline --no-audit --no-update-notifier")
    assert result.returncode == 0 and user.path("node_modules/built").exists(), result.stderr
    assert shell("warden undo --yes").returncode == 0
    assert not user.path("node_modules").exists() and not user.path("package-lock.json").exists()


def test_a_contracts_checks_see_no_secret_and_change_nothing(user, shell):
    check = {"name": "masked", "type": "command", "run": "echo new > made && grep TOKEN=REDACTED .env"}
    user.write("contract.yaml", json.dumps({"name": "shop", "checks": [check]}))
    result = shell("warden verify")
    assert result.returncode == 0 and not user.path("made").exists(), result.stdout + result.stderr
    assert shell("warden verify --no-sandbox").returncode == 1
