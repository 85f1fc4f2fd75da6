"""Fixes the origin of bytes before a program changes, moves, links or commits them."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from warden.base import files, folders
from warden.git.paths import is_below_git_folder
from warden.history import head_moves
from warden.history.provenance import Provenance
from warden.redact.model import MAX_PARSED, Refused
from warden.redact.redactor import Redactor
from warden.secrets import ledger

_UNREADABLE = (errno.EACCES, errno.EFBIG)  # A file is there, and nobody knows what it hides.


class OriginGuard:
    """Called by whatever changes real files for the program: the view, and apply.

    `path` is the name that the program knows, and `real` where the file is.
    """

    def __init__(self, provenance: Provenance, redactor: Redactor) -> None:
        self.written = provenance.written
        self._provenance = provenance
        self._redactor = redactor
        self._brief: set[str] = set()  # Git's files that are being changed by one request,
        self._lasting: set[str] = set()  # and those that may be written at any time, being open.
        self._moved_heads: set[str] = set()
        self._fixtures: set[str] = set()

    def before_naming(self, path: str, real: str) -> None:
        """A name is about to be given or taken away."""
        self._redactor.finish_learning()
        self._provenance.serve(path, real)
        if real not in self._brief and real not in self._lasting and head_moves.git_folders_decided_by(real):
            head_moves.begin(real)
            self._brief.add(real)

    def before_writing(self, path: str, real: str) -> None:
        """A file is about to be created, opened for writing, or given other times or rights."""
        self.before_naming(path, real)
        if real in self._brief:
            self._brief.remove(real)
            self._lasting.add(real)
        if self._is_searched(path):
            self._provenance.fix(path, self._redactor.findings)

    def after(self, path: str) -> None:
        """A change is complete."""
        real = self._provenance.real(path)
        if real in self._brief:
            self._end_brief({real})
        else:
            self._note_fixture(path)

    def _end_brief(self, changes: set[str]) -> None:
        if changes:
            self._brief -= changes
            self._moved_heads |= head_moves.end(changes)

    def _note_fixture(self, path: str) -> None:
        if self._is_searched(path) and self._provenance.is_among_fixtures(path):
            self._fixtures.add(path)

    def saved(self, path: str, *, as_judged: bool = True) -> None:
        """Warden has written the file. Unless `as_judged`, it is not what the vault restored last."""
        if not as_judged:
            self._provenance.withdraw(path)
        with contextlib.suppress(OSError):
            self.written.forget(os.lstat(self._provenance.real(path)))
        self._provenance.landed(path)

    def before_patching(self, path: str, patches: Iterable[tuple[int, bytes]]) -> None:
        """Values are about to be written over their stand-ins, which the program has placed."""
        if self._redactor.is_installed(path):
            raise Refused(f"a hidden value cannot be put among installed packages, in {folders.tilde(path)}")
        self._provenance.hold(path, (value for _, value in patches))
        self.saved(path, as_judged=False)

    def carry_folder(
        self, old: str, new: str, step: Callable[[], None], before_asking_git: Callable[[], None]
    ) -> None:
        """Before `renaming` a folder. It may run in any thread, if nothing changes at either path until then.

        `step` is called for each file. From `before_asking_git` on, no git folder may change either.
        """
        provenance, redactor = self._provenance, self._redactor
        installs = redactor.is_installed(f"{new}/")
        if installs and redactor.is_installed(f"{old}/"):
            return
        real, new_real, hiding = provenance.real(old), provenance.real(new), []
        for relative, folder, name in _files(None, real, ""):
            step()
            provenance.serve(old + relative, real + relative)
            self.before_naming(new + relative, new_real + relative)
            try:
                status = os.lstat(name, dir_fd=folder)
            except FileNotFoundError:  # Deleted outside, or a temporary file of Warden's.
                continue
            if self.written.spans(status):
                self._note_fixture(new + relative)
            is_own = self.written.is_whole(status)
            if not is_own and self._may_hide(old + relative, new + relative, folder, name):
                hiding.append(relative)
            else:
                provenance.withdraw(new + relative)
                provenance.landed(new + relative, source=old + relative)
        if hiding:
            before_asking_git()
        for relative in hiding:
            step()
            self._carry(old + relative, new + relative)
        # The user's shell or editor may stand in the folder, and would follow it. On EXDEV, `mv` copies.
        if installs and folders.within(old, redactor.project):
            raise OSError(errno.EXDEV, "a folder comes among installed packages by copying")
        for relative in hiding:
            step()
            provenance.landed(new + relative, source=old + relative)

    @contextlib.contextmanager
    def renaming(self, old: str, new: str, *, restored: bool) -> Iterator[None]:
        """Around the rename of a file or folder. With `restored`, the vault has made its new content."""
        provenance, is_installed = self._provenance, self._redactor.is_installed
        before = os.lstat(provenance.real(old))
        arrives = stat.S_ISREG(before.st_mode) and not (is_installed(old) and is_installed(new))
        if arrives and not restored:
            if provenance.is_own(old):
                provenance.withdraw(new)
            else:
                self._carry(old, new)
        yield
        if restored:
            self.saved(new)
            return
        self._follow(before, new)
        if arrives:
            provenance.landed(new)
            self.after(new)
        elif stat.S_ISDIR(before.st_mode):
            below = f"{provenance.real(new)}/"
            self._end_brief({real for real in self._brief.copy() if real.startswith(below)})

    @contextlib.contextmanager
    def linking(self, old: str, new: str) -> Iterator[None]:
        """Around a hard link. EPERM, on which programs copy, if the two names would be judged differently."""
        is_installed, real = self._redactor.is_installed, self._provenance.real(old)
        if is_installed(old) != is_installed(new) or any(map(head_moves.git_folders_decided_by, (old, new))):
            raise OSError(errno.EPERM, "these two names cannot be one file")
        if is_installed(new):
            yield
            return
        before = os.lstat(real)
        self.before_writing(old, real)
        self._carry(old, new)
        yield
        self._follow(before, new)
        self._provenance.landed(new)

    def _follow(self, before: os.stat_result, path: str) -> None:
        """A new name changes a file's time, but not who wrote it."""
        with contextlib.suppress(OSError):
            after = os.lstat(self._provenance.real(path))
            if os.path.samestat(before, after) and before.st_mtime_ns == after.st_mtime_ns:
                self.written.note(before, after)

    @contextlib.contextmanager
    def applying(self, restored: Iterable[str], as_written: Iterable[str]) -> Iterator[None]:
        """Around the landing of staged files: those with values put back, and those that hid nothing."""
        own = list(as_written)
        paths = [*restored, *own]
        for path in paths:
            self.before_naming(path, path)
        try:
            yield
            for path in own:
                self._provenance.withdraw(path)
                with contextlib.suppress(OSError):
                    status = os.lstat(path)
                    self.written.note(status, status, 0, status.st_size)
            for path in paths:
                if not self._redactor.is_installed(path):
                    self._provenance.landed(path)
                self.after(path)
        finally:
            self.close()

    def close(self) -> None:
        """Store what only this session knows of the program's own bytes."""
        search = self._redactor.findings
        try:
            if changes := self._brief | self._lasting:
                self._brief, self._lasting = set(), set()
                self._moved_heads |= head_moves.end(changes)
            while self._fixtures:
                self._provenance.keep_own(self._fixtures.pop(), search)
            for top in self._moved_heads | {self._redactor.project}:
                self._provenance.settle(top, search)
        finally:
            self._provenance.close()

    def _is_searched(self, path: str) -> bool:
        return not (self._redactor.is_installed(path) or is_below_git_folder(path))

    def _keeps_origin(self, old: str, new: str) -> bool:
        return self._redactor.is_installed(old) or (is_below_git_folder(old) and is_below_git_folder(new))

    def _may_hide(self, old: str, new: str, folder: int, name: str) -> bool:
        """Whether `_carry` has anything to do for the file that has this name in an open folder."""
        if self._keeps_origin(old, new):
            return False
        try:
            data = files.read_at(folder, name, MAX_PARSED)
        except OSError as error:
            return error.errno in _UNREADABLE
        # A fixture is shown for being committed at its old path, so its findings need carrying too.
        if self._redactor.rule(old) is None and self._redactor.is_plain(old, data, by_origin=False):
            return False
        return bool(self._redactor.findings(old, data))

    def _carry(self, old: str, new: str) -> None:
        """The file's bytes are about to have another name."""
        provenance, redactor = self._provenance, self._redactor
        provenance.withdraw(new)
        if self._keeps_origin(old, new):
            return
        try:
            data = provenance.read(old)
        except OSError as error:
            if error.errno not in _UNREADABLE:
                return
            if provenance.is_own(old):
                return
            ledger.hold(new, {ledger.EVERYTHING})
            hidden = not redactor.is_installed(new)
        else:
            hidden = not redactor.findings(old, data) or redactor.stays_hidden(old, new, data)
        if not hidden:
            raise Refused(
                f"moving {folders.tilde(old)} to {folders.tilde(new)} would show what it hides",
                "move it outside Warden",
            )


def _files(above: int | None, name: str, relative: str) -> Iterator[tuple[str, int, str]]:
    """All below a folder but folders: the rest of each path, its open folder, and its name there."""
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from _files(folder, entry.name, f"{relative}/{entry.name}")
                else:
                    yield f"{relative}/{entry.name}", folder, entry.name
    finally:
        os.close(folder)
