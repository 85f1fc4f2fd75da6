"""The ways in which a program's writes reach the project, each running a whole table in one session."""

import re

import pytest

from tests.changes.work import WITHOUT_FUSE
from tests.user import WARDEN

POLICY = """
filesystem: {deny: ["*/private"]}
agent: {redaction: {reveal: ["*/fixtures"]}}
rules:
  - {name: locked, decision: deny, classes: [read], paths: ["*/locked.txt"]}
  - {name: an install may read the rest, decision: allow, classes: [read], paths: ["*"]}
"""

# The command, the file system that the program must find itself on, and whether an apply follows.
WAYS = {
    "live": ((WARDEN,), "fuse.*", False),
    "overlay": ((WARDEN, "agent"), "overlayfs", True),
    "copy": ((WARDEN, "agent", "--copy"), "(?!fuse|overlay).+", True),
    "install": ((WARDEN, "--profile", "npm"), "overlayfs", False),
    "no FUSE": (WITHOUT_FUSE, "(?!fuse|overlay).+", True),
}
every_way = pytest.mark.parametrize("way", [*WAYS, "unguarded"])


def each_in_its_folder(scripts):
    """One script that runs each of these in a folder of its name, and names those that succeed."""
    return "".join(
        f"(cd {name} && {{ {text or ':'}; }}) >&2 && echo {name}\n" for name, text in scripts.items()
    )


def outside(user, scripts, preamble=""):
    return set(user.outside(preamble + each_in_its_folder(scripts)).stdout.split())


def policy(user):
    return "--policy", str(user.write("~/policy.yaml", POLICY))


def set_up(user, scripts):
    for name in scripts:
        user.path(name).mkdir()
    assert outside(user, scripts) == set(scripts)


def run(user, way, scripts):
    """Gives the names of the scripts that succeeded, and what Warden said."""
    if way == "unguarded":
        return outside(user, scripts), ""
    command, file_system, _ = WAYS[way]
    script = f"stat -f -c %T .\n{each_in_its_folder(scripts)}echo ended"
    result = user.run(*command, *policy(user), "--", "bash", "-c", script)
    found, *succeeded, last = result.stdout.split()
    assert re.fullmatch(file_system, found) and last == "ended", result.stderr
    return set(succeeded), result.stderr


def is_reviewed(way):
    return way in WAYS and WAYS[way][2]
