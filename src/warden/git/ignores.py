"""Which paths a repository's ignore rules cover."""

import os
from collections.abc import Iterable

from warden import git
from warden.git import Repository


def ignored(repository: Repository, paths: Iterable[str]) -> dict[str, str]:
    """Those of `paths` that git ignores, tracked or not, each with the file whose rule says so.

    Paths are relative to the work tree, and one that ends in a slash is a folder. GitError if one
    lies beyond a symlink or in a submodule.
    """
    # The leading ./ keeps a name such as :(glob)x from being read as magic.
    asked = {os.fsencode(f"./{path}"): path for path in paths}
    if not asked:
        return {}
    command = ("check-ignore", "--no-index", "--stdin", "--verbose", "-z")
    fields = git.run(repository, *command, input=b"\0".join(asked) + b"\0", ok=(0, 1)).split(b"\0")
    matches = zip(fields[0::4], fields[2::4], fields[3::4], strict=False)
    return {asked[path]: os.fsdecode(source) for source, pattern, path in matches if pattern[:1] != b"!"}
