"""Draws the operations of one seed. Each is chosen for the tree as it then is, so that most succeed."""

import random
import shlex

from tests.changes.invariant import NAMES
from tests.changes.operations import WIDTH

LARGE = 9 * 2**20 // WIDTH  # In lines.
MODES = ["600", "644", "700", "750", "755", "555"]
BRANCHES = ["main", "side", "topic"]
WEIGHTS = {
    "create": 5,
    "overwrite": 3,
    "append": 5,
    "edit": 4,
    "edit_by_rename": 4,
    "truncate": 2,
    "read": 1,
    "delete": 3,
    "delete_folder": 2,
    "mkdir": 2,
    "chmod": 3,
    "symlink": 2,
    "link": 3,
    "move": 4,
    "move_folder": 3,
    "move_onto": 2,
    "swap": 1,
    "folder_to_link": 1,
    "link_to_folder": 1,
    "hold": 3,
    "write_held": 5,
    "release": 1,
}


def readable(operation):
    return f"{operation[0] + ':':8} {shlex.join(map(str, operation[1:]))}"


class Script:
    """Iterating gives `[who, verb, *arguments]`. `tree()` gives the project's present files."""

    def __init__(self, seed, tree):
        self._rng, self._tree = random.Random(seed), tree
        self._is_alone = seed % 3 == 0  # Only the program acts.
        self._has_checkpoints = seed % 5 == 4
        self._is_killed = seed % 4 == 1
        self._has_git = self._rng.random() < 0.5
        self._has_large = self._rng.random() < 0.15
        self._count, self._recent, self._held = 0, [], {"start": [], "user": [], "program": []}

    def __iter__(self):
        rng = self._rng
        yield from (["start", *operation] for operation in self._start())
        length = rng.randint(4, 30)
        users_share = 0 if self._is_alone else rng.choice([0.15, 0.3, 0.5])
        prompts = rng.sample(range(1, length), 2) if self._has_checkpoints else []
        for turn in range(length):
            if turn in prompts:
                yield ["program", "prompt"]
                if turn == prompts[0]:
                    yield ["session", "undo_to_here"]
            yield from self._turn("user" if turn and rng.random() < users_share else "program")
        if self._is_killed and rng.random() < 0.5:
            yield ["program", "hold", self._pick("file"), 2]
            yield ["program", "write_held", 2, 0, self._marker("program")]
        yield ["session", "kill" if self._is_killed else "end"]
        for _ in range(0 if self._is_alone else rng.choice([0, 0, 1, 3])):
            yield from self._turn("user")

    def _start(self):
        rng = self._rng
        for kind in ["mkdir"] * 4 + ["create"] * 10 + ["link", "symlink", "chmod"]:
            yield from self._files(kind, "start")
        yield from (["git", "add", "-A"], ["git", "commit", "-m", self._marker("start")])
        if self._has_git:
            yield ["git", "switch", "-c", "side"]
            for kind in ("edit", "create"):
                yield from self._files(kind, "start")
            yield from (["git", "add", "-A"], ["git", "commit", "-m", self._marker("start")])
            yield ["git", "switch", rng.choice(["main", "side"])]
            if rng.random() < 0.3:
                yield from self._files("append", "start")
                yield ["git", "stash", "push", "-m", self._marker("start")]
        for kind in ("create", "create", "edit"):
            yield from self._files(kind, "start")
        if self._has_large:
            yield from (["write", "big", self._marker("start"), 4], ["truncate", "big", LARGE])
            yield ["edit", "big", rng.randrange(LARGE), self._marker("start")]
        for kind in ("file", "file", "file", "folder"):
            yield ["xattr", self._pick(kind), self._marker("start")]
        self._recent.clear()

    def _turn(self, who):
        rng = self._rng
        if self._has_git and rng.random() < 0.35:
            operations = self._git(who)
        elif self._has_large and rng.random() < 0.2:
            large = [p for p, node in self._tree().items() if node.kind == "file" and node.content[0] > 2**23]
            path = rng.choice(large) if large else self._pick("file")
            line = rng.randrange(LARGE) if large and rng.random() < 0.7 else LARGE + rng.randrange(2**12)
            operations = [["edit", path, line, self._marker(who)]]
        else:
            operations = self._files(rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0], who)
        return [[who, *operation] for operation in operations]

    def _marker(self, who):
        self._count += 1
        return f"{who}-{self._count}"

    def _pick(self, *kinds, other_than=None):
        """A path that exists. Recent ones are favoured, so that the two sides meet."""
        found = [path for path, node in self._tree().items() if node.kind in kinds and path != other_than]
        recent = [path for path in self._recent[-6:] if path in found]
        path = self._rng.choice(recent if recent and self._rng.random() < 0.5 else found or NAMES[:1])
        self._recent.append(path)
        return path

    def _new(self):
        """A free name: often one that was just given up, and now and then one behind a symlink."""
        rng, tree = self._rng, self._tree()
        parents = [f"{p}/" for p, node in tree.items() if node.kind == "folder" and p.count("/") < 2]
        if rng.random() < 0.1:
            parents = [f"{p}/" for p, node in tree.items() if node.kind == "link"]
        free = [parent + name for parent in ["", *parents] for name in NAMES[:5] if parent + name not in tree]
        recent = [path for path in self._recent[-6:] if path in free]
        path = rng.choice(recent if recent and rng.random() < 0.5 else free or NAMES[:1])
        self._recent.append(path)
        return path

    def _line(self, path):
        node = self._tree().get(path)
        return self._rng.randrange(max(1, node.content[0] // WIDTH) if node and node.kind == "file" else 4)

    def _files(self, kind, who):
        rng, marker, held = self._rng, self._marker(who), self._held[who]
        has_link = any(node.kind == "link" for node in self._tree().values())

        def file():
            return self._pick("link" if has_link and rng.random() < 0.1 else "file")

        match kind:
            case "create" | "overwrite":
                return [["write", self._new() if kind == "create" else file(), marker, rng.choice([1, 6, 9])]]
            case "append":
                return [[kind, file(), marker]]
            case "edit" | "edit_by_rename":
                return [[kind, path := file(), self._line(path), marker]]
            case "truncate":
                return [[kind, path := file(), self._line(path)]]
            case "read" | "delete":
                return [[kind, file()]]
            case "delete_folder":
                return [[kind, self._pick("folder")]]
            case "mkdir":
                return [[kind, self._new()]]
            case "chmod":
                return [[kind, self._pick("file", "folder"), rng.choice(MODES)]]
            case "symlink":  # No target has `..`, so no move can make it lead out of the project.
                folder = (path := self._new())[: path.rfind("/") + 1]
                targets = [p[len(folder) :] for p in self._tree() if p.startswith(folder)]
                return [[kind, path, rng.choice([*targets, "c"])]]
            case "link" | "move":
                return [[kind, file(), self._new()]]
            case "move_folder":
                return [["move", self._pick("folder"), self._new()]]
            case "move_onto":
                kinds = rng.choice([("file", "link"), ("file",), ("folder",)])
                new = self._pick(*kinds, other_than=(old := self._pick(*kinds)))
                clear = [["delete_folder", new]] if kinds == ("folder",) and rng.random() < 0.7 else []
                return [*clear, ["move", old, new]]
            case "swap":
                one = self._pick("file", "folder")
                other = self._pick("file", "folder", "link", other_than=one)
                return [["move", one, "swap"], ["move", other, one], ["move", "swap", other]]
            case "folder_to_link":
                folder = (path := self._pick("folder"))[: path.rfind("/") + 1]
                target = f"{rng.choice(NAMES[:5])}/{rng.choice(NAMES[:5])}"
                parent = folder + target.split("/")[0]
                return [["mkdir", parent], ["move", path, folder + target], ["symlink", path, target]]
            case "link_to_folder" if has_link:
                path = self._pick("link")
                return [["delete", path], ["mkdir", path], ["write", f"{path}/a", marker, 6]]
            case "write_held" if held:
                return [[kind, rng.choice(held), rng.randrange(10), marker]]
            case "release" if held:
                return [[kind, held.pop()]]
        held.append(rng.randrange(2))
        return [["hold", file(), held[-1]]]

    def _git(self, who):
        rng, marker = self._rng, self._marker(who)
        commit = ["commit", "-m", marker]
        choices = [
            *[[["add", "-A"], commit], [[*commit, "-a"]]] * 2,
            [["add", "--", self._pick("file")], commit],
            [["add", "--", self._pick("file", "folder")]],
            [["stash", "push", *rng.choice([[], ["-u"]]), "-m", marker]],
            [["stash", "pop"]],
            [["tag", marker]],
            [["branch", marker]],
            [["switch", "-c", rng.choice(["topic", marker])]],
            [["switch", rng.choice(BRANCHES)]],
            [["stash", "push", "-m", marker], ["switch", rng.choice(BRANCHES[:2])]],
            [["reset", rng.choice(["--hard", "--mixed", "--soft"]), rng.choice(["HEAD", "HEAD~"])]],
            [["mv", self._pick("file", "folder"), self._new()]],
        ]
        return [["git", *arguments] for arguments in rng.choice(choices)]
