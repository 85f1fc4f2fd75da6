"""Proof that each program which a test started under Warden ran, and on the back end that the test meant.

A test of a guard mostly asserts that something did not happen, which is also true when nothing ran.
So `User` notes every start of Warden here, and a test fails unless each of them has its proof:

- A shell script that is run to its end first prints the type of its project's file system. The line is
  taken out of the output before the test sees it.
- Any other program needs a session in the audit log, and an exit code that is not Warden's own.

A test says that it expects a refusal by asserting `result.returncode == 125`, or by finding the refusal's
words in `result.stderr`. With `backend=` it names a back end that the options do not imply. Where neither
proof can be had, it passes `prove=False` and brings its own.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from warden.cli import command_names

WARDEN = str(Path(sys.executable).parent / "warden")
NOT_STARTED = (125, 126, 127)
PACKAGE_MANAGERS = {"bun", "cargo", "npm", "npx", "pip", "pip3", "pipx", "pnpm", "poetry", "uv", "yarn"}
# On the script's first line, so that the shell's messages keep their line numbers.
MARKER = 'echo "@began $(/usr/bin/stat -f -c %T . 2>&-)" >&2; '
MARKER_LINE = re.compile(r"@began (\S*)\n")
BACKENDS = {"fuse": "live", "fuseblk": "live", "overlayfs": "overlay"}  # Any other is the disk: a copy.

pending = []  # The launches of the test that is running.


class ExitCode(int):
    """An exit code that remembers whether the test has compared it with its own value."""

    was_expected = False
    __hash__ = int.__hash__

    def __eq__(self, other):
        is_equal = int(self) == other
        self.was_expected |= is_equal
        return is_equal


class Errors(str):
    """Standard error, which remembers whether the test has found words in it."""

    was_expected = False

    def __contains__(self, words):
        is_found = super().__contains__(words)
        self.was_expected |= is_found
        return is_found


class Process(subprocess.Popen):
    """A `Popen` whose `returncode` is an `ExitCode`."""

    def __setattr__(self, name, value):
        if name == "returncode" and value is not None:
            value = ExitCode(value)
        super().__setattr__(name, value)


class Launch:
    """One command that starts a program under Warden. `backend` overrides what its options imply."""

    def __init__(self, command, env, backend=None):
        self.command = [os.fsdecode(word) for word in command]
        self.arguments = _arguments_of_warden(self.command)
        self.backends = {backend} if backend else self._implied_backends()
        if sys.platform != "linux" and self.backends != {"copy"}:
            pytest.skip("needs Linux: elsewhere, every run is staged on a copy")
        state = env.get("XDG_STATE_HOME") or f"{env.get('HOME')}/.local/state"
        self._log = Path(state, "warden/audit/audit.jsonl")
        self._log_size = os.path.getsize(self._log) if os.path.isfile(self._log) else 0
        self._process = None
        self._seen = None  # The back ends that there is proof of.
        self._stderr = Errors()

    def run(self, **options):
        command, script = list(self.command), self._script_index()
        if script:
            command[script] = MARKER + command[script]
        result = self._process = subprocess.run(command, **options)
        result.returncode = ExitCode(result.returncode)
        errors = os.fsdecode(result.stderr)
        if not script:
            self._seen = self._logged_backends()
        elif marker := MARKER_LINE.search(errors):
            self._seen = {BACKENDS.get(marker[1], "copy")}
            errors = errors.replace(marker[0], "", 1)
        else:
            self._seen = set()
        self._stderr = Errors(errors)
        result.stderr = self._stderr if isinstance(result.stderr, str) else os.fsencode(errors)
        pending.append(self)
        return result

    def start(self, **options):
        self._process = Process(self.command, **options)
        pending.append(self)
        return self._process

    def fault(self):
        """Why this launch proves nothing, or None."""
        if isinstance(self._process, Process):
            self._process.poll()
            self._seen = self._logged_backends()
        code, name = self._process.returncode, f"`warden {' '.join(self.arguments)[:300]}`"
        if not self._seen:
            if code and (code.was_expected or self._stderr.was_expected or code < 0):
                return None  # An expected refusal, or the test killed it early.
            hint = "If the test expects a refusal, it must assert the exit code."
            return f"{name} did not start its program (exit code {code}). {hint}\n{self._stderr}"
        if not self._seen & self.backends:
            hint = "If the test means that, it must say so with backend=."
            return f"{name} ran on the back end {self._seen}, not {self.backends}. {hint}\n{self._stderr}"
        return None

    def _script_index(self):
        """Where the script is, in a command that ends in `-- bash -c SCRIPT [ARGUMENT...]`."""
        for index in range(len(self.command) - len(self.arguments), len(self.command) - 3):
            if self.command[index] == "--":
                shell, flags = self.command[index + 1 : index + 3]
                return index + 3 if shell in ("bash", "sh") and re.fullmatch("-[a-z]*c", flags) else None
        return None

    def _implied_backends(self):
        is_wrapped = len(self.command) > len(self.arguments) + 1  # As in a container, which may lack FUSE.
        if is_wrapped:
            return {"live", "overlay", "copy"}
        if self.arguments[0] == "agent":
            staged = "copy" if "--copy" in self.arguments or sys.platform != "linux" else "overlay"
            # A workspace that a policy grants only for reading is served by the view.
            return {staged, "live"} if self._policy_says(b"workspace:") else {staged}
        installs = PACKAGE_MANAGERS.intersection(map(os.path.basename, self.arguments))
        if installs or self._policy_says(b"apply: review"):
            return {"live", "overlay"}
        return {"live"}

    def _policy_says(self, words):
        if "--policy" not in self.arguments[:-1]:
            return False
        policy = self.arguments[self.arguments.index("--policy") + 1]
        return os.path.isfile(policy) and words in Path(policy).read_bytes()

    def _logged_backends(self):
        code = self._process.returncode
        if (code and int(code) in NOT_STARTED) or not os.path.isfile(self._log):
            return set()
        with self._log.open("rb") as log:
            log.seek(self._log_size)
            entries = [json.loads(line) for line in log if b'"mode"' in line and line.endswith(b"\n")]
        sessions = [entry for entry in entries if entry["event"] == "session"]
        return {entry["mode"] for entry in sessions if entry["command"][0] in self.arguments}


def _arguments_of_warden(command):
    for index, word in enumerate(command):
        if word == WARDEN or (word == "warden" and command[:index] in ([], [sys.executable, "-m"])):
            return command[index + 1 :]
    return []


def starts_a_program(command):
    """Whether this is `warden [OPTIONS] PROGRAM` or `warden agent`, perhaps behind another command."""
    arguments = _arguments_of_warden([os.fsdecode(word) for word in command])
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments[:2]
    if not arguments or {"-h", "--help", "--version"}.intersection(options):
        return False
    return arguments[0] == "agent" or arguments[0] not in command_names()
