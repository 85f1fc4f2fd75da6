"""Undo takes back the program's changes and nobody else's: that sentence as checks on what was observed.

Nothing here predicts what an operation does, or knows how undo works: the project is looked at after each
step. Two paths are *near* if one is, or is inside, the other, or if moves and hard links have joined them.
Each check yields a sentence for each fault, and the words before its colon name the kind of fault.
"""

from dataclasses import dataclass
from functools import cached_property

from tests.changes.states import State

NAMES = ["a", "b", "c", "d d", "é", "big", "swap"]


@dataclass(frozen=True)
class Step:
    who: str
    verb: str
    arguments: list
    named: list  # The paths that it was aimed at, with symlinks resolved.
    before: State
    after: State

    @cached_property
    def touched(self):
        old, new = self.before.tree, self.after.tree
        same = {p for p in old.keys() & new.keys() if old[p] == new[p] and old[p].stamp == new[p].stamp}
        return ((old.keys() | new.keys()) - same) | set(self.named)

    @property
    def is_move(self):
        """From one name to another, be it by a rename or a hard link."""
        return len(self.named) == 2


def within(path, folder):
    return f"{path}/".startswith(f"{folder}/")


def meet(these, those):
    return any(within(one, other) or within(other, one) for one in these for other in those)


def differences(kind, wanted, found, *, with_git):
    for path in sorted(wanted.tree.keys() | found.tree.keys()):
        if wanted.tree.get(path) != found.tree.get(path):
            yield f"{kind}: {path} should be {wanted.tree.get(path)}, and is {found.tree.get(path)}"
    if with_git:
        yield from _git_differences(kind, wanted.git, found.git)


def _git_differences(kind, wanted, found):
    for part, should in vars(wanted).items():
        if should != (got := getattr(found, part)):
            if isinstance(should, dict):
                should, got = dict(should.items() - got.items()), dict(got.items() - should.items())
            yield f"{kind} in git: {part} should have {should}, and has {got}"


class History:
    """The steps from the session's start to the undo. Those of the program from `since` on are to go."""

    def __init__(self, steps, since, last):
        self.steps, self.last = steps, last
        self.undone = [step for step in steps[since:] if step.who == "program"]
        self.users = [step for step in steps if step.who == "user"]
        self.user_ran_git = any(step.verb == "git" for step in self.users)
        self._since = since
        states = [last, *(step.before for step in steps)]
        self._paths = {path for state in states for path in state.tree}
        self._joined = {node.names for state in states for node in state.tree.values() if node.names}
        self._joined |= {tuple(step.named) for step in steps if step.is_move}

    def faults(self, now, left_alone):
        """Of the state after an undo that named `left_alone`."""
        paths = [name for name in left_alone if name.split("/")[0].removesuffix(".tmp") in NAMES]
        yield from self._users_lines(now)
        yield from self._users_names(now)
        yield from self._exactness(now, paths)
        yield from self._programs_lines(now, paths)
        for path in paths:
            if not any(meet(step.touched, self._near(path)) for step in self.users):
                yield f"left alone for no reason: the user never came near {path}"
        if self.user_ran_git:
            return
        for name in sorted(set(left_alone) - set(paths)):
            yield f"left alone for no reason: the user never ran git, yet undo names {name}"
        if self.undone and not left_alone:
            yield from _git_differences("inexact", self.undone[0].before.git, now.git)

    def _near(self, path):
        found = {path}
        while more := [names for names in self._joined if meet(names, found) and not found.issuperset(names)]:
            found.update(*more)
        return found

    def _homes(self, path):
        """Where something may be after undo: it can follow the program's moves back."""
        found = {path}
        for step in reversed(self.undone):
            if step.is_move:
                old, new = step.named
                found |= {old + home[len(new) :] for home in found if within(home, new)}
        return found

    def _exactness(self, now, left_alone):
        """A path is as the program found it, unless the user came near it after that."""
        for path in sorted(self._paths | now.tree.keys()):
            near = self._near(path)
            steps = [(n, step) for n, step in enumerate(self.steps) if meet(step.touched, near)]
            first = next((n for n, step in steps if step.who == "program" and n >= self._since), None)
            is_named = any(within(path, name) for name in left_alone)
            if first is None:
                kind, wanted = "not the program's", self.last.tree.get(path)
            elif (
                is_named
                or self._may_follow_a_branch(steps)
                or any(step.who == "user" and n > first for n, step in steps)
            ):
                continue
            else:
                kind, wanted = "inexact", self.steps[first].before.tree.get(path)
            if wanted != now.tree.get(path):
                yield f"{kind}: {path} should be {wanted}, and is {now.tree.get(path)}"

    def _may_follow_a_branch(self, steps):
        """The files of the program's switch stay with it, if the user has since moved HEAD or its branch."""
        switches = [
            n for n, step in steps if step.who == "program" and step.before.git.head != step.after.git.head
        ]
        later = (step for step in self.steps[min(switches, default=len(self.steps)) :] if step.who == "user")
        return any(
            (s.before.git.head, s.before.git.refs) != (s.after.git.head, s.after.git.refs) for s in later
        )

    def _users_lines(self, now):
        """What the user wrote is there, and what the user removed has not come back."""
        removed, thinned, held = set(), set(), {}
        for step in self.steps:
            old, new = step.before.holders, step.after.holders
            for marker, paths in new.items():
                held.setdefault(marker, set()).update(paths)
            if step.who == "user":
                removed = (removed | (old.keys() - new.keys())) - (new.keys() - old.keys())
            else:  # The program took away a copy, which undo may bring back.
                thinned |= {marker for marker in old if len(new.get(marker, ())) < len(old[marker])}
        for marker, paths in self.last.holders.items():
            # A line that the user removed is here only because the program's git brought it back.
            if marker.startswith("user") and marker not in removed:
                homes = set().union(*map(self._homes, held[marker]))
                if not homes & now.holders.get(marker, set()):
                    yield f"user's line lost: {marker} was in {sorted(paths)}"
        for marker in sorted((removed - thinned - self.last.holders.keys()) & now.holders.keys()):
            yield f"user's removal lost: {marker} is back in {sorted(now.holders[marker])}"

    def _users_names(self, now):
        """The files, folders and links that the user made or moved are there, with the user's modes."""
        made = {}
        for step in self.steps:
            for path in step.touched:
                old, new = _facts(step.before.tree.get(path)), _facts(step.after.tree.get(path))
                for aspect in ("kind", "mode"):
                    if old.get(aspect) != new.get(aspect):
                        is_meant = step.who == "user" and (aspect == "kind" or step.verb == "chmod")
                        made[path, aspect] = new.get(aspect) if is_meant else None
        for (path, aspect), value in made.items():
            if value and all(_facts(now.tree.get(home)).get(aspect) != value for home in self._homes(path)):
                yield f"user's {aspect} lost: {path} should be {value}, and is {now.tree.get(path)}"

    def _programs_lines(self, now, left_alone):
        """They are gone, but for those that the user has taken to another name: that file is the user's."""
        written = {word for step in self.undone for word in step.arguments if str(word).startswith("program")}
        taken = {
            marker
            for step in self.users
            for marker, paths in step.after.holders.items()
            if paths - step.before.holders.get(marker, set())
        }
        for path, node in now.tree.items():
            stayed = [m for m in node.markers if m.rpartition("-")[0] in written and m not in taken]
            if stayed and not any(within(name, left) for name in (path, *node.names) for left in left_alone):
                yield f"program's line stayed: {path} has {stayed}, and is not named"

    def git_faults(self, user, now):
        """The user's commits, stashes, tags, branches, staged files and checked-out branch are there."""
        checked = user.run("git", "fsck", "--no-dangling")
        if checked.returncode or "error" in checked.stderr:
            yield f"git fsck: {checked.stdout}{checked.stderr}"
        if not self.user_ran_git:
            return
        was, commits, stashes, by_user = self.last.git, set(), set(), {}
        for step in self.steps:
            old, new, is_users = step.before.git, step.after.git, step.who == "user"
            moved = {ref for ref, _ in old.refs.items() ^ new.refs.items()} - {"refs/stash"}
            by_user |= {("ref", ref): is_users for ref in moved}
            staged = {path for path, _ in old.index.items() ^ new.index.items()}
            by_user |= {("index", path): is_users and step.arguments[0] == "add" for path in staged}
            if old.head != new.head:
                by_user["head", ""] = is_users
            is_commit = step.verb == "git" and step.arguments[0] == "commit" and moved
            if is_users:
                stashes |= set(new.stashes) - set(old.stashes)
            if is_users and is_commit:
                commits |= {new.refs[ref] for ref in moved}
                by_user |= {key: False for key in by_user if key[0] == "index"}  # The commit has them now.
        for commit in (commits & _reached(user, was.refs.values())) - _reached(user, now.git.refs.values()):
            yield f"user's commit lost: {commit}"
        for stash in (stashes & set(was.stashes)) - set(now.git.stashes):
            yield f"user's stash lost: {stash}"
        for part, name in (key for key, is_users in by_user.items() if is_users):
            if part == "head" and now.git.head != was.head:
                yield f"user's switch lost: HEAD should be {was.head}, and is {now.git.head}"
            if part == "index" and now.git.index.get(name) != was.index.get(name):
                yield f"user's staging lost: {name} is no longer {was.index.get(name)}"
            if part == "ref" and not self._is_kept(user, name, now.git.refs.get(name)):
                yield f"user's ref lost: {name} was {was.refs.get(name)}, and is {now.git.refs.get(name)}"

    def _is_kept(self, user, ref, now):
        """A ref is where the user put it. A branch may have gained commits that revert the program's."""
        was = self.last.git.refs.get(ref)
        if was == now or not (was and now and ref.startswith("refs/heads/")):
            return was == now
        known = {commit for step in self.steps for commit in step.before.git.refs.values()}
        return was in _reached(user, [now]) and now not in _reached(user, known)


def _facts(node):
    if node is None:
        return {}
    return {"kind": f"link to {node.content}" if node.kind == "link" else node.kind, "mode": node.mode}


def _reached(user, commits):
    return set(user.git("rev-list", "--ignore-missing", *commits, "--").split()) if commits else set()
