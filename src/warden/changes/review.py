"""What the person reads before deciding. Every line passes through `printable`."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from warden.base.errors import WardenError
from warden.base.messages import printable
from warden.changes.apply import MAX_NAMED
from warden.changes.change import Change, Node, is_a, parents
from warden.changes.examine import Findings, leaves_project
from warden.changes.folding import folds, is_code
from warden.changes.hunks import hunks
from warden.changes.installs import Installs
from warden.changes.seal import MAX_IN_MEMORY, Show
from warden.changes.sides import sides, with_renames_joined
from warden.changes.store import Record
from warden.git.paths import git_folder_of
from warden.redact.placeholders import placeholders_in

PLAIN, BOLD, RED, GREEN, YELLOW, CYAN = "", "1", "31", "32", "1;33", "36"
_COLOURS = {"new": GREEN, "deleted": RED, "changed": PLAIN, "renamed": CYAN}
Line = tuple[str, str]  # A colour and the text.


class Entry(Struct):
    """One line of the summary, and one thing to pick."""

    line: Line
    paths: list[str]
    change: Change | None = None  # None for a folded folder.
    top: str = ""


def rendered(lines: Iterable[Line], colour: bool) -> Iterator[str]:
    for style, text in lines:
        text = printable(text, keep="\t")
        yield f"\x1b[{style}m{text}\x1b[0m\n" if colour and style else text + "\n"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _verb(change: Change) -> str:
    if change.moved_from:
        return "renamed"
    return "new" if change.before is None else "deleted" if change.after is None else "changed"


def tally(changes: list[Change]) -> str:
    files = {change.path: _verb(change) for change in changes if not change.folder}
    verbs = Counter(files.values()) or Counter(map(_verb, changes))
    return ", ".join(f"{verbs[verb]:,} {verb}" for verb in _COLOURS if verbs[verb])


def _described(change: Change) -> str:
    before, after = change.before, change.after
    text = f"{change.moved_from} -> {change.path}" if change.moved_from else change.path + "/" * change.folder
    notes = []
    if before and after and before.kind != after.kind:
        notes.append(f"was a {before.kind}, now a {after.kind}")
    elif before and after and before.mode != after.mode:
        notes.append(f"mode {before.mode:o} -> {after.mode:o}")
    if after and after.kind == "link":
        notes.append(f"link to {after.target}")
    elif after and not is_a(before, after.kind) and _is_unusual(after):
        notes.append("special file" if after.kind == "special" else f"mode {after.mode:o}")
    return f"{_verb(change):8} {text}" + "".join(f"  ({note})" for note in notes)


def _is_unusual(node: Node) -> bool:
    return node.kind == "special" or node.mode not in (
        (0o755, 0o775) if node.kind == "folder" else (0o644, 0o664)
    )


class Review:
    def __init__(
        self,
        record: Record,
        changes: list[Change],
        show: Show,
        findings: Findings | None = None,
        commits: Sequence[str] = (),
        unseen: Sequence[str] = (),
        unfold: bool = False,
    ) -> None:
        """Staged changes come with their findings; landed ones have none."""
        self._record, self._show, self._commits = record, show, commits
        self._unseen = unseen
        self._staged = findings is not None
        self._findings = findings or Findings()
        self._all = with_renames_joined(changes)
        folded = folds(record.root, self._all)
        self._folded: dict[str, list[Change]] = {}
        self._open: list[Change] = []
        around = {parent for c in self._all for path in (c.path, c.moved_from) for parent in parents(path)}
        for change in self._all:
            top = folded.get(change.path, "")
            foldable = not unfold or (not self._staged and git_folder_of(change.path) is not None)
            moved_in = change.moved_from and not change.moved_from.startswith(top + "/")
            if top and foldable and not moved_in and not self._concern(change):
                self._folded.setdefault(top, []).append(change)
            elif not self._is_implied(change, around):
                self._open.append(change)

    def _concern(self, change: Change) -> bool:
        return change.path in self._findings.protected or change.path in self._findings.refused

    def _is_implied(self, change: Change, around: set[str]) -> bool:
        """An ordinary folder that comes or goes with its files needs no line."""
        plain = change.after is None or (change.before is None and not _is_unusual(change.after))
        return change.folder and plain and change.path in around and not self._concern(change)

    def entries(self) -> list[Entry]:
        found = [Entry((_COLOURS[_verb(c)], "  " + _described(c)), [c.path], c) for c in self._open]
        for top, changes in self._folded.items():
            what = "git's own files" if git_folder_of(top) else "ignored output"
            line = f"  {'folded':8} {top}/  ({what}: {tally(changes)})"
            paths = [change.path for change in changes if not change.folder] or [top]
            found.append(Entry((PLAIN, line), paths, top=top))
        return found

    def details(self, entry: Entry) -> Iterator[Line]:
        """What to read before picking it: its difference, and the warnings that concern it."""
        if entry.change:
            yield from self._file(entry.change)
        paths = {*entry.paths, entry.change.moved_from} if entry.change else set(entry.paths)
        yield from (line for path, line in self._warnings if path in paths)
        yield from self._code.get(entry.top, [])

    def commits(self) -> list[Line]:
        return [(CYAN, f"  {line}") for line in self._commits] + self._unseen_lines()

    def headline(self) -> str:
        record = self._record
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.started))
        counts = tally([change for change in self._all if git_folder_of(change.path) != ".git"])
        return f"Session {record.id} ({record.program}, {started}): {counts or 'no file changed'}"

    def warnings(self) -> list[Line]:
        code = [line for lines in self._code.values() for line in lines]
        return [*self._unseen_lines(), *code, *(line for _, line in self._warnings)]

    def _unseen_lines(self) -> list[Line]:
        return [(YELLOW, f"  committed with content that is not shown here: {path}") for path in self._unseen]

    @cached_property
    def _warnings(self) -> list[tuple[str, Line]]:
        """Each with the path that it concerns."""
        findings = self._findings
        found = [(path, (YELLOW, f"  protected: {path}: {why}")) for path, why in findings.protected.items()]
        for path, names in findings.dropped.items():
            found.append((path, (YELLOW, f"  a hidden value is dropped or replaced: {path}: {names}")))
        by_path = {change.path: change for change in self._all}
        for path, change in by_path.items():
            after = change.after
            if after and after.kind == "link" and leaves_project(self._record.root, change, by_path):
                found.append((path, (YELLOW, f"  link leaves the project: {path} -> {after.target}")))
        for path, why in findings.refused.items():
            found.append((path, (RED, f"  cannot be applied: {path}: {why}")))
        return found

    @cached_property
    def _code(self) -> dict[str, list[Line]]:
        """For each folded folder, what is said of the code in it."""
        installs = Installs(self._record, self._all, staged=self._staged)
        return {top: self._code_in(top, changes, installs) for top, changes in self._folded.items()}

    def _code_in(self, top: str, changes: list[Change], installs: Installs) -> list[Line]:
        # A package that replaces code comes first, since that is what a forged install would do.
        code = sorted(filter(is_code, changes), key=lambda change: change.before is None)
        authors = [(change.path, *installs.author(change)) for change in code]
        lines = []
        if packages := list(dict.fromkeys(package for _, _, package in authors if package)):
            more = f" and {len(packages) - MAX_NAMED:,} more" if packages[MAX_NAMED:] else ""
            lines.append((PLAIN, f"  installed in {top}/: {', '.join(packages[:MAX_NAMED])}{more}"))
        edited = [path for path, author, _ in authors if author == "hand"][:MAX_NAMED]
        lines += [(YELLOW, f"  code edited in ignored output: {path}") for path in edited]
        if rest := sum(author != "tool" for _, author, _ in authors) - len(edited):
            hint = f"`warden diff --all {self._record.id}` shows them"
            lines.append((YELLOW, f"  {plural(rest, 'file')} of code written in {top}/; {hint}"))
        return lines

    def verdict(self) -> list[Line]:
        return [(BOLD, line) for line in self._record.verdict]

    def summary(self) -> Iterator[Line]:
        yield BOLD, self.headline()
        yield from self.verdict()
        yield from (entry.line for entry in self.entries())
        yield from ((CYAN, f"  {line}") for line in self._commits)
        yield from self.warnings()

    def lines(self) -> Iterator[Line]:
        yield from self.summary()
        for change in self._open:
            yield from self._file(change)

    def _file(self, change: Change) -> Iterator[Line]:
        if is_a(change.before, "file") or is_a(change.after, "file"):
            yield PLAIN, ""
            yield BOLD, _described(change)
            yield from self._difference(change)

    def _difference(self, change: Change) -> Iterator[Line]:
        sizes = [node.size if node else 0 for node in (change.before, change.after)]
        if max(sizes) > MAX_IN_MEMORY:
            yield YELLOW, f"too large to show: {sizes[0]:,} -> {sizes[1]:,} bytes"
            return
        try:
            old, new = sides(self._record, change, self._show, staged=self._staged)
        except WardenError as error:
            yield YELLOW, f"not shown: {error.message}"
            return
        if old == new:
            if sizes[0]:
                yield PLAIN, "the same content" + ("" if self._staged else ", hidden values aside")
        elif _is_binary(new or old):
            yield YELLOW, f"binary: {sizes[0]:,} -> {sizes[1]:,} bytes"
        else:
            if self._staged and placeholders_in(new) - placeholders_in(old):
                yield YELLOW, "it holds a copied placeholder, which stays a placeholder here"
            if _is_binary(old):
                yield YELLOW, f"it was binary: {sizes[0]:,} bytes"
                old = b""
            yield from _text_difference(old, new)


def _is_binary(data: bytes) -> bool:
    """A shell runs a script that has a stray NUL in it, so one NUL must not hide a script from review."""
    if b"\0" not in data or data.startswith(b"#!"):
        return False
    text = bytes(range(32, 127)) + b"\t\n\r"
    return b"\0" in data.partition(b"\n")[0] or len(data.translate(None, text)) > len(data) * 0.3


def _text_difference(old: bytes, new: bytes) -> Iterator[Line]:
    for hunk in hunks(old, new):
        yield CYAN, hunk.header.decode()
        for sign, line in hunk.lines:
            text = (sign + line.removesuffix(b"\n")).decode(errors="backslashreplace")
            yield {b"+": GREEN, b"-": RED}.get(sign, PLAIN), text
            if not line.endswith(b"\n"):
                yield PLAIN, "\\ no line break at the end"
