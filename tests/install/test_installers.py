"""Each way of installing Warden gives a copy that does the main job, with no checkout in sight.

The suite tries install.sh. tests/soak/install names Pythons in SOAK_PYTHONS, which turns on the rest.
"""

import json
import os
import shlex
import shutil

import pytest

from tests.agents import API_KEY, Model
from tests.user import AGENTS, CHECKOUT, TOOLS, User

CANARY = "c4nary-7Vd2pLq9XwK4mZt6"
UV = TOOLS / "uv" / "bin" / "uv"
INSTALLERS = {  # The commands that install it, and the one that then starts it.
    "uv tool": ("uv tool install --python $PYTHON $SOURCE", "~/.local/bin/warden"),
    "uvx": ("true", "uvx --python $PYTHON --from $SOURCE warden"),
    "pipx": ("pipx install --python $PYTHON $SOURCE", "~/.local/bin/warden"),
    "pip": ("$PYTHON -m venv ~/tools && ~/tools/bin/pip install $SOURCE", "~/tools/bin/warden"),
}


def stranger(root):
    """A user with no Warden on PATH, whose installers take their packages from a folder."""
    user = User(root)
    user.path("~/bin").mkdir()
    for name in ("uv", "uvx"):
        user.path(f"~/bin/{name}").symlink_to(UV.with_name(name))
    user.env["PATH"] = f"{user.home}/bin:{AGENTS}:{TOOLS}/node/bin:/usr/bin:/bin"
    user.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{TOOLS}/wheels", "PIP_CONFIG_FILE": os.devnull}
    user.write("~/.config/uv/uv.toml", f'no-index = true\nfind-links = ["{TOOLS}/wheels"]\n')
    return user


@pytest.fixture
def user(tmp_path):
    return stranger(tmp_path)


@pytest.fixture(scope="module")
def maker(tmp_path_factory):
    """The owner of a repository that holds Warden as it is now."""
    maker = stranger(tmp_path_factory.mktemp("maker"))
    shutil.copytree(CHECKOUT / "src", maker.path("src"), ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "uv.lock", "README.md", "LICENSE", ".gitignore", "install.sh"):
        shutil.copy(CHECKOUT / name, maker.project)
    maker.commit()
    return maker


@pytest.fixture(scope="module")
def wheel(maker):
    succeed(maker, "uv build --python /usr/bin/python3")  # By way of the source archive.
    return next(maker.path("dist").glob("*.whl"))


def succeed(user, script):
    result = user.outside(script, timeout=170)
    assert result.returncode == 0, result.stderr
    return result


def assert_main_job(user, warden):
    user.write(".env", f"BILLING_SECRET={CANARY}\n")
    task = "cat .env; printenv ANTHROPIC_API_KEY; warden --version; warden policy schema | head"
    task += "; echo edited > result.txt"
    with Model(user, task) as model:
        command, env = model.turn("claude")
        user.env |= env
        succeed(user, f"{warden} {shlex.join(command)}")
    output = model.tool_output()
    assert "BILLING_SECRET=REDACTED" in output and "warden 0." in output and "$schema" in output
    assert CANARY not in json.dumps(model.requests()) and API_KEY not in output
    assert model.keys() == {API_KEY} and user.read("result.txt") == "edited\n"


def test_the_script_installs_from_a_git_url_when_piped(user, maker):
    result = succeed(user, f"cat {maker.project}/install.sh | sh -s file://{maker.project}")
    assert "ok    /dev/fuse" in result.stdout and f'export PATH="{user.home}/.local/bin:' in result.stderr
    assert_main_job(user, "~/.local/bin/warden")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("", "is not a checkout of Warden"), ("lost.whl", "there is no file"), ("--nope", "usage:")],
)
def test_the_script_installs_nothing_else_in_wardens_place(user, arguments, cause):
    user.write("pyproject.toml", '[project]\nname = "shop"\nversion = "1"\n')
    result = user.outside(f"sh -s -- {arguments} < {CHECKOUT}/install.sh")
    assert result.returncode != 0 and cause in result.stderr
    assert not user.path("~/.local/share/uv/tools").exists()


def test_the_script_takes_ubuntus_step_only_where_bubblewrap_is_refused(user):
    """A folder stands in for the kernel's switch, and a script for AppArmor's loader."""
    user.write("~/bin/apparmor_parser", '#!/bin/sh\ncat "$2"\n').chmod(0o755)
    user.write("~/bin/sudo", '#!/bin/sh\nexec "$@"\n').chmod(0o755)
    user.write("~/layer/apparmor.d/other", "")
    script = f"""mount -t tmpfs none /proc/sys/kernel && mount --bind ~/layer /etc
        echo $SWITCH > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
        unshare --map-user 1000 sh {CHECKOUT}/install.sh --system"""
    rule = "abi <abi/4.0>, profile warden-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }\n"
    for switch, refused, loaded in [("0", 1, ""), ("1", 0, ""), ("1", 1, rule)]:
        user.write("~/bin/bwrap", f"#!/bin/sh\nexit {refused}\n").chmod(0o755)
        result = user.run("unshare", "-Urm", "bash", "-ec", script, env={"SWITCH": switch})
        assert (result.returncode, result.stdout) == (0, loaded), result.stderr


if pythons := os.environ.get("SOAK_PYTHONS", "").split():

    @pytest.mark.parametrize("python", pythons, ids=os.path.basename)
    @pytest.mark.parametrize("origin", ["wheel", "git"])
    @pytest.mark.parametrize("installer", INSTALLERS)
    def test_an_installer(user, maker, wheel, installer, origin, python):
        url = f"git+file://localhost{maker.project}"  # Debian's pipx takes no URL without a host.
        user.env |= {"PYTHON": python, "SOURCE": url if origin == "git" else wheel}
        install, warden = INSTALLERS[installer]
        succeed(user, install)
        assert_main_job(user, warden)

    def test_the_script_installs_a_wheel_with_the_extra(user, wheel):
        succeed(user, f"{CHECKOUT}/install.sh --otel {wheel}")
        succeed(user, "~/.local/share/uv/tools/warden-guard/bin/python -c 'import opentelemetry.sdk'")
        assert_main_job(user, "~/.local/bin/warden")
