"""Earlier versions of Warden, taken from git's history, to write the state that today's must open."""

import subprocess
import sys

import pytest

from tests.user import CHECKOUT

# Add the commit of each release. Its code runs on today's dependencies.
VERSIONS = ["462c203"]


class Version:
    """One version's command, as a user runs it."""

    def __init__(self, user, source):
        self.user = user
        self.command = (sys.executable, "-m", "warden")
        self.env = {"PYTHONPATH": str(source)}

    def warden(self, *arguments, **options):
        result = self.user.run(*self.command, *arguments, env=self.env, **options)
        assert result.returncode == 0, result.stderr
        return result

    def inside(self, script, *flags):
        return self.warden(*flags, "--", "bash", "-c", script)


@pytest.fixture(scope="session", params=VERSIONS)
def old_source(request, tmp_path_factory):
    git = ["git", "-c", "safe.directory=*", "-C", CHECKOUT]
    archive = subprocess.run([*git, "archive", request.param, "src"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"git's history lacks {request.param}: {archive.stderr.decode()}")
    folder = tmp_path_factory.mktemp("version")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "src"


@pytest.fixture
def old(user, old_source):
    version = Version(user, old_source)
    loaded = user.run(sys.executable, "-c", "import warden; print(warden.__file__)", env=version.env)
    assert loaded.stdout.startswith(str(old_source)), "the old version would be today's"
    return version
