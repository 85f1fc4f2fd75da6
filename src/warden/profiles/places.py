"""Turns a profile's paths into paths on this machine."""

import os
from collections.abc import Mapping

from warden.base.folders import within


class Places:
    """`moved` maps a usual path to the variable, with any path below it, that puts it elsewhere."""

    def __init__(self, home: str, environ: Mapping[str, str], moved: Mapping[str, str]) -> None:
        self._home = home
        self._moved: dict[str, str] = {}
        for path, place in moved.items():
            variable, slash, rest = place.partition("/")
            value = environ.get(variable, "")
            if os.path.isabs(value) and ":" not in value:
                self._moved[path] = os.path.normpath(value) + slash + rest

    def expand(self, path: str) -> str:
        for usual, moved in self._moved.items():
            if within(path.rstrip("*"), usual):
                return moved + path[len(usual) :]
        return self._home + path[1:] if path.startswith("~/") else path
