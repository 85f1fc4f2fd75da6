"""Which git command a process is. It can lie, and gains nothing by it: what git stores is checked."""

import contextlib
import os

# The options of `git commit` whose value may be the next word.
_SHORT_WITH_VALUE = "mFCct"
_LONG_WITH_VALUE = (
    *("--message", "--file", "--author", "--date", "--reedit-message", "--reuse-message", "--fixup"),
    *("--squash", "--trailer", "--template", "--cleanup", "--pathspec-from-file"),
)


def _words(pid: int) -> list[str]:
    """The subcommand and what follows it."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            program, *words = os.fsdecode(file.read(1 << 20)).removesuffix("\0").split("\0")
    except OSError:
        return []
    rest = iter(words if os.path.basename(program) == "git" else ())
    for word in rest:
        if word in ("-c", "-C", "--git-dir", "--work-tree"):
            next(rest, None)
        elif not word.startswith("-"):
            return [word, *rest]
    return []


def subcommand(pid: int) -> str:
    return next(iter(_words(pid)), "")


def commits_all(pid: int) -> bool:
    """Whether it is `git commit -a`."""
    words, found = iter(_words(pid)), False
    if next(words, "") != "commit":
        return False
    for word in words:
        if word == "--":
            break
        if word in ("--all", "--no-all"):
            found = word == "--all"
        elif word.startswith("--"):
            if any(option.startswith(word) for option in _LONG_WITH_VALUE):
                next(words, None)
        elif word.startswith("-"):
            for place, letter in enumerate(word[1:], 2):
                found |= letter == "a"
                if letter in _SHORT_WITH_VALUE and place == len(word):
                    next(words, None)
                if letter in _SHORT_WITH_VALUE + "Su":
                    break
    return found


def restores_from(pid: int) -> str:
    """The source of a `git restore` that takes files from a commit into the work tree alone."""
    words, source = iter(_words(pid)), ""
    if next(words, "") != "restore":
        return ""
    for word in words:
        name, has_value, value = word.partition("=")
        if word == "--":
            break
        if len(name) > 3 and "--staged".startswith(name):
            return ""
        if len(name) > 3 and "--source".startswith(name):
            source = value if has_value else next(words, "")
        elif word.startswith("-") and not word.startswith("--"):
            letters, has_source, value = word.partition("s")
            if "S" in letters:
                return ""
            if has_source:
                source = value or next(words, "")
    return source


def is_running(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return bool(file.read(1))
    return False
