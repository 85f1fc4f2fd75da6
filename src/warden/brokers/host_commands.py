"""Runs the user's own tools outside, beyond the reach of whatever the program has written."""

import os
import re
from collections.abc import Mapping, Sequence

from warden.base.errors import WardenError
from warden.base.folders import under
from warden.sandbox import installation

SECONDS = 120  # A credential helper may open a window.
# With these, a tool would read a repository's settings or ask on the terminal.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_CONFIG", "GPG_TTY", "PWD", "OLDPWD")
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS": "", "GH_PROMPT_DISABLED": "1"}


class Outside:
    def __init__(self, environ: Mapping[str, str], writable: Sequence[str]) -> None:
        self.writable, self._given = writable, environ
        self.env = {
            name: ":".join(part for part in value.split(":") if not self.mentions_writable(part))
            for name, value in environ.items()
            if name not in _DROPPED
        } | _QUIET
        search = self.env.get("PATH", os.defpath).split(":")
        self.env["PATH"] = ":".join(entry for entry in search if os.path.isabs(entry) and self.real(entry))

    def mentions_writable(self, text: str) -> bool:
        return any(f"{tree}/" in f"{text}/" for tree in self.writable)

    def real(self, path: str) -> str | None:
        """Where `path` is, unless the program could have had a say in that."""
        found = installation.trail(path, lambda step: under(step, self.writable))
        return found[1] if found else None

    def is_shaped(self, path: str) -> bool:
        """Whether the path is in a writable folder, or a link leads it through one."""
        met: list[bool] = []

        def shaped(step: str) -> bool:
            met.append(under(step, self.writable))
            return met[-1]

        installation.trail(path, shaped)
        return any(met)

    def names_shaped(self, command: str) -> bool:
        """Whether a word of a credential helper's command is such a path, or such a program on PATH."""
        text = re.sub(r"\$\{?(\w+)\}?", lambda name: self._given.get(name[1], ""), command)
        words = re.findall(r"[^\s!=;&|()`]+", re.sub("[\"']", "", text))
        paths = [os.path.expanduser(word) for word in words if "/" in word]
        for name in (lead + word for word in words if "/" not in word for lead in ("", "git-credential-")):
            paths += filter(None, [installation.which(name, self.env["PATH"], "/")])
        return self.mentions_writable(text) or any(map(self.is_shaped, paths))

    def run(self, name: str, *arguments: str, input: bytes = b"") -> bytes:
        """Its output; none if it fails or is not installed. What it says of a failure may quote a secret."""
        import subprocess

        program = installation.which(name, self.env["PATH"], "/")
        if not (program and self.real(program)):
            return b""
        try:
            result = subprocess.run(
                [program, *arguments],
                input=input,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=self.env,
                timeout=SECONDS,
                start_new_session=True,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise WardenError(f"your {name} gave no answer in {SECONDS} seconds") from None
        except OSError as error:
            raise WardenError(f"cannot run your {name}: {error.strerror}") from None
        return b"" if result.returncode else result.stdout
