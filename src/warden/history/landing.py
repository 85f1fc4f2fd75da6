"""From a staged git folder, which the program shaped, to the real repository.

`pending` seals what was done; `admit` checks it and brings the objects; `land` moves the refs, each by
compare-and-swap. `land` and `unland` may be run again after a crash.
"""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Mapping
from functools import cache, partial

from msgspec import structs

from warden import git
from warden.base import atomic, folders, state
from warden.base.errors import WardenError
from warden.base.small_files import read_or_empty
from warden.git import GitError, Repository, index, objects
from warden.history import rewriting, staging
from warden.history.admission import HoldsPlaceholder, ObjectCheck, scratch
from warden.history.pending import Move, Pending, Work
from warden.history.search import History
from warden.history.unmasking import Unmasker
from warden.history.visibility import Sight
from warden.redact.model import MAX_PARSED
from warden.redact.placeholders import holds_placeholder

_MOST_LINES = 200
_ADMITTED = "admitted"  # The work with the ids under which it lands, if they are not the program's.
_READ = rf"""(?x) HEAD | packed-refs | index | sharedindex\.\w+ | (?:refs|reftable)/.+
  | objects/(?:{objects.LOOSE}|pack/.+\.(?:pack|idx))"""


def _repository(top: bytes) -> Repository:
    if repository := git.at(os.fsdecode(top)):
        return repository
    raise GitError(f"{folders.tilde(os.fsdecode(top))} is no longer a git repository")


def pending(folder: str) -> Pending:
    """Pack what the program did in its git folder. Call when no sandbox is running."""
    result = Pending()
    try:
        for number, start in enumerate(staging.starts(folder)):
            with scratch() as copy:
                _seal(folder, number, start, copy, result)
    except state.Unreadable as error:
        return Pending(lines=[error.message], problem=error.message)
    except (GitError, OSError) as error:
        problem = f"the program left its git folder damaged: {error}"
        return Pending(lines=[problem], problem=problem)
    return result


def _seal(folder: str, number: int, start: staging.Start, copy: str, result: Pending) -> None:
    real, own = _repository(start.top), f"{folder}/own{os.fsdecode(start.place)}"
    if os.path.realpath(own) != os.path.realpath(folder) + own.removeprefix(folder):
        raise GitError("a link has taken the place of a submodule's folder")
    _copy_data(own, copy)
    atomic.write(f"{copy}/config", read_or_empty(f"{real.common}/config"))
    atomic.write(f"{copy}/shallow", read_or_empty(f"{real.common}/shallow"))
    theirs, env = Repository(copy, copy, copy, copy), objects.as_alternate(real)
    refs, head = staging.refs_of(theirs, env), staging.head_of(theirs, env)
    moves = [Move(name, start.refs.get(name, ""), refs.get(name, "")) for name in sorted(start.refs | refs)]
    moves = [move for move in moves if move.old != move.new]
    known = {id for id, _ in _stashes(real.common)}
    stashes = [stash for stash in _stashes(own) if stash[0] not in known]
    before, after = (
        index.read(real, f"{folder}/index-{number}").rows,
        index.read(theirs, f"{copy}/index").rows,
    )
    removed, added = index.difference(before, after)
    finished = [name for name in start.unfinished if not os.path.lexists(f"{own}/{name}")]
    work = Work(start.top, (start.head, head), moves, stashes, sorted(removed), sorted(added), finished, "")
    if not (moves or stashes or removed or added or finished or head != start.head):
        return
    old = [f"^{id}" for id in {*start.refs.values(), *_detached(start.head)}]
    # With --local nothing is taken from the real repository, so no secret reaches the session's folder.
    command = ("pack-objects", "-q", "--revs", "--local", "--non-empty", f"{copy}/new")
    made = git.run(
        theirs, *command, input=objects.lines([*_tips(work), *_blobs(work), *old]), env=env
    ).strip()
    pack = f"{number}-{made.decode()}.pack" if made else ""
    if made:
        objects.copy(f"{copy}/new-{made.decode()}.pack", f"{folder}/{pack}")
    result.work.append(structs.replace(work, pack=pack))
    log = ("log", "--stdin", f"-{_MOST_LINES}", "--format=commit %h %<(100,trunc)%s")
    tips = objects.lines([*(tip for tip in _tips(work) if tip not in dict(stashes)), *old])
    commits = git.run(theirs, *log, input=tips, env=env) if tips and tips[:1] != b"^" else b""
    lines = [line.rstrip() for line in commits.decode(errors="replace").split("\n")[:-1]] + _described(work)
    if any(os.path.lexists(f"{own}/{name}") for name in ("MERGE_HEAD", "rebase-merge", "rebase-apply")):
        lines.append("a merge or rebase is unfinished, and its state is not carried over")
    where = f"{os.path.basename(real.top)}: " if number else ""
    result.lines.extend(where + line for line in lines)
    result.committed.extend(_committed(theirs, env, work, start))


def _committed(
    theirs: Repository, env: dict[str, str], work: Work, start: staging.Start
) -> set[tuple[bytes, str]]:
    first = start.refs.get(start.head) or "".join(_detached(start.head))
    tips = [(move.old, move.new) for move in work.moves if move.new and move.ref.startswith(b"refs/heads/")]
    found = set()
    for old, new in tips + [("", id) for id in _detached(work.heads[1])]:
        empty = objects.id_of("tree", b"", new)
        command = ("diff-tree", "-r", "-z", "--no-renames", "--diff-filter=d", old or first or empty, new)
        fields = git.run(theirs, *command, env=env).split(b"\0")
        pairs = zip(fields[:-1:2], fields[1::2], strict=True)
        found |= {(work.top + b"/" + p, f.split()[3].decode()) for f, p in pairs if f.split()[1] != b"160000"}
    return found


def _copy_data(own: str, copy: str) -> None:
    """Regular files of git's own data alone: no link, FIFO or pointer to another repository."""
    for name in ("refs", "objects/pack"):
        os.makedirs(f"{copy}/{name}")
    for parent, inner, names in os.walk(own):
        if parent == own:
            inner[:] = [name for name in inner if name in ("refs", "reftable", "objects")]
        for name in names:
            relative = os.path.relpath(f"{parent}/{name}", own)
            if re.fullmatch(_READ, relative) and stat.S_ISREG(os.lstat(f"{own}/{relative}").st_mode):
                objects.share(f"{own}/{relative}", f"{copy}/{relative}")


def _stashes(folder: str) -> list[tuple[str, bytes]]:
    with (
        contextlib.suppress(OSError, GitError),
        objects.open_regular(f"{os.path.realpath(folder)}/logs/refs/stash") as log,
    ):
        rows = re.findall(rb"(?m)^\w+ ([0-9a-f]{40,64}) [^\t\n]*\t([^\0\n]{1,200})", log.read(1 << 20))
        return [(id.decode(), message) for id, message in rows]
    return []


def _detached(head: bytes) -> list[str]:
    return [] if head.startswith(b"refs/") else [head.decode()]


def _tips(work: Work) -> list[str]:
    return [*(move.new for move in work.moves if move.new), *dict(work.stashes), *_detached(work.heads[1])]


def _blobs(work: Work) -> list[str]:
    return [entry.id for entry in index.blobs(work.added)]


def _short(name: bytes) -> str:
    return re.sub("^refs/(?:heads/)?", "", name.decode(errors="replace"))


def _described(work: Work) -> list[str]:
    lines = [
        f"{_short(move.ref)}: {move.old[:10] or 'new'} -> {move.new[:10] or 'deleted'}" for move in work.moves
    ]
    if work.heads[0] != work.heads[1]:
        lines.append(f"HEAD: {_short(work.heads[0])} -> {_short(work.heads[1])}")
    lines += [f"stash: {_short(message)}" for _, message in work.stashes]
    return lines or ["the index changed"]


def admit(folder: str, pending: Pending, sight: Sight) -> None:
    """Check all that would land, and bring its objects in. No ref moves."""
    if pending.problem:
        raise GitError(pending.problem)
    admitted = []
    for work in pending.work:
        repository = _repository(work.top)
        refs = staging.refs_of(repository)
        for move in work.moves:
            if refs.get(move.ref, "") not in (move.old, move.new) and not move.ref.startswith(
                b"refs/remotes/"
            ):
                raise WardenError(f"{_short(move.ref)} has moved since the program's commits were made on it")
        if work.heads[0] != work.heads[1] and staging.head_of(repository) not in work.heads:
            raise WardenError("another branch has been checked out since the program switched branches")
        history = History(repository, sight)
        history.update()
        check = ObjectCheck(history, sight, frozenset())
        check.check_entries(repository, index.blobs(work.added))
        if work.pack:
            pack = f"{os.path.realpath(folder)}/{work.pack}"
            try:
                check.take_pack(pack, strict=True)
            except HoldsPlaceholder:
                unmasker = Unmasker(repository, history, sight)
                work = rewriting.with_real_blobs(
                    repository, work, pack, tips=_tips(work), unmasker=unmasker, check=check
                )
                history.update()
        admitted.append(work)
        whole = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
        git.run(repository, *whole, input=objects.lines([*_tips(work), *_blobs(work)]))
        branches = {move.new for move in work.moves if move.new and move.ref.startswith(b"refs/heads/")}
        if any(
            h.kind != "commit" for h in objects.headers(repository, [*branches, *_detached(work.heads[1])])
        ):
            raise GitError("the program pointed a branch at something that is not a commit")
    if admitted != pending.work or os.path.exists(f"{folder}/{_ADMITTED}"):
        state.write(f"{folder}/{_ADMITTED}", Pending(work=admitted), format="msgpack")


def as_admitted(folder: str, pending: Pending) -> list[Work]:
    return state.read(f"{folder}/{_ADMITTED}", Pending, format="msgpack").work or pending.work


def checked_out(
    folder: str, pending: Pending, sight: Sight, written: Mapping[str, Callable[[], bytes]]
) -> dict[str, bytes]:
    """By path: the real bytes of each version that git has checked out masked. Call after `admit`.

    `written` reads each file that is about to land. One whose real file is not as the old index has it is
    left out, since it may hold values that are in no commit.
    """
    found = {}
    for work in as_admitted(folder, pending):
        repository = _repository(work.top)
        old = {index.path_of(row): index.id_of(row) for row in work.removed}
        sources = cache(partial(_masked, repository, old, sight))
        for row in work.added:
            path = f"{repository.top}/{os.fsdecode(index.path_of(row))}"
            if path not in written or not row.startswith(b"100") or b" 0\t" not in row:
                continue
            text, id = written[path](), index.id_of(row)
            if not holds_placeholder(text) or objects.id_of("blob", text, id) == id:
                continue
            now = objects.id_of("blob", read_or_empty(path, MAX_PARSED), id)
            if os.path.lexists(path) and now != old.get(index.path_of(row)):
                continue
            for _, data in objects.contents(repository, [id]):
                if sight.shown(path, data) == text or any(
                    _is_other_version(sight, source, path, data, text) for source in sources()
                ):
                    found[path] = data
    return found


def _masked(repository: Repository, blobs: Mapping[bytes, str], sight: Sight) -> list[str]:
    """The paths of those files that are masked, and are just these blobs."""
    paths = []
    for name, id in blobs.items():
        path = f"{repository.top}/{os.fsdecode(name)}"
        data = read_or_empty(path, MAX_PARSED)
        if objects.id_of("blob", data, id) == id and sight.shown(path, data) != data:
            paths.append(path)
    return paths


def _is_other_version(sight: Sight, source: str, path: str, data: bytes, text: bytes) -> bool:
    """Whether `text` was checked out at `source` with other values than it has now, and then renamed."""
    if sight.shown(source, data) != text:
        return False
    now, then = (
        {secret.value for secret in sight.vault.mask(source, each).secrets}
        for each in (read_or_empty(source, MAX_PARSED), data)
    )
    return not then <= now and sight.redactor.stays_hidden(source, path, data)


def land(folder: str, pending: Pending) -> list[str]:
    """Gives the refs that were left alone, because they had moved."""
    left = []
    for number, work in enumerate(as_admitted(folder, pending)):
        repository = _repository(work.top)
        left += _move(repository, work, "warden: apply")
        known = dict(_stashes(repository.common))
        for id, message in work.stashes:
            if id not in known:
                git.run(
                    repository, "update-ref", "--create-reflog", "-m", os.fsdecode(message), "refs/stash", id
                )
        _shift(work.finished, repository.folder, f"{folder}/finished-{number}")
    return left


def unland(folder: str, pending: Pending) -> list[str]:
    """The reverse of `land`. Stashes stay, since they may be the only copy of someone's work."""
    left = []
    for number, work in enumerate(as_admitted(folder, pending)):
        repository = _repository(work.top)
        moves = [Move(move.ref, move.new, move.old) for move in work.moves]
        reverse = Work(work.top, (work.heads[1], work.heads[0]), moves, [], work.added, work.removed, [], "")
        left += _move(repository, reverse, "warden: undo")
        if not left:
            _shift(work.finished, f"{folder}/finished-{number}", repository.folder)
    return left


def _move(repository: Repository, work: Work, reason: str) -> list[str]:
    refs, head = staging.refs_of(repository), staging.head_of(repository)
    left = [move.ref for move in work.moves if refs.get(move.ref, "") not in (move.old, move.new)]
    follows = head in work.heads and head not in left and work.heads[1] not in left
    # A branch that stays checked out must not be deleted under the user.
    due = [m for m in work.moves if refs.get(m.ref, "") == m.old and (follows or m.new or m.ref != head)]
    for batch in (
        [m for m in due if not m.new],
        [m for m in due if m.new],
    ):  # `a` must go before `a/b` comes.
        commands = [_swap(move) for move in batch]
        if commands:
            git.run(
                repository,
                "update-ref",
                "-m",
                reason,
                "--no-deref",
                "-z",
                "--stdin",
                input=b"".join(commands),
            )
    if not follows:
        if work.heads[0] != work.heads[1]:
            left.append(b"HEAD")
        return [_short(name) for name in left]
    if head != work.heads[1]:
        command = ("update-ref", "--no-deref") if _detached(work.heads[1]) else ("symbolic-ref",)
        git.run(repository, *command, "-m", reason, "HEAD", os.fsdecode(work.heads[1]))
    # A path that has been staged differently outside keeps what is there.
    removed, added = set(work.removed), set(work.added)
    paths = set(map(index.path_of, removed | added))
    now = {
        row
        for row in index.read(repository, f"{repository.folder}/index").rows
        if index.path_of(row) in paths
    }
    theirs = set(map(index.path_of, now ^ removed))
    removed, added = ({row for row in rows if index.path_of(row) not in theirs} for rows in (removed, added))
    index.change(repository, removed, added)
    return [_short(name) for name in left]


def _swap(move: Move) -> bytes:
    absent = "0" * len(move.old or move.new)
    return b"update %b\0%b\0%b\0" % (move.ref, (move.new or absent).encode(), (move.old or absent).encode())


def _shift(names: list[str], source: str, target: str) -> None:
    for name in names:
        if os.path.lexists(f"{source}/{name}") and not os.path.lexists(f"{target}/{name}"):
            shutil.move(f"{source}/{name}", f"{folders.private(target)}/{name}")
