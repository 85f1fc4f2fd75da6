"""What a git command that is starting will do to the work tree, going by its command line.

It is a forecast, and a program can fake the command line. No guard rests on it: each write is still judged.
"""

import os
import re

from msgspec import Struct

from warden import git
from warden.base.small_files import read_or_empty
from warden.git import Repository
from warden.git.repository import settings

_COMMANDS = (
    *("switch", "checkout", "restore", "reset", "stash", "merge", "rebase", "cherry-pick", "revert"),
    "clone",
)
_WITH_VALUE = ("-m", "--message", "-F", "--file", "-X", "--strategy-option", "--strategy", "--exec")
_NEW_BRANCH = ("-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan")
_OTHERS_WITH_VALUE = {
    "switch": _NEW_BRANCH,
    "checkout": _NEW_BRANCH,
    "restore": ("-s", "--source"),
    "merge": ("-s",),
    "rebase": ("-s", "-x", "--onto"),
}
_ROW = rb":(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]*)\0"
LINK = "link"  # In place of a symlink's id.


class Edit(Struct, frozen=True):
    """One step for one file. An empty id stands for no file."""

    name: str
    new: str
    base: str | None = None  # With one, the step is merged into what is there. Otherwise it replaces that.
    discards: bool = False  # It only takes back what is not committed.


class Command(Struct, frozen=True):
    name: str
    options: dict[str, str]
    words: list[str]
    paths: list[str]  # After `--`.
    folder: str  # Where it was started.

    def has(self, *options: str) -> bool:
        return any(option in self.options for option in options)


def command_of(pid: int) -> Command | None:
    """The process's command, if it is one of git's that check files out."""
    program, *words = _strings(pid, "cmdline") or [""]
    if os.path.basename(program) != "git":
        return None
    # Git has moved to the top of the work tree by now.
    folder = next((text[4:] for text in _strings(pid, "environ") if text.startswith("PWD=")), "")
    rest = iter(words)
    for word in rest:
        if word == "-C":
            folder = os.path.join(folder, next(rest, ""))
        elif word in ("-c", "--git-dir", "--work-tree"):
            next(rest, None)
        elif not word.startswith("-"):
            return _parse(word, list(rest), folder) if word in _COMMANDS else None
    return None


def _strings(pid: int, name: str) -> list[str]:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read(1 << 20)).split("\0")[:-1]
    except OSError:
        return []


def is_running(pid: int) -> bool:
    return bool(_strings(pid, "cmdline"))


def _parse(name: str, arguments: list[str], folder: str) -> Command:
    with_value = _OTHERS_WITH_VALUE.get(name, ())
    if name not in ("switch", "checkout", "restore", "rebase"):  # There `-m` is `--merge`.
        with_value += _WITH_VALUE
    elif name == "rebase":
        with_value += _WITH_VALUE[1:]
    options: dict[str, str] = {}
    words, rest = [], iter(arguments)
    for word in rest:
        if word == "--":
            break
        if word.startswith("--"):
            option, given, value = word.partition("=")
            options[option] = next(rest, "") if option in with_value and not given else value
        elif word.startswith("-") and word != "-":
            for at, letter in enumerate(word[1:], 2):
                if f"-{letter}" in with_value:
                    options[f"-{letter}"] = word[at:] or next(rest, "")
                    break
                options[f"-{letter}"] = ""
        else:
            words.append("@{-1}" if word == "-" else word)
    return Command(name, options, words, list(rest), os.path.realpath(folder or "/"))


class Forecast:
    def __init__(self, repository: Repository, command: Command) -> None:
        self._repository, self._command = repository, command
        # After `edits`: whether git also writes anew each file whose times differ from the index's.
        self.rewrites = False

    def edits(self) -> list[Edit]:
        """In the order in which git makes them. GitError if git would not understand the command either."""
        command = self._command
        if command.name == "rebase":
            return self._rebase()
        if command.name == "clone" or command.has("--abort"):
            return self._overwrite("HEAD", [])
        if command.name == "stash":
            return self._stash()
        if command.name == "merge":
            if command.has("--continue", "--quit"):
                return []
            tips = command.words or [self._upstream()]
            return [edit for tip in tips for edit in self._merge(self._base("HEAD", tip), tip)]
        if command.name in ("cherry-pick", "revert"):
            return self._picks(["--no-walk", *command.words], backwards=command.name == "revert")
        if command.name == "restore":
            if command.has("-S", "--staged") and not command.has("-W", "--worktree"):
                return []
            source = command.options.get("-s") or command.options.get("--source")
            default = "HEAD" if command.has("-S", "--staged") else ""
            return self._overwrite(source or default, command.words + command.paths)
        return self._switch()

    def _switch(self) -> list[Edit]:
        command = self._command
        if command.name == "reset" and not command.has("--hard", "--keep", "--merge"):
            return []
        target = self._commit(command.words[0]) if command.words else ""
        if paths := command.words[bool(target) :] + command.paths:
            return self._overwrite(target, paths) if command.name == "checkout" else []
        if command.has("--hard", "-f", "--force", "--discard-changes"):
            return self._overwrite(target or "HEAD", [])
        if target and command.has("-m", "--merge") and command.name != "reset":
            return self._merge("HEAD", target)
        return self._move(target) if target else []

    def _stash(self) -> list[Edit]:
        command = self._command
        verb, *words = command.words or ["push"]
        if verb in ("push", "save"):
            paths = command.paths + (words if verb == "push" else [])
            edits = self._overwrite("HEAD", paths)
            if command.has("-u", "--include-untracked", "-a", "--all"):
                ignoring = () if command.has("-a", "--all") else ("--exclude-standard",)
                names = self._git("ls-files", "-zo", *ignoring, "--", *self._from_top(paths)).split(b"\0")
                edits += (Edit(os.fsdecode(name), "") for name in names if name)
            return edits
        if verb not in ("pop", "apply", "branch"):
            return []
        word = next(iter(words[verb == "branch" :]), "0")
        stash = f"stash@{{{word}}}" if word.isdigit() and len(word) < 7 else word
        edits = self._move(f"{stash}^") if verb == "branch" else []
        edits += self._merge(f"{stash}^", stash)
        if untracked := self._commit(f"{stash}^3"):
            edits += self._picks(["--no-walk", untracked])
        return edits

    def _rebase(self) -> list[Edit]:
        command, progress = self._command, f"{self._repository.folder}/rebase-merge"
        if command.has("--abort"):
            return self._overwrite(os.fsdecode(read_or_empty(f"{progress}/orig-head")).strip(), [])
        if command.has("--continue", "--skip"):
            todo = re.findall(
                r"(?m)^\w+ ([0-9a-f]{7,})", os.fsdecode(read_or_empty(f"{progress}/git-rebase-todo"))
            )
            edits = self._overwrite("HEAD", []) if command.has("--skip") else []
            return edits + self._picks(["--no-walk=unsorted", *reversed(todo)])
        if command.has("--quit", "--edit-todo", "--show-current-patch", "--root"):
            return []
        upstream = command.words[0] if command.words else self._upstream()
        branch = command.words[1] if command.words[1:] else "HEAD"
        onto = command.options.get("--onto", upstream)
        edits = self._overwrite("HEAD", []) if command.has("--autostash") else []
        is_current = self._base(branch, onto) == self._commit(onto) == self._commit(upstream)
        if is_current and not command.has("-i", "--interactive", "-f", "--force-rebase", "--autosquash"):
            return self._move(branch)
        return edits + self._move(onto) + self._picks(["--no-merges", f"{upstream}..{branch}"])

    def _move(self, target: str) -> list[Edit]:
        if not self._commit("HEAD"):
            return self._overwrite(target, [])
        return [Edit(name, new) for name, _, new in self._rows("diff-tree", "HEAD", target)]

    def _merge(self, base: str, tip: str) -> list[Edit]:
        return [Edit(name, new, old) for name, old, new in self._rows("diff-tree", base, tip)]

    def _picks(self, revisions: list[str], backwards: bool = False) -> list[Edit]:
        if len(revisions) < 2:
            return []
        commits = self._git("rev-list", "--reverse", revisions[0], "--end-of-options", *revisions[1:], "--")
        listing = self._git("diff-tree", "-r", "-z", "--root", "--stdin", input=commits)
        return [
            Edit(name, old, new) if backwards else Edit(name, new, old) for name, old, new in _parsed(listing)
        ]

    def _overwrite(self, source: str, paths: list[str]) -> list[Edit]:
        """The files become as they are in a commit, or with none, in the index."""
        paths, self.rewrites = self._from_top(paths), True
        if not source:
            rows = _parsed(self._git("diff-files", "-z", "--", *paths))
            return [Edit(name, old, discards=True) for name, old, _ in rows]
        staged = {name for name, _, _ in self._rows("diff-index", source, cached=True)}
        rows = self._rows("diff-index", source, "--", *paths)
        return [Edit(name, old, discards=name not in staged) for name, old, _ in rows]

    def _from_top(self, paths: list[str]) -> list[str]:
        top, folder = self._repository.top, self._command.folder
        start = folder if folder.startswith(f"{top}/") else top
        return [p if p.startswith(":") else os.path.relpath(os.path.join(start, p), top) for p in paths]

    def _commit(self, word: str) -> str:
        """A name that is no commit may be a remote's branch, of which git makes a local one."""
        command = ("rev-parse", "-q", "--verify", "--end-of-options", f"{word}^{{commit}}")
        found = git.run(self._repository, *command, ok=(0, 1, 128)).split()
        if not found and self._command.name in ("switch", "checkout") and not re.search(r"[*?[]", word):
            found = self._git("for-each-ref", "--format=%(objectname)", f"refs/remotes/*/{word}").split()
        return found[0].decode() if found else ""

    def _base(self, one: str, other: str) -> str:
        return self._git("merge-base", "--end-of-options", one, other).decode().strip()

    def _upstream(self) -> str:
        head = os.fsdecode(read_or_empty(f"{self._repository.folder}/HEAD")).strip()
        branch, config = (
            head.removeprefix("ref: refs/heads/"),
            dict(settings(f"{self._repository.common}/config")),
        )
        remote, ref = config.get(f"branch.{branch}.remote", "."), config.get(f"branch.{branch}.merge", "HEAD")
        return ref if remote == "." else f"refs/remotes/{remote}/{ref.removeprefix('refs/heads/')}"

    def _rows(self, command: str, *words: str, cached: bool = False) -> list[tuple[str, str, str]]:
        """The words are the program's, so git must take none of them for an option."""
        if any(word.startswith("-") for word in words[: words.index("--") if "--" in words else None]):
            return []
        return _parsed(self._git(command, "-r", "-z", *(("--cached",) if cached else ()), *words))

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        return git.run(self._repository, *arguments, input=input, timeout=60)


def _parsed(listing: bytes) -> list[tuple[str, str, str]]:
    """Each file's name, old id and new id in a raw diff."""

    def version(mode: bytes, id: bytes) -> str:
        return id.decode() if mode.startswith(b"10") else LINK if mode.startswith(b"12") else ""

    rows = re.findall(_ROW, listing)
    return [(os.fsdecode(name), version(was, old), version(now, new)) for was, now, old, new, name in rows]
