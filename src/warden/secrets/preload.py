"""What the redactor must know before the program's first read."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from warden import git
from warden.base import files, folders
from warden.base.errors import WardenError
from warden.base.expansion import matching_files
from warden.base.messages import printable
from warden.base.stored_names import real_path
from warden.redact import table
from warden.redact.model import MAX_PARSED, Declared, Unreadable
from warden.redact.redactor import Redactor
from warden.secrets import traces
from warden.secrets.memory import ProjectMemory, record_places
from warden.secrets.traces import Dropped, Traces

_LIKELY = r"(?i)env|vars|secret|credential|^\.\w+rc$|\.key$"


def _read(path: str) -> bytes:
    folder, name = os.path.split(real_path(path))
    return files.read_beneath(folder, name, MAX_PARSED)


def declared_files(redactor: Redactor, entry: Declared) -> dict[str, bytes]:
    paths = matching_files(*redactor.declared_glob(entry))
    if not paths:
        selectors = printable(", ".join(entry.fields))
        raise WardenError(
            f"{printable(entry.path)}: no such file, so the field {selectors} does not exist",
            "correct the path under agent.redaction.files",
        )
    try:
        return {path: _read(path) for path in paths}
    except OSError as error:
        raise WardenError(
            f"cannot read the declared file {printable(entry.path)}: {error.strerror}"
        ) from None


def _home_paths(redactor: Redactor) -> Iterator[str]:
    present = set(_names(redactor.home))
    for pattern in table.home_globs():
        first = pattern.partition("/")[0]
        if first in present or "*" in first:
            yield from matching_files(redactor.home, pattern)


def _root_paths(redactor: Redactor, project: str) -> list[str]:
    return [path for name in sorted(_names(project)) if redactor.rule(path := f"{project}/{name}")]


def usual_paths(redactor: Redactor) -> Iterator[str]:
    """The home folder's credential files, and the protected files at the project's root."""
    yield from _home_paths(redactor)
    yield from filter(os.path.isfile, _root_paths(redactor, redactor.project))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _refuse_locked(path: str, project: str) -> None:
    """A program could lock a file of the project in one session, to read its copies in the next."""
    locked = path
    while not os.path.exists(locked):
        locked = os.path.dirname(locked)
    if folders.within(path, project) and os.stat(locked).st_uid == os.getuid():
        name, rights = printable(folders.tilde(path)), "u+rx" if os.path.isdir(locked) else "u+r"
        raise WardenError(
            f"cannot read {name}, so copies of its secrets could not be hidden",
            f"chmod {rights} {printable(folders.tilde(locked))}",
        )


def _learn(redactor: Redactor, real: str, name: str, project: str, *, planted: bool = False) -> bool:
    """Whether the file hides anything."""
    if real != name:
        redactor.alias(real, name)
    try:
        data = _read(real)
        if planted:
            redactor.note_planted(real, data)
        return bool(redactor.mask(real, data).secrets)
    except PermissionError:
        _refuse_locked(real, project)
    except (OSError, Unreadable):
        pass  # The view gives the reason, if the program ever asks for the file.
    return False


def _learn_project(redactor: Redactor, project: str, record: Traces, declared: list[tuple[str, str]]) -> None:
    if not os.access(project, os.R_OK):
        _refuse_locked(project, project)
    places = [*declared, *((real_path(path), path) for path in _root_paths(redactor, project))]
    places = [place for place in places if not os.path.isdir(place[0])]
    # A listing of the root shows the others again, whatever the program has done.
    lasting = [(real, name) for real, name in places if os.path.dirname(real) != project or real != name]
    if record.first < 0 or not set(lasting) <= set(record.files):
        record = record_places(project, lasting)
    for real, name in dict.fromkeys([*places, *record.files]):
        # A link can lend its name to text that the program wrote unwatched.
        planted = real != name and (real, name) not in record.files[: record.first]
        _learn(redactor, real, name, project, planted=planted)
    for name, value in traces.load(project, Dropped).values:
        redactor.learn(value, name)


def _deeper_paths(redactor: Redactor) -> Iterator[str]:
    """The protected files below the project's root, of those kinds that most projects have."""
    is_likely = re.compile(_LIKELY).search
    waiting = [redactor.project]
    while waiting:
        folder = waiting.pop()
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name != ".git" and not redactor.is_installed(f"{entry.path}/"):
                        waiting.append(entry.path)
                elif is_likely(entry.name) and folder != redactor.project and redactor.rule(entry.path):
                    yield entry.path


def _learn_deeper(redactor: Redactor, learned: set[str]) -> None:
    """Their places are remembered, or a program could lock a folder to keep the next search out."""
    places = []
    for name in _deeper_paths(redactor):
        real = os.path.realpath(name)
        if real not in learned:
            with contextlib.suppress(OSError, WardenError):
                if _learn(redactor, real, name, redactor.project, planted=real != name):
                    places.append((real, name))
    if places:
        with contextlib.suppress(OSError, WardenError):
            record_places(redactor.project, places)


def other_checkouts(repository: git.Repository) -> list[str]:
    """The project's worktrees. One still counts after a program has deleted what makes it one."""
    project = repository.top
    named = (real_path(folder) for folder in git.worktrees(repository).values() if folder)
    now = [f for f in named if (found := git.at(f)) and found.common == repository.common]
    earlier = traces.load(project, Traces).worktrees
    every = dict.fromkeys([*filter(_may_be_there, earlier), *now])
    kept = [folder for folder in every if not folders.within(project, folder)]
    if kept != earlier:
        with traces.changing(project, Traces) as record:
            record.worktrees = kept
    return kept


def _may_be_there(folder: str) -> bool:
    """A locked parent does not count as a removal."""
    try:
        os.lstat(folder)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _twins(redactor: Redactor, worktrees: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each declared file's counterpart in a worktree, and its name in the project."""
    project = redactor.project
    for start, pattern in map(redactor.declared_glob, redactor.declared):
        for folder in worktrees if folders.within(start, project) else ():
            for path in matching_files(folder + start[len(project) :], pattern):
                yield real_path(path), project + path[len(folder) :]


def learn_at_start(redactor: Redactor, memory: ProjectMemory, worktrees: Iterable[str]) -> None:
    """Raises WardenError if a declared selector names nothing."""
    project = redactor.project
    declared: list[str] = []
    for entry in redactor.declared:
        contents = declared_files(redactor, entry)
        redactor.check_declared(entry, contents)
        declared += contents
    places = [*((real_path(path), path) for path in declared), *_twins(redactor, worktrees)]
    for path in _home_paths(redactor):
        _learn(redactor, real_path(path), path, project)
    for folder, record in memory.records.items():
        _learn_project(redactor, folder, record, places if folder == project else [])
    redactor.begin()
    redactor.learn_meanwhile(
        lambda: _learn_deeper(redactor, {real for real, _ in memory.records[project].files})
    )
