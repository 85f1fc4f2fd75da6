"""Runs a piece of code in each Warden that the tests start, with no switch for it in Warden."""

import tempfile
from pathlib import Path

SITECUSTOMIZE = """
import os, sys

class Hook:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            # Warden guards the folders on PYTHONPATH, and hands the variable on to the program.
            sys.path.remove(os.path.dirname(__file__))
            if rest := os.environ.pop("PYTHONPATH", "").partition(":")[2]:
                os.environ["PYTHONPATH"] = rest
            exec({code!r}, {{}})

sys.meta_path.insert(0, Hook())
"""

_folders = []


def before_import(module, code):
    """Have every Python that a `User` starts from now on run `code` just before it imports `module`."""
    _folders[:] = [tempfile.mkdtemp(prefix="hook-")]
    Path(_folders[0], "sitecustomize.py").write_text(SITECUSTOMIZE.format(module=module, code=code))


def added_to(env):
    """The same environment, with the hook in force if there is one."""
    if not _folders:
        return env
    return {**env, "PYTHONPATH": ":".join(filter(None, [*_folders, env.get("PYTHONPATH")]))}
