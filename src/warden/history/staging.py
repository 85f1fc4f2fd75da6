"""A git folder of the program's own, for a session that must not touch the real one."""

import os
import shlex
import shutil
from collections.abc import Iterator

from msgspec import Struct

from warden import git
from warden.base import atomic, folders, state
from warden.base.small_files import read_or_empty
from warden.git import GitError, Repository, index, objects
from warden.history import masked_files, switching
from warden.history.search import History
from warden.history.substitutes import Substitutes
from warden.history.unmasking import Unmasker
from warden.history.visibility import Sight

# What git keeps while a merge, a rebase or the like is under way.
UNFINISHED = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
    *("rebase-merge", "rebase-apply", "sequencer"),
)
_SHARED = ("refs", "packed-refs", "reftable", "logs/refs", "shallow", "hooks", "info")
_PER_WORKTREE = ("logs/HEAD", "ORIG_HEAD", "info/sparse-checkout", *UNFINISHED)
_NOT_CARRIED = ("refs/replace/", "refs/worktree/", "refs/bisect/", "refs/rewritten/", "refs/stash")
_SETTINGS = "settings"
_BEGUN = "begun"  # An empty file, for its time.
OWN_HOOK = b"#!/bin/sh\n# Warden: git tells that a masked file is unedited by its time alone.\n"
_SETTLING = (
    OWN_HOOK.decode()
    + """[ -n "$(find {names} -prune -newer "$0" 2>/dev/null)" ] || exit 0
sleep 1.02
touch -c "$0" "$(git rev-parse --git-path index)"
"""
)
# Such a restore leaves no trace in the index, from which apply could tell whose values are meant.
_RESTORING = (
    OWN_HOOK.decode()
    + """case "$(tr '\\0' ' ' </proc/$PPID/cmdline 2>/dev/null || ps -o args= -p $PPID)" in
*" --staged "* | *" -S"* | *" -WS"*) exit 0 ;;
*" restore "*--so* | *" restore -s"* | *" restore "*" -s"*) ;;
*) exit 0 ;;
esac
written=$(find {names} -prune -mmin -1 2>/dev/null)
[ -n "$written" ] || exit 0
echo "warden: the hidden values were not restored in" $written >&2
echo "  to get them too: git checkout COMMIT -- FILE" >&2
exit 1
"""
)


class Start(Struct, frozen=True):
    """One repository, as the program was given it."""

    top: bytes
    place: bytes  # Of its git folder, below the project's: empty, or a submodule's.
    refs: dict[bytes, str]
    head: bytes
    unfinished: list[str]


class _Starts(Struct):
    version: int = 1
    repositories: list[Start] = []


def starts(folder: str) -> list[Start]:
    """The repositories as the program was given them. None of them, if it never ran git."""
    return state.read(f"{folder}/start", _Starts, format="msgpack").repositories


def refs_of(repository: Repository, env: dict[str, str] | None = None) -> dict[bytes, str]:
    listing = git.run(repository, "for-each-ref", "--format=%(refname) %(objectname) %(symref)", env=env)
    rows = (line.split(b" ") for line in listing.split(b"\n")[:-1])
    skipped = tuple(map(str.encode, _NOT_CARRIED))
    return {name: id.decode() for name, id, link in rows if not link and not name.startswith(skipped)}


def head_of(repository: Repository, env: dict[str, str] | None = None) -> bytes:
    """The branch's full name, or else the commit's id."""
    branch = git.run(repository, "symbolic-ref", "-q", "HEAD", ok=(0, 1), env=env)
    return (branch or git.run(repository, "rev-parse", "--verify", "HEAD", env=env)).strip()


def stage(repository: Repository, folder: str, sight: Sight, ready: str = "") -> list[tuple[str, str, bool]]:
    """Make the git folder, below `folder`. Gives the binds for it: source, target, and whether writable.

    With `ready`, the part that grows with the repository is left to `furnish`. Git opens that
    file of the git folder before it looks at anything else, and whoever serves it calls `furnish` first.
    """
    own = f"{folder}/own"
    # A submodule's git would not come by the project's settings.
    ready = "" if os.path.isdir(f"{repository.folder}/modules") else ready
    for name in ("own/objects", "own/refs", "own/warden", f"own/{os.path.dirname(ready)}", "lent"):
        folders.private(f"{folder}/{name}")
    _borrow(
        own, f"{folder}/lent/0", "../warden/0"
    )  # A recent git looks for lenders before any included file.
    if ready:  # By the time that the index is made, the program may have edited any file.
        # Other masked files are found later. One that git takes for unchanged is no newer than the index.
        known = [*sight.redactor.first_found]
        switching.outlast(max(map(_written, [*known, f"{repository.folder}/index"])) if known else 0)
        atomic.write(f"{folder}/{_BEGUN}", b"")
    _settings(repository, own, sight, [ready, f"warden/0/{_SETTINGS}"])
    if not ready:
        furnish(repository, folder, sight)
    return [(own, repository.folder, True), (f"{folder}/lent", f"{repository.folder}/warden", False)]


def _borrow(target: str, lent: str, way: str) -> None:
    """Have the git folder `target` borrow the objects in `lent`, which is at `way` from its own."""
    for name in (f"{lent}/masked", f"{lent}/objects", f"{target}/objects/pack"):
        folders.private(name)
    atomic.write(f"{target}/objects/info/alternates", objects.lines([f"{way}/masked", f"{way}/objects"]))


def _written(path: str) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0


def _settings(repository: Repository, target: str, sight: Sight, included: list[str]) -> None:
    for source, name in ((repository.folder, "HEAD"), (repository.folder, "config.worktree")):
        _copy_shown(source, name, target, sight)
    config = sight.shown(f"{repository.common}/config", read_or_empty(f"{repository.common}/config")) or b""
    if repository.folder != repository.common:
        config += b"\n[core]\nbare = false\n"
    for path in filter(None, included):
        config += f"\n[include]\npath = {path}\n".encode()
    atomic.write(f"{target}/config", config)


def furnish(repository: Repository, folder: str, sight: Sight) -> None:
    """The program may be running, so all is built elsewhere, and moved in by its top-level names."""
    if os.path.exists(f"{folder}/start"):
        return
    built, found = f"{folder}/built", []
    shutil.rmtree(built, ignore_errors=True)
    for number, each in enumerate(_with_submodules(repository)):
        place = each.folder.removeprefix(repository.folder)
        way = "../" * (place.count("/") + 1) + f"warden/{number}"
        lent, first_index = f"{folder}/lent/{number}", f"{folder}/index-{number}"
        if place:
            _settings(each, built + place, sight, [f"{way.removeprefix('../')}/{_SETTINGS}"])
            _borrow(built + place, lent, way)
        standing, rotated = _fill(each, built + place, lent, sight)
        index.derive(each, first_index, standing.withheld)
        if standing.clean or standing.edited:
            _match_masked(each, first_index, standing, _written(f"{folder}/{_BEGUN}"), sight)
            atomic.write(f"{lent}/{_SETTINGS}", b"[core]\ncheckStat = minimal\n")
            # After git has checked a masked file out, the index must again become the newer of the two.
            _add_hook(
                f"{built}{place}/hooks/post-index-change", _SETTLING, [*standing.clean, *standing.edited]
            )
            _add_hook(f"{built}{place}/hooks/post-checkout", _RESTORING, rotated)
        objects.copy(first_index, f"{built}{place}/index")
        given = Repository(each.top, built + place, each.common, each.main)
        unfinished = [name for name in UNFINISHED if os.path.lexists(f"{given.folder}/{name}")]
        found.append(
            Start(os.fsencode(each.top), os.fsencode(place), refs_of(given), head_of(given), unfinished)
        )
    for name in os.listdir(built):
        os.replace(f"{built}/{name}", f"{folder}/own/{name}")
    state.write(f"{folder}/start", _Starts(repositories=found), format="msgpack")


def _with_submodules(repository: Repository) -> Iterator[Repository]:
    yield repository
    if os.path.isdir(f"{repository.folder}/modules"):
        for row in sorted(index.read(repository, f"{repository.folder}/index").rows):
            top = os.path.join(repository.top, os.fsdecode(index.path_of(row)))
            inner = git.at(top) if row.startswith(b"160000") else None
            if inner and folders.within(inner.folder, f"{repository.folder}/modules"):
                yield from _with_submodules(inner)


def _fill(
    repository: Repository, target: str, lent: str, sight: Sight
) -> tuple[masked_files.Standing, list[str]]:
    """Gives the masked files, and the names of those whose versions differ in a hidden value."""
    # Refs before objects, so that a commit made outside just now cannot be named and yet missing.
    for source, names in ((repository.common, _SHARED), (repository.folder, ("HEAD", *_PER_WORKTREE))):
        for name in names:
            _copy_shown(source, name, target, sight)
    history, files = History(repository, sight), masked_files.MaskedFiles(repository, sight)
    files.by_name()
    files.differing()
    history.update()
    files.examine(files.tracked.among(history.paths()))
    substitutes = Substitutes(history, lent)
    substitutes.update()
    folders.private(f"{lent}/objects/pack")
    for name in history.covered - substitutes.withheld:
        for each in (name, f"{name[:-4]}idx") if name.endswith(".pack") else (name,):
            objects.share(f"{repository.common}/objects/{each}", f"{lent}/objects/{each}")
    shutil.copytree(f"{lent}/pointers", f"{target}/refs", dirs_exist_ok=True)
    exclude = read_or_empty(f"{target}/info/exclude")
    atomic.write(f"{target}/info/exclude", masked_files.excluding(exclude, files.untracked()))
    standing, unmasker = files.standing(), Unmasker(repository, history, sight)
    return standing, [name for name in (*standing.clean, *standing.edited) if unmasker.is_rotated(name)]


def _match_masked(
    repository: Repository, file: str, standing: masked_files.Standing, begun: float, sight: Sight
) -> None:
    """Git is to know a masked file as unedited by its size and time, since its hash will never match.

    It trusts those only for a file that is older than the index. `begun` is when a running program began.
    """
    switching.show_as_unchanged(repository, file, standing.clean, sight, assume=False)
    if begun and standing.clean:
        os.utime(file, (begun, begun))


def _add_hook(hook: str, script: str, names: list[str]) -> None:
    if names and not os.path.lexists(hook):
        atomic.write(hook, os.fsencode(script.format(names=shlex.join(f"./{name}" for name in names))))
        os.chmod(hook, 0o700)


def _copy_shown(source: str, name: str, target: str, sight: Sight) -> None:
    """Copy a file or a tree, masked. A link, such as a hook's into the work tree, stays a link."""
    path = f"{source}/{name}"
    if os.path.islink(path):
        if name.startswith("hooks/"):
            os.symlink(os.readlink(path), f"{target}/{name}")
    elif os.path.isdir(path):
        folders.private(f"{target}/{name}")
        for child in os.listdir(path):
            _copy_shown(source, f"{name}/{child}", target, sight)
    elif os.path.isfile(path) and not name.endswith(".lock"):
        atomic.write(f"{target}/{name}", sight.shown(path, read_or_empty(path, 1 << 30)) or b"")
        os.chmod(f"{target}/{name}", os.stat(path).st_mode & 0o700 | 0o600)


def holds_secret(folder: str, sight: Sight) -> bool:
    """Whether a git folder's objects must be left out of a copy."""
    try:
        history = History(git.repository_of(folder), sight)
        history.update()
    except GitError:
        return True
    return bool(history.hidden)
