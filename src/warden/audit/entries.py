"""What an entry means to a person, and which entries they asked for. No I/O."""

import contextlib
import datetime
import re
import shlex
from fnmatch import fnmatchcase

import msgspec
from msgspec import Struct

from warden.audit.chain import Entry
from warden.base.errors import WardenError

_ENVELOPE = ("v", "seq", "time", "session", "event", "prev", "hash")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def verdict(entry: Entry) -> str:
    return "deny" if entry["event"] == "refusal" else str(entry.get("verdict", ""))


def paths(entry: Entry) -> list[str]:
    listed = entry.get("paths")
    named = [entry.get("path"), *(listed if isinstance(listed, list) else ()), entry.get("to")]
    return [str(path) for path in named if path]


def host(entry: Entry) -> str:
    name = str(entry.get("host", ""))
    name = f"[{name}]" if ":" in name else name
    return f"{name}:{entry['port']}" if name and entry.get("port") else name


def command(entry: Entry) -> str:
    words = entry.get("command", "")
    return shlex.join(map(str, words)) if isinstance(words, list) else str(words)


def subject(entry: Entry) -> str:
    """What was done or tried, and to what."""
    thing = command(entry) or host(entry) or " → ".join(paths(entry))
    if "message" in entry:
        return str(entry["message"])
    if not thing and "question" in entry:
        return str(entry["question"])
    if entry["event"] == "session":
        code = f"exit code {entry['exit_code']}" if "exit_code" in entry else ""
        return f"{entry.get('phase', '')} {thing or code}".strip()
    if thing:
        verbs = (entry.get(key) for key in ("change", "effect", "method", "kind", "tool"))
        return f"{next(filter(None, verbs), '')} {thing}".strip()
    rest = (f"{key}={value}" for key, value in entry.items() if key not in (*_ENVELOPE, "door", "verdict"))
    return str(entry.get("reason") or " ".join(rest))


def cause(entry: Entry) -> str:
    """Why it was allowed or refused."""
    reason = str(entry.get("reason") or entry.get("rule") or "")
    parts = [reason] if reason not in subject(entry) else []
    if entry.get("origin"):
        parts.append(f"from {entry['origin']}")
    if "answer" in entry:
        parts.append("nobody answered" if entry["answer"] == "nobody" else f"answered: {entry['answer']}")
    return "; ".join(parts)


def local_time(entry: Entry) -> str:
    with contextlib.suppress(ValueError, OverflowError):
        return f"{datetime.datetime.fromisoformat(entry['time']).astimezone():%Y-%m-%d %H:%M:%S}"
    return str(entry["time"])


def parse_time(text: str) -> str:
    """`90m`, `2d`, or a date and time, as the log would write that moment."""
    try:
        if match := re.fullmatch(r"(\d+)([smhdw])", text):
            moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(
                **{_UNITS[match[2]]: int(match[1])}
            )
        else:
            moment = datetime.datetime.fromisoformat(text).astimezone(datetime.UTC)
    except (ValueError, OverflowError):
        raise WardenError(
            f"{text} is not a time", "write it as 30m, 2h, 7d, 2027-01-31 or 2027-01-31T09:00"
        ) from None
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Filter(Struct, frozen=True):
    """An entry must meet every part that is set."""

    session: str = ""
    events: tuple[str, ...] = ()
    verdict: str = ""
    door: str = ""
    host: str = ""
    path: str = ""
    since: str = ""

    def clues(self) -> tuple[bytes, ...]:
        """Text that the line of every match holds: looking for it is far quicker than parsing."""
        event = self.events[0] if len(self.events) == 1 else ""
        words = (
            self.session,
            event,
            self.door,
            *re.split(r"\[.*|[*?]", self.host.lower()),
            *re.split(r"\[.*|[*?]", self.path),
        )
        return tuple(msgspec.json.encode(word)[1:-1] for word in words if word.isprintable() and word)

    def admits(self, entry: Entry) -> bool:
        asked = self.verdict == "ask" and "answer" in entry
        return (
            self.session in ("", entry["session"])
            and (not self.events or entry["event"] in self.events)
            and (self.verdict in ("", verdict(entry)) or asked)
            and self.door in ("", entry.get("door"))
            and (not self.host or ("host" in entry and fnmatchcase(str(entry["host"]), self.host.lower())))
            and (not self.path or any(fnmatchcase(path, f"*{self.path}*") for path in paths(entry)))
            and entry["time"] >= self.since
        )
