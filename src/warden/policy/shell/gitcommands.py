"""Git's subcommands: which only read, which are everyday work, and which lose work or reach out."""

# ruff: noqa: SIM905
import re

from warden.policy.shell.effects import DISCARDS, Arguments, Effects, ordinary, sensitive
from warden.policy.shell.words import Word

_READS = frozenset(
    """annotate blame cat-file check-attr check-ignore cherry count-objects describe diff diff-files
    diff-index diff-tree for-each-ref grep log ls-files ls-tree merge-base name-rev range-diff rev-list
    rev-parse shortlog show show-branch show-ref status version whatchanged""".split()
)
_WORK = frozenset(
    """add am apply archive branch checkout cherry-pick commit format-patch init merge mv rebase reset restore
    revert rm switch tag""".split()
)
_NETWORK = frozenset("clone fetch ls-remote pull push send-email".split())
# Subcommands with verbs of their own: those that read ("" is none), and those that are everyday work.
_VERBS = {
    "bisect": ("log", "start good bad new old skip reset"),
    "notes": (" list show", "add append"),
    "reflog": (" show HEAD", ""),
    "remote": (" get-url", ""),
    "stash": ("list show", " push save pop apply branch"),
    "submodule": (" status summary", ""),
    "worktree": ("list", "add"),
}
_LOSES_WORK = {
    "branch": "-d -D -f -M -C --delete --force",
    "checkout": "-f -B -p --force --ours --theirs --patch --pathspec-from-file",
    "reset": "--hard --merge",
    "switch": "-f -C --force --discard-changes --force-create",
    "tag": "-d -f --delete --force",
}
_RUNS_PROGRAMS = {
    "archive": "--remote --exec",
    "grep": "-O --open-files-in-pager",
    "init": "--template --separate-git-dir",
    "rebase": "-x --exec",
}
_TEXTS = "--message --grep --author --format --pretty --since --until --date --sort"
_SHORT_TEXTS = {"commit": "-m", "tag": "-m", "merge": "-m", "stash": "-m", "grep": "-e", "log": "-S -G -L -n"}
_PATH_LIKE = r"^[.:]|/$|\.[A-Za-z]\w*$|file$|^(?:src|lib|tests|app|packages)(?:/|$)|^(?:README|LICENSE)$"
_LISTS = "-l --list --contains --no-contains --merged --no-merged --points-at"
_HARMLESS_SETTINGS = r"""(?xi) core\.(?:pager=cat|editor=true)
    | (?:user\.(?:name|email)|color\.\w+|advice\.\w+|core\.quotepath|commit\.gpgsign)=.*"""


def rule(words: list[Word]) -> Effects:
    outer = Arguments(words, "-C -c --git-dir --work-tree", stop=True)
    effects = _subcommand(outer.operands[0], outer.operands[1:]) if outer.operands else Effects()
    if effects.risk == "sensitive":
        return effects
    settings = outer.values("-c")
    if outer.has("--exec-path --config-env --git-dir --work-tree") or len(outer.values("-C")) > 1:
        return sensitive("points git at other settings or programs")
    if any(s.splits or not re.fullmatch(_HARMLESS_SETTINGS, s.text) for s in settings):
        return sensitive("a setting can make git start a program")
    effects.folder = next(iter(outer.values("-C")), None)
    return effects


def _subcommand(word: Word, words: list[Word]) -> Effects:
    name = word.text
    texts = f"{_TEXTS} {_SHORT_TEXTS.get(name, '')}"
    outputs = "--output --output-directory" + " -o" * (name in ("archive", "format-patch"))
    given = Arguments(words, f"{texts} {outputs} -F" if name == "commit" else f"{texts} {outputs}")
    operands = given.operands
    if name == "grep" and not given.has("-e -f") and operands and not operands[0].dynamic:
        operands = operands[1:]
    # In `HEAD:.env` the path follows a colon.
    paths = operands + [Word(each.text.partition(":")[2]) for each in operands if ":" in each.text]
    paths += given.other_values(texts)
    if name in _NETWORK:
        return sensitive(f"git {name} talks to another repository")
    if given.has(_RUNS_PROGRAMS.get(name, "")) or given.has("--unsafe-paths"):
        return sensitive("has an option that starts a program or reaches outside")
    if _loses_work(name, given, words):
        return sensitive(DISCARDS)
    if _only_reads(name, given):
        names_only = name in ("check-ignore", "check-attr", "ls-files", "status")
        written = given.values(outputs)
        return Effects(looks=paths) if names_only else Effects(reads=paths, writes=written)
    verb = operands[0].text if operands else ""
    if name in _WORK or (name in _VERBS and verb in _VERBS[name][1].split(" ")):
        return ordinary("changes the repository", paths, given.values(outputs) + operands * (name == "mv"))
    return sensitive(
        "changes git's settings" if name in ("config", "remote") else "is not a known safe use of git"
    )


def _loses_work(name: str, given: Arguments, words: list[Word]) -> bool:
    if name == "checkout" and not given.has("-b --orphan"):
        # A branch and a path look alike, so go by the usual shape of each.
        paths = [w for w in given.operands if w.glob or re.search(_PATH_LIKE, w.text)]
        if paths or len(given.operands) > 1 or Word("--") in words:
            return True
    if name == "restore":
        return not given.has("-S --staged") or given.has("-W --worktree")
    if name in ("clean", "rm"):
        return not given.has("-n --dry-run" if name == "clean" else "--cached") or given.has("-e")
    return given.has(_LOSES_WORK.get(name, ""))


def _only_reads(name: str, given: Arguments) -> bool:
    first = given.operands[0].text if given.operands else ""
    if name in ("branch", "tag"):
        changes = given.has("-u -m -c --set-upstream-to --unset-upstream --edit-description --move --copy")
        return not changes and (not given.operands or given.has(_LISTS))
    if name == "config":
        reads = ("--get", "--get-all", "--get-regexp", "--list", "-l", "--local", "--show-origin")
        plain = all(option in reads for option, _ in given.options)
        return plain and (len(given.operands) < 2 or first == "get") and first != "edit"
    if name in _VERBS:
        return first in _VERBS[name][0].split(" ")
    if name == "symbolic-ref":
        return len(given.operands) == 1 and not given.has("-d --delete")
    if name == "apply":
        return given.has("--check --stat") and not given.has("--apply")
    return name in _READS or name == "clean"
