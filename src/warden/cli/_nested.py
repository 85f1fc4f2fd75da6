"""`warden` inside a session, as an alias or a hook runs it. The session around it is the only guard."""

import errno
import os
import re
import signal
from typing import NoReturn

from warden import profiles
from warden.base.errors import WardenError
from warden.base.messages import say
from warden.sandbox import stub
from warden.sandbox.description import STAGED, UNDER_POLICY
from warden.sandbox.installation import which
from warden.sandbox.process import failure

# These need nothing of Warden's configuration or state, which are absent inside.
USABLE = (
    *(["agent", "exec"], ["policy", "hook"], ["policy", "schema"]),
    *(["verify"], ["hook"], ["init"], ["types"]),
)
_WIDENING = ("read", "write", "allow-host", "publish")
_OUTSIDE = "run it in a terminal outside Warden"
_HINTS = {"secrets": f".warden/NOTICE.md names what is hidden; for the reasons, {_OUTSIDE}"}


def _asks_for_help(command: list[str]) -> bool:
    own = command[: command.index("--")] if "--" in command else command
    return "--help" in own or "-h" in own


def _is_usable(command: list[str]) -> bool:
    return _asks_for_help(command) or any(command[: len(usable)] == usable for usable in USABLE)


def is_staged_already(command: list[str]) -> bool:
    """Whether this is `warden agent PROGRAM` in a session whose edits wait for a review anyway."""
    return command[0] == "agent" and not _is_usable(command) and os.path.exists(STAGED)


def admit(command: list[str]) -> None:
    """Return if this command of Warden's own works inside."""
    if _is_usable(command):
        return
    cause = ": this one's edits land at once" if command[0] == "agent" else ""
    raise WardenError(
        f"`warden {command[0]}` does not work inside a session{cause}", _HINTS.get(command[0], _OUTSIDE)
    )


def run(given: dict[str, list[str]], command: list[str]) -> NoReturn:
    """Become the program. What would widen is left out; what would narrow cannot be, so it stops the run."""
    for policy in given.get("policy", ())[-1:]:
        if not os.path.islink(UNDER_POLICY) or os.readlink(UNDER_POLICY) != os.path.abspath(policy):
            hint = f"start the outer session with --policy {policy}"
            raise WardenError("a policy cannot be added inside a session", hint)
    if ignored := [f"--{name}" for name in _WIDENING if name in given]:
        say(f"already inside a session, whose rules hold: {', '.join(ignored)} changes nothing here")
    words = [_past_wrappers(command[0]), *command[1:]]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    try:
        stub.execute([os.fsencode(word) for word in words], dict(os.environb))
    except OSError as error:
        raise failure(stub.BAD_PROGRAM, error.errno or 0, command[0], "") from None


def _past_wrappers(name: str) -> str:
    """A script on PATH called `npm` that runs `warden npm` would call itself for ever."""
    if "/" in name or not profiles.for_program(name):
        return name
    wraps = re.compile(rb"(?s)#!.*\n[^#\n]*\bwarden\b[^\n]*\s%b\s" % re.escape(os.fsencode(name))).match
    wrapped = False
    for folder in os.get_exec_path():
        if path := which(name, folder, "."):
            try:
                with open(path, "rb") as file:
                    start = file.read(4096)
            except PermissionError:
                start = b""
            if not wraps(start):
                return path if wrapped else name
            wrapped = True
    raise failure(stub.BAD_PROGRAM, errno.ENOENT, name, "")
