"""A path as the file system spells it, where that ignores letter case."""

from warden.base.stored_names import stored_path


def stored(root: str, path: str) -> str:
    """A path below `root` as the folders spell it now."""
    return stored_path(f"{root}/{path}", root)[len(root) + 1 :]
