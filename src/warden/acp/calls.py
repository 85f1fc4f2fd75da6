"""A tool call, pieced together from what the agent says of it, and the action that it amounts to."""

import os
import shlex
from collections.abc import Iterator

from warden.acp.wire import PATH_MAX, Fault, Json, get, system_text
from warden.acp.workplace import Roots
from warden.base.folders import within
from warden.base.messages import printable
from warden.base.stored_names import real_path, stored_path
from warden.policy.action import Action, Effect

EFFECTS: dict[str, Effect] = {
    "read": "read",
    "search": "read",
    "fetch": "read",
    "think": "read",
    "edit": "write",
    "move": "write",
    "switch_mode": "write",
    "other": "write",
    "delete": "delete",
    "execute": "execute",
}

# `rawInput` is free-form. These are the names that the agents in the register use.
PATH_KEYS = (
    *("path", "file_path", "filePath", "notebook_path", "absolute_path", "dir_path"),
    *("source", "destination", "old_path", "new_path", "move_path"),
)
COMMAND_KEYS = ("command", "cmd")
FOLDER_KEYS = ("cwd", "workdir", "dir_path", "directory")
TEXT_KEYS = ("content", "file_text", "new_string", "newString")


class Call:
    def __init__(self) -> None:
        self.fields: Json = {}
        self.counted = False
        self.written = 0  # The bytes that it has been charged for.
        self.announced = False
        self.asked = False  # Warden has had its say: the agent asked, or had Warden do the work.
        self.rejected = False
        self.closed = False  # It has finished, and its content is forgotten.
        self.judged: Action | None = None
        self.objection = ""  # Why it is forbidden, while it may yet ask.

    def merge(self, update: Json) -> None:
        self.fields.update((key, value) for key, value in update.items() if value is not None)

    @property
    def finished(self) -> bool:
        return self.fields.get("status") in ("completed", "failed")

    @property
    def title(self) -> str:
        return get(self.fields, "title", str)

    def close(self) -> None:
        self.closed = True
        self.fields = {key: self.fields[key] for key in ("kind", "status") if key in self.fields}

    def size(self) -> int:
        """How much it writes, as far as it tells."""
        texts = [get(diff, "newText", str) for diff in self._diffs()]
        texts = texts or [get(self.fields.get("rawInput"), key, str) for key in TEXT_KEYS]
        return sum(len(text.encode(errors="replace")) for text in texts)

    def action(self, roots: Roots) -> Action:
        kind = get(self.fields, "kind", str)
        kind = kind if kind in EFFECTS else "other"
        given = get(self.fields, "rawInput", dict)
        names = [get(place, "path", str) for place in (*get(self.fields, "locations", list), *self._diffs())]
        cwd = roots[0] if roots else "/"
        command = host = ""
        if kind == "execute":
            command = _command(given) or get(self.fields, "rawInput", str)
            cwd = resolve(next(filter(None, (get(given, key, str) for key in FOLDER_KEYS)), cwd), cwd)[0]
            names += elsewhere(cwd, roots)
        elif kind == "fetch":
            host = _host(get(given, "url", str))
        elif kind not in ("other", "think", "switch_mode"):
            names += (get(given, key, str) for key in PATH_KEYS)
        paths = (path for name in dict.fromkeys(names) if name for path in resolve(name, cwd))
        tool = "" if kind == "switch_mode" else get(self.fields, "name", str)
        if kind == "other" and not tool:
            tool = self.title  # All that tells one such tool from another.
        return Action(
            "acp",
            EFFECTS[kind],
            tuple(dict.fromkeys(paths)),
            kind=kind,
            tool=tool,
            command=command,
            host=host,
            cwd=cwd,
            roots=roots,
        )

    def _diffs(self) -> Iterator[Json]:
        return (part for part in get(self.fields, "content", list) if get(part, "type", str) == "diff")


def resolve(name: str, cwd: str) -> tuple[str, ...]:
    """Where the path leads, then also the link that it names, if it is one: rules may speak of either.

    Both are spelled as the disk stores them.
    """
    try:
        system_text(name, "path")
    except Fault:
        name = printable(name)  # No file has such a name, but its folder can still be judged.
    path = os.path.join(cwd, os.path.expanduser(name) if name.startswith("~/") else name)
    if len(path) > PATH_MAX:
        path = os.path.normpath(path)[:PATH_MAX]
    if _plainly_below(path, cwd):
        return (stored_path(path, known=cwd),)
    parent, last = os.path.split(path)
    if last in ("", ".", ".."):
        return (real_path(path),)
    path = stored_path(os.path.join(os.path.realpath(parent), last))
    return (real_path(path), path) if os.path.islink(path) else (path,)


def _plainly_below(path: str, folder: str) -> bool:
    """Whether no link or dot lies between the two, which spares resolving the folder again."""
    if folder == "/" or not path.startswith(folder + "/"):
        return False
    for name in path[len(folder) + 1 :].split("/"):
        folder = f"{folder}/{name}"
        if name in ("", ".", "..") or os.path.islink(folder):
            return False
    return True


def elsewhere(cwd: str, roots: Roots) -> tuple[str, ...]:
    """A command's folder is one of its paths only if it is outside: rules on paths mean what it touches."""
    return () if any(within(cwd, root) for root in roots) else (cwd,)


def _command(given: Json) -> str:
    command = next(filter(None, map(given.get, COMMAND_KEYS)), "")
    if isinstance(command, list):
        return shlex.join(map(str, command))
    arguments = shlex.join(map(str, get(given, "args", list)))
    return f"{command} {arguments}" if arguments else str(command)


def _host(url: str) -> str:
    if not url:
        return ""
    from urllib.parse import urlsplit

    url = url.replace("\\", "/")  # As the URL standard has it, and so as the agent will.
    try:
        return (urlsplit(url if "://" in url else f"//{url}").hostname or url).rstrip(".")
    except ValueError:
        return url
