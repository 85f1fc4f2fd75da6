"""The names of Warden's own commands."""

import os

# The commands that can do without a sandbox.
PORTABLE = ("harnesses", "hook", "init", "run", "types", "verify")


def command_names() -> list[str]:
    files = os.listdir(os.path.dirname(__file__))
    return sorted(name[:-3] for name in files if name.endswith(".py") and not name.startswith("_"))
