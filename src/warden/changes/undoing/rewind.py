"""Works out, ref by ref, how far the moves in one repository can be taken back. It changes nothing."""

import os
import re
from collections.abc import Mapping

from msgspec import Struct

from warden import git
from warden.changes.ref_moves import BRANCH, STASH, Past, RefMove, short
from warden.git import GitError, Repository, objects, refs

MOVED = "it has moved since"
PRUNED = "git no longer has all that it would go back to"


class Course(Struct):
    """One ref's way back."""

    folder: str
    name: str
    moves: list[RefMove]  # Oldest first.
    now: str
    staying: int  # How many of the moves stay, from the oldest.
    why: str = ""

    @property
    def going(self) -> list[RefMove]:
        return self.moves[self.staying :]

    @property
    def target(self) -> str:
        return self.going[0].old if self.going else self.now

    @property
    def values(self) -> set[str]:
        """Those that it passes on its way."""
        return {self.now, *(move.old for move in self.going)}

    def keep(self, count: int, why: str) -> None:
        if count > self.staying:
            self.staying, self.why = count, why


class Rewind:
    """All folders are absolute. `session` is the id of the session whose `past` it is.

    `checkouts` are the git folders whose files go back too, and `elsewhere` those of the other worktrees.
    """

    def __init__(
        self,
        repository: Repository,
        session: str,
        past: Past,
        checkouts: list[str],
        elsewhere: list[str],
        env: Mapping[str, str],
    ) -> None:
        self._repository, self._session, self._marks, self._env = repository, session, past.marks, env
        self._common, self._checkouts = repository.common, checkouts
        self._stashes = {STASH + line: line.split()[0] for line in refs.stashes(self._common)}
        grouped: dict[tuple[str, str], list[RefMove]] = {}
        for move in past.moves:
            is_shared = move.folder == self._common and move.name.startswith(("refs/", STASH))
            if is_shared or (move.name == "HEAD" and move.folder in checkouts):
                grouped.setdefault((move.folder, move.name), []).append(move)
        self.courses = {key: self._course(*key, own) for key, own in grouped.items()}
        self._keep_what_has_no_past()
        self._keep_backups()
        for folder in elsewhere:
            if course := self.branch(refs.value_of(folder, "HEAD")):
                course.keep(len(course.moves), "it is checked out in another worktree")
        for folder in checkouts:
            self._settle_head(folder)
        self._keep_what_has_no_room()

    def branch(self, name: str) -> Course | None:
        return self.courses.get((self._common, name))

    def head_after(self, folder: str) -> str:
        course = self.courses.get((folder, "HEAD"))
        return course.target if course else refs.value_of(folder, "HEAD")

    def tip_after(self, folder: str) -> str:
        head = self.head_after(folder)
        tip = self._after(head) if "/" in head else head
        return "" if "/" in tip else tip

    def tips_passed(self, folder: str) -> set[str]:
        """The commits that were checked out in the time that is taken back."""
        course = self.courses.get((folder, "HEAD"))
        heads = course.values if course else {refs.value_of(folder, "HEAD")}
        return {tip for head in heads for tip in (self._values(head) if "/" in head else [head])}

    def keep_all(self, why: str, prefix: str = "") -> None:
        for course in self.courses.values():
            if course.name.startswith(prefix):
                course.keep(len(course.moves), why)

    def _after(self, name: str) -> str:
        return course.target if (course := self.branch(name)) else refs.value_of(self._common, name)

    def _values(self, name: str) -> set[str]:
        return course.values if (course := self.branch(name)) else {refs.value_of(self._common, name)}

    def _course(self, folder: str, name: str, moves: list[RefMove]) -> Course:
        """Back for as long as each move ended where the next began, and nobody else's lies between."""
        now = self._stashes.get(name, "") if name.startswith(STASH) else refs.value_of(folder, name)
        course = Course(folder, name, moves, now, len(moves))
        overtaken = self._overtaken(folder, name) if any(move.mark for move in moves) else set()
        for move in reversed(moves):
            if move.new != course.target or move.mark in overtaken:
                course.why = MOVED
                break
            course.staying -= 1
        return course

    def _overtaken(self, folder: str, name: str) -> set[str]:
        """The marks that precede someone else's last move, which may have ended on the program's value."""
        lines = refs.log_of(folder, name)
        while lines:
            mark, line = lines.pop()
            if undo := re.search(rb"\twarden: (?:un|re)do (\S+)\n", line):
                if os.fsdecode(undo[1]) != self._session:  # The lines before it may be that session's.
                    break
            elif mark not in self._marks and _is_a_move(line):
                return {mark for mark, _ in lines}
        return set()

    def _keep_what_has_no_past(self) -> None:
        due = [c for c in self.courses.values() if c.target != c.now and re.fullmatch(refs.ID, c.target)]
        kinds = {h.id: h.kind for h in objects.headers(self._repository, {c.target for c in due}, self._env)}
        are_whole = self._are_whole(list(kinds))
        for course in due:
            needs_commit = course.name == "HEAD" or course.name.startswith(BRANCH)
            is_there = kinds.get(course.target) == "commit" if needs_commit else course.target in kinds
            if not (is_there and (are_whole or self._are_whole([course.target]))):
                course.keep(len(course.moves), PRUNED)

    def _keep_backups(self) -> None:
        """A ref that the program made may be all that has the commits which a reset that stays took away."""
        branches = [c for c in self.courses.values() if c.name.startswith(BRANCH)]
        dropped = {move.old: c for c in branches for move in c.moves[: c.staying] if move.old}
        for course in self.courses.values():
            start = course.moves[0].new
            if course.name.startswith("refs/") and course.going and not course.target and start in dropped:
                request = objects.lines([start, *(f"^{id}" for id in [dropped[start].target] if id)])
                command = ("rev-list", "-n1", "--ignore-missing", "--stdin")
                if git.run(self._repository, *command, input=request, env=self._env):
                    course.keep(
                        len(course.moves), f"it has commits that {short(dropped[start].name)} has lost"
                    )

    def _are_whole(self, ids: list[str]) -> bool:
        command = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
        try:
            if ids:
                git.run(self._repository, *command, input=objects.lines(ids), env=self._env)
        except GitError:
            return False
        return True

    def _settle_head(self, folder: str) -> None:
        if head := self.courses.get((folder, "HEAD")):
            for count, move in enumerate(head.moves, 1):
                if "/" in move.new and move.tip not in self._values(move.new):
                    head.keep(count, f"{short(move.new)} has moved since")
            while head.going and (not head.target or self._is_gone(head.target)):
                head.keep(head.staying + 1, f"{short(head.target) or 'its branch'} is gone")
            if head.staying and "/" in head.now and "/" not in head.target + head.moves[head.staying - 1].new:
                # That was in the middle of a rebase, and what someone else did there is on the branch now.
                for course in filter(None, (head, self.branch(head.now))):
                    course.keep(len(course.moves), "someone else took part in its rebase")
        branch = self.branch(self.head_after(folder))
        while branch and branch.going and not branch.target and not branch.going[0].is_checked_out:
            branch.keep(branch.staying + 1, "it is checked out")
        if branch and not (head and head.going) and not all(move.is_checked_out for move in branch.going):
            # It moved while another was checked out, so the files are not on record to follow it.
            branch.keep(len(branch.moves), "it is checked out; switch to another branch, and try again")

    def _is_gone(self, head: str) -> bool:
        """A branch that has yet to get its first commit is not gone. HEAD's reflog tells the two apart."""
        if "/" not in head or self._after(head):
            return False
        if course := self.branch(head):
            return not course.going
        left = b"\tcheckout: moving from %b to " % os.fsencode(short(head))
        logs = (line for folder in self._checkouts for _, line in refs.log_of(folder, "HEAD"))
        return any(left in line and line[: line.find(b" ")].strip(b"0") for line in logs)

    def _keep_what_has_no_room(self) -> None:
        """Git cannot have both a branch `a` and a branch `a/b`."""
        coming = [c for c in self.courses.values() if c.target and not c.now and c.name.startswith("refs/")]
        if not coming:
            return
        listing = git.run(self._repository, "for-each-ref", "--format=%(refname)", env=self._env)
        names = {name for name in os.fsdecode(listing).split("\n")[:-1] if self._is_to_be(name)}
        above = {name[: found.start()] for name in names for found in re.finditer("/", name)}
        for course in coming:
            own = (course.name[: found.start()] for found in re.finditer("/", course.name))
            if course.name in above or not names.isdisjoint(own):
                course.keep(len(course.moves), "another ref's name is in its way")

    def _is_to_be(self, name: str) -> bool:
        return bool(course.target) if (course := self.branch(name)) else True


def _is_a_move(line: bytes) -> bool:
    """Git also logs what moves nothing, such as the reset in a stash."""
    (old, new, *_), message = [*line.split(b" ", 2), b""], line.partition(b"\t")[2]
    if switch := re.fullmatch(rb"checkout: moving from (\S+) to (\S+)\n", message):
        return switch[1] != switch[2]
    return old != new
