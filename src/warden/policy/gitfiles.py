"""Which changes are git's own data, and which decide what git runs or where it sends things."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from warden import profiles
from warden.base.folders import within
from warden.base.spelling import fold
from warden.git import config
from warden.git.paths import name_in_git_folder


class Concern(NamedTuple):
    reason: str
    by_content: bool = False  # Not settled yet: ask again with the content.


# Paths below a git folder, in lower case, since some file systems ignore case.
_OWN_DATA = r"""(?xs)
    (?:refs|logs|objects|reftable|rr-cache|lfs|rebase-merge|rebase-apply|sequencer|notes_merge_worktree)(?:/.*)?
  | (?:[a-z_]*head|[a-z_]*_(?:editmsg|msg|mode|rr|autostash)|auto_merge|bisect_[a-z_]+|notes_merge_[a-z]+)
  | index(?:\.stash\.\d+)?|next-index-\d+|sharedindex[._]\w+|packed-refs(?:\.new)?|shallow(?:_\w{6})?
  | gc\.(?:pid|log)|description|edit_description|add_edit\.patch|addp-hunk-edit\.diff|locked|t\w{6}
  | info/(?:exclude|refs(?:_\w{6})?|sparse-checkout)|hooks/[^/]+\.sample|lost-found(?:/.*)?|.*\.lock
"""
_OWN_FOLDERS = ("", "branches", "hooks", "info", "modules", "worktrees")
_HOOKS = frozenset(
    """applypatch-msg commit-msg post-applypatch post-checkout post-commit post-index-change post-merge
    post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push
    pre-rebase pre-receive prepare-commit-msg proc-receive push-to-checkout reference-transaction
    update""".split()  # noqa: SIM905
)
_HARMLESS_SETTINGS = r"""(?xs)
    branch\..+\.(?:merge|rebase|description|vscode-merge-base)|user\.(?:name|email)|pull\.(?:rebase|ff)
  | core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|symlinks|ignorecase|precomposeunicode
      |autocrlf|eol|quotepath|sparsecheckout|sparsecheckoutcone)
  | extensions\.(?:objectformat|refstorage)|init\.defaultbranch|rerere\.enabled|gc\.auto|(?:advice|color)\..+
"""
# A file called `config` is anyone's. These sections make it git's.
_GIT_SECTION = rb"""(?xi)
    \[(?:alias|core|credential|diff|difftool|filter|gc|gpg|hook|http|include|includeif|interactive|merge
      |mergetool|pager|protocol|remote|sequence|submodule|trailer|uploadpack|url)[].\s]
"""
_STRATEGIES = (b"ort", b"recursive", b"resolve", b"octopus", b"ours", b"subtree")
_pattern = cache(re.compile)  # Compiled at the first write, not at start-up.

_Check = Callable[[bytes, bytes], str]  # From the old and new content to a reason, or none.


@cache
def _own_data() -> re.Pattern[str]:
    """Git's own data, and the notes that agents keep beside it."""
    notes = (name for tool in profiles.footprints() for name in tool.git_files)
    return re.compile("|".join((_OWN_DATA, *notes)))


@cache
def _trash() -> str:
    """A pattern for where agents move a worktree's record before they delete it. Git never looks there."""
    places = "|".join(name for tool in profiles.footprints() for name in tool.git_trash)
    return f"(?:{places or '(?!)'})"


def in_git_folder(path: str, git_folders: tuple[str, ...]) -> bool:
    return _below(path, git_folders) is not None


def refuses_link(path: str, git_folders: tuple[str, ...]) -> bool:
    """Git writes its messages and logs through links, so one here could aim the user's git at any file."""
    name = _below(path, git_folders)
    if name is None:
        return path.endswith("/objects/info")  # It could lend `alternates` from elsewhere.
    return not _pattern(rf"t\w{{6}}|{_trash()}").fullmatch(name)  # `git init` tests links with the first.


def is_mode_probe(path: str, old_mode: int, new_mode: int, git_folders: tuple[str, ...]) -> bool:
    """`git init` flips one bit of a new repository's settings file, to see whether modes are kept."""
    nested = path.endswith("/.git/config") and posixpath.dirname(path) not in git_folders
    return nested and (old_mode ^ new_mode) & 0o7777 == 0o100


def concern(
    path: str,
    project: str,
    git_folders: tuple[str, ...],
    *,
    folder: bool = False,
    deleting: bool = False,
    before: bytes | None = None,
    after: bytes | None = None,
    writable: tuple[str, ...] = (),
) -> Concern | None:
    """Why a change to `path` needs consent on git's account, if it does. A worktree may be in `writable`."""
    name = _below(path, git_folders)
    if name is None:
        finding = None if folder or deleting else _in_bare_repository(fold(path))
    elif deleting and (path in git_folders or path == f"{project}/.git" or (folder and not name)):
        finding = "it is a git folder"
    else:
        finding = _in_git_folder(name, path, (project, *writable), git_folders, folder, deleting)
    if finding is None or isinstance(finding, str):
        return Concern(finding) if finding else None
    if after is None:
        return Concern("what it says can decide what git runs", by_content=True)
    reason = finding(before or b"", after)
    return Concern(reason) if reason else None


def _below(path: str, git_folders: tuple[str, ...]) -> str | None:
    """The path relative to the git folder that holds it."""
    for folder in git_folders:
        if within(path, folder):
            return fold(path[len(folder) + 1 :])
    return name_in_git_folder(path)


def _in_bare_repository(path: str) -> str | _Check | None:
    """Any folder can be made a repository, and git run there obeys it."""
    parent, _, name = path.rpartition("/")
    if name == "head":
        return _new_head
    if name in ("config", "config.worktree"):
        return _bare_settings
    if name == "commondir" or path.endswith("/objects/info/alternates"):
        return "it would point git at another repository"
    return "git may run it as a hook" if name in _HOOKS and parent.endswith("/hooks") else None


def _in_git_folder(
    name: str, path: str, trees: tuple[str, ...], git_folders: tuple[str, ...], folder: bool, deleting: bool
) -> str | _Check | None:
    if name.startswith("modules/"):
        if folder and not deleting:
            return None
        name = _in_submodule(name)
    if name.startswith("worktrees/"):
        depth = 3 if _pattern(f"{_trash()}(?:/|$)").match(name) else 2
        name = "".join(name.split("/", depth)[depth:])
        if name in ("commondir", "gitdir") and deleting:
            return None
        if name == "commondir":
            return lambda _, new: "" if new in (b"", b"../..\n") else "it would point git at other settings"
        if name == "gitdir":
            return lambda _, new: _leaves(
                path, new, b"", lambda target: any(within(target, t) for t in trees)
            )
    if folder and name in _OWN_FOLDERS:
        return "it holds git's hooks" if deleting and name == "hooks" else None
    if not name:
        if deleting:
            return None
        place = "|".join(map(re.escape, git_folders)) or "(?!)"
        inner = _pattern(f"(?:{place})/(?:worktrees/[^/]+|modules/.+)").fullmatch
        return lambda _, new: _leaves(path, new, b"gitdir: ", inner)
    if name in _BY_CONTENT and deleting:
        return "it holds git's settings" if name.startswith("config") else None
    if path == f"{trees[0]}/.git/config":
        return lambda old, new: _settings(old, new, trees[0])
    if name in _BY_CONTENT:
        return _BY_CONTENT[name]
    if name.endswith("/alternates") and name.startswith("objects/"):
        return "it would make git read another repository's objects"
    if _own_data().fullmatch(name):
        return None
    if name.startswith("hooks/"):
        return "git runs it as a hook"
    return "it is in a git folder, and not part of git's own data"


def _in_submodule(name: str) -> str:
    """A submodule's name may have slashes, so its folder could end anywhere: take the strictest reading."""
    parts = name.split("/")
    tails = ["/".join(parts[i:]) for i in range(2, len(parts))]
    for tail in tails:
        if tail in _BY_CONTENT or _pattern(r"commondir|hooks/[^/]+|info/attributes|.*/alternates").fullmatch(
            tail
        ):
            return tail
    return next((tail for tail in tails if _own_data().fullmatch(tail)), name)


def _leaves(path: str, content: bytes, prefix: bytes, allowed: Callable[[str], object]) -> str:
    target = content.removeprefix(prefix).rstrip(b"\n").decode(errors="replace")
    # `a/..` is not `.` where `a` is a link, so dots are accepted only at the start.
    plain = ".." not in _pattern(r"^(?:\.\./)*").sub("", target).split("/") and target.isprintable()
    resolved = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    if not content or (content.startswith(prefix) and plain and allowed(resolved)):
        return ""
    return "it would point git at another folder"


def _changed_keys(old: list[config.Setting], new: list[config.Setting]) -> list[str]:
    def by_key(settings: list[config.Setting]) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for key, value in settings:
            values.setdefault(key, []).append(value)
        return values

    was, now = by_key(old), by_key(new)
    known = {".", *(key[7:-4] for key in was if key.startswith("remote.") and key.endswith(".url"))}
    tracking = _pattern(r"(?s)branch\..+\.(?:remote|pushremote)|remote\.pushdefault").fullmatch
    return [
        key
        for key in was | now
        if was.get(key) != now.get(key)
        and not _pattern(_HARMLESS_SETTINGS).fullmatch(key)
        and not (tracking(key) and known.issuperset(now.get(key, ())))
    ]


def _settings(before: bytes, after: bytes, top: str = "") -> str:
    try:
        old, new = config.parse(before), config.parse(after)
    except ValueError:
        return "it holds git's settings, and cannot be read as such"
    if top:  # For its worktrees, an agent may spell out the path of the same hooks.
        spelled = {
            (key, posixpath.normpath(f"{top}/{value}")): (key, value)
            for key, value in old
            if key == "core.hookspath" and _pattern(r"[\w.][\w./-]*").fullmatch(value) and ".." not in value
        }
        new = [spelled.get(setting, setting) for setting in new]
    keys = _changed_keys(old, new)
    if not keys and _around_includes(old) != _around_includes(new):
        keys = ["the order of includes"]
    # A subsection may be a URL with a password in it.
    shown = (_pattern(r"(?s)\..*[:@].*\.").sub(".*.", key) for key in keys[:5])
    return f"it changes git's settings: {', '.join(shown)}" if keys else ""


def _around_includes(settings: list[config.Setting]) -> list[str]:
    """The last value wins, so moving an include changes what is in force."""
    if not any(key.startswith("include") for key, _ in settings):
        return []
    harmless = _pattern(_HARMLESS_SETTINGS).fullmatch
    return [key for key, _ in settings if not key.startswith("branch.") and not harmless(key)]


def _bare_settings(before: bytes, after: bytes) -> str:
    return _settings(before, after) if _pattern(_GIT_SECTION).search(after) else ""


def _new_head(before: bytes, after: bytes) -> str:
    is_head = _pattern(rb"ref:\s*refs/|[0-9a-fA-F]{40}").match
    return "it would make its folder a bare git repository" if is_head(after) and not is_head(before) else ""


def _rebase_list(before: bytes, after: bytes) -> str:
    commands = _pattern(rb"(?m)^[ \t\r]*(?:exec|x[ \t\r]).*").findall
    added = Counter(commands(after)) - Counter(commands(before))
    return "it adds a command for git to run when the rebase continues" if added else ""


def _strategy(_: bytes, after: bytes) -> str:
    return "" if after.strip() in (b"", *_STRATEGIES) else "it names a program for git to merge with"


def _sequencer_options(_: bytes, after: bytes) -> str:
    try:
        strategy = dict(config.parse(after)).get("options.strategy", "")
    except ValueError:
        return "it holds git's options, and cannot be read as such"
    return _strategy(b"", strategy.encode(errors="replace"))


def _apply_options(_: bytes, after: bytes) -> str:
    option = rb"-[Cp]\d+|--(?:whitespace=\w+|ignore-[a-z-]+|reject|(?:directory|include|exclude)=[^']*)"
    usual = rb"(?:\s*'(?:%b)')*\s*" % option
    return "" if _pattern(usual).fullmatch(after) else "it gives git unusual options for applying patches"


_BY_CONTENT: dict[str, _Check] = {
    "config": _settings,
    "config.worktree": _settings,
    "rebase-merge/git-rebase-todo": _rebase_list,
    "rebase-merge/strategy": _strategy,
    "rebase-apply/apply-opt": _apply_options,
    "sequencer/todo": _rebase_list,
    "sequencer/opts": _sequencer_options,
}
