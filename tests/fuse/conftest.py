import subprocess
import time

import pytest

from tests.user import WARDEN


class Shell:
    """A bash that stays inside one session, so that what the kernel has cached matters."""

    def __init__(self, user, *flags):
        self.process = user.start(WARDEN, *flags, "--", "bash", stderr=subprocess.DEVNULL)

    def __call__(self, script):
        self.process.stdin.write(f"{{ {script}\n}} 2>&1 </dev/null; echo; echo @end\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline()) != "@end\n":
            assert line, "the session ended"
            lines.append(line)
        return "".join(lines).strip()

    def until(self, script, expected):
        deadline = time.monotonic() + 20
        while (seen := self(script)) != expected and time.monotonic() < deadline:
            time.sleep(0.02)
        return seen


@pytest.fixture
def shell(user):
    shell = Shell(user)
    shell("true")
    yield shell
    shell.process.communicate(timeout=60)
