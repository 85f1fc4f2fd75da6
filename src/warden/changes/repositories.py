"""What undo does in a git folder. History goes back whole or not at all: half of it could be corrupt."""

from msgspec.structs import replace

from warden.base.spelling import fold
from warden.changes import versions
from warden.changes.change import Change, Node, is_a
from warden.changes.holds import Holds
from warden.changes.reversal import Reversal
from warden.changes.spans import Span
from warden.git import GitError
from warden.git.paths import git_folder_of

_USED_SINCE = "git has been used since, so its branches stay"
_PRUNED = "git no longer has all that it would go back to, so its branches stay"
# Git rewrites these all the time, and none of them is history.
_JOTTINGS = (
    "/fetch_head",
    "/orig_head",
    "/commit_editmsg",
    "/auto_merge",
    "/info/refs",
    "/gc.log",
    "/index",
    ".lock",
)


class Repositories:
    def __init__(self, root: str, session: str, spans: list[Span]) -> None:
        self._root, self._session = root, session
        self._spans: dict[str, list[Span]] = {}
        for span in spans:
            if (folder := git_folder_of(span.path)) is not None:
                self._spans.setdefault(folder, []).append(span)
        self._made = {
            folder
            for folder, own in self._spans.items()
            if next((span.before is None for span in own if span.path == folder), False)
        }

    def never_undone(self) -> set[int]:
        """A later commit may need any object, so none is removed from a repository that stays.

        No lock comes back either: nobody would be there to release it.
        """
        return {
            span.id
            for folder, own in self._spans.items()
            for span in own
            if (folder not in self._made and _is_object(folder, span) and span.before is None)
            or (span.path.endswith(".lock") and span.before)
        }

    def unimportant(self) -> set[int]:
        """The spans that count as taken back, even if they could not be."""
        return {s.id for folder, own in self._spans.items() for s in own if _is_unimportant(folder, s)}

    def holds(self, reversal: Reversal) -> Holds:
        """Also gives each index in the arrangement what the user has staged since."""
        found: Holds = {}
        for folder, own in self._spans.items():
            history = [span.id for span in own if not _is_object(folder, span)]
            if not any(id in reversal.undone or reversal.left.get(id) for id in history):
                continue
            why = ""
            if any(reversal.left.get(s.id) and not _is_unimportant(folder, s) for s in own):
                why = _USED_SINCE
            elif folder in self._made:
                why = _USED_SINCE if reversal.arrangement.at(folder).now else ""
            else:
                try:
                    self._rehearse(folder, own, reversal)
                except (GitError, OSError):
                    why = _PRUNED
            if why:
                found[folder] = why, [s.id for s in own if folder in self._made or not _is_object(folder, s)]
        return found

    def _rehearse(self, folder: str, own: list[Span], reversal: Reversal) -> None:
        from warden.changes import rewind

        changes, prefix = {}, folder[: -len(".git")]
        for span in reversed(own):
            if span.keeps_content:  # Git renews the time of an object that it has already. No copy is kept.
                continue
            if span.id in reversal.undone or (span.path == f"{folder}/index" and reversal.left.get(span.id)):
                changes[span.path[len(folder) + 1 :]] = Change(span.path, span.after, span.before)
        paths = (reversal.paths[id] for id in reversal.undone)
        reverted = {path[len(prefix) :] for path in paths if path.startswith(prefix)}
        content = rewind.rehearse(f"{self._root}/{folder}", self._session, changes, reverted)
        index = reversal.arrangement.at(f"{folder}/index")
        if content and index.stuck and index.was and is_a(index.was, "file"):
            # With the earliest time, git compares each file's content before it trusts an entry.
            node: Node = replace(index.was, size=len(content), mtime=10**9)
            index.now = versions.whole(node, content)


def _is_object(folder: str, span: Span) -> bool:
    return "/objects/" in span.path[len(folder) :] + "/"


def _is_unimportant(folder: str, span: Span) -> bool:
    return _is_object(folder, span) or fold(span.path).endswith(_JOTTINGS)
