import hashlib
import posixpath
import re

from msgspec import Struct

from warden.base.errors import WardenError
from warden.contract.commit import Commit, ignored
from warden.contract.context import Context
from warden.contract.model import OnPath, count, listed, some
from warden.contract.registry import register
from warden.contract.tree import Tree

_LFS_POINTER = re.compile(rb"\Aversion https://git-lfs\S+\noid sha256:(\w{64})\n")


class Unchanged(OnPath, kw_only=True):
    ref: str = ""
    allow_new: bool = False


class Before(Struct, frozen=True):
    digests: dict[str, str]
    ignore_files: dict[str, str]
    from_git: bool


def _digests(tree: Tree, paths: list[str]) -> dict[str, str]:
    tree.fetch(paths)
    return {path: _digest(tree, path) for path in paths}


def _digest(tree: Tree, path: str) -> str:
    kind = tree.kind(path)
    if kind not in ("file", "link"):
        return str(kind)
    data = tree.content(path)
    pointer = _LFS_POINTER.match(data) if isinstance(tree, Commit) else None
    return f"{kind} {pointer[1].decode() if pointer else hashlib.sha256(data).hexdigest()}"


def _covered(check: Unchanged, tree: Tree) -> list[str]:
    """The matches, and what their links lead to: an edit there changes them too."""
    paths = tree.beneath(check.path)
    targets: list[str] = []
    for path in paths:
        try:
            if tree.kind(path) == "link" and (target := tree.resolve(path)):
                targets += tree.walk(target) if tree.kind(target) == "folder" else [target]
        except WardenError:
            continue
    return sorted({*paths, *(path for path in targets if tree.kind(path) != "folder")})


def _remember(check: Unchanged, context: Context) -> Before:
    tree = Commit(context.workdir, check.ref) if check.ref else context.tree
    ignore_files = _digests(tree, tree.glob("**/.gitignore"))
    return Before(_digests(tree, _covered(check, tree)), ignore_files, isinstance(tree, Commit))


@register("unchanged", keys=Unchanged, remember=_remember)
def unchanged(check: Unchanged, context: Context) -> tuple[bool, str]:
    """No file that matches was edited, added or deleted since the start or a git ref."""
    if context.start is None and not check.ref:
        raise WardenError(
            "there is no start to compare with: this folder has no git commit",
            "commit the files, or use the check with `warden run`",
        )
    before: Before = context.start or _remember(check, context)
    since = check.ref or context.since
    # Both count: what is delivered, and what a command has made of it for the checks that follow.
    for tree in dict.fromkeys([context.site.tree, context.tree]):
        if changes := _changes(check, before, tree, context.workdir):
            return False, some(
                [f"{path} was {change} since {since}" for path, change in sorted(changes.items())]
            )
    if not before.digests:
        return True, f"nothing matches {' or '.join(listed(check.path))}, as at {since}"
    return True, f"{count(len(before.digests), 'file')} as at {since}"


def _changes(check: Unchanged, before: Before, tree: Tree, workdir: str) -> dict[str, str]:
    paths = _covered(check, tree)
    submodules = tuple(f"{path}/" for path, digest in before.digests.items() if digest == "other")
    added = [path for path in paths if path not in before.digests and not path.startswith(submodules)]
    changes = dict.fromkeys([] if check.allow_new else _not_ignored(added, before, tree, workdir), "added")
    for path, digest in before.digests.items():
        if tree.kind(path) is None:
            changes[path] = "deleted"
        elif digest != "other" and not _same(tree, path, digest, before.from_git):
            changes[path] = "edited"
    return changes


def _same(tree: Tree, path: str, digest: str, from_git: bool) -> bool:
    if _digest(tree, path) == digest:
        return True
    if not from_git or tree.kind(path) != "file":
        return False
    # Git may check a file out with other line ends than it stores.
    return digest == "file " + hashlib.sha256(tree.content(path).replace(b"\r\n", b"\n")).hexdigest()


def _not_ignored(added: list[str], before: Before, tree: Tree, workdir: str) -> list[str]:
    """Build output is no addition, but only a .gitignore that is as it was can say what is output."""

    def stands(source: str) -> bool:
        if posixpath.isabs(source) or posixpath.basename(source) != ".gitignore":
            return False
        digest = before.ignore_files.get(source)
        return source.startswith("../") or bool(digest and _same(tree, source, digest, before.from_git))

    excused = {path for path, source in ignored(workdir, added).items() if stands(source)}
    return [path for path in added if path not in excused]
