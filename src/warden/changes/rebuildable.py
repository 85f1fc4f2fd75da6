"""Folders that a tool can make again, such as `node_modules`. Being ignored by git does not make one so."""

import os
from functools import lru_cache

from warden import profiles


def rebuildable_folder_of(root: str, path: str) -> str:
    """The outermost such folder above `path`, or "". Both are relative to `root`.

    An answer stands while it is cached, so it outlasts the deletion of the folder's mark. A folder whose
    mark was gone before the first question counts as the user's own work.
    """
    return _at_or_above(root, path.rpartition("/")[0])


@lru_cache(maxsize=4096)
def _at_or_above(root: str, folder: str) -> str:
    known, names = profiles.rebuildable_folders(), folder.split("/")
    for depth, name in enumerate(names, 1):
        if name == ".git":  # A branch may have any name.
            break
        if name in known and _is_marked(root, candidate := "/".join(names[:depth])):
            return candidate
    return ""


@lru_cache(maxsize=4096)
def _is_marked(root: str, folder: str) -> bool:
    parent, name = os.path.split(os.path.join(root, folder))
    for kind in profiles.rebuildable_folders()[name]:
        marks = [*kind.beside, *(f"{name}/{mark}" for mark in kind.inside)]
        if not marks or any(os.path.isfile(f"{parent}/{mark}") for mark in marks):
            return True
    return False
