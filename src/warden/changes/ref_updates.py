"""Carries out an undo's or a redo's updates to refs and indexes, under git's own locks.

Each is made only from the value that it was planned for, so all of it is safe to run again.
"""

import os
import shutil

from warden import git
from warden.base import files
from warden.base.messages import say
from warden.changes.ref_moves import STASH, RefMove, Staging, Updates, short
from warden.git import Repository, index, refs
from warden.history import head_moves


def carry_out(root: str, updates: Updates, verb: str, session: str) -> None:
    by_folder: dict[str, list[RefMove]] = {}
    for move in updates.moves:
        by_folder.setdefault(os.path.join(root, move.folder), []).append(move)
    with head_moves.landing(list(by_folder) if verb == "redo" else []):
        for folder, moves in by_folder.items():
            if os.path.isfile(f"{folder}/HEAD"):
                _move(git.repository_of(folder), moves, f"warden: {verb} {session}")
    for staging in updates.stagings:
        if os.path.isfile(f"{(folder := os.path.join(root, staging.folder))}/HEAD"):
            _stage(git.repository_of(folder), staging)
    for source, target in ((os.path.join(root, path) for path in pair) for pair in updates.renames):
        if os.path.lexists(source) and not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
            shutil.move(source, target)


def _move(repository: Repository, moves: list[RefMove], reason: str) -> None:
    _restash(repository, [move for move in moves if move.name.startswith(STASH)])
    values = {m.name: refs.value_of(repository.folder, m.name) for m in moves if not m.name.startswith(STASH)}
    if left := [m.name for m in moves if values.get(m.name, m.old) not in (m.old, m.new)]:
        say(f"left alone, having moved just now: {', '.join(map(short, left))}")
    due = [move for move in moves if values.get(move.name) == move.old]
    # `a` must go before `a/b` comes, and git refuses to update HEAD and its branch at once.
    for batch in (
        [move for move in due if not move.new],
        [move for move in due if move.new and move.name != "HEAD"],
        [move for move in due if move.new and move.name == "HEAD"],
    ):
        if commands := [_swap(move) for move in batch if "/" not in move.new]:
            update = ("update-ref", "-m", reason, "--no-deref", "-z", "--stdin")
            git.run(repository, *update, input=os.fsencode("".join(commands)))
        for move in batch:
            if "/" in move.new:
                git.run(repository, "symbolic-ref", "-m", reason, move.name, move.new)


def _swap(move: RefMove) -> str:
    """Git cannot compare the value of a symbolic ref."""
    expected = "" if "/" in move.old else move.old or "0" * len(move.new)
    if move.new:
        return f"update {move.name}\0{move.new}\0{expected}\0"
    return f"delete {move.name}\0{expected}\0"


def _restash(repository: Repository, moves: list[RefMove]) -> None:
    """No command of git's puts a stash back in its place with its time, so the list is written here."""
    if not moves:
        return
    with files.folder_beneath(repository.common, "refs") as folder:
        lock = os.open("stash.lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
        try:
            before = refs.stashes(repository.common)
            lines = [line for line in before if all(m.new or m.name != STASH + line for m in moves)]
            for move in moves:
                if move.new and move.name.removeprefix(STASH) not in lines:
                    lines.insert(move.place, move.name.removeprefix(STASH))
            ids = [line.split()[0] for line in lines]
            if ids and (lines != before or refs.value_of(repository.common, "refs/stash") != ids[-1]):
                text = "".join(map("{} {}\n".format, ["0" * len(ids[0]), *ids], lines))
                with files.folder_beneath(repository.common, "logs/refs", create=True) as logs:
                    files.replace_at(logs, "stash", os.fsencode(text), os.fstat(lock).st_mode & 0o666)
                os.write(lock, f"{ids[-1]}\n".encode())
                os.fsync(lock)
                os.rename("stash.lock", "stash", src_dir_fd=folder, dst_dir_fd=folder)
                return
        except BaseException:
            os.unlink("stash.lock", dir_fd=folder)
            raise
        finally:
            os.close(lock)
        os.unlink("stash.lock", dir_fd=folder)
    if before and not lines:
        git.run(repository, "update-ref", "-d", "refs/stash", before[-1].split()[0])


def _stage(repository: Repository, staging: Staging) -> None:
    removed, added = set(staging.removed), set(staging.added)
    paths = set(map(index.path_of, removed | added))
    rows = index.read(repository, f"{repository.folder}/index").rows
    others = set(map(index.path_of, removed ^ {row for row in rows if index.path_of(row) in paths}))
    if paths - others:
        index.change(
            repository, *({r for r in side if index.path_of(r) not in others} for side in (removed, added))
        )
