"""Finds Warden's own modules in one step. A start loads nearly 200, and Python's search for each adds up."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """None leaves the name to Python: another's module, a package, or one with no source file."""
        if not (path and name.startswith("warden.")):
            return None
        source = f"{path[0]}/{name.rpartition('.')[2]}.py"
        if not os.access(source, os.F_OK):
            return None
        spec = ModuleSpec(name, SourceFileLoader(name, source), origin=source)
        spec.has_location = True
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder)
