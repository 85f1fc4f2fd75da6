"""A person with a scratch home, a git project in it and a clean environment."""

import os
import subprocess
from pathlib import Path

from tests import hook
from tests.launches import WARDEN, Launch, starts_a_program

CHECKOUT = Path(__file__).resolve().parent.parent
SHARED = CHECKOUT.parent / "shared" / "data"  # Outside test data: skip where it is absent.
TOOLS = CHECKOUT / ".tools"
AGENTS = TOOLS / "agents" / "node_modules" / ".bin"
SOAK = "WARDEN_SOAK" in os.environ  # Trials run at their full size: see docs/limits.md.


class User:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        path = f"{AGENTS}:{os.environ['PATH']}"
        self.env = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8", "TERM": "xterm-256color"}
        self.write(
            "~/.gitconfig", "[user]\nname = Pat\nemail = pat@example.com\n[init]\ndefaultBranch = main\n"
        )
        self.git("init", "-q")

    def path(self, name):
        """`~/name` is in the home; any other name is in the project."""
        return self.home / name[2:] if name.startswith("~/") else self.project / name

    def write(self, name, content):
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return self.path(name).read_bytes().decode()

    def _options(self, env, options):
        defaults = {"cwd": self.project, "text": True, "start_new_session": True}
        return {**defaults, "env": hook.added_to({**self.env, **(env or {})}), **options}

    def run(self, *command, env=None, input="", timeout=90, backend=None, prove=True, **options):
        """Run a command to its end. One that starts a program under Warden must prove it: see `Launch`."""
        options = self._options(env, {"input": input, "capture_output": True, "timeout": timeout, **options})
        if prove and starts_a_program(command):
            return Launch(command, options["env"], backend).run(**options)
        return subprocess.run(command, **options)

    def start(self, *command, env=None, backend=None, prove=True, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = self._options(env, {**pipes, **options})
        if prove and starts_a_program(command):
            return Launch(command, options["env"], backend).start(**options)
        return subprocess.Popen(command, **options)

    def git(self, *arguments, **options):
        result = self.run("git", *arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def commit(self, message="work"):
        self.git("add", "-A")
        self.git("commit", "-qm", message)

    def warden(self, *arguments, **options):
        return self.run(WARDEN, *arguments, **options)

    def inside(self, script, *flags, **options):
        """A bash script under Warden."""
        return self.warden(*flags, "--", "bash", "-c", script, **options)

    def outside(self, script, **options):
        """The same without Warden: the control."""
        return self.run("bash", "-c", script, **options)
