"""A sanitized copy: what the view would show, made ahead of time. What it would ask about is left out."""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

from msgspec.structs import replace

from warden.base.errors import WardenError
from warden.base.files import TEMPORARY_PREFIX, signature
from warden.base.stored_names import real_path
from warden.changes.change import Node, node_of
from warden.changes.scan import MAX_DEPTH, Signature
from warden.changes.seal import MAX_IN_MEMORY, Show
from warden.changes.tree import Tree, clone, new_file
from warden.policy.action import Action, Gate
from warden.redact import utf16
from warden.redact.model import REACH
from warden.redact.placeholders import splice
from warden.redact.redactor import Redactor
from warden.redact.table import KEY_STORE
from warden.secrets.binaries import Binaries, is_cache, pipe_refusal
from warden.secrets.databases import Unit
from warden.secrets.windows import head_of, tables_in

_WORTH_CLONING = 1 << 16
_WINDOW = 8 << 20


class Copy:
    """Of the folder `source`, which the program knows as `seen_as`, in the folder `target`."""

    def __init__(
        self,
        source: str,
        seen_as: str,
        target: str,
        gate: Gate,
        redactor: Redactor,
        show: Show,
        binaries: Binaries,
    ) -> None:
        self.served: dict[str, Signature] = {}  # By relative path: each real entry that was copied,
        self.copied: dict[str, Signature] = {}  # and each file or link that was made of it.
        self.withheld: list[str] = []  # Left out, though the view would have asked or explained.
        self._source, self._seen_as, self._target = source, seen_as.rstrip("/"), target
        self._gate, self._redactor, self._show = gate, redactor, show
        self._binaries = binaries
        self._holding: dict[tuple[Unit, int], str] = {}  # By the redactor's generation too.

    def fill(self, names: list[str], wanted: Callable[[str], bool] = lambda _: True) -> None:
        """Copy these top-level names. `wanted` is asked about each path as the program sees it."""
        with Tree(self._source) as tree:
            entries = [entry for name in sorted(names) for entry in self._walk(tree, name, wanted)]
            files = [(path, node) for path, node in entries if node.kind == "file"]
            # Files that are secret by name go first: they teach the values to hide in the others.
            files.sort(key=lambda entry: self._redactor.rule(f"{self._seen_as}/{entry[0]}") is None)
            known = {path: self._file(tree, path, node) for path, node in files}
            latest = self._redactor.generation
            for path, node in files:
                if known[path] != latest and path in self.copied:
                    os.unlink(f"{self._target}/{path}")
                    self._file(tree, path, node)
        for path, node in reversed(entries):
            if node.kind == "folder":
                os.chmod(f"{self._target}/{path}", node.mode)

    def _walk(self, tree: Tree, path: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Node]]:
        seen, made = f"{self._seen_as}/{path}", f"{self._target}/{path}"
        try:
            folder, name = tree.at(path)
            status = os.lstat(name, dir_fd=folder)
            node = node_of(status, name, folder)
            if name.startswith(TEMPORARY_PREFIX) or not wanted(seen) or not self._offered(seen, node):
                return
            names = sorted(tree.names(path)) if node.kind == "folder" else []
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return
        if node.kind == "folder":
            if path.count("/") >= MAX_DEPTH:
                raise WardenError(f"cannot copy {seen[:200]}: it is more than {MAX_DEPTH} folders deep")
            os.makedirs(made, 0o700, exist_ok=True)
        elif os.path.lexists(made):
            return
        elif node.kind == "link":
            os.symlink(node.target, made)
            self.copied[path] = signature(os.lstat(made))
            if self._redactor.rule(seen):
                self._redactor.alias(real_path(f"{self._source}/{path}"), seen)
        if node.kind != "file":
            self.served[path] = signature(status)
        yield path, node
        for child in names:
            yield from self._walk(tree, f"{path}/{child}", wanted)

    def _offered(self, seen: str, node: Node) -> bool:
        if node.kind == "special":
            if self._redactor.rule(seen):
                self._explain(seen, pipe_refusal(seen))
            return False
        action = Action("view", "read", (seen,), folder=node.kind == "folder", look=node.kind == "link")
        decision = self._gate.decide(action)
        if decision.verdict == "ask":
            self.withheld.append(seen)
        return decision.verdict == "allow"

    def _file(self, tree: Tree, path: str, node: Node) -> int:
        """Returns how much the redactor knew by the time that it was masked."""
        seen, made = f"{self._seen_as}/{path}", f"{self._target}/{path}"
        self.served.pop(path, None)
        self.copied.pop(path, None)
        rule = self._redactor.rule(seen)
        try:
            if not (rule and rule.absent) or rule.why == KEY_STORE:  # It may be a fixture.
                with tree.open(path) as file:
                    status = os.fstat(file.fileno())
                    node = replace(node, size=status.st_size, mtime=status.st_mtime_ns)
                    if self._binaries.form(seen, head_of(file.fileno())) == "text":
                        self._write(file, seen, made, node, signature(status))
                    else:
                        self._write_whole(file, path, node, signature(status))
                self.served[path], self.copied[path] = signature(status), signature(os.lstat(made))
        except (FileNotFoundError, PermissionError):
            pass
        except WardenError as error:
            if not (rule and rule.absent):
                self._explain(seen, error)
        return self._redactor.generation

    def _explain(self, seen: str, error: WardenError) -> None:
        self._gate.note("unreadable", path=seen, message=error.message, hint=error.hint)

    def _write_whole(self, file: BinaryIO, path: str, node: Node, before: Signature) -> None:
        """Copy a file that is not text as it is. A database with a secret is left out in all its parts."""
        seen, made, binaries = f"{self._seen_as}/{path}", f"{self._target}/{path}", self._binaries
        unit = binaries.units.of(seen, f"{self._source}/{path}")
        holding = ""
        if not binaries.is_allowed(unit):
            version = unit, self._redactor.generation
            if version not in self._holding:
                self._holding[version] = binaries.search_unit(unit)
            holding = self._holding[version] or binaries.search(seen, file.fileno())
        if not holding:
            file.seek(0)
            clone(file, made, node)
            if binaries.is_allowed(unit) or signature(os.fstat(file.fileno())) == before:
                return
            if not (holding := binaries.search_at(seen, made)):  # It changed after it was searched.
                return
            os.unlink(made)
        if is_cache(f"/{path}"):
            raise PermissionError(holding)
        if unit.path not in self.withheld:
            self.withheld.append(unit.path)
        raise binaries.refusal(unit, holding)

    def _write(self, file: BinaryIO, seen: str, made: str, node: Node, before: Signature) -> None:
        if node.size > MAX_IN_MEMORY and self._redactor.rule(seen):
            raise WardenError(f"{seen} is too large to mask, so it is left out")
        if node.size <= MAX_IN_MEMORY:
            real = file.read()
            pieces: Iterator[bytes] = iter([shown := self._show(seen, real)])
            as_it_is = shown == real and node.size >= _WORTH_CLONING
        else:
            pieces = (window for window, _ in self._windows(file, seen))
            as_it_is = not any(hides for _, hides in self._windows(file, seen))
        if as_it_is:
            file.seek(0)
            clone(file, made, node)
            if signature(os.fstat(file.fileno())) == before:
                return
            os.unlink(made)  # It changed after it was searched.
        with new_file(made, node) as target:
            target.writelines(pieces)

    def _windows(self, file: BinaryIO, seen: str) -> Iterator[tuple[bytes, bool]]:
        """A large file piece by piece, masked, and whether each piece hides anything."""
        mark = utf16.mark_of(os.pread(file.fileno(), 2, 0))
        reach = 2 * REACH if mark else REACH
        above = tables_in(self._redactor, seen, file)
        for start in range(0, os.fstat(file.fileno()).st_size, _WINDOW):
            lead = min(start, reach)
            window = utf16.as_window(mark, os.pread(file.fileno(), lead + _WINDOW + reach, start - lead))
            secrets = (
                []
                if self._redactor.exempt(seen)
                else self._redactor.scan_file(seen, window, above(start - lead))
            )
            secrets = self._redactor.by_offset(seen, secrets, start - lead)
            yield splice(window, secrets)[lead : lead + _WINDOW], bool(secrets)
