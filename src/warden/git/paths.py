"""Whether a path lies in a `.git` folder, by its spelling alone.

Letter case is ignored, as git itself ignores it when it refuses such a path: on some file systems
`.GIT/config` is the repository's configuration.
"""

from warden.base.spelling import fold


def is_below_git_folder(path: str) -> bool:
    """Whether one of the folders above `path` is a `.git`."""
    return "/.git/" in fold(f"/{path}")


def git_folder_of(path: str) -> str | None:
    """The outermost `.git` that is `path` or holds it, spelled as in `path`."""
    if not is_below_git_folder(f"{path}/"):
        return None
    names = path.split("/")
    return "/".join(names[: fold(path).split("/").index(".git") + 1])


def name_in_git_folder(path: str) -> str | None:
    """The rest of `path` after `git_folder_of`, in lower case. Empty for that folder itself."""
    folder = git_folder_of(path)
    return None if folder is None else fold(path[len(folder) + 1 :])
